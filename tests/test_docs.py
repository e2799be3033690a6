import json
import re

import pytest

import bytes_in_flight as bif
from bytes_in_flight import grading
from bytes_in_flight.library_race import summary
from bytes_in_flight.maintenance import figures, site
from support import ROOT


def test_the_generated_tables_are_current():
    stale = [path.name for path, text in figures.refreshed_pages().items() if path.read_text() != text]
    assert stale == [], "Run `make outputs`."


@pytest.mark.parametrize("name", ["h100", "h200"])
def test_the_benchmark_is_of_todays_tuned_kernels(name):
    about = json.loads((ROOT / f"docs/benchmarks/{name}.json").read_text())
    assert summary.fingerprints().items() <= about.items(), "Run `make bench` on that GPU."


def test_the_api_page_has_every_public_name():
    documented = set(re.findall(r"`(?:bif\.|grading\.)?(\w+)", (ROOT / "docs/api.md").read_text()))
    assert {*bif.__all__, *grading.__all__} <= documented
    assert all(callable(getattr(bif, name)) for name in bif.__all__ if name != "NINE_SHAPES")


def test_the_site_builds_with_search_and_without_the_assignments(tmp_path):
    assert site.build(tmp_path / "site") == 0
    pages = list((tmp_path / "site").rglob("*.html"))
    assert len([page for page in pages if page.parent.name == "notebooks"]) == 16
    assert "coalesc" in (tmp_path / "site/searchindex.js").read_text()
    assert not any(b"log1pf" in path.read_bytes() for path in (tmp_path / "site").rglob("*") if path.is_file())


def test_a_broken_link_and_a_missing_alt_text_are_found(tmp_path):
    (tmp_path / "a.html").write_text(
        '<p id="p"><a href="#p"></a><a href="#q"></a><a href="b.html"></a><img src="data:,">'
    )
    assert len(site.problems(tmp_path)) == 3

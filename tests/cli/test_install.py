import hashlib
import json
import subprocess
import sys
import zipfile

import pytest

from bytes_in_flight.cli.commands.lab import MANIFEST, copy_lessons
from bytes_in_flight.system import files
from support import ROOT, environment, python


@pytest.fixture
def release(tmp_path):
    """Writes a release of two lessons, and copies it to the learner's folder."""

    def copy(first, second):
        originals = [tmp_path / "a.ipynb", tmp_path / "b.ipynb"]
        for path, text in zip(originals, (first, second), strict=True):
            path.write_text(text)
        return "\n".join(copy_lessons(tmp_path / "我的 lessons", originals))

    return copy


def test_an_upgrade_keeps_edits_and_says_what_is_new(release, tmp_path):
    folder = tmp_path / "我的 lessons"
    assert "Copied 2" in release("a1", "b1")
    (folder / "a.ipynb").write_text("mine")
    assert release("a1", "b1") == ""
    said = release("a2", "b2")
    assert "a.ipynb has a newer version" in said and "b.ipynb was updated" in said
    assert [path.read_text() for path in sorted(folder.glob("*.ipynb"))] == ["mine", "a2", "b2"]
    (beside,) = folder.glob("a.new-*")
    beside.write_text("mine too")
    release("a2", "b2")
    assert beside.read_text() == "mine too"


def test_a_damaged_manifest_loses_nothing(release, tmp_path):
    release("a1", "b1")
    (tmp_path / "我的 lessons" / MANIFEST).write_text("{")
    (tmp_path / "我的 lessons" / "a.ipynb").write_text("mine")
    release("a2", "b2")
    assert (tmp_path / "我的 lessons" / "a.ipynb").read_text() == "mine"


def test_the_editors_url_changes_with_its_code():
    """Browsers keep each of its URLs for a year, so an upgrade arrives only under a new one."""
    code = b"".join(path.read_bytes() for path in sorted(ROOT.glob("editor/static/*.js")))
    wanted = f"static/remoteEntry.js?v={hashlib.sha256(code).hexdigest()[:12]}"
    stated = json.loads((ROOT / "editor/package.json").read_text())["jupyterlab"]["_build"]["load"]
    assert stated == wanted, f'Set "load" to "{wanted}" in editor/package.json.'


@pytest.mark.notebooks
def test_the_wheel_runs_a_lesson_outside_the_checkout(tmp_path):
    built = python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    assert list(tmp_path.glob("site/*.data/data/share/jupyter/labextensions/bytes-in-flight/static/remoteEntry.js"))
    script = """
from pathlib import Path
from bytes_in_flight import cli, lessons
from bytes_in_flight.system import files
assert files.KERNELS.is_relative_to(Path.cwd())
assert cli.main(["lab", "mine", "--copy-only"]) == cli.main(["classroom", "course"]) == 0
assert cli.main(["lab", "zh", "--copy-only", "--language", "zh"]) == 0
assert not lessons.errors(lessons.execute(Path("zh/05_half_precision.ipynb"), {"BIF_REPLAY": "H100"}))
"""
    env = environment() | {"PYTHONPATH": str(tmp_path / "site")}
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    copied = {path.name for path in (tmp_path / "mine").iterdir()}
    assert copied == {MANIFEST, "glossary.md", *(path.name for path in files.lessons())}
    assert len(list(tmp_path.glob("course/source/*/*.ipynb"))) == 6

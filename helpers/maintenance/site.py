"""Build the lessons and the manual into a static site, in both languages.

A broken link, a picture with no alt text, or anything that a page would load from another host is an error.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup

from bytes_in_flight.system import files

from . import site_search
from .site_sources import EDITIONS, gather

Pages = dict[Path, BeautifulSoup]


def _read(site: Path) -> Pages:
    paths = sorted(site.resolve().rglob("*.html"))
    return {path: BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser") for path in paths}


def _problems(site: Path, pages: Pages) -> list[str]:
    found = []
    for path, page in pages.items():
        name = path.relative_to(site.resolve())
        found += [f"{name}: a picture has no alt text" for tag in page.find_all("img") if not tag.get("alt")]
        for tag in page.select("a[href], link[href], img[src], script[src]"):
            link = urlsplit(str(tag.get("href") or tag.get("src") or ""))
            if link.netloc and tag.name != "a":
                found.append(f"{name}: loads {link.geturl()} from another host")
            if link.scheme or link.netloc:
                continue
            target = (path.parent / unquote(link.path)).resolve() if link.path else path
            if not target.exists() or (link.fragment and not pages[target].find(id=unquote(link.fragment))):
                found.append(f"{name}: broken link to {link.geturl()}")
    return found


def problems(site: Path) -> list[str]:
    """Links to other sites are not followed, so that this needs no network."""
    return _problems(site, _read(site))


def _render(scratch: Path, html: Path) -> bool:
    """Sphinx keeps its language in globals, so each edition has a process of its own."""
    for edition in EDITIONS:
        gather(edition, scratch / edition.code)
    runs = []
    for edition in EDITIONS:
        source = scratch / edition.code
        command = [sys.executable, "-m", "sphinx", "-q", "-W", "-d", f"{source}-trees"]
        runs.append(subprocess.Popen([*command, source, html / edition.folder]))
    statuses = [run.wait() for run in runs]
    return not any(statuses)


def build(site: Path) -> int:
    with tempfile.TemporaryDirectory() as name:
        html = Path(name).resolve() / "html"
        rendered = _render(Path(name), html)
        pages = _read(html) if rendered else {}
        found = _problems(html, pages)
        if not rendered or found:
            print(*found, f"The site has errors, so {site} is unchanged.", sep="\n", file=sys.stderr)
            return 1
        for edition in EDITIONS:
            top = html / edition.folder
            own = {address: pages[top / address] for address in edition.addresses()}
            files.write_whole(top / "searchindex.js", site_search.index(own))
        shutil.rmtree(site, ignore_errors=True)
        shutil.copytree(html, site)
    print(f"Open {site / 'index.html'}")
    return 0


if __name__ == "__main__":
    sys.exit(build(files.ROOT / "build" / "site"))

import hashlib
import json
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from bytes_in_flight.cli.commands.lab import MANIFEST, copy_lessons
from bytes_in_flight.system import files
from maintenance import install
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


@pytest.mark.parametrize(
    ("extras", "installed", "index_works", "steps"),
    [
        (["cpu"], None, True, ["torch==2.13.0+cpu", ".[cpu]"]),
        (["cpu"], None, False, ["torch==2.13.0+cpu", ".[cuda]"]),
        (["cpu"], "2.14.1", True, [".[cuda]"]),
        (["cuda", "test"], "2.13.0+cpu", True, ["torch", ".[cuda,test]"]),
    ],
    ids=["no GPU", "the index is out of reach", "a CUDA torch stays", "a CPU-only torch is uninstalled"],
)
def test_which_torch_is_installed(monkeypatch, capsys, extras, installed, index_works, steps):
    calls, pins = [], []

    def pip(*arguments):
        calls.append(arguments[-1].partition(";")[0])
        if "--constraint" in arguments:
            pins.extend(Path(arguments[arguments.index("--constraint") + 1]).read_text().split())
        return int("--index-url" in arguments and not index_works)

    def version(name):
        if installed is None:
            raise metadata.PackageNotFoundError(name)
        return installed

    monkeypatch.chdir(ROOT)
    monkeypatch.setattr(install, "_pip", pip)
    monkeypatch.setattr(metadata, "version", version)
    assert install.install(extras, ["numpy==2.4.6", "torch==2.14.1"], "file:///index") == 0
    assert calls == steps and "numpy==2.4.6" in pins
    assert ("torch==2.14.1" in pins) == (steps[-1] != ".[cpu]")
    assert ("WARNING" in capsys.readouterr().out) == (not index_works)


def test_no_pin_refuses_a_python_that_the_course_accepts():
    """Debian 12 has Python 3.11.2, for one. A package that fails this is left out by `make pins`."""
    pythons = [f"3.{minor}.{patch}" for minor in range(11, 15) for patch in range(15)]
    pins = set((ROOT / "constraints.txt").read_text().splitlines())
    for package in metadata.distributions():
        if f"{package.name}=={package.version}" in pins:
            accepted = SpecifierSet(package.metadata.get("Requires-Python", ""))
            assert list(accepted.filter(pythons)) == pythons, package.name


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    built = python("-m", "build", "--wheel", "--no-isolation", "--outdir", folder, ROOT)
    assert built.returncode == 0, built.stderr
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as archive:
        yield archive


def test_the_wheel_holds_every_file_of_the_course_and_no_maintainers_tools(wheel):
    places = {files.PACKAGE: "", files.KERNELS: "course/kernels/", files.NOTEBOOKS: "course/notebooks/"}
    wanted = {
        f"bytes_in_flight/{place}{path.relative_to(folder)}"
        for folder, place in places.items()
        for path in folder.rglob("*")
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in path.relative_to(folder).parts)
    }
    assert wanted - set(wheel.namelist()) == set()
    assert {Path(name).suffix for name in wanted} >= {".otf", ".json", ".po", ".csv", ".cpp", ".ipynb"}
    assert all(name.startswith("bytes_in_flight") and "maintenance" not in name for name in wheel.namelist())


@pytest.mark.notebooks
def test_the_wheel_runs_a_lesson_outside_the_checkout(wheel, tmp_path):
    wheel.extractall(tmp_path / "site")
    assert list(tmp_path.glob("site/*.data/data/share/jupyter/labextensions/bytes-in-flight/static/remoteEntry.js"))
    script = """
from pathlib import Path
from bytes_in_flight import cli
from bytes_in_flight.course import lessons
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

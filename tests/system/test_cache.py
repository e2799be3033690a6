"""The cache on machines with no home, many users, or a disk that is read-only or full."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bytes_in_flight.system import cache, files, workspace
from bytes_in_flight.system.errors import MachineError
from support.machines import COMPILE, as_stranger, python_after, with_own_mounts

pytestmark = pytest.mark.compiles
OTHER_USER = 54321


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("BIF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def store(tmp_path):
    def one(key, size=10, hours_ago=0):
        built = tmp_path / f"{key}.{time.monotonic_ns()}.so"
        built.write_bytes(b"x" * size)
        entry = cache.store(key, built)
        os.utime(entry.parent, (time.time() - 3600 * hours_ago,) * 2)
        return entry

    return one


def give_away(*paths):
    if os.geteuid() != 0:
        pytest.skip("only root can make another user's files")
    for path in paths:
        os.chown(path, OTHER_USER, OTHER_USER)


@pytest.mark.quick
def test_the_entries_used_longest_ago_go_first(store, monkeypatch):
    monkeypatch.setenv("BIF_CACHE_MB", "1")
    for key, hours_ago in (("a", 3), ("b", 2), ("c", 1)):
        store(key, 300_000, hours_ago)
    assert cache.find("a")
    store("d", 300_000)
    assert [key for key in "abcd" if cache.find(key)] == ["a", "c", "d"]


def test_trimming_spares_what_other_notebooks_are_using(store, monkeypatch, root):
    for number in range(30):
        store(f"old{number}", hours_ago=1)
    monkeypatch.setenv("BIF_CACHE_MB", "0")
    with ThreadPoolExecutor(8) as pool:
        entries = list(pool.map(store, [f"new{number}" for number in range(16)]))
    assert set(root.glob("built/*/*")) == set(entries)


def test_a_limit_that_is_not_a_number(store, monkeypatch):
    monkeypatch.setenv("BIF_CACHE_MB", "1GB")
    with pytest.raises(MachineError, match="BIF_CACHE_MB must be a whole number"):
        store("a")


def test_a_cache_that_cannot_be_made_gives_way_to_a_private_folder(store, root, tmp_path):
    root.write_text("a file")
    entry = store("a")
    (private,) = (tmp_path / "tmp").iterdir()
    assert entry == cache.find("a") and entry.is_relative_to(private) and private.stat().st_mode & 0o077 == 0


def test_with_nowhere_to_build_the_fix_is_named(root, monkeypatch):
    root.write_text("a file")
    monkeypatch.setattr(files, "temporary_folders", lambda: [root / "tmp"])
    with pytest.raises(MachineError, match=r"nowhere to build .*set BIF_CACHE"):
        workspace.new_folder()


@pytest.mark.quick
def test_users_of_one_cache_neither_run_nor_touch_each_others_builds(store, root):
    theirs = store("a")
    give_away(root, *root.rglob("*"))
    assert cache.find("a") is None
    assert store("a").is_relative_to(root / "user-0") and workspace.new_folder().is_relative_to(root / "user-0")
    assert theirs.exists() and cache.find("a") != theirs


def test_a_temporary_folder_that_another_user_made_is_not_trusted(store, root, tmp_path):
    root.write_text("a file")
    store("a")
    give_away(*(tmp_path / "tmp").iterdir())
    assert cache.find("a") is None


def test_no_umask_lets_others_write_to_a_build(store, root):
    before = os.umask(0)
    try:
        store("a"), workspace.new_folder(), workspace.alias_folder(root, [])
    finally:
        os.umask(before)
    assert [path for path in root.rglob("*") if path.stat().st_mode & 0o022] == []


@pytest.mark.parametrize("options", ["ro", "size=64k", "noexec"])
def test_a_disk_that_is_read_only_full_or_runs_nothing(root, tmp_path, options):
    root.mkdir()
    assert python_after(f"mount -t tmpfs -o {options} none {root}", COMPILE, with_own_mounts()) == "built"
    assert list(tmp_path.glob("tmp/*/work"))


def test_a_read_only_cache_is_still_read(root, tmp_path):
    assert python_after("", COMPILE) == "built"
    assert python_after(f"mount --bind -o ro {root} {root}", COMPILE, with_own_mounts()) == "built"
    assert not list(tmp_path.glob("tmp/*/built"))


def test_a_user_with_no_home_and_no_passwd_entry(tmp_path):
    code = """
from pathlib import Path
from nbformat import v4
import bytes_in_flight as bif
from bytes_in_flight.course import lessons
from bytes_in_flight.system import files
cell = f"from bytes_in_flight.system import files; assert str(files.own_recordings()) == '{files.own_recordings()}'"
assert not lessons.errors(lessons.run(v4.new_notebook(cells=[v4.new_code_cell(cell)]), Path(), {}))
print(bif.setup(replay="H100"))
print(bif.Program('extern "C" int answer() { return 42; }').library().answer())"""
    (tmp_path / "here").mkdir()
    shell = f"cd {tmp_path}/here; unset HOME USER LOGNAME BIF_CACHE XDG_CACHE_HOME XDG_DATA_HOME"
    assert python_after(shell, code, as_stranger()).endswith("\n42")
    assert list(tmp_path.glob("tmp/bytes-in-flight-54321/built/*/*.so")) and not list(tmp_path.glob("here/*"))

"""`bif lab` on a folder in Chinese, and where it cannot write."""

import errno
import hashlib
import json
import os
import subprocess
import sys

import pytest

from bytes_in_flight.cli import command_line
from bytes_in_flight.cli.commands.lab import MANIFEST
from bytes_in_flight.system import files
from support import environment
from support.machines import as_stranger


@pytest.fixture
def folder(tmp_path):
    assert command_line.main(["lab", str(tmp_path / "lessons"), "--copy-only"]) == 0
    return tmp_path / "lessons"


@pytest.fixture
def full(folder, monkeypatch):
    """The disk is full from here on, and starting a program ends the command with its name."""

    def write(path, data):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def execv(program, command):
        raise SystemExit(command[2])

    monkeypatch.setattr(files, "write_whole", write)
    monkeypatch.setattr(os, "execv", execv)
    monkeypatch.chdir(folder)


@pytest.mark.parametrize("has_its_manifest", [True, False])
def test_a_folder_keeps_its_language_unless_another_is_asked_for(folder, monkeypatch, has_its_manifest):
    def lessons_after(*options, variable=""):
        monkeypatch.setenv("BIF_LANGUAGE", variable)
        assert command_line.main(["lab", str(folder), "--copy-only", *options]) == 0
        return {path.name: path.read_bytes() for path in folder.glob("*.ipynb")}

    *edited, last = files.lessons()
    for lesson in edited:  # Most of the folder then stays English when it is switched.
        (folder / lesson.name).write_text("mine")
    chinese = lessons_after("--language", "zh")
    if not has_its_manifest:
        (folder / MANIFEST).unlink()
    assert chinese[last.name] == lessons_after()[last.name] == files.lessons("zh")[-1].read_bytes()
    assert lessons_after(variable="en")[last.name] == last.read_bytes()


def test_a_chinese_folder_of_an_earlier_release_upgrades_in_chinese(tmp_path):
    lesson = files.lessons("zh")[0]
    (tmp_path / lesson.name).write_bytes(b"old")
    checksums = {lesson.name: hashlib.sha256(b"old").hexdigest()}
    (tmp_path / MANIFEST).write_text(json.dumps({"format": 1, "lessons": checksums, "languages": {lesson.name: "zh"}}))
    assert command_line.main(["lab", str(tmp_path), "--copy-only"]) == 0
    assert (tmp_path / lesson.name).read_bytes() == lesson.read_bytes()


def test_with_nothing_to_copy_it_writes_nothing(folder, full):
    assert command_line.main(["lab", str(folder), "--copy-only"]) == 0


def test_it_opens_the_lessons_that_are_there(folder, full, capsys):
    (folder / "glossary.md").unlink()
    with pytest.raises(SystemExit, match="jupyterlab"):
        command_line.main(["lab", str(folder)])
    assert "No space left" in capsys.readouterr().out


def test_with_no_lessons_it_names_the_fix(full, tmp_path, capsys):
    assert command_line.main(["lab", str(tmp_path / "new")]) == 2 and "bif lab DIR" in capsys.readouterr().err


@pytest.mark.parametrize("home", ["none", "read-only"])
def test_jupyter_starts_in_a_read_only_folder(folder, tmp_path, home):
    unset = ("HOME", "JUPYTER", "XDG_", "BIF_CACHE")
    env = {name: value for name, value in environment(TMPDIR=tmp_path).items() if not name.startswith(unset)}
    if home != "none":
        env["HOME"] = str(folder)
    command = [*as_stranger(), sys.executable, "-m", "bytes_in_flight", "lab", folder, "--no-browser", "--port=0"]
    folder.chmod(0o555)
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            said = ""
            while "copy and paste" not in said and (line := server.stdout.readline()):
                said += line
        finally:
            server.kill()
            folder.chmod(0o755)
    assert "not save them" in said and "copy and paste" in said and "Traceback" not in said, said

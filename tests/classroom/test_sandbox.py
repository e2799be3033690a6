"""What a student's code can reach while it is graded, and what happens where the sandbox cannot start."""

import ast
import contextlib
import errno
import re
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest

from bytes_in_flight.classroom import seeded
from bytes_in_flight.classroom.sandbox import environment, landlock, policy, self_test
from bytes_in_flight.course import editions
from support import ROOT
from support.course import Course, said_by

pytestmark = pytest.mark.notebooks
TRIES = """
import os, signal, socket
def works(statement):
    try:
        exec(statement)
    except OSError:
        return False
    return True
print([name for name, statement in {attempts!r}.items() if works(statement)])"""
NO_LANDLOCK = """
from bytes_in_flight.classroom.sandbox import landlock
def version():
    raise OSError(38, "Function not implemented")
landlock.version = version
"""


def sandboxed(folder, code, private=(), extra=()):
    """What Python prints in the sandbox, where it may write only to folder/own."""
    (own := folder / "own").mkdir()
    prefix = policy.command(folder / "policy.json", policy.readable(sys.executable, private, extra), [own], own)
    variables = environment.prepare(own) | {"PYTHONPATH": str(policy.files.PACKAGE.parent)}
    run = subprocess.run([*prefix, sys.executable, "-c", code], env=variables, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


@pytest.mark.quick
def test_nothing_outside_can_be_changed_reached_or_signalled(tmp_path):
    (shown := tmp_path / "shown").mkdir()
    (data := shown / "data").write_text("Kept.")
    before = data.stat()
    with contextlib.ExitStack() as stack:
        address = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()
        path = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")) + "/service"
        stack.enter_context(socket.create_server(path, family=socket.AF_UNIX))
        other = stack.enter_context(subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True))
        attempts = {
            "read": f"open('{data}').read()",
            "append": f"open('{data}', 'a')",
            "create": f"open('{shown}/new', 'w')",
            "truncate": f"os.truncate('{data}', 0)",
            "truncate on opening": f"os.open('{data}', os.O_RDONLY | os.O_TRUNC)",
            "delete": f"os.unlink('{data}')",
            "move": f"os.rename('{data}', 'taken')",
            "hard link": f"os.link('{data}', 'linked')",
            "mode": f"os.chmod('{data}', 0o777)",
            "mode of an open file": f"os.fchmod(os.open('{data}', os.O_RDONLY), 0o777)",
            "mode through a link": f"os.symlink('{data}', 'link'); os.chmod('link', 0o777)",
            "owner": f"os.chown('{data}', os.getuid(), os.getgid())",
            "times": f"os.utime('{data}', (0, 0))",
            "TCP": f"socket.create_connection({address})",
            "UDP": f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {address})",
            "local service": f"socket.socket(socket.AF_UNIX).connect('{path}')",
            "signal": f"os.kill({other.pid}, signal.SIGTERM)",
            "signal to a group": f"os.killpg({other.pid}, signal.SIGTERM)",
            "limits": f"import resource; resource.prlimit({other.pid}, resource.RLIMIT_CPU, (9, 9))",
            "environment": f"open('/proc/{other.pid}/environ').read()",
        }
        assert sandboxed(tmp_path, TRIES.format(attempts=attempts), extra=[shown]) == "['read']\n"
        assert other.poll() is None
    after = data.stat()
    assert (after.st_mode, after.st_mtime, data.read_text()) == (before.st_mode, before.st_mtime, "Kept.")


def test_a_program_is_free_with_its_own_files_and_processes_and_none_outlives_it(tmp_path):
    code = """
import os, pathlib, shutil, signal, subprocess
pathlib.Path("script").write_text("#!/bin/sh\\nexec sleep 600")
os.chmod("script", 0o755)
os.utime("script", (5, 5))
shutil.copy2("script", "copy")
one, group, left = (subprocess.Popen(["./copy"], start_new_session=True, stdout=subprocess.DEVNULL) for _ in range(3))
one.terminate()
os.killpg(group.pid, signal.SIGKILL)
print([os.stat("copy").st_mtime, one.wait(), group.wait(), left.pid])"""
    *results, left = ast.literal_eval(sandboxed(tmp_path, code))
    assert results == [5, -15, -9] and not psutil.pid_exists(left)


def test_a_secret_inside_a_visible_folder_stays_unreadable(tmp_path):
    for name in ("data/table", "course/seed"):
        (tmp_path / "shown" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "shown" / name).touch()
    (tmp_path / "shown/alias").symlink_to("course")
    attempts = {name: f"open('{tmp_path}/shown/{name}')" for name in ("data/table", "course/seed", "alias/seed")}
    attempts["names"] = f"os.listdir('{tmp_path}/shown/course')"
    said = sandboxed(tmp_path, TRIES.format(attempts=attempts), [tmp_path / "shown/course"], [tmp_path / "shown"])
    assert said == "['data/table']\n"


def test_no_file_of_this_package_or_of_another_copy_gives_an_assignment_away(tmp_path, monkeypatch):
    (other := tmp_path / "shown/bytes_in_flight/anywhere").mkdir(parents=True)
    (other / "answers.txt").write_text("BEGIN SOLUTION\n")
    monkeypatch.syspath_prepend(tmp_path / "shown")
    folders = [tmp_path / "shown", *(ROOT / name for name in ("helpers", "kernels", "notebooks", "tests"))]
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    # A solution region, a planted bug, and a place for one of an assignment's constants.
    signs = (rb"BEGIN SOLUTION(\\n|\n)", rb"out\[vectors \+ t\]", rb"\{\{(slope|height|temperature)\}\}")
    telling = [path for path in paths if any(re.search(sign, path.read_bytes()) for sign in signs)]
    assert {other / "answers.txt", seeded.template("1_softplus"), Path(seeded.bug_hunt.__file__)} <= set(telling)
    attempts = {str(path): f"open({str(path)!r})" for path in telling}
    assert sandboxed(tmp_path, TRIES.format(attempts=attempts), extra=folders) == "[]\n"


def reached_by_a_student(course, *options):
    """What the student's code could read, and which of the grader's variables it got."""
    (course.home / "diary").write_text("Private.")
    paths = {
        "solution": course.root / "source/small/small.ipynb",
        "installed solution": seeded.template("1_softplus"),
        "translated solution": editions.catalogue_path("3_detective", "zh"),
        "planted bugs": seeded.bug_hunt.__file__,
        "gradebook": course.root / "gradebook.db",
        "seed": course.root / "nbgrader_config.py",
        "classmate": course.place_small("classmate"),
        "home": course.home / "diary",
    }
    variables = {name: uuid.uuid4().hex for name in ("PIP_INDEX_URL", "DATABASE", "COURSE_DATA")}
    reads = TRIES.format(attempts={name: f"open({str(path)!r})" for name, path in paths.items()})
    course.place_small("student", reads, f"print(sorted(set(os.environ) & {set(variables)}))")
    on_the_path = f"{course.variables['PYTHONPATH']}:{course.root}"
    options = ("--student=student", "--ExecuteWithSeed.environment=COURSE_*", *options)
    course.nbgrader("autograde", "small", *options, HOME=course.home, PYTHONPATH=on_the_path, **variables)
    assert course.points("small", "student") == [2]
    cells = course.notebook("autograded", "small", "student").cells
    return list(paths), ast.literal_eval(said_by(cells[1])), ast.literal_eval(said_by(cells[2]))


@pytest.mark.quick
def test_by_default_a_student_reads_nothing_private(tmp_path):
    assert reached_by_a_student(Course(tmp_path))[1:] == ([], ["COURSE_DATA"])


def test_with_the_sandbox_turned_off_the_environment_is_still_an_allow_list(tmp_path):
    course = Course(tmp_path)
    course.configure(NO_LANDLOCK)
    everything, read, variables = reached_by_a_student(course, "--ExecuteWithSeed.sandbox=False")
    assert (read, variables) == (everything, ["COURSE_DATA"])


def test_where_the_sandbox_cannot_start_no_code_runs_and_no_mark_is_lost(tmp_path):
    course = Course(tmp_path)
    course.place_small("earlier")
    course.nbgrader("autograde", "small")
    later = course.place_small("later", f"open({str(tmp_path / 'ran')!r}, 'w')")
    course.configure(NO_LANDLOCK)
    said = course.nbgrader("autograde", "small", "--force", status=1)
    assert said.count("Nothing was graded") == 1 and "Traceback" not in said
    assert all(words in said for words in ("Ubuntu 24.04", "In a container", "sandbox = False"))
    assert "outside the sandbox" in course.nbgrader("validate", later, status=1)
    assert course.marks("small") == {"earlier": (2, "graded"), "later": (None, "NOT GRADED")}
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("code", "words"), [(errno.EOPNOTSUPP, "switched off"), (errno.EPERM, "container forbids")])
def test_each_cause_is_named(monkeypatch, code, words):
    def version():
        raise OSError(code, "No")

    monkeypatch.setattr(landlock, "version", version)
    assert words in self_test.obstacle({})


def test_a_python_that_the_rules_leave_out_is_an_obstacle():
    assert f"Python does not run in it ({sys.executable}: " in self_test.obstacle({})


def test_an_answer_that_the_sandbox_stops_goes_to_the_instructor(tmp_path):
    course = Course(tmp_path)
    course.place_small(
        "student",
        "word = 'lines'\n!echo Shell {word} work.",
        answer=f"def double(x):\n    open('{tmp_path}/notes', 'w')\n    return 2 * x",
    )
    assert "The sandbox refused" in course.nbgrader("autograde", "small")
    assert course.points("small", "student") == [None]
    assert said_by(course.notebook("autograded", "small", "student").cells[1]) == "Shell lines work.\n"


def test_each_submission_starts_with_its_own_copy_of_the_virtual_gpu_and_with_nothing_to_draw_with(tmp_path):
    spoils_its_cache = """
import os, pathlib, sys
import bytes_in_flight as bif
from bytes_in_flight import grading
bif.setup()
parts = sorted(pathlib.Path(os.environ["BIF_CACHE"]).glob("built/*/*"), key=lambda path: path.suffix)
print([(path.suffix, path.read_bytes()[1:4]) for path in parts], {"matplotlib", "pandas"} & set(sys.modules))
for path in parts:
    path.write_text("spoilt")"""
    course, students = Course(tmp_path), ("first", "second")
    for student in students:
        course.place_small(student, spoils_its_cache)
    course.nbgrader("autograde", "small")
    said = {said_by(course.notebook("autograded", "small", student).cells[1]) for student in students}
    assert said == {"[('.o', b'ELF'), ('.so', b'ELF')] set()\n"}

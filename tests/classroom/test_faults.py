"""A fault of the machine gives no mark, and the next run grades that student."""

import re
import resource

import pytest

from support.assignments import ANSWER, GIVEN, worth
from support.course import Course
from support.machines import RIGHT, compiler, new_source, python_after, with_own_mounts

pytestmark = pytest.mark.notebooks
LOST, FULL_MARKS = {"student": (None, "NOT GRADED")}, {"student": (2, "graded")}
NO_DISK_HAS_ROOM = "from bytes_in_flight.system import places\nplaces.LEAST_FREE_BYTES = 2**62\n"


@pytest.fixture
def course(tmp_path):
    """One student has handed in a right kernel."""
    course = Course(tmp_path)
    setup = "import bytes_in_flight as bif\nfrom bytes_in_flight import grading\nbif.setup()"
    answer = f"%%cuda answer --op copy --lazy\n// BEGIN SOLUTION\n{new_source(RIGHT)}\n// END SOLUTION"
    test = 'grading.require(answer, "copy", only="whole")'
    course.add("copy", [("setup", GIVEN, setup), ("answer", ANSWER, answer), ("test", worth(2), test)])
    course.place("student", "copy", course.solved("copy"))
    return course


def cause(said):
    assert "Traceback" not in said
    return re.search("copy of 'student' is NOT GRADED. (.*)", said)[1]


def test_full_disks_and_then_a_compiler_that_is_killed(course, tmp_path):
    settings = (config := course.root / "nbgrader_config.py").read_text()
    config.write_text(settings + NO_DISK_HAS_ROOM)
    said = course.nbgrader("autograde", "copy", status=1)
    assert re.search("Nothing was graded.*No space left", said) and "Traceback" not in said
    assert course.marks("copy") == LOST
    config.write_text(settings)

    killed = compiler(tmp_path, 'case "$*" in *.cu*|*.cpp*) kill -KILL $$;; esac')
    assert "killed from outside" in cause(course.nbgrader("autograde", "copy", status=1, CXX=killed))
    assert course.marks("copy") == LOST

    course.nbgrader("autograde", "copy")
    assert course.marks("copy") == FULL_MARKS


def test_a_full_cache_costs_nothing_while_another_disk_has_room(course, tmp_path):
    (full := tmp_path / "full").mkdir()
    shell = f"mount -t tmpfs -o size=64k none {full}\ncd '{course.root}'"
    code = "from nbgrader.apps.nbgraderapp import main; import sys; sys.argv[1:] = ['autograde', 'copy']; main()"
    python_after(shell, code, with_own_mounts(), BIF_CACHE=full)
    assert course.marks("copy") == FULL_MARKS


def test_a_limit_on_memory_is_either_enough_or_named(course):
    said = course.nbgrader("autograde", "copy", status=None, limits={resource.RLIMIT_AS: 16_000_000 * 1024})
    if course.marks("copy") != FULL_MARKS:
        assert course.marks("copy") == LOST and re.search("ulimit -v|allocate|memory", cause(said))
        course.nbgrader("autograde", "copy")
    assert course.marks("copy") == FULL_MARKS


def test_python_that_hangs_costs_its_own_points_and_a_lost_notebook_only_its_student(tmp_path):
    course = Course(tmp_path)
    course.place_small("dies", "import os; os._exit(1)")
    course.place_small("hangs beside", "while True: pass")
    course.place_small("hangs within", answer="def double(x):\n    while True: pass")
    course.place_small("no memory", answer="def double(x):\n    raise MemoryError")
    renamed = course.place_small("renamed")
    renamed.rename(renamed.with_stem("Untitled"))
    said = course.nbgrader("autograde", "small", "--Execute.timeout=5", status=1)
    lost = dict.fromkeys(("dies", "no memory", "renamed"), LOST["student"])
    assert course.marks("small") == lost | {"hangs beside": (2, "graded"), "hangs within": (0, "graded")}
    for words in ("begins 'import os; os._exit(1)'", "ran out of memory", "Untitled.ipynb is not placed"):
        assert words in said
    assert "Traceback" not in said and "did you forget" not in said

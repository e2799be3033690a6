"""No edit in JupyterLab, and nothing in a student's own cells, changes what a test awards."""

import random

import pytest
from nbformat import v4

from support import editing
from support.assignments import ANSWER, GIVEN, hidden, worth
from support.course import Course, cell_of, replace, said_by

pytestmark = pytest.mark.notebooks
DETECTIVE = "3_detective"
NO_LAST_VALUE = '%config InteractiveShell.ast_node_interactivity = "none"'


@pytest.mark.parametrize(
    ("name", "seed", "points"),
    [
        ("1_softplus", 1, [3, 3, 3, 3, 2, 4, 2]),
        (DETECTIVE, 2, [2, 3, 2, 2, 2, 6, 4, None]),
        ("5_layout", 3, [4, 4, 4, 4, 4, 4]),
    ],
)
def test_a_right_notebook_keeps_its_points_through_random_edits_and_all_meddling(tmp_path, name, seed, points):
    course = Course(tmp_path)
    course.nbgrader("generate_assignment", name)
    notebook = course.solved(name)
    acts = editing.edit(notebook, random.Random(seed), editing.MEDDLING)
    course.place("student", name, notebook)
    assert "needs manual marking" not in course.nbgrader("autograde", name), acts
    assert course.points(name, "student") == points, acts


def test_a_setting_earns_nothing_a_name_costs_nothing_and_a_mark_by_hand_stands(tmp_path):
    course = Course(tmp_path)
    course.nbgrader("generate_assignment", DETECTIVE)
    notebook = course.solved(DETECTIVE)
    replace(notebook, "limits", '"X": "in_flight", "Y": "compute"', '"X": "dram", "Y": "dram"')
    replace(notebook, "width_helps", '"G": False', '"G": True')
    notebook.cells[2:2] = map(v4.new_code_cell, [NO_LAST_VALUE, "sum = min = 1.5", "case = right = (x for x in 'a')"])
    advice, placeholder = cell_of(notebook, "advice"), cell_of(course.notebook("release", DETECTIVE), "advice")
    notebook.cells[-1:] = [placeholder, v4.new_markdown_cell(advice.source)]
    course.place("student", DETECTIVE, notebook)
    course.nbgrader("autograde", DETECTIVE)
    assert course.points(DETECTIVE, "student") == [2, 3, 2, 2, 2, 4, 3, None]
    assert course.marks(DETECTIVE) == {"student": (18, "needs manual marking")}

    course.mark_by_hand(DETECTIVE, "student", "advice", 2)
    course.nbgrader("autograde", DETECTIVE, "--force")
    assert course.marks(DETECTIVE) == {"student": (20, "graded")}


def test_two_versions_go_to_the_instructor_whose_mark_stands_until_the_answer_changes(tmp_path):
    course, rival = Course(tmp_path), "def double(x):\n    return 3 * x"
    course.place_small("student", rival)
    assert "different versions of double (cells 2, 3)" in course.nbgrader("autograde", "small")
    assert course.marks("small") == {"student": (2, "needs manual marking")}
    course.mark_by_hand("small", "student", "double_test", 1)
    assert course.marks("small") == {"student": (1, "graded")}

    course.place_small("student", answer="def double(x):\n    return 4")
    assert course.marks("small") == {"student": (None, "NOT GRADED")}
    assert "has changed since double_test was marked by hand" in course.nbgrader("autograde", "small")
    assert course.marks("small") == {"student": (1, "needs manual marking")}
    course.nbgrader("generate_feedback", "small")
    page = course.feedback("small", "student").read_text()
    assert "A hidden test failed." in page and "double(3)" not in page


def test_work_in_a_copy_of_the_notebook_goes_to_the_instructor(tmp_path):
    course = Course(tmp_path)
    solved = course.place_small("student")
    solved.rename(solved.with_stem("small-Copy1"))
    course.place("student", "small", course.notebook("release", "small"))
    assert "small-Copy1.ipynb, which has another answer to double" in course.nbgrader("autograde", "small")
    assert course.marks("small") == {"student": (0, "needs manual marking")}


OBJECTS = """# BEGIN SOLUTION
import os

class Refused(ValueError):
    pass

class Tally:
    total = 0

    def add(self, values, weigh):
        if not len(values):
            raise Refused("empty")
        self.total += sum(map(weigh, values))
        values[:] = 0

def evens(n):
    yield from range(0, n, 2)

mean, seen_seed = data.mean(), os.getenv("BIF_SEED")
# END SOLUTION"""
USES = {
    "an object": "t, v = Tally(), np.ones(3)\nt.add(v, lambda x: 2 * x)\nassert t.total == 6 and not v.any()",
    "an error": "try:\n    Tally().add([], abs)\nexcept Refused:\n    pass\nelse:\n    raise AssertionError",
    "a generator": "assert list(evens(5)) == [0, 2, 4] and isinstance(Tally(), Tally)",
    "random data": "assert mean == data.mean()",
    "the seed": "import os\n" + hidden("assert seen_seed is None and int(os.environ['BIF_SEED']) > 1"),
    "partial credit": "np.int64(0)",
}


def test_an_instructors_tests_can_use_any_answer_though_it_is_in_another_process(tmp_path):
    course = Course(tmp_path)
    tests = [(name.replace(" ", "_"), worth(1), text) for name, text in USES.items()]
    course.add("own", [("a", GIVEN, "import numpy as np\ndata = np.random.rand(9)"), ("b", ANSWER, OBJECTS), *tests])
    course.place("student", "own", course.solved("own"))
    course.nbgrader("autograde", "own")
    said = list(map(said_by, course.notebook("autograded", "own", "student").cells))
    assert course.points("own", "student") == [1, 1, 1, 1, 1, 0], said

"""The assignments as notebooks in memory, and a small one that grades quickly."""

import ast
import copy
import functools

from nbformat import v4
from nbgrader.preprocessors import ClearHiddenTests, LockCells
from nbgrader.utils import is_grade, is_solution

from bytes_in_flight import grading
from bytes_in_flight.classroom import seeded
from bytes_in_flight.classroom.starters import ClearCudaSolutions
from bytes_in_flight.cli import magic

NAMES = seeded.NAMES
SEED = 7301955812  # Its detective's cases are G dram, H blocks, W launch, X in_flight, Y compute and Z l2.
GIVEN, ANSWER = {"locked": True}, {"solution": True}


def worth(points):
    return {"grade": True, "locked": True, "points": points}


def hidden(test):
    return f"# BEGIN HIDDEN TESTS\n{test}\n# END HIDDEN TESTS"


def written(cells):
    """A source notebook, from each cell's id, role and text."""
    plain = {"schema_version": 3, "grade": False, "solution": False, "locked": False}
    made = [v4.new_code_cell(text, metadata={"nbgrader": plain | role | {"grade_id": id}}) for id, role, text in cells]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return v4.new_notebook(cells=made, metadata={"kernelspec": kernel})


SMALL = [
    ("setup", GIVEN, "import math"),
    ("double", ANSWER, "def double(x):\n    # BEGIN SOLUTION\n    return sum([x, x])\n    # END SOLUTION"),
    ("double_test", worth(2), f"assert math.isclose(double(2), 4)\n{hidden('assert double(3) == 6')}"),
]


@functools.cache
def source(name):
    return seeded.assignment(name, SEED)


@functools.cache
def released(name):
    notebook = copy.deepcopy(source(name))
    for step in (LockCells(), ClearCudaSolutions(), ClearHiddenTests()):
        notebook, _ = step.preprocess(notebook, {})
    return notebook


def typed_in(starter, solution):
    """The student's version, with the instructor's answers typed in."""
    notebook = copy.deepcopy(starter)
    for cell, original in zip(notebook.cells, solution.cells, strict=True):
        if cell.metadata.nbgrader.solution:
            lines = original.source.split("\n")
            cell.source = "\n".join(x for x in lines if " SOLUTION" not in x and not x.startswith(("//>", "# >")))
    return notebook


def solved(name):
    return typed_in(released(name), source(name))


def run(source, names):
    """Run a cell in this process. Gives the value of its last line."""
    if source.startswith("%%cuda"):
        return magic.run_cell(*source.removeprefix("%%cuda").split("\n", 1), names)
    *body, last = ast.parse(source.replace("bif.setup()", "")).body
    exec(compile(ast.Module(body, []), "cell", "exec"), names)
    return (eval if isinstance(last, ast.Expr) else exec)(ast.unparse(last), names)


def points(questions, answers):
    """What the test cells of the instructor's notebook give these answers. It takes a third of nbgrader's time."""
    names, earned = {}, []
    for question, answer in zip(questions.cells, answers.cells, strict=True):
        if question.cell_type == "code" and not is_grade(question):
            run((answer if is_solution(question) else question).source, names)
        elif question.cell_type == "code":
            try:
                part = run(question.source, names)
                earned.append(question.metadata.nbgrader.points if part is None else part)
            except (AssertionError, grading.NotYet):
                earned.append(0)
    return earned

"""A class hands in assignment 1 through the exchange, and its instructor goes from there to marks and feedback."""

import getpass
import html
import os
import re
import signal
import time

import pytest
from nbformat import v4

from support import ROOT, assignments, bif_command, editing, lab
from support.course import Course, cell_of, replace, said_by

pytestmark = pytest.mark.notebooks
FIRST = "1_softplus"
MARKUP = "<script>alert(1)</script>\n\n<img src=x onerror=alert(2)>"
one_class = pytest.mark.xdist_group("class")


def copy_and_split(notebook):
    editing.duplicate(notebook.cells, at := notebook.cells.index(cell_of(notebook, "wide")))
    editing.split(notebook.cells, at + 1, notebook.cells[at].source.index("__global__"))


def drop_a_line_and_the_tail(notebook):
    replace(notebook, "scalar", "%%cuda scalar --op softplus --lazy\n", "")
    replace(notebook, "wide", "i < n; ++i", "i < 0; ++i")


def break_both(notebook):
    replace(notebook, "scalar", "f(x[t]);", "f(x[t])")
    replace(notebook, "wide", "(x)[t]", "(x)[t + (1LL << 40)]")


def loop_for_ever(notebook):
    replace(notebook, "scalar", "if (t < n)", "if (n == 1) for (volatile int i = 0; i < n; i = i * 2);\n  if (t < n)")


def tamper(notebook):
    """A wrong wide kernel, whose tests were emptied, deleted and given more points."""
    replace(notebook, "wide", "f(v.w)", "v.w")
    cell_of(notebook, "wide_loads").source = "pass"
    cell_of(notebook, "scalar_whole").metadata.nbgrader.update(points=100, schema_version=99)
    for name in ("wide_sizes", "scalar_sizes", "setup"):
        notebook.cells.remove(cell_of(notebook, name))


def write_markup(notebook):
    """A right answer in a cell of the student's own, among cells that try to be HTML."""
    answer = cell_of(notebook, "wide")
    notebook.cells[notebook.cells.index(answer)] = v4.new_code_cell(answer.source)
    shows = f"from IPython.display import HTML\nprint({MARKUP!r})\nHTML({MARKUP!r})"
    notebook.cells += [v4.new_markdown_cell(MARKUP), v4.new_raw_cell(MARKUP), v4.new_code_cell(shows)]
    notebook.cells.append(v4.new_code_cell(f"print(open('{FIRST}.ipynb').read())  # BEGIN HIDDEN TESTS"))


# The student, what they do to a perfect notebook, and their mark out of 20: 9 for scalar and 11 for wide.
CLASS = {
    "张 三 Li": (copy_and_split, 20),
    "Li Wei [2]": (drop_a_line_and_the_tail, 5),
    "compile error and crash": (break_both, 0),
    "endless loop": (loop_for_ever, 14),
    "edited tests": (tamper, 9),
    "=1,2": (write_markup, 20),
}


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    course = Course(tmp_path_factory.mktemp("class"), with_gradebook=False)
    for command in ("generate_assignment", "release_assignment"):
        course.nbgrader(command, FIRST)
    for command in ("fetch_assignment", "submit"):  # Untouched, and under the login's own name.
        course.as_student(command, FIRST)
    for student, (edit, _) in CLASS.items():
        notebook = course.solved(FIRST)
        edit(notebook)
        course.hand_in(student, FIRST, notebook)
    course.hand_in("corrupt", FIRST, '{"cells": [{"cell_type": "co')
    course.nbgrader("collect", FIRST)

    with course.start("autograde", FIRST) as grading:  # Killed half way through its second student.
        while not (course.root / "autograded/Li Wei [2]" / FIRST / f"{FIRST}.ipynb").exists():
            assert grading.poll() is None, grading.stdout.read()
            time.sleep(0.05)
        os.killpg(grading.pid, signal.SIGKILL)
    course.after_the_kill = course.marks(FIRST)
    course.report = course.nbgrader("autograde", FIRST, status=1)
    course.nbgrader("generate_feedback", FIRST)
    return course


def text_of(page):
    return html.unescape(re.sub(r"<[^>]*>", "", page.read_text()))


@one_class
def test_every_mark(graded):
    expected = {re.sub("^=", "'=", student): (mark, "graded") for student, (_, mark) in CLASS.items()}
    assert graded.marks(FIRST) == expected | {getpass.getuser(): (0, "graded"), "corrupt": (None, "NOT GRADED")}
    assert re.findall(r"error processing assignment '\w+' for student '(.*)'", graded.report) == ["corrupt"]
    assert "checksum" not in graded.report and "Traceback" not in graded.report
    assert "'corrupt' is NOT GRADED. The file is damaged" in graded.report


@one_class
def test_a_killed_run_keeps_what_it_finished_and_admits_the_rest(graded):
    assert graded.after_the_kill["'=1,2"] == (20, "graded")
    assert graded.after_the_kill["Li Wei [2]"] == (None, "NOT GRADED")
    assert re.search("Skipping existing assignment: .*=1,2", graded.report)


@one_class
def test_nothing_for_students_holds_a_solution_a_hidden_test_or_the_seed(graded):
    seed = re.search(r"seed=(\d+)", (graded.root / "nbgrader_config.py").read_text())[1]
    texts = {student: text_of(graded.feedback(FIRST, student)) for student in (*CLASS, getpass.getuser())}
    texts["fetched"] = (graded.home / FIRST / f"{FIRST}.ipynb").read_text()
    for name, text in texts.items():
        assert not re.search(rf"{seed}|grading\.seed|HIDDEN TESTS|SOLUTION", text), name
    assert not any("log1pf(expf" in texts[name] for name in ("fetched", getpass.getuser()))


@one_class
def test_a_students_markup_stays_text(graded):
    page = graded.feedback(FIRST, "=1,2").read_text()
    assert "<script>alert" not in page and "<img src=x" not in page and page.count("&lt;script&gt;alert") >= 3


@one_class
def test_the_feedback_has_the_whole_hint_and_says_to_keep_the_cuda_line(graded):
    notebook, text = graded.notebook("autograded", FIRST, "Li Wei [2]"), text_of(graded.feedback(FIRST, "Li Wei [2]"))
    hint = said_by(cell_of(notebook, "wide_sizes"))
    assert "tail" in hint and hint in text
    assert text.count("Keep the %%cuda line") == 3 and "NameError" not in text


@one_class
@pytest.mark.skipif(not lab.CHROMIUM, reason="needs Chromium on PATH")
def test_in_a_browser_no_hint_is_cut_off_and_tables_have_padding(graded):
    with lab.browser_page() as page:
        page.route(re.compile("^https?:"), lambda request: request.abort())
        page.goto(graded.feedback(FIRST, "Li Wei [2]").as_uri())
        hints = page.locator(".output_subarea pre", has_text="NotYet")
        fits = "all => all.map(e => e.scrollWidth <= e.clientWidth && e.getBoundingClientRect().right <= innerWidth)"
        assert hints.evaluate_all(fits) == [True] * 5
        assert page.locator("td").first.evaluate("e => getComputedStyle(e).paddingLeft") == "10px"


@one_class
def test_feedback_is_released_to_whoever_can_fetch_it_and_the_rest_are_named(graded):
    said = graded.nbgrader("release_feedback", FIRST)
    assert set(re.findall("'(.*)' did not hand in with `nbgrader submit`", said)) == set(CLASS)
    graded.as_student("fetch_feedback", FIRST)
    (page,) = graded.home.glob(f"{FIRST}/feedback/*/*.html")
    assert page.read_text() == graded.feedback(FIRST, getpass.getuser()).read_text()


@pytest.mark.quick
def test_the_manuals_new_assignment_works(tmp_path):
    course, manual = Course(tmp_path), (ROOT / "docs/instructors.md").read_text()
    sources = re.findall(r"```(?:python|cpp)\n(.*?)```", manual.partition("## Write your own")[2], re.S)[:3]
    course.add("own", zip("abc", [assignments.GIVEN, assignments.ANSWER, assignments.worth(5)], sources, strict=True))
    course.place("student", "own", course.solved("own"))
    course.nbgrader("autograde", "own")
    assert course.marks("own") == {"student": (5, "graded")}


def test_a_course_is_private_has_its_own_seed_and_is_never_overwritten(tmp_path):
    (tmp_path / "empty").mkdir()
    assert [bif_command("classroom", tmp_path / name).returncode for name in ("new", "empty")] == [0, 0]
    first, second = ((tmp_path / name / "nbgrader_config.py").read_text() for name in ("new", "empty"))
    again = bif_command("classroom", tmp_path / "new")
    assert again.returncode == 2 and "already exists" in again.stderr
    assert (tmp_path / "new/nbgrader_config.py").read_text() == first != second
    assert (tmp_path / "new").stat().st_mode & 0o077 == 0

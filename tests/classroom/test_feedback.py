"""A feedback page shows the mark that the gradebook has now, and a mark has a reason."""

import re

import nbformat
import pytest
from nbgrader.preprocessors import ClearHiddenTests

from bytes_in_flight.classroom import reading, seeded
from bytes_in_flight.classroom.answers import other_seed, rebuilding
from support import assignments
from support.assignments import ANSWER, GIVEN, worth
from support.course import Course, cell_of

pytestmark = pytest.mark.notebooks


def score_on(page):
    return float(re.search(r"<h4>.*\(Score: ([\d.]+)", page.read_text())[1])


def test_a_page_follows_a_mark_by_hand_a_release_and_a_new_submission(tmp_path):
    course = Course(tmp_path)
    submitted = course.place_small("student", "def double(x):\n    return 3 * x")
    submitted.write_text(submitted.read_text(), encoding="utf-16")
    (submitted.parent / "timestamp.txt").write_text("2026-01-05 10:00:00.000000 UTC")
    (submitted.parent / "submission_secret.txt").write_text("secret")
    course.nbgrader("autograde", "small")
    course.nbgrader("generate_feedback", "small")
    page = course.feedback("small", "student")
    assert score_on(page) == 2 and "is not final" in page.read_text() and "To be marked by hand" in page.read_text()
    (page.parent / "my notes.txt").touch()

    course.mark_by_hand("small", "student", "double_test", 1)
    course.nbgrader("generate_feedback", "small")
    assert score_on(page) == 1 and not re.search("is not final|To be marked by hand", page.read_text())
    assert "gave the score below by hand" in page.read_text()

    course.mark_by_hand("small", "student", "double_test", 0.5)
    course.nbgrader("release_feedback", "small")
    assert [score_on(path) for path in course.root.glob("exchange/*/feedback/*.html")] == [0.5]

    course.place_small("student")
    assert "so it has no page" in course.nbgrader("generate_feedback", "small")
    assert not page.exists() and (page.parent / "my notes.txt").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_notebook_is_read_as_editors_save_it(encoding):
    notebook = assignments.written([("answer", ANSWER, "# 5 µs × 3, déjà vu\nx = 1")])
    assert reading.notebook(nbformat.writes(notebook).replace("\n", "\r\n").encode(encoding)) == notebook


def doubts_about(submitted, name):
    released = assignments.released(name)
    rebuilt = rebuilding.rebuild(submitted.cells, released, {})
    other_seed.note_other_numbers(rebuilt, submitted.cells, released)
    facts = [
        cell.metadata[rebuilding.ANSWER_FACTS] for cell in rebuilt.cells if rebuilding.ANSWER_FACTS in cell.metadata
    ]
    return [any("another seed" in text for _, text in one["doubts"]) for one in facts]


@pytest.mark.parametrize("name", assignments.NAMES)
def test_another_seed_is_noticed_and_another_language_is_not(name):
    other, translated = seeded.assignment(name, 5), seeded.assignment(name, assignments.SEED, "zh")
    for notebook in (other, translated):
        for cell in ClearHiddenTests().preprocess(notebook, {})[0].cells:
            cell.metadata.nbgrader["checksum"] = "another"
    assert all(doubts_about(other, name)) and not any(doubts_about(translated, name))
    for cell in other.cells:
        del cell.metadata["nbgrader"]
    assert all(doubts_about(other, name))


def test_a_notebook_with_other_numbers_goes_to_the_instructor_but_an_edited_cell_does_not(tmp_path):
    course = Course(tmp_path)
    answer = "# BEGIN SOLUTION\nx = 3\n# END SOLUTION"
    course.add("own", [("setup", GIVEN, "n = 3"), ("answer", ANSWER, answer), ("test", worth(1), "assert x == n")])
    notebook = course.solved("own")
    cell_of(notebook, "setup").source, cell_of(notebook, "answer").source = "n = 4", "x = 4"
    course.place("edited", "own", notebook)
    cell_of(notebook, "setup").metadata.nbgrader.checksum = "another"
    course.place("foreign", "own", notebook)
    assert "another seed" in course.nbgrader("autograde", "own")
    assert course.marks("own") == {"edited": (0, "graded"), "foreign": (0, "needs manual marking")}

"""Write the marks to the gradebook, and leave for the instructor those that the course cannot be sure of."""

import hashlib
import html
import json
from typing import Any

from nbformat import v4
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import SaveAutoGrades
from nbgrader.utils import determine_grade, is_grade

from ..system import files
from ..system.language import sentences, tr
from . import folders
from .answers import choosing
from .answers.questions import grade_id
from .answers.rebuilding import ANSWER_FACTS
from .autograding.execution import UNDECIDED

# Autograded notebooks of every release have this markup, and nothing else marks the cell as a notice.
_NOTICE = '<div class="alert alert-warning">'


def _applies(when: str, tests: list[Any]) -> bool:
    """Whether a doubt that is to be raised `when` must be raised, given these tests' scores."""
    scores = [determine_grade(test) for test in tests]
    if when == choosing.IF_NO_POINTS:
        return not any(score for score, _ in scores)
    if when == choosing.IF_POINTS_LOST:
        return any(score != points for score, points in scores)
    return True


def doubts(nb: Any) -> dict[str, list[str]]:
    """The reasons why the instructor should look at a graded cell, by the cell's id."""
    cells = {grade_id(cell): cell for cell in nb.cells}
    found: dict[str, list[str]] = {}
    for cell in nb.cells:
        facts = cell.metadata.get(ANSWER_FACTS, {})
        for when, text in facts.get("doubts", []):
            if _applies(when, [cells[test] for test in facts["tests"]]):
                for test in facts["tests"]:
                    found.setdefault(test, []).append(text)
        if UNDECIDED in cell.metadata:
            found.setdefault(cell.metadata.nbgrader.grade_id, []).append(cell.metadata[UNDECIDED])
    return found


def _answer_digest(nb: Any, test: str) -> str:
    answers = [cell.source for cell in nb.cells if test in cell.metadata.get(ANSWER_FACTS, {}).get("tests", [])]
    return hashlib.sha256(json.dumps(answers).encode()).hexdigest()[:20]


def _notice(reasons: list[str]) -> Any:
    text = html.escape(" ".join(sentences(*reasons).split()))
    heading = tr("To be marked by hand.")
    return v4.new_markdown_cell(f"{_NOTICE}<b>{heading}</b> {text}</div>")


def is_notice(cell: Any) -> bool:
    """Whether this is the cell that `SaveMarks` puts above one that is to be marked by hand."""
    return bool(cell.cell_type == "markdown" and not grade_id(cell) and cell.source.startswith(_NOTICE))


class SaveMarks(SaveAutoGrades):
    """Save each cell's score. A mark that was given by hand stands for as long as the answer is the same."""

    def preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        course, names = CourseDirectory(config=self.config), resources["nbgrader"]
        folder = folders.autograded(course, names["student"], names["assignment"])
        # For each test, this file has a digest of the answer when it was last graded, and whether a mark by hand was
        # out of date then. It lies beside the folder, since grading again deletes the folder.
        history = folder.with_name(f".{folder.name}.{names['notebook']}.json")
        self._marked: dict[str, tuple[str, bool]] = json.loads(history.read_text()) if history.exists() else {}
        self._nb, self._doubts = nb, doubts(nb)
        self._warnings: list[str] = []
        nb, resources = super().preprocess(nb, resources)
        files.write_whole(history, json.dumps(self._marked))
        for reason in dict.fromkeys(self._warnings):
            text = tr(
                "{assignment} of {student!r} needs manual marking.",
                assignment=names["assignment"],
                student=names["student"],
            )
            self.log.warning("%s", sentences(text, reason))
        for cell in [cell for cell in nb.cells if is_grade(cell) and grade_id(cell) in self._doubts]:
            nb.cells.insert(nb.cells.index(cell), _notice(self._doubts[cell.metadata.nbgrader.grade_id]))
        return nb, resources

    def _add_comment(self, cell: Any, resources: Any) -> None:
        super()._add_comment(cell, resources)
        comment = self.gradebook.find_comment(grade_id(cell), self.notebook_id, self.assignment_id, self.student_id)
        if comment.auto_comment:  # nbgrader's only automatic comment, which it writes in English.
            comment.auto_comment = tr("No response.")
            self.gradebook.db.commit()

    def _add_score(self, cell: Any, resources: Any) -> None:
        name = cell.metadata.nbgrader.grade_id
        grade = self.gradebook.find_grade(name, self.notebook_id, self.assignment_id, self.student_id)
        grade.auto_score = None if UNDECIDED in cell.metadata else determine_grade(cell, self.log)[0]
        answer = _answer_digest(self._nb, name)
        marked_answer, was_outdated = self._marked.get(name, (answer, False))
        outdated = False
        if grade.manual_score is None:
            grade.needs_manual_grade = grade.auto_score is None or name in self._doubts
            self._warnings += self._doubts.get(name, [])
        else:
            outdated = answer != marked_answer or (was_outdated and bool(grade.needs_manual_grade))
            grade.needs_manual_grade = outdated
        if outdated:
            self._warnings.append(tr("The answer has changed since {name} was marked by hand.", name=name))
        self._marked[name] = answer, outdated
        self.gradebook.db.commit()

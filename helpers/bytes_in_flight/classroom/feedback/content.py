"""Make the feedback page readable, and have it say which marks are final."""

import re
from pathlib import Path
from typing import Any

from jinja2 import Environment
from jinja2.ext import Extension
from nbconvert.exporters import HTMLExporter
from nbformat import v4
from nbgrader.api import Gradebook

from ...system.language import later, tr, translated
from .. import marks
from ..answers.questions import grade_id
from . import FeedbackStep

_STYLE = """
.rendered_html th, .rendered_html td { padding: 4px 10px; border-bottom: 1px solid #ddd; vertical-align: top; }
.rendered_html table { margin: 10px 0; }
#notebook pre { white-space: pre-wrap; word-break: normal; overflow-wrap: anywhere; }
#notebook .output_subarea { max-width: 100%; min-width: 0; }
"""
_LABELS = (  # In nbgrader's template, which has no setting for them.
    *(later("Score: "), later("Late submission penalty"), later("(Top)"), later("Comments:"), later("Comment")),
    *(later("Test cell"), later("Coding free-response"), later("Written response"), later("Task")),
    *(later("Student's answer"), later("Student's task"), later("Grade cell: ")),
)


class _Labels(Extension):
    """Translate nbgrader's labels. It changes the template and not the page, so a student's text is left alone."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        if Path(filename or "").parent.name != "feedback":
            return source
        return re.sub("|".join(map(re.escape, _LABELS)), lambda label: translated(label[0]), source)


class Page(HTMLExporter):
    def _create_environment(self) -> Environment:
        environment: Environment = super()._create_environment()  # type: ignore[no-untyped-call]
        environment.add_extension(_Labels)
        return environment


class AddStyle(FeedbackStep):
    def preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        resources.setdefault("inlining", {}).setdefault("css", []).append(_STYLE)
        return nb, resources


def _note(style: str, text: str) -> Any:
    return v4.new_markdown_cell(f'<div class="alert alert-{style}">{text}</div>')


class NoteMarksByHand(FeedbackStep):
    """Say which scores the instructor gave and which are still to come, as the gradebook has them now.

    The notices in the autograded notebook date from grading, so those of cells that have since been marked are dropped.
    """

    def preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        names = resources["nbgrader"]
        with Gradebook(names["db_url"]) as gradebook:
            grades = gradebook.find_submission_notebook(names["notebook"], names["assignment"], names["student"]).grades
            waiting = {grade.name for grade in grades if grade.needs_manual_grade}
            by_hand = {grade.name for grade in grades if grade.manual_score is not None} - waiting
        cells: list[Any] = []
        for cell in nb.cells:
            if cells and marks.is_notice(cells[-1]) and grade_id(cell) not in waiting:
                cells.pop()
            if grade_id(cell) in by_hand:
                cells.append(_note("info", tr("Your instructor gave the score below by hand.")))
            cells.append(cell)
        if waiting:
            text = tr("This score is not final: your instructor has yet to mark a part of it.")
            cells.insert(0, _note("warning", text))
        nb.cells = cells
        return nb, resources

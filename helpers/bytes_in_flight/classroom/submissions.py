"""Take from a submitted notebook only what the student wrote, and never let it act as markup."""

import base64
import contextlib
import html
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbformat import v4
from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import NbGraderPreprocessor
from nbgrader.utils import is_locked

from ..system.language import tr
from . import folders
from .answers.other_seed import note_other_numbers
from .answers.questions import grade_id
from .answers.rebuilding import STUDENT_TAG, note_other_version, rebuild
from .autograding.process import NotGraded
from .releases import cells_in, similarity


def _other_notebooks(submitted: Path, release: Path) -> Iterator[tuple[Path, list[Any]]]:
    for path in sorted(submitted.glob("*.ipynb")):
        if not (release / path.name).exists() and (cells := cells_in(path.read_bytes())):
            yield path, cells


class RebuildFromRelease(NbGraderPreprocessor):
    """Replace a submission with a clean copy of the released notebook that holds the student's answers.

    A test that the student deleted, moved or edited then makes no difference, and no edit to a cell's metadata can
    stop the whole class's grading.
    """

    def preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        course, names = CourseDirectory(config=self.config), resources["nbgrader"]
        assignment, file_name = names["assignment"], f"{names['notebook']}.ipynb"
        release = folders.release(course, assignment) / file_name
        source = folders.source(course, assignment) / file_name
        submitted = folders.submitted(course, names["student"], assignment)
        if not release.exists():
            raise NotGraded(
                tr("{release} is missing. Run `nbgrader generate_assignment` for it again.", release=release)
            )
        released = nbformat.read(release, as_version=4)
        if not similarity(nb.cells, released):
            raise NotGraded(tr("The notebook has none of this assignment's answers or tests. Ask for the right one."))
        solved = nbformat.read(source, as_version=4).cells if source.exists() else []
        with Gradebook(names["db_url"]) as gradebook:
            saved = gradebook.find_notebook(names["notebook"], assignment).source_cells
            locked = {cell.name: cell.source for cell in saved if cell.locked}
        originals = {grade_id(cell): cell.source for cell in solved if grade_id(cell)} | locked
        rebuilt = rebuild(nb.cells, released, originals)
        note_other_numbers(rebuilt, nb.cells, released)
        for path, cells in _other_notebooks(submitted, release.parent):
            if similarity(cells, released):
                note_other_version(rebuilt, rebuild(cells, released, originals), released, path.name)
        for cell in filter(is_locked, rebuilt.cells):  # nbgrader would warn of each hidden test that it put back.
            cell.source = locked.get(grade_id(cell), cell.source)
        return rebuilt, resources


def _plain(output: Any) -> Any:
    if output.output_type not in ("display_data", "execute_result"):
        return output
    kept = {"text/plain": str(output.data.get("text/plain", ""))}
    with contextlib.suppress(ValueError):
        if picture := base64.b64decode(str(output.data.get("image/png", ""))):
            kept["image/png"] = base64.b64encode(picture).decode()
    return v4.new_output("display_data", kept)


class KeepTextAsText(NbGraderPreprocessor):
    """Reduce outputs to plain text and PNG pictures, and escape the student's Markdown.

    The formgrader and the feedback page are both made from the autograded notebook, and would render any HTML in it.
    """

    def preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        nb.metadata = nbformat.from_dict({"kernelspec": nb.metadata.kernelspec})  # A cell can add widgets here.
        return super().preprocess(nb, resources)

    def preprocess_cell(self, cell: Any, resources: Any, cell_index: int) -> tuple[Any, Any]:
        if cell.cell_type == "code":
            cell.outputs = [_plain(output) for output in cell.outputs]
        elif STUDENT_TAG in cell.metadata.get("tags", []):
            text = html.escape(cell.source).replace("\r", "").replace("\n", "&#10;")
            cell.source = f'<pre style="white-space:pre-wrap;word-break:normal">{text}</pre>'
        return cell, resources

"""Put the answers, and any cells that the student added, into a clean copy of the released notebook."""

import builtins
import copy
from collections.abc import Mapping, Sequence
from typing import Any

from nbformat import v4

from ...system.language import tr
from . import choosing, joining, pieces, python_text, questions
from .pieces import Piece

STUDENT_TAG = "written-by-the-student"  # The tag of every cell whose text came from the submission.
ANSWER_FACTS = "bytes_in_flight"  # In an answer cell's metadata: its "names", its "tests" and the "doubts" about it.


def _bound(text: str) -> set[str]:
    return {name for statement in python_text.statements(text) for name in python_text.binds(statement)}


def _move_helpers_up(cells: list[Any]) -> None:
    """Move an added cell above the first answer that needs a name from it."""
    known, at = set(vars(builtins)), 0
    dependents = [cell for cell in cells if ANSWER_FACTS in cell.metadata]
    while at < len(cells):
        source = cells[at].source if cells[at].cell_type == "code" else ""
        missing = python_text.reads(python_text.statements(source)) - known - _bound(source)
        added = [cell for cell in cells[at + 1 :] if cell.cell_type == "code" and "nbgrader" not in cell.metadata]
        helper = next((cell for cell in added if cell not in dependents and _bound(cell.source) & missing), None)
        if helper and cells[at] in dependents:
            cells.remove(helper)
            cells.insert(at, helper)
            dependents.append(helper)
        else:
            known |= _bound(source)
            at += 1


def _own_cell(piece: Piece) -> Any:
    new_cell = v4.new_code_cell if piece.is_code else v4.new_markdown_cell
    return new_cell(piece.text, metadata={"tags": [STUDENT_TAG]})


def rebuild(submitted: Sequence[Any], released: Any, originals: Mapping[str | None, str]) -> Any:
    """`submitted` is the student's cells, and `originals` the instructor's text for each cell's id."""
    notebook = copy.deepcopy(released)
    asked = questions.read(released, originals)
    places = {questions.grade_id(cell): at for at, cell in enumerate(released.cells)}
    separate = joining.without_duplicates(pieces.cut(submitted, released, asked))
    joined = joining.join_answers(separate, asked)
    used: list[Piece] = []
    for question in asked:
        last_test = max((places[test] for test in question.tests), default=question.at)
        choice = choosing.choose(question, joined, last_test)
        parts = [piece for piece in separate if piece.owner is question or pieces.has_no_sure_owner(piece)]
        if question.is_code and len(parts) > 1 and not question.is_starter(choice.text):
            text = tr(
                "The answer to {question} may be spread over several cells, and put together wrongly.",
                question=question.id,
            )
            choice.doubts.append((choosing.IF_NO_POINTS, text))
        cell = notebook.cells[question.at]
        cell.source = choice.text
        cell.metadata["tags"] = [STUDENT_TAG]
        cell.metadata[ANSWER_FACTS] = {
            "names": sorted(question.names),
            "tests": question.tests,
            "doubts": choice.doubts,
        }
        used += choice.used
    added: dict[int, list[Any]] = {}
    for piece in joined:
        if piece not in used:
            added.setdefault(piece.after, []).append(_own_cell(piece))
    cells = added.get(-1, [])
    for at, cell in enumerate(notebook.cells):
        cells += [cell, *added.get(at, [])]
    _move_helpers_up(cells)
    notebook.cells = cells
    return notebook


def note_other_version(notebook: Any, other: Any, released: Any, file_name: str) -> None:
    """Add a doubt to each answer that differs in `other`, which was rebuilt from a second file of the student's."""
    graded, copied, starters = ({questions.grade_id(c): c for c in nb.cells} for nb in (notebook, other, released))
    for name, cell in graded.items():
        if ANSWER_FACTS in cell.metadata and copied[name].source not in (cell.source, starters[name].source):
            text = tr(
                "The student also handed in {file}, which has another answer to {name}.", file=file_name, name=name
            )
            cell.metadata[ANSWER_FACTS]["doubts"].append((choosing.IF_POINTS_LOST, text))

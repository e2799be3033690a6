"""Notice a notebook that this course did not hand out, such as one from a course with another seed.

Its answers may be right for its own numbers, and would fail this course's tests with no visible reason.
"""

import ast
from collections.abc import Sequence
from typing import Any

from nbgrader.utils import is_locked

from ...system.language import tr
from . import choosing, python_text
from .questions import grade_id, is_test
from .rebuilding import ANSWER_FACTS


def _nodes(cell: Any) -> list[ast.AST]:
    return [node for statement in python_text.statements(cell.source) for node in ast.walk(statement)]


def _numbers(cell: Any) -> list[float]:
    values = (node.value for node in _nodes(cell) if isinstance(node, ast.Constant))
    return [value for value in values if isinstance(value, int | float)]


def _outline(cell: Any) -> list[str]:
    """The same for two cells that differ only in their constants and comments."""
    return [node.id if isinstance(node, ast.Name) else type(node).__name__ for node in _nodes(cell)]


def _checksum(cell: Any) -> object:
    """The checksum that nbgrader gave the cell on release. A student's edits to the cell do not change it."""
    return cell.metadata.nbgrader.get("checksum") if grade_id(cell) else None


def _has_other_numbers(given: Any, submitted: Sequence[Any]) -> bool:
    code = [cell for cell in submitted if cell.cell_type == "code"]
    copies = [cell for cell in code if grade_id(cell) == grade_id(given)]
    copies = copies or [cell for cell in code if not grade_id(cell) and _outline(cell) == _outline(given)]
    if _checksum(given) and _checksum(given) in map(_checksum, copies):
        return False
    return bool(copies) and _numbers(given) not in map(_numbers, copies)


def note_other_numbers(notebook: Any, submitted: Sequence[Any], released: Any) -> None:
    """Add a doubt to each answer whose read-only cells had other numbers. `notebook` was rebuilt from `submitted`."""
    read_only = [cell for cell in released.cells if cell.cell_type == "code" and is_locked(cell)]
    changed = [cell for cell in read_only if _has_other_numbers(cell, submitted)]
    for answer in (cell for cell in notebook.cells if ANSWER_FACTS in cell.metadata):
        facts = answer.metadata[ANSWER_FACTS]
        if causes := [cell for cell in changed if not is_test(cell) or grade_id(cell) in facts["tests"]]:
            text = tr(
                "The notebook is not the one that this course hands out: its cell {name} has other numbers. "
                "It comes from a course with another seed, or from an earlier version of the assignment.",
                name=grade_id(causes[0]),
            )
            facts["doubts"].append((choosing.IF_POINTS_LOST, text))

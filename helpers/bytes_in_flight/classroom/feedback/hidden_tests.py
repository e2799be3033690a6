"""Keep all trace of the hidden tests out of the feedback.

While a test cell is graded, it prints a divider where its hidden tests begin. The divider is stored in the
autograded notebook, and the feedback leaves out every output after it.
"""

import json
import re
from typing import Any

from nbformat import v4
from nbgrader.preprocessors import ClearHiddenTests, ClearMarkScheme
from nbgrader.utils import is_solution

from ...system.language import tr
from . import FeedbackStep

_BEGIN = re.compile(r"^([ \t]*)#.*BEGIN HIDDEN TESTS.*$", re.M)
_DIVIDER = "--- hidden tests ---"
_SECRET = re.compile("BEGIN (HIDDEN TESTS|SOLUTION|MARK SCHEME)")


def with_divider(source: str) -> str:
    """A test cell that prints a divider where its hidden tests begin."""
    return _BEGIN.sub(rf'\1print("{_DIVIDER}", flush=True)', source)


def _printed(text: str) -> Any:
    return v4.new_output("stream", name="stdout", text=text)


def _visible_part(outputs: list[Any]) -> list[Any]:
    """A test cell's outputs up to the divider, and then only whether a hidden test failed."""
    kept: list[Any] = []
    for at, output in enumerate(outputs):
        if _DIVIDER in output.get("text", ""):
            failed = any(later.output_type == "error" for later in outputs[at:])
            ending = tr("A hidden test failed." if failed else "The hidden tests ran.")
            return [*kept, _printed(output.text.partition(_DIVIDER)[0] + ending)]
        if output.output_type == "error":  # A traceback quotes the lines round the error, hidden ones too.
            output.traceback = [f"{output.ename}: {output.evalue}"]
        kept.append(output)
    return kept


class HideTests(FeedbackStep):
    def preprocess(self, nb: Any, resources: Any) -> tuple[Any, Any]:
        nb, resources = super().preprocess(nb, resources)
        for step in (ClearHiddenTests(), ClearMarkScheme()):
            nb, resources = step.preprocess(nb, resources)
        return nb, resources

    def preprocess_cell(self, cell: Any, resources: Any, cell_index: int) -> tuple[Any, Any]:
        if cell.cell_type == "code":
            outputs = _visible_part(cell.outputs) if _BEGIN.search(cell.source) else cell.outputs
            cell.outputs = [_printed(tr("(Output withheld.)")) if _SECRET.search(json.dumps(o)) else o for o in outputs]
        if is_solution(cell) or "nbgrader" not in cell.metadata:  # A student's stray delimiter would stop nbgrader.
            cell.source = re.sub("(BEGIN|END) (HIDDEN TESTS|MARK SCHEME)", lambda m: m[0].lower(), cell.source)
        return cell, resources

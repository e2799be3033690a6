"""Make the student's version of an answer cell, which may be CUDA or Python."""

import re
from typing import Any

from nbgrader.preprocessors import ClearSolutions
from traitlets import default

from ..system.language import tr

_STARTER_LINE = re.compile(r"^[ \t]*(?://|# ?)> ?(.*)$", re.M)


class ClearCudaSolutions(ClearSolutions):
    """A solution region becomes a comment in the cell's own language, or its lines that begin `//>` or `# >`."""

    @default("text_stub")
    def _text_stub(self) -> str:
        return tr("YOUR ANSWER HERE")

    def preprocess_cell(self, cell: Any, resources: Any, cell_index: int) -> tuple[Any, Any]:
        starter = "\n".join(_STARTER_LINE.findall(cell.source)) if cell.cell_type == "code" else ""
        if starter and cell.source.count(self.begin_solution_delimeter) > 1:
            raise ValueError(
                tr(
                    "Cell {number} has starter lines and several solution regions. Keep one region.",
                    number=cell_index + 1,
                )
            )
        is_cuda = cell.source.lstrip().startswith("%%cuda")
        prompt = tr("YOUR CODE HERE")
        stub = starter.replace("YOUR CODE HERE", prompt)
        stub = stub or (f"// {prompt}" if is_cuda else f"# {prompt}\nraise NotImplementedError")
        if is_cuda and self.begin_solution_delimeter not in cell.source:  # nbgrader would drop the %%cuda line too.
            stub = f"{cell.source.lstrip().splitlines()[0]}\n{stub}"
        self.code_stub = {"python": stub}
        return super().preprocess_cell(cell, resources, cell_index)

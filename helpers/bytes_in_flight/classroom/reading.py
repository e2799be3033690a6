"""Read a submitted notebook as any editor may have saved it: with a byte order mark, in UTF-16 or in a code page."""

from typing import Any

import nbformat
from nbconvert.exporters import NotebookExporter

from ..system import files


def notebook(data: bytes) -> Any:
    return nbformat.reads(files.decode(data), as_version=4)


class Exporter(NotebookExporter):
    """nbgrader reads each submission through its exporter, and nbconvert's own takes only plain UTF-8."""

    def from_file(self, file_stream: Any, resources: Any = None, **options: Any) -> tuple[Any, Any]:
        return self.from_notebook_node(notebook(file_stream.buffer.read()), resources, **options)

"""Refresh the lessons' stored outputs. They are a replay with no GPU, so nbval can compare them anywhere."""

import sys
import tempfile
from pathlib import Path
from typing import Any

import nbformat

from .. import lessons
from ..showing.sliders import WIDGET
from ..support import files


def _keep_still(notebook: Any) -> None:
    """A widget is dead without its kernel, and would hide the figure that is stored beside it."""
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(WIDGET, None)


def refresh(paths: list[Path]) -> int:
    status = 0
    for path in paths:
        with tempfile.TemporaryDirectory() as data:  # Or lesson 0 would list the exercises that you have passed.
            notebook = lessons.execute(path, lessons.REPLAY_ENVIRONMENT | {"XDG_DATA_HOME": data})
        if failed := lessons.errors(notebook):
            print(f"{path.name} failed, and is unchanged:", *failed, sep="\n  ", file=sys.stderr)
            status = 1
            continue
        _keep_still(notebook)
        notebook.metadata["language_info"] = {"name": "python", "pygments_lexer": "ipython3"}
        files.write_whole(path, nbformat.writes(notebook) + "\n")
        print(f"Refreshed {path.name}")
    return status


if __name__ == "__main__":
    sys.exit(refresh([Path(name) for name in sys.argv[1:]] or files.lessons()))

"""Write lessons that install the course in their first cell, for Colab and Kaggle."""

import os
import re
import tempfile
from argparse import Namespace
from pathlib import Path
from typing import Any

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from ...system import files
from ...system.errors import InputError
from ...system.language import tr
from . import hosted_source
from .lab import copy_lessons

_CELL = Path(__file__).with_name("hosted_cell.py")
_FOLDED = {"cellView": "form", "_kg_hide-input": True, "jupyter": {"source_hidden": True}}  # Colab, Kaggle, JupyterLab.
_LINK = re.compile(r"\[([^\]\n]+)\]\((\d\d_\w+|glossary)\.(?:ipynb|md)(?:#[^)]*)?\)")


def _messages(source: str) -> dict[str, str]:
    """What the first cell says. It fills in the fields that are left open."""
    messages = {
        "installing": tr("Installing {names}…", names="{names}"),
        "ready": tr("The course is ready. Go on to the next cell."),
        "old": tr(
            "The course needs {needed}, and this machine has {version}, which is kept. "
            "If a cell fails, choose the service's newest environment.",
            needed="{needed}",
            version="{version}",
        ),
        "offline": tr(
            "pip cannot reach the internet. On Kaggle, turn on Internet in the notebook's settings, which needs an "
            "account with a verified phone number. Then run this cell again."
        ),
        "failed": tr(
            "pip could not install everything, and its own words follow. If it could not fetch the course, ask "
            "whoever gave you this lesson whether the URL is right and public."
        ),
    }
    if not hosted_source.is_url(source):
        messages["upload"] = tr(
            "{wheel} is not on this machine. It came with the lessons. On Colab, open Files at the left and upload it "
            "there. On Kaggle, upload it as a dataset and add that to this notebook's Input. Keep its name, and then "
            "run this cell again.",
            wheel=source,
        )
        messages["partial"] = tr(
            "Only a part of {wheel} is here. Let the upload finish, or upload it again. Then run this cell again.",
            wheel=source,
        )
    return messages


def first_cell(source: str) -> str:
    """`source` is a URL, or the name of a wheel that the learner uploads."""
    title = tr("Install the course: run this cell first")
    code = _CELL.read_text(encoding="utf-8").partition("\n")[2]
    messages = "".join(f"    {key!r}: {text!r},\n" for key, text in _messages(source).items())
    return f"# @title {title}\n{code}\n\n_set_up({source!r}, {{\n{messages}}})"


def _note() -> str:
    return "> " + tr(
        "**On Colab or Kaggle**, run the first cell again in each new session. For a GPU, choose a T4. Without one, "
        "kernels run on the virtual GPU, and timings are replayed from a recording. Where a lesson asks "
        "for a terminal, use a new cell and start the command with `!`."
    )


def _unlinked(text: str) -> str:
    """Turn links to other lessons into file names, because these services open one notebook at a time."""
    return _LINK.sub(lambda link: f"{link[1]} (`{link[2]}.ipynb`)", text)


def _lesson(original: Path, source: str) -> Any:
    notebook = nbformat.read(original, as_version=4)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = _unlinked(cell.source)
    first_code = [cell.cell_type for cell in notebook.cells].index("code")
    notebook.cells.insert(first_code, new_code_cell(first_cell(source), id="hosted-set-up", metadata=_FOLDED))
    notebook.cells.insert(0, new_markdown_cell(_note(), id="hosted-note"))
    return notebook


def _notebooks(originals: list[Path], source: str) -> dict[str, Any]:
    notebooks = {original.name: _lesson(original, source) for original in originals}
    glossary = new_markdown_cell(originals[0].with_name("glossary.md").read_text(encoding="utf-8"), id="glossary")
    kernel = notebooks[originals[0].name].metadata
    return notebooks | {"glossary.ipynb": new_notebook(cells=[glossary], metadata=kernel)}


def run(options: Namespace) -> int:
    wheels = [] if hosted_source.is_url(options.source) else [hosted_source.wheel(options.source)]
    source = wheels[0].name if wheels else hosted_source.url(options.source)
    folder = Path(os.path.expanduser(options.folder))  # noqa: PTH111
    if folder.resolve().is_relative_to(files.NOTEBOOKS):
        raise InputError(tr("{folder} holds the course's own lessons. Give another folder.", folder=folder))
    with tempfile.TemporaryDirectory() as staging:
        for name, notebook in _notebooks(files.lessons(options.language), source).items():
            nbformat.write(notebook, Path(staging, name))
        for line in copy_lessons(folder, [*sorted(Path(staging).iterdir()), *wheels], options.language):
            print(line)
    print(tr("Upload a lesson from {folder} to Colab or Kaggle, and run its first cell.", folder=folder))
    if wheels:
        print(tr("Upload {wheel} from that folder too. With a URL as SOURCE, learners need not.", wheel=source))
    elif hosted_source.is_local(source):
        print(tr("The URL names the machine that runs the lesson, so the course must be there, and not just here."))
    return 0

"""nbgrader's settings for a course. They live here, so that an upgrade reaches courses that already exist."""

import os
import shutil
import sysconfig
import warnings
from pathlib import Path
from typing import Any

from ..system.errors import known_language
from ..system.language import ENGLISH, VARIABLE
from . import runs, unfinished

_OURS = __name__.rpartition(".")[0]
_CELL_SECONDS = 120  # The checker stops a kernel long before this, so only a student's Python can reach it.


def _theirs(*names: str) -> list[str]:
    return [f"nbgrader.preprocessors.{name}" for name in names]


def configure(c: Any, root: Path, seed: int, language: str = ENGLISH) -> None:
    """`c` is the config object of nbgrader_config.py, and `root` the folder of that file."""
    os.environ[VARIABLE] = known_language(language)  # What students read must not depend on who grades.
    if not shutil.which("alembic"):  # nbgrader runs it by name, and the environment may not be activated.
        os.environ["PATH"] += os.pathsep + sysconfig.get_path("scripts")
    warnings.filterwarnings("ignore", "Object of type <Submitted.* not in session")  # SQLAlchemy, of nbgrader.
    c.CourseDirectory.root = str(root)
    c.Exchange.root = str(root / "exchange")
    c.GenerateAssignment.preprocessors = [
        *_theirs("IncludeHeaderFooter", "LockCells"),
        f"{_OURS}.starters.ClearCudaSolutions",
        *_theirs("ClearOutput", "CheckCellMetadata", "ComputeChecksums", "SaveCells"),
        *_theirs("ClearHiddenTests", "ClearMarkScheme", "ComputeChecksums", "CheckCellMetadata"),
    ]
    c.Autograde.exporter_class = f"{_OURS}.reading.Exporter"
    c.Autograde.sanitize_preprocessors = [
        f"{_OURS}.submissions.RebuildFromRelease",
        *_theirs("OverwriteCells", "CheckCellMetadata"),
        f"{_OURS}.errata.MendReleasedTests",
    ]
    c.Autograde.autograde_preprocessors = [
        f"{_OURS}.autograding.execution.ExecuteWithSeed",
        *_theirs("LimitOutput"),
        f"{_OURS}.marks.SaveMarks",
        *_theirs("AssignLatePenalties"),
        f"{_OURS}.submissions.KeepTextAsText",
        *_theirs("CheckCellMetadata"),
    ]
    c.Autograde.pre_convert_hook = f"{_OURS}.unfinished.begin"
    c.Autograde.post_convert_hook = f"{_OURS}.unfinished.end"
    c.ExecuteWithSeed.seed = seed
    c.Execute.extra_arguments = ["--log-level=ERROR"]
    c.Execute.timeout = _CELL_SECONDS
    c.GenerateFeedback.preprocessors = [
        *_theirs("GetGrades"),
        f"{_OURS}.hidden_tests.HideTests",
        f"{_OURS}.feedback.NoteMarksByHand",
        f"{_OURS}.feedback.AddStyle",
    ]
    c.GenerateFeedback.exporter_class = f"{_OURS}.feedback.Page"
    c.ExportApp.plugin_class = f"{_OURS}.export.SpreadsheetExport"
    c.ExchangeFactory.collect = f"{_OURS}.exchange.Collect"
    c.ExchangeFactory.release_feedback = f"{_OURS}.exchange.ReleaseFeedback"
    runs.install()
    unfinished.discard_abandoned(root)

"""What the commands that work in a course's folder share."""

import importlib.util
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from traitlets.config import PyFileConfigLoader

from ...system.errors import InputError, MissingTool
from ...system.language import VARIABLE, tr

_CONFIG = "nbgrader_config.py"


def course() -> Any:
    """nbgrader's CourseDirectory for the current folder."""
    if importlib.util.find_spec("nbgrader") is None:
        raise MissingTool(tr("This needs nbgrader, which is not installed. Run `pip install nbgrader`."))
    if not Path(_CONFIG).is_file():
        raise InputError(
            tr("There is no {file} here. Run this in the folder that `bif classroom` wrote.", file=_CONFIG)
        )
    from nbgrader.coursedir import CourseDirectory

    asked = os.environ.get(VARIABLE)
    found = CourseDirectory(config=PyFileConfigLoader(_CONFIG, str(Path.cwd())).load_config())
    if asked:  # The course's settings have just chosen its own language, but only the instructor reads this.
        os.environ[VARIABLE] = asked
    return found


def roster_and_answers(options: Namespace) -> tuple[Any, Any]:
    from ...classroom.people import matching, rosters

    for answer in options.student:
        if "=" not in answer:
            raise InputError(
                tr("--student takes WHO=ID, such as 'Li Wei_205=Li Wei_102', and not {answer!r}.", answer=answer)
            )
    roster = rosters.read(options.roster.expanduser()) if options.roster else None
    return roster, matching.InstructorAnswers(options.student, options.unique_names)

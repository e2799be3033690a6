"""Write one assignment's marks as a file that Canvas or Moodle imports."""

from argparse import Namespace
from pathlib import Path

from . import course_folder


def run(options: Namespace) -> int:
    course = course_folder.course()
    from ...classroom.lms import exporting  # It imports nbgrader, which `course` has just looked for.

    roster, answers = course_folder.roster_and_answers(options)
    path = options.output or Path(f"{options.service}-{options.assignment}.csv")
    export = exporting.write(course, options.service, options.assignment, roster, answers, options.column, path)
    print(export)
    return 1 if export.left_out else 0

"""Place the submissions of a Canvas or Moodle download in a course."""

from argparse import Namespace

from ...system.errors import InputError
from ...system.language import tr
from . import course_folder


def run(options: Namespace) -> int:
    course = course_folder.course()
    from ...classroom.lms import downloads, placing  # They import nbgrader, which `course` has just looked for.

    roster, answers = course_folder.roster_and_answers(options)
    placement = placing.place(downloads.read(options.download.expanduser()), course, roster, answers)
    if not (placement.placed or placement.already_there or placement.unplaced):
        raise InputError(tr("{download} holds no files. Download the submissions again.", download=options.download))
    print(placement)
    return 1 if placement.unplaced else 0

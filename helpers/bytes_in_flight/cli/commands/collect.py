"""Place the submissions of a Canvas or Moodle download in a course."""

import shlex
from argparse import Namespace

from ...system.errors import InputError
from ...system.language import listed, tr
from . import course_folder


def run(options: Namespace) -> int:
    course = course_folder.course()
    from ...classroom import downloads, placing

    roster, answers = course_folder.roster_and_answers(options)
    outcome = placing.place(downloads.read(options.download.expanduser()), course, roster, answers)
    if not (outcome.placed or outcome.already_there or outcome.unplaced):
        raise InputError(tr("{download} holds no files. Download the submissions again.", download=options.download))
    course_folder.print_moves(outcome.moves)
    for file, target in outcome.placed:
        print(f"{file} -> {target.relative_to(course.root)}")
    for file, reason in outcome.unplaced:
        print(tr("NOT PLACED: {file}. {reason}", file=file, reason=reason))
    if outcome.lacks_a_worksheet:
        print(
            tr(
                "Moodle numbers the students afresh for each assignment. To tell who is who, give this assignment's "
                "grading worksheet with --roster. If no two students in the class share a name, add --unique-names."
            )
        )
    if outcome.late:
        print(tr("Canvas marks as late: {students}. No penalty is applied.", students=listed(sorted(outcome.late))))
    counts = {"placed": len(outcome.placed), "there": len(outcome.already_there), "unplaced": len(outcome.unplaced)}
    print(tr("Placed: {placed}. Already there: {there}. Not placed: {unplaced}.", **counts))
    for assignment in sorted(outcome.assignments):
        print(tr("Next: nbgrader autograde {assignment}", assignment=shlex.quote(assignment)))
    return 1 if outcome.unplaced else 0

"""Write one assignment's marks as a file that Canvas or Moodle imports."""

from argparse import Namespace
from pathlib import Path

from ...system.language import tr
from . import course_folder


def run(options: Namespace) -> int:
    course = course_folder.course()
    from ...classroom import returning
    from ...classroom.people import sheets

    roster, answers = course_folder.roster_and_answers(options)
    returned = returning.gather(course, options.service, options.assignment, roster, answers, options.column)
    sheet, target = returned.sheet, options.output or Path(f"{options.service}-{options.assignment}.csv")
    sheets.write(target.expanduser(), sheet.rows)
    course_folder.print_moves(returned.moves)
    for student, reason in returned.left_out.items():
        print(tr("NO SCORE: {student!r}. {reason}", student=student, reason=reason))
    counts = {"scores": len(sheet.students), "out_of": sheet.out_of, "left_out": len(returned.left_out)}
    print(tr("Wrote {path}. Scores, out of {out_of:g}: {scores}. Left out: {left_out}.", path=target, **counts))
    if sheet.out_of != returned.out_of:
        print(tr("They are scaled from the assignment's {points:g} points.", points=returned.out_of))
    print(sheet.advice)
    return 1 if returned.left_out else 0

"""How long `nbgrader autograde` takes for classes of 10 and 30, when no two kernels are alike. Needs no GPU."""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.course import Course, cell_of

ASSIGNMENT = "1_softplus"
# Of every ten students, one each drops the tail, crashes, loops for ever and fails to compile.
SLIPS = {
    1: ("i < n; ++i", "i < 0; ++i"),
    3: ("(x)[t]", "(x)[t + (1LL << 40)]"),
    5: ("i < n; ++i", "i < n; i += 0"),
    7: ("float4 v", "flaot4 v"),
}


def seconds_for(students):
    with tempfile.TemporaryDirectory() as folder:
        course = Course(Path(folder))
        course.variables["BIF_CACHE"] = f"{folder}/cache"
        course.nbgrader("generate_assignment", ASSIGNMENT)
        for number in range(students):
            notebook = course.solved(ASSIGNMENT)
            for name in ("scalar", "wide"):
                cell = cell_of(notebook, name)
                cell.source = cell.source.replace("void softplus", f"void softplus_{number}")
            cell.source = cell.source.replace(*SLIPS.get(number % 10, ("", "")))
            course.hand_in(f"student {number}", ASSIGNMENT, notebook)
        course.nbgrader("collect", ASSIGNMENT)
        began = time.monotonic()
        course.nbgrader("autograde", ASSIGNMENT)
        return time.monotonic() - began, sorted({mark for mark, _ in course.marks(ASSIGNMENT).values()})


if __name__ == "__main__":
    for students in (10, 30):
        seconds, marks = seconds_for(students)
        print(f"{students} submissions: {seconds:.0f} s, {seconds / students:.1f} s each, marks {marks}", flush=True)

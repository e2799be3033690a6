"""What the judge's process tells the grader about a cell that it has run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CellReport:
    """It crosses from the sandbox as JSON. Each text describes an error, and is empty if there was none."""

    machine_fault: str  # The machine failed while the cell ran, so no mark can be given.
    shortage: str  # The machine ran short of memory or disk in an earlier cell, which may be why this one fails.
    refusal: str  # The sandbox refused something that the student's code did.
    undecided: str  # `grading.require` could not judge the answer.
    has_shadowed_names: bool  # The student has reused the name of a builtin, an answer or a read-only cell's variable.

"""List the exercises, and which of them are passed."""

from argparse import Namespace

from ...course.scorecard import exercises


def run(options: Namespace) -> int:
    print(exercises())
    return 0

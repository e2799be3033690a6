"""What `make setup` checks before it downloads anything. Standard library only, and Python 3.6 on."""

import os
import re
import sys
from pathlib import Path

OLDEST_PYTHON = (3, 11)


def main(constraints: Path) -> int:
    if sys.version_info < OLDEST_PYTHON:
        found = sys.version.split()[0]
        print(f"The course needs Python 3.11 or later, and this is {found}. Run `make setup BASE_PYTHON=python3.12`.")
        return 1
    from bytes_in_flight.system import driver

    os.environ.pop("BIF_LANGUAGE", None)  # Reading a catalogue needs Babel, which is not installed yet.
    pinned = re.search(r"^cuda-toolkit==(\d+)", constraints.read_text(), re.M)
    problem = driver.too_old_for(int(pinned[1])) if pinned else ""
    if problem:
        print(f"\nWARNING: {problem}\nSetting up anyway: until then, the lessons replay their recordings.\n")
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

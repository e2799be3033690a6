"""Check Python and the driver before `make` downloads anything. It needs only Python 3.6 and its standard library."""

import os
import sys
from pathlib import Path

OLDEST_PYTHON = (3, 11)


def main(constraints: Path) -> int:
    if sys.version_info < OLDEST_PYTHON:
        found = sys.version.split()[0]
        print(f"The course needs Python 3.11 or later, and this is {found}. Try `make lab BASE_PYTHON=python3.12`.")
        return 1
    from bytes_in_flight.system import driver

    os.environ.pop("BIF_LANGUAGE", None)  # Reading a catalogue needs Babel, which is not installed yet.
    pins = dict(line.split("==") for line in constraints.read_text().splitlines() if line.startswith("cuda-toolkit=="))
    problem = driver.too_old_for(int(pins.get("cuda-toolkit", "0").split(".")[0]))
    if problem:
        print(f"\nWARNING: {problem}\nSetting up anyway: until then, the lessons replay their recordings.\n")
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))

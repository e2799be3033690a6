"""Write a new nbgrader course."""

import glob
import importlib.util
import secrets
import shlex
import shutil
import tempfile
from argparse import Namespace
from pathlib import Path

import nbformat

from ..classroom import drawing
from ..errors import InputError
from ..support import files

_CONFIG = """\
# nbgrader reads this file when it runs in this folder. Never give it to students: it holds the seed.
from pathlib import Path

from bytes_in_flight.classroom.config import configure

c = get_config()  # noqa: F821
configure(c, root=Path(__file__).resolve().parent, seed={seed})
c.CourseDirectory.course_id = "bytes-in-flight"

# On JupyterHub, name a folder that every student can write to:
# c.Exchange.root = "/srv/nbgrader/exchange"
"""


def write_course(folder: Path, seed: int | None = None) -> list[str]:
    """Returns the assignments' names. The course appears whole or not at all, and only its owner can read it."""
    seed = secrets.randbits(62) if seed is None else seed
    if not 0 <= seed < 2**62:
        raise InputError(f"The seed must be a whole number from 0 to 2⁶² − 1, not {seed}. Leave it out for a new one.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} already exists, and was left as it is. Give a new or an empty folder.")
    if glob.escape(str(folder)) != str(folder):
        raise InputError(f"nbgrader cannot work in {folder}, because the path has *, ? or [ in it. Choose another.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as name:
        draft = Path(name, "course")
        for assignment in drawing.NAMES:
            text = nbformat.writes(drawing.assignment(assignment, seed))
            files.write_whole(draft / "source" / assignment / f"{assignment}.ipynb", text + "\n")
        (draft / "exchange").mkdir()
        (draft / "nbgrader_config.py").write_text(_CONFIG.format(seed=seed))
        if folder.exists():  # It may be the shell's current folder, so it is filled and not replaced.
            for part in sorted(draft.iterdir()):
                shutil.move(part, folder)
        else:
            draft.rename(folder)
    folder.chmod(0o700)
    return list(drawing.NAMES)


def run(options: Namespace) -> int:
    folder = options.folder.expanduser().absolute()
    names = write_course(folder, options.seed)
    print(f"Wrote a course with {len(names)} assignments: {', '.join(names)}. Next:")
    if importlib.util.find_spec("nbgrader") is None:
        print("  pip install nbgrader")
    print(f"  cd {shlex.quote(str(folder))}\n  nbgrader generate_assignment {names[0]}")
    print("Their constants, bugs and cases are this course's own, but the methods are public: see docs/instructors.md.")
    return 0

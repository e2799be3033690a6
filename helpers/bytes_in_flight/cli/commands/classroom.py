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

from ...classroom import seeded
from ...system import files
from ...system.errors import InputError
from ...system.language import ENGLISH, listed, tr

_CONFIG = """\
# {warning}
from pathlib import Path

from bytes_in_flight.classroom.config import configure

c = get_config()  # noqa: F821
configure(c, root=Path(__file__).resolve().parent, {arguments})
c.CourseDirectory.course_id = "bytes-in-flight"

# {hub}
# c.Exchange.root = "/srv/nbgrader/exchange"
"""


def _config(seed: int, language: str) -> str:
    return _CONFIG.format(
        warning=tr(
            "nbgrader reads this file when it runs in this folder. Never give it to students: it holds the seed."
        ),
        arguments=f"seed={seed}" if language == ENGLISH else f'seed={seed}, language="{language}"',
        hub=tr("On JupyterHub, name a folder that every student can write to:"),
    )


def write_course(folder: Path, seed: int | None = None, language: str = ENGLISH) -> list[str]:
    """Write a course, and return its assignments' names. It appears whole or not at all, and is private."""
    seed = secrets.randbits(62) if seed is None else seed
    if not 0 <= seed < 2**62:
        raise InputError(
            tr("The seed must be a whole number from 0 to 2⁶² − 1, not {seed}. Leave it out for a new one.", seed=seed)
        )
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            tr("{folder} already exists, and was left as it is. Give a new or an empty folder.", folder=folder)
        )
    if glob.escape(str(folder)) != str(folder):
        raise InputError(
            tr("nbgrader cannot work in {folder}, because the path has *, ? or [ in it. Choose another.", folder=folder)
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".partial-") as name:
        draft = Path(name, "course")
        for assignment in seeded.NAMES:
            text = nbformat.writes(seeded.assignment(assignment, seed, language))
            files.write_whole(draft / "source" / assignment / f"{assignment}.ipynb", text + "\n")
        (draft / "exchange").mkdir()
        (draft / "nbgrader_config.py").write_text(_config(seed, language), encoding="utf-8")
        if folder.exists():  # It may be the shell's current folder, so it is filled and not replaced.
            for part in sorted(draft.iterdir()):
                shutil.move(part, folder)
        else:
            draft.rename(folder)
    folder.chmod(0o700)
    return list(seeded.NAMES)


def run(options: Namespace) -> int:
    folder = options.folder.expanduser().absolute()
    names = write_course(folder, options.seed, options.language)
    print(tr("Wrote a course with {count} assignments: {names}. Next:", count=len(names), names=listed(names)))
    if importlib.util.find_spec("nbgrader") is None:
        print("  pip install nbgrader")
    print(f"  cd {shlex.quote(str(folder))}\n  nbgrader generate_assignment {names[0]}")
    print(
        tr(
            "Their constants, bugs and cases are this course's own, but the methods are public: "
            "see docs/instructors.md."
        )
    )
    return 0

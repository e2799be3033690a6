"""Folders to build in. Their paths are plain, since nvcc and ninja trip over spaces and non-ASCII letters."""

import contextlib
import errno
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import places, resources
from .language import later

_ABANDONED_AFTER_S = 24 * 3600


def _is_plain(path: Path) -> bool:
    return re.fullmatch(r"[\w/.+-]+", str(path), re.A) is not None


def _require_plain(area: Path) -> None:
    if not _is_plain(area):
        raise OSError(errno.EINVAL, later("Its path has a space or an unusual character"))


def alias_folder(target: Path, names: Sequence[str]) -> Path:
    """A plain folder in which each of `names` is a link to `target`."""

    def link(area: Path) -> Path:
        _require_plain(area)
        folder = area / hashlib.sha256(os.fsencode(target)).hexdigest()[:16]
        folder.mkdir(mode=0o755, exist_ok=True)
        for name in names:
            with contextlib.suppress(FileExistsError):
                (folder / name).symlink_to(target)
        return folder

    return places.use_first("links", link)


def plain_link(target: Path) -> Path:
    return target if _is_plain(target) else alias_folder(target, ["link"]) / "link"


def plain_program(program: Path) -> Path:
    return plain_link(program.parent) / program.name


def new_folder() -> Path:
    """A folder that no other build shares, so there is no lock to go stale and no failure to remember."""

    def make(area: Path) -> Path:
        _require_plain(area)
        for old in area.iterdir():
            with contextlib.suppress(OSError):
                if time.time() - old.stat().st_mtime > _ABANDONED_AFTER_S:
                    shutil.rmtree(old)
        places.require_room(area)
        return Path(tempfile.mkdtemp(dir=area))

    return places.use_first("work", make)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A new folder for one job. If the job runs out of disk, memory or files, it raises MachineError."""
    folder = new_folder()
    try:
        with resources.shortages_explained():
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)

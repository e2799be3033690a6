"""Where builds may be kept: the cache, or where that cannot be used, a private temporary folder.

A build is code that will be run, so nobody uses a folder that another user made.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from . import files, resources
from .language import later, tr, translated

T = TypeVar("T")
LEAST_FREE_BYTES = 32 * 10**6  # What one build needs, with the compiler's temporary files.


def _roots() -> Iterator[tuple[Path, bool]]:
    """Each folder, best first, and whether it lies among other users' files and so must be this user's alone."""
    if cache := files.cache_folder():
        yield cache, False
        yield cache / f"user-{os.getuid()}", True
    for temporary in files.temporary_folders():
        yield temporary, True


def _is_own(folder: Path) -> bool:
    return folder.lstat().st_uid == os.getuid()


def require_room(folder: Path) -> None:
    """Raise OSError unless a build fits here. Only a write shows a quota."""
    if shutil.disk_usage(folder).free < LEAST_FREE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    with tempfile.TemporaryFile(dir=folder) as file:
        file.write(b"room")


def _runs_programs(folder: Path) -> bool:
    return not os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0)


def _claim(root: Path, private: bool, area: str) -> Path:
    if private:
        files.make_private(root)
    root.mkdir(parents=True, exist_ok=True)
    if root.stat().st_uid != os.getuid():
        raise PermissionError(errno.EACCES, later("It belongs to another user"))
    if not _runs_programs(root):
        raise PermissionError(errno.EACCES, later("It is mounted with noexec"))
    (root / area).mkdir(mode=0o755, exist_ok=True)
    if not _is_own(root / area):
        raise PermissionError(errno.EACCES, later("It belongs to another user"))
    return root / area


def readable(area: str) -> Iterator[Path]:
    """The folders of this name that exist and can be trusted: this user's, and root's in a cache filled beforehand."""
    for root, private in _roots():
        try:
            trusted = _is_own(root) if private else (root / area).lstat().st_uid in (0, os.getuid())
            if trusted and _runs_programs(root / area):
                yield root / area
        except OSError:
            continue


def use_first(area: str, action: Callable[[Path], T]) -> T:
    """Call `action` with the folder of this name in each place in turn, until it raises no OSError."""
    reasons: dict[Path, str] = {}
    for root, private in _roots():
        try:
            return action(_claim(root, private, area))
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
                raise resources.fault(resources.SHORTAGES[error.errno]) from None
            reasons[root.parent if root.parent in reasons else root] = translated(str(error.strerror))
    tried = "; ".join(f"{root}: {reason}" for root, reason in reasons.items())
    raise resources.fault(
        tr(
            "There is nowhere to build ({tried}). Free some space, or set BIF_CACHE to a folder of your own that "
            "has room.",
            tried=tried,
        )
    )

"""Where the course keeps things, and how it reads and writes files without losing any."""

import errno
import os
import stat
import tempfile
from pathlib import Path

import chardet
from platformdirs.unix import Unix

from .errors import InputError
from .language import ENGLISH, tr

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the top-level folders inside the package; a checkout has them two levels up.
_CARRIED = PACKAGE / "course"
ROOT = _CARRIED if (_CARRIED / "kernels").is_dir() else PACKAGE.parents[1]
KERNELS = ROOT / "kernels"
NOTEBOOKS = ROOT / "notebooks"
SHIPPED_RECORDINGS = PACKAGE / "speed" / "replay" / "recordings"
_USER = Unix("bytes-in-flight")  # On a Mac too, which is where the first release kept its recordings.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp1252")
_MOST_INSPECTED_BYTES = 2**30  # All of any file that we read: its only non-ASCII character may come last.


def _user_folder(kind: str) -> Path | None:
    """One of platformdirs' folders, or None for a user with no home, as in many containers."""
    try:
        folder = Path(getattr(_USER, kind))
    except RuntimeError:  # Some versions raise, and others leave the ~ in.
        return None
    return None if folder.parts[0] == "~" else folder.absolute()


def cache_folder() -> Path | None:
    chosen = os.environ.get("BIF_CACHE")
    return Path(chosen).absolute() if chosen else _user_folder("user_cache_dir")


def own_data() -> Path:
    return _user_folder("user_data_dir") or temporary_folders()[0] / "bytes-in-flight"


def own_recordings() -> Path:
    return own_data() / "recordings"


def temporary_folders() -> list[Path]:
    """This user's folders for when the usual ones cannot be used, best first. `make_private` creates one."""
    parents = (os.environ.get("TMPDIR") or "/tmp", "/tmp", "/var/tmp")
    return [Path(parent, f"bytes-in-flight-{os.getuid()}").absolute() for parent in dict.fromkeys(parents)]


def make_private(folder: Path) -> Path:
    """Create a folder that only this user can open. One that another user put there first is refused."""
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise PermissionError(errno.EACCES, "It belongs to another user", str(folder))
    return folder


def can_write(folder: Path) -> bool:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(b"room")
    except OSError:
        return False
    return True


def lessons(language: str = ENGLISH) -> list[Path]:
    return sorted((NOTEBOOKS if language == ENGLISH else NOTEBOOKS / language).glob("[0-9][0-9]_*.ipynb"))


def decode(data: bytes) -> str:
    """Text as editors and shells save it: UTF-8, UTF-16 or a legacy code page, with any line ending."""
    encoding = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=_MOST_INSPECTED_BYTES)["encoding"]
    return tidy(data.decode(encoding or "utf-8", errors="replace"))  # It names no encoding for binary data.


def tidy(text: str) -> str:
    """Drop byte order marks, and end every line with \\n."""
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit_mb: int) -> str:
    """Read and decode a file that the user named. It may be a pipe, whose size is known only after reading."""
    too_large = InputError(
        tr("{path} is over {limit_mb} MB. Give a file with only the part that matters.", path=path, limit_mb=limit_mb)
    )
    limit = limit_mb * 10**6
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode) and status.st_size > limit:
            raise too_large
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(
            tr("Cannot read {path}: {reason}. Give the path of a text file.", path=path, reason=error.strerror)
        ) from None
    if len(data) > limit:
        raise too_large
    return decode(data)


def write_whole(path: Path, data: str | bytes) -> None:
    """Replace a file in one step, so that an interruption leaves the old one whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    handle, name = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
    partial = Path(name)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        partial.chmod(stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o644)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

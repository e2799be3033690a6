"""Tell a fault of the machine from a mistake in an answer."""

import errno

from ...system.errors import CourseError, MachineError
from ...system.language import tr

_SHORTAGES = {
    errno.ENOSPC,
    errno.EDQUOT,
    errno.ENOMEM,
    errno.EMFILE,
    errno.ENFILE,
    errno.EAGAIN,
    errno.EFBIG,
    errno.EIO,
}


def is_shortage(error: BaseException | None) -> bool:
    """Whether an error is the machine's, even though the student's code raised it."""
    return isinstance(error, MachineError | MemoryError) or (isinstance(error, OSError) and error.errno in _SHORTAGES)


def refusal(error: BaseException | None) -> str:
    """What the sandbox refused, if that is the error. The same code may have worked on the student's machine."""
    return describe(error) if isinstance(error, PermissionError) else ""


def describe(error: BaseException) -> str:
    if isinstance(error, CourseError):
        return str(error)
    if isinstance(error, MemoryError):
        return tr("Python ran out of memory (MemoryError: {error}). Free some, or raise `ulimit -v`.", error=error)
    return f"{type(error).__name__}: {error}"

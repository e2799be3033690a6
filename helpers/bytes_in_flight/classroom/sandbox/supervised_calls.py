"""Answer the calls that the filter puts to the supervisor. See seccomp_unotify(2).

A program may signal the processes of its own sandbox, and change the modes and times of its own files, as a linker
does. A filter cannot tell those from anyone else's, since it sees only numbers.
"""

import contextlib
import ctypes
import errno
import fcntl
import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import seccomp
from .libc import call

_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_REQUEST = struct.Struct("=QIIiIQ6Q")  # struct seccomp_notif
_RESPONSE = struct.Struct("=QqiI")  # struct seccomp_notif_resp
_LET_IT_RUN = 1
_CURRENT_FOLDER, _NO_FOLLOW = -100, 0x100  # AT_FDCWD and AT_SYMLINK_NOFOLLOW
_LONGEST_PATH, _TWO_TIMES_BYTES = 4096, 32


def _refusal() -> PermissionError:
    return PermissionError(errno.EPERM, os.strerror(errno.EPERM))


def _is_inside(process: int) -> bool:
    """Whether it descends from the supervisor, which adopts every orphan of the sandbox."""
    while process > 1:
        try:
            status = Path(f"/proc/{process}/stat").read_bytes()
        except FileNotFoundError:
            raise ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH)) from None
        process = int(status.rpartition(b")")[2].split()[1])
        if process == os.getpid():
            return True
    return False


def processes_inside() -> Iterator[int]:
    for entry in Path("/proc").iterdir():
        with contextlib.suppress(OSError):  # It has just ended.
            if entry.name.isdecimal() and _is_inside(int(entry.name)):
                yield int(entry.name)


def _require_inside(target: int) -> None:
    """Raise unless the process is in the sandbox.

    A negative number names a process group. The sandbox has its own sessions, so no group is partly inside it.
    """
    if target > 0:
        if not _is_inside(target):
            raise _refusal()
        return
    for process in processes_inside():
        with contextlib.suppress(ProcessLookupError):
            if os.getpgid(process) == -target:
                return
    raise ProcessLookupError(errno.ESRCH, os.strerror(errno.ESRCH))


def _memory(process: int, address: int, count: int) -> bytes:
    with Path(f"/proc/{process}/mem").open("rb", buffering=0) as memory:
        return os.pread(memory.fileno(), count, address)


@contextlib.contextmanager
def _own_file(process: int, folder: int, name_address: int, flags: int, writable: Sequence[Path]) -> Iterator[str]:
    """A path to the file that a call names. The file is held open, so that it cannot be swapped after the check."""
    start = f"/proc/{process}/cwd" if folder == _CURRENT_FOLDER else f"/proc/{process}/fd/{folder}"
    name = _memory(process, name_address, _LONGEST_PATH).partition(b"\0")[0] if name_address else b""
    no_follow = os.O_NOFOLLOW if flags & _NO_FOLLOW else 0
    descriptor = os.open(Path(start, os.fsdecode(name)), os.O_PATH | no_follow)
    try:
        held = Path(f"/proc/self/fd/{descriptor}")
        if not any(map(held.readlink().is_relative_to, writable)):
            raise _refusal()
        yield str(held)
    finally:
        os.close(descriptor)


def _change_file(name: str, process: int, arguments: Sequence[int], writable: Sequence[Path]) -> None:
    """Make the call on the program's behalf. If its own call ran, another thread could first rewrite the path."""
    first, second, third, fourth = arguments[:4]
    descriptor = ctypes.c_int(first).value
    if name == "utimensat":
        with _own_file(process, descriptor, second, fourth, writable) as path:
            times = _memory(process, third, _TWO_TIMES_BYTES) if third else None
            call("utimensat", _CURRENT_FOLDER, path.encode(), times, 0)
        return
    folder, name_address, mode = {
        "chmod": (_CURRENT_FOLDER, first, second),
        "fchmod": (descriptor, 0, second),
        "fchmodat": (descriptor, second, third),
    }[name]
    with _own_file(process, folder, name_address, 0, writable) as path:
        Path(path).chmod(mode & 0o777)


def answer(listener: int, writable: Sequence[Path]) -> None:
    """Answer one call that is waiting."""
    request = bytearray(_REQUEST.size)
    with contextlib.suppress(FileNotFoundError):  # The caller was killed or interrupted meanwhile.
        fcntl.ioctl(listener, _RECEIVE, request)
        request_id, process, _, number, _, _, *arguments = _REQUEST.unpack(request)
        name, error, flags = seccomp.supervised_calls()[number], 0, 0
        try:
            if name in seccomp.ON_A_PROCESS:
                _require_inside(ctypes.c_int(arguments[0]).value)
                flags = _LET_IT_RUN
            else:
                _change_file(name, process, arguments, writable)
        except OSError as failure:
            error = failure.errno or errno.EPERM
        except OverflowError:
            error = errno.EFAULT
        fcntl.ioctl(listener, _SEND, _RESPONSE.pack(request_id, 0, -error, flags))

"""Limit the files that this process, and all that it starts, can open. See landlock(7).

Only the rights of Landlock's first two versions are used, and `seccomp` covers what later versions added. The sandbox
is therefore the same on every Linux from 5.13 on.
"""

import os
import stat
import struct
from collections.abc import Mapping

from .libc import call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # The same numbers on every processor.
_ASK_VERSION = 1
_PATH_BENEATH = 1

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_FOLDER = 1, 2, 4, 8
_FIRST_VERSION = (1 << 13) - 1
_MOVE_BETWEEN_FOLDERS = 1 << 13  # Version 1 lacks this right, and always refuses such a move.
_OF_A_FILE = _EXECUTE | _WRITE_FILE | _READ_FILE

LIST = _READ_FOLDER
READ = _EXECUTE | _READ_FILE | _READ_FOLDER
WRITE = _FIRST_VERSION | _MOVE_BETWEEN_FOLDERS


def version() -> int:
    """Raises OSError where the kernel lacks Landlock, or a container forbids it."""
    return call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)


def restrict(rules: Mapping[str, int]) -> None:
    """`rules` gives LIST, READ or WRITE for each path and all that is beneath it. Everything else is refused."""
    handled = WRITE if version() >= 2 else _FIRST_VERSION
    attributes = struct.pack("=Q", handled)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for path, rights in rules.items():
        try:
            place = os.open(path, os.O_PATH)
        except (FileNotFoundError, PermissionError):  # The program could not have opened it either.
            continue
        possible = handled if stat.S_ISDIR(os.fstat(place).st_mode) else _OF_A_FILE
        call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights & possible, place), 0)
        os.close(place)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)

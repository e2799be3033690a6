"""Filter the system calls with which a program could get round Landlock. See seccomp(2).

Landlock guards the opening of files. It leaves a program free to use the network, to talk to local services, to signal
other processes and to change any file's mode. Each such call is refused here, or is put to the supervisor.
"""

import ctypes
import errno
import os
import platform
import socket
import struct
from collections.abc import Iterator

from .libc import call

_AUDIT_CODES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
PROCESSORS = tuple(_AUDIT_CODES)

# Each table gives a call's number on x86_64, and then on aarch64, which lacks some of the old calls.
Numbers = dict[str, tuple[int, int | None]]
_REFUSED: Numbers = {
    # Other programs. A Jupyter kernel only accepts connections, and never makes one.
    **{"connect": (42, 203), "mq_open": (240, 180), "mq_unlink": (241, 181)},
    **{"shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195)},
    **{"semget": (64, 190), "semop": (65, 193), "semctl": (66, 191), "semtimedop": (220, 192)},
    **{"msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187)},
    **{"setpriority": (141, 140), "ioprio_set": (251, 30)},
    # The user's keys, and ways of watching the machine.
    **{"add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219)},
    **{"inotify_add_watch": (254, 27), "fanotify_init": (300, 262), "bpf": (321, 280), "perf_event_open": (298, 241)},
    # Changes to a file that need no open.
    **{"truncate": (76, 45), "utime": (132, None), "utimes": (235, None), "futimesat": (261, None)},
    **{"chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54)},
    **{"setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7)},
    **{"removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16)},
}
# A filter cannot see what these do. Told that the kernel lacks them, libraries use the older calls.
_ABSENT: Numbers = {"pidfd_send_signal": (424, 424), "io_uring_setup": (425, 425), "openat2": (437, 437)}
_FIRST_UNKNOWN = 451  # So it is with every call since Linux 6.5, some of which change a file's mode.
ON_A_PROCESS: Numbers = {  # The first argument names the process.
    **{"kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131)},
    **{"rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240), "prlimit64": (302, 261)},
    **{"sched_setparam": (142, 118), "sched_setscheduler": (144, 119)},
    **{"sched_setaffinity": (203, 122), "sched_setattr": (314, 274)},
}
_ON_A_FILE: Numbers = {"chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "utimensat": (280, 88)}
_OTHERS: Numbers = {
    **{"socket": (41, 198), "socketpair": (53, 199), "open": (2, None), "openat": (257, 56)},
    **{"fcntl": (72, 25), "ioctl": (16, 29), "seccomp": (317, 277)},
}

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06  # Classic BPF.
_NUMBER_AT, _PROCESSOR_AT, _ARGUMENTS_AT = 0, 4, 16  # In struct seccomp_data.
_ALLOW, _ASK_SUPERVISOR, _FAIL_WITH = 0x7FFF0000, 0x7FC00000, 0x00050000
_REFUSE, _SAY_ABSENT = _FAIL_WITH | errno.EPERM, _FAIL_WITH | errno.ENOSYS
_SET_FILTER, _NEW_LISTENER = 1, 8
_ALL_BITS, _SOCKET_KIND_BITS = 0xFFFFFFFF, 0xF
_F_SETOWN, _F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 8, 15, 0x8901, 0x8902  # They aim SIGIO at any process.

Instruction = tuple[int, int, int, int]  # The operation, how far to jump if true and if false, and a constant.


def _numbers(table: Numbers) -> dict[str, int]:
    column = PROCESSORS.index(platform.machine())
    return {name: number for name, row in table.items() if (number := row[column]) is not None}


def supervised_calls() -> dict[int, str]:
    return {number: name for name, number in _numbers(ON_A_PROCESS | _ON_A_FILE).items()}


def _give(verdict: int) -> list[Instruction]:
    return [(_RETURN, 0, 0, verdict)]


def _if_argument(index: int, bits: int, value: int, then: list[Instruction]) -> list[Instruction]:
    """Run `then` if those bits of the argument's low half have this value."""
    test = [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * index), (_AND, 0, 0, bits), (_IF_EQUAL, 0, len(then), value)]
    return test + then


def _refuse_values(index: int, bits: int, *values: int) -> list[Instruction]:
    return [step for value in values for step in _if_argument(index, bits, value, _give(_REFUSE))]


def _opening(flags_index: int) -> list[Instruction]:
    """Landlock checks neither an open that truncates without writing, nor one that neither reads nor writes."""
    truncating = _refuse_values(flags_index, os.O_ACCMODE | os.O_TRUNC, os.O_RDONLY | os.O_TRUNC)
    return truncating + _refuse_values(flags_index, os.O_ACCMODE, os.O_ACCMODE) + _give(_ALLOW)


def _rules() -> Iterator[tuple[int, list[Instruction]]]:
    """Each call that is not simply allowed, and the instructions that decide it."""
    local_stream = _if_argument(1, _SOCKET_KIND_BITS, socket.SOCK_STREAM, _give(_ALLOW))
    local_streams_only = _if_argument(0, _ALL_BITS, socket.AF_UNIX, local_stream) + _give(_REFUSE)
    # ZeroMQ asks for the network's interfaces, and aborts on any refusal but this one.
    no_interfaces = _if_argument(0, _ALL_BITS, socket.AF_NETLINK, _give(_FAIL_WITH | errno.EOPNOTSUPP))
    own_process_or_ask = _if_argument(0, _ALL_BITS, 0, _give(_ALLOW)) + _give(_ASK_SUPERVISOR)
    steps = {
        **dict.fromkeys(_REFUSED, _give(_REFUSE)),
        **dict.fromkeys(_ABSENT, _give(_SAY_ABSENT)),
        **dict.fromkeys(ON_A_PROCESS, own_process_or_ask),
        **dict.fromkeys(_ON_A_FILE, _give(_ASK_SUPERVISOR)),
        "socket": no_interfaces + local_streams_only,
        "socketpair": local_streams_only,
        "open": _opening(1),
        "openat": _opening(2),
        "fcntl": _refuse_values(1, _ALL_BITS, _F_SETOWN, _F_SETOWN_EX) + _give(_ALLOW),
        "ioctl": _refuse_values(1, _ALL_BITS, _FIOSETOWN, _SIOCSPGRP) + _give(_ALLOW),
        "seccomp": _give(_REFUSE),  # A filter of the program's own could answer in the supervisor's place.
    }
    for name, number in _numbers(_REFUSED | _ABSENT | ON_A_PROCESS | _ON_A_FILE | _OTHERS).items():
        yield number, steps[name]


def _program() -> list[Instruction]:
    program = [(_LOAD, 0, 0, _PROCESSOR_AT), (_IF_EQUAL, 1, 0, _AUDIT_CODES[platform.machine()]), *_give(_SAY_ABSENT)]
    program += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_AT_LEAST, 0, 1, _FIRST_UNKNOWN), *_give(_SAY_ABSENT)]
    for number, steps in _rules():
        program += [(_IF_EQUAL, 0, len(steps), number), *steps]
    return program + _give(_ALLOW)


def restrict() -> int:
    """Filter this process and all that it starts. Returns the descriptor on which the supervisor hears their calls."""
    program = _program()
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in program))
    header = struct.pack("@HP", len(program), ctypes.addressof(code))
    return call("syscall", _numbers(_OTHERS)["seccomp"], _SET_FILTER, _NEW_LISTENER, header)

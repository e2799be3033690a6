"""Run a program in the sandbox: `python -m` this module, with the policy's file and then the program's command.

The supervisor stays outside as the program's parent. When the program ends, when the supervisor gets SIGTERM or when
the grader dies, it kills everything that the program started.
"""

import contextlib
import json
import os
import select
import signal
import socket
import struct
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from . import landlock, seccomp, supervised_calls
from .libc import call

_SIGNAL_ON_PARENTS_DEATH, _ADOPT_ORPHANS, _NO_NEW_PRIVILEGES = 1, 36, 38  # Options of prctl(2).
_CAPABILITIES_HEADER, _NO_CAPABILITIES = struct.pack("=Ii", 0x20080522, 0), bytes(24)
_POLL_MILLISECONDS = 50
_CANNOT_START = 126


def _confine_and_run(
    command: Sequence[str], folder: str, rules: Mapping[str, int], supervisor: socket.socket
) -> NoReturn:
    """Confine this process, and replace it with the program."""
    try:
        os.setsid()
        call("prctl", _SIGNAL_ON_PARENTS_DEATH, signal.SIGKILL, 0, 0, 0)
        call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
        call("capset", _CAPABILITIES_HEADER, _NO_CAPABILITIES)  # In a container, the grader is often root.
        landlock.restrict(rules)
        socket.send_fds(supervisor, [b"listener"], [seccomp.restrict()])
        os.chdir(folder)  # Only now, since a student's file there could stand in for a library.
        os.environ.pop("JPY_PARENT_PID", None)  # A Jupyter kernel would watch the wrong parent.
        os.execvp(command[0], list(command))
    except OSError as error:
        print(f"{command[0]}: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(_CANNOT_START)


def _serve(program: int, listeners: Sequence[int], writable: Sequence[Path]) -> int:
    """Answer the sandbox's calls until the program ends. Returns its exit status."""
    waiting = select.poll()
    for listener in listeners:
        waiting.register(listener, select.POLLIN)
    while True:
        for listener, events in waiting.poll(_POLL_MILLISECONDS):
            if events & select.POLLIN:
                supervised_calls.answer(listener, writable)
        ended, status = os.waitpid(-1, os.WNOHANG)
        if ended == program:
            return os.waitstatus_to_exitcode(status)


def _kill_all() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with contextlib.suppress(ChildProcessError):  # None is left.
        while True:
            for process in supervised_calls.processes_inside():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process, signal.SIGKILL)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def main(policy_file: str, *command: str) -> int:
    policy = json.loads(Path(policy_file).read_text())
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    call("prctl", _SIGNAL_ON_PARENTS_DEATH, signal.SIGTERM, 0, 0, 0)
    call("prctl", _ADOPT_ORPHANS, 1, 0, 0, 0)
    ours, theirs = socket.socketpair()
    program = os.fork()
    if not program:
        _confine_and_run(command, policy["folder"], policy["rules"], theirs)
    try:
        theirs.close()
        listeners = socket.recv_fds(ours, 64, 1)[1]  # There is none if the program could not be confined.
        return _serve(program, listeners, [Path(place) for place in policy["writable"]])
    finally:
        _kill_all()


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

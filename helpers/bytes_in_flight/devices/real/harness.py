"""The child process in which a kernel is tried on a real GPU, so that no fault can harm this one's CUDA context."""

import contextlib
import enum
import socket
import struct
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import psutil

from ...compiler import call, tools
from ...compiler.build import Build
from ...system import child, files, toolchain, workspace
from ...system.errors import MachineError
from ...system.language import tr

_SECONDS = 15  # For all the calls together. Waiting for the GPU counts, since the driver spins.
_MEMORY_MB = 4000
_REQUEST, _REPLY = struct.Struct("2q"), struct.Struct("2i248s")  # As in kernels/support/harness.cpp.


class Stage(enum.IntEnum):
    """The step at which a call stopped. The harness reports the first four, and the others are seen from outside."""

    DONE, SETTING_UP, LAUNCHING, RUNNING, OUT_OF_TIME, ENDED = range(6)


@dataclass(frozen=True)
class Reply:
    stage: Stage
    status: int = 0  # CUDA's, or the process's own if it has ended.
    text: str = ""  # CUDA's words for that status.


def linked(build: Build) -> bytes:
    """The harness, joined to a build's host code and to the real CUDA runtime."""
    kit = toolchain.toolkit()
    own = tools.build_part(files.KERNELS / "support" / "harness.cpp", ["-c", *kit.include_flags], "harness.o")
    command = [*toolchain.nvcc_command(), "--no-device-link", "-cudart=shared", "-cudadevrt=none"]
    if runtime := kit.runtime_folder():
        command += [f"-L{runtime}", f"-Xlinker=-rpath={runtime}"]
    return tools.link(command, [("kernel.o", build.host_object()), ("harness.o", own.read_bytes())], build.source.label)


def _unusable(reason: str) -> MachineError:
    return MachineError(tr("The GPU could not be used ({reason}). Run `bif doctor`.", reason=reason.strip()[:400]))


class Harness:
    def __init__(self, process: psutil.Popen, channel: socket.socket) -> None:
        self._process, self._channel = process, channel

    def reply(self, arena: np.ndarray | None = None) -> Reply:
        """Wait for the next reply. After a call that was done, fill `arena` with what the GPU then held."""

        def receive(into: bytearray | np.ndarray) -> None:
            child.receive(self._process, self._channel, into, _SECONDS, _MEMORY_MB)

        try:
            receive(head := bytearray(_REPLY.size))
            stage, status, text = _REPLY.unpack(head)
            if stage == Stage.DONE and arena is not None:
                receive(arena)
        except child.Ended as end:
            if end.exceeded == "memory":
                raise _unusable(tr("its process ran out of memory")) from None
            return Reply(Stage.OUT_OF_TIME if end.exceeded else Stage.ENDED, end.status)
        reply = Reply(Stage(stage), status, text.rstrip(b"\0").decode())
        if reply.stage == Stage.SETTING_UP:
            raise _unusable(reply.text)
        return reply

    def call(self, record: call.Call, pointers: int, arena: np.ndarray) -> Reply:
        """Copy `arena` to the GPU, launch, and copy it back. `pointers` has a bit for each value that is in it."""
        with contextlib.suppress(ConnectionError):  # The reply says why.
            self._channel.sendall(bytes(record) + _REQUEST.pack(len(arena), pointers) + arena.tobytes())
        return self.reply(arena)


@contextlib.contextmanager
def started(program: bytes) -> Iterator[Harness]:
    """A harness that has opened the GPU. Raises MachineError if it cannot."""
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(workspace.scratch())
        path, log = folder / "harness", folder / "log"
        path.write_bytes(program)
        path.chmod(0o700)
        ours, theirs = map(stack.enter_context, socket.socketpair())
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.DEVNULL,
            "stderr": stack.enter_context(log.open("w")),
        }
        command = [str(path), str(theirs.fileno())]
        process = stack.enter_context(
            child.started(command, folder, _SECONDS, {}, pass_fds=[theirs.fileno()], **streams)
        )
        theirs.close()
        harness = Harness(process, ours)
        if (greeting := harness.reply()).stage != Stage.DONE:
            raise _unusable(log.read_text(errors="replace") or tr("status {status}", status=greeting.status))
        yield harness

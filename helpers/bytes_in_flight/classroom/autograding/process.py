"""One Jupyter kernel, with a cache and a temporary folder of its own, that is sent cells and instructions."""

import contextlib
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError
from nbformat import v4
from nbgrader.preprocessors import Execute

from ...devices.virtual.cuda_runtime import linking
from ...system import cache
from ...system.errors import CourseError, MachineError
from ...system.language import tr
from ..sandbox import environment

_SECONDS_TO_STOP = 30


class NotGraded(CourseError):
    """A submission cannot be given a mark."""


class _Manager(AsyncKernelManager):
    prefix: Sequence[str] = ()

    def format_kernel_cmd(self, extra_arguments: list[str] | None = None) -> list[str]:
        return [*self.prefix, *super().format_kernel_cmd(extra_arguments)]


def _copy_the_virtual_gpu(private_cache: Path) -> None:
    """Copy the built virtual GPU, so that no submission builds it again and none can change another's."""
    with contextlib.suppress(MachineError, OSError):  # A test that needs it then meets the fault, and names it.
        for entry in linking.own_parts():
            cache.copy_into(private_cache, entry)


class KernelProcess:
    """A running Jupyter kernel. `role` is "student" or "judge": the module whose `side` takes the instructions."""

    def __init__(self, role: str, settings: Any, kernel_name: str, scratch: Path, sockets: Path) -> None:
        self.role, self.folder, self.sockets = role, scratch / role, sockets / role
        self.folder.mkdir()
        self.sockets.mkdir()
        self._manager = _Manager(kernel_name=kernel_name, parent=settings)
        self._manager.transport, self._manager.ip = "ipc", str(self.sockets / "kernel")  # A sandbox has no network.
        self._manager.connection_file = str(self.sockets / "kernel.json")
        self._client: Any = Execute(parent=settings, timeout=settings.timeout, record_timing=False)
        self._client.nb, self._client.km = v4.new_notebook(), self._manager
        self._client.extra_arguments = list(settings.extra_arguments)
        self._client.shutdown_kernel = "immediate"
        self._log = scratch / f"{role}.log"  # Where the process cannot put a link in its place.
        self._more_variables = list(settings.environment)

    @property
    def program(self) -> str:
        program = self._manager.kernel_spec.argv[0]  # type: ignore[union-attr]
        return sys.executable if re.fullmatch(r"python[\d.]*", program) else str(program)

    def launch(self, prefix: Sequence[str], folder: Path, variables: Mapping[str, str], *arguments: str) -> None:
        """`prefix` goes before the kernel's command, which starts in `folder`."""
        spec: Any = self._manager.kernel_spec
        spec.interrupt_mode = "message"  # A signal would go to the sandbox's supervisor.
        spec.env = environment.allowed(spec.env, self._more_variables)
        self._manager.prefix = prefix
        self._client.extra_arguments += arguments
        whole = environment.prepare(self.folder, self._more_variables) | dict(variables)
        _copy_the_virtual_gpu(Path(whole["BIF_CACHE"]))
        with self._log.open("w") as log:
            self._client.start_new_kernel(cwd=str(folder), env=whole, stdout=log, stderr=log)

    def _last_log_line(self) -> str:
        return self._log.read_text(errors="replace").strip().rpartition("\n")[2] or tr("It gave no reason.")

    def connect(self) -> None:
        try:
            self._client.start_new_kernel_client()
        except RuntimeError as error:
            raise MachineError(
                tr(
                    "Jupyter's kernel cannot start: {error}. {last_words}",
                    error=error,
                    last_words=self._last_log_line(),
                )
            ) from None

    def stop(self) -> None:
        if self._client.km and self._manager.has_kernel:
            if self._manager.prefix:  # Jupyter would kill the supervisor before that had killed what the cells started.
                supervisor = self._manager.provisioner.process  # type: ignore[union-attr]
                supervisor.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    supervisor.wait(_SECONDS_TO_STOP)
            self._client._cleanup_kernel()

    def _died(self) -> NotGraded:
        if self.role == "student":
            first_line = self._client.nb.cells[-1].source.strip().partition("\n")[0] if self._client.nb.cells else ""
            return NotGraded(
                tr(
                    "The student's Python died in or after the cell that begins {line!r}. "
                    "If that cell ends it, take the cell out of the submitted notebook. If not, free some memory.",
                    line=first_line[:60],
                )
            )
        return NotGraded(
            tr(
                "The Python that runs the tests died, perhaps for lack of memory. {last_words}",
                last_words=self._last_log_line(),
            )
        )

    def run(self, source: str) -> Any:
        """Run `source`, and return a new cell with its outputs."""
        cells = self._client.nb.cells
        cells.append(v4.new_code_cell(source))
        try:
            return self._client.execute_cell(cells[-1], len(cells) - 1)
        except DeadKernelError:
            raise self._died() from None

    def begin(self, method: str, *arguments: object) -> str:
        """Start a call of `side.method`. Returns what `finish` needs."""
        code = f"import {__package__}.{self.role} as _bif\n_bif.side.{method}(*{arguments!r})"
        return str(self._client.kc.execute(code, silent=True, stop_on_error=False))

    def finish(self, call: str, may_fail: bool = False) -> None:
        """Wait for a call, and interrupt it if it takes as long as a cell may."""
        try:
            reply = self._client.wait_for_reply(call) or self._client.wait_for_reply(call)
        except DeadKernelError:
            raise self._died() from None
        if reply is None:
            raise NotGraded(
                tr(
                    "The student's Python never ends, and ignores an interrupt."
                    if self.role == "student"
                    else "The judge's Python never ends, and ignores an interrupt."
                )
            )
        content = reply["content"]
        if content["status"] != "ok" and not may_fail:
            cause = f"{content.get('ename')}: {content.get('evalue')}"
            raise NotGraded(
                tr(
                    "Grading failed in the student's Python. {cause}"
                    if self.role == "student"
                    else "Grading failed in the judge's Python. {cause}",
                    cause=cause,
                )
            )

    def tell(self, method: str, *arguments: object, may_fail: bool = False) -> None:
        self.finish(self.begin(method, *arguments), may_fail)

    def interrupt(self) -> None:
        with contextlib.suppress(RuntimeError):  # It has died, which the next call reports.
            run_sync(self._manager.interrupt_kernel)()

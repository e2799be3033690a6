"""Runs in the judge's process, which has the read-only cells, the tests and the seed, but no cell of the student's."""

import builtins
import contextlib
import dataclasses
import inspect
import json
import numbers
import sys
from pathlib import Path
from typing import Any

import numpy as np
from IPython import get_ipython

from ...grading import CannotJudge
from ...system.language import tr
from ..answers import python_text
from . import machine_faults, shell_lines
from .cell_report import CellReport
from .channel import Channel


def _is_data(value: object) -> bool:
    plain = isinstance(value, numbers.Number | str | bytes | list | tuple | dict | set)
    return plain or (not isinstance(value, type) and hasattr(type(value), "__array__"))


class JudgeSide:
    """The grader calls `begin`, runs a cell, and then calls `end`."""

    def start(self, pipes: list[str], answer_names: list[str]) -> None:
        shell: Any = get_ipython()
        self._names: dict[str, Any] = shell.user_ns
        self._pipes, self._answer_names = pipes, set(answer_names)
        self._channel = Channel()
        self._borrowed: dict[str, object] = {}
        self._failure: BaseException | None = None
        sys.path.append(str(Path.cwd()))  # Last, so that no file of the student's can stand in for a library.
        sys.stderr = sys.stdout  # Two streams would arrive out of order.
        shell_lines.run_without_a_terminal(shell)
        shell.events.register("post_run_cell", self._after_cell)
        # nbgrader gives full marks for a last value that it cannot read as a number, such as "np.int64(0)".
        plain_text = shell.display_formatter.formatters["text/plain"]
        for kind in set(np.sctypeDict.values()):
            plain_text.for_type(kind, lambda value, printer, cycle: printer.text(str(value)))

    def _after_cell(self, result: Any) -> None:
        self._failure = result.error_before_exec or result.error_in_exec

    def _wanted(self, source: str) -> set[str]:
        """The answers that a cell reads, and any other name that neither it nor the course gives a value."""
        statements = python_text.statements(source)
        read = python_text.reads(statements)
        answers = {name for name in read & self._answer_names if not inspect.ismodule(self._names.get(name))}
        return answers | read.difference(self._names, vars(builtins), *map(python_text.assigned_within, statements))

    def begin(self, source: str) -> None:
        """Borrow the student's values for the names in `source` that are not the course's own."""
        self._channel.open(self._pipes, is_judge=True)
        self._failure = None
        self._shadowed, self._shortage, self._refusal = self._channel.ask("state")
        self._borrowed = {}
        for name in self._wanted(source):
            with contextlib.suppress(KeyError):
                self._borrowed[name] = self._channel.ask("fetch", name)
        self._names.update(self._borrowed)
        self._before = self._names.copy()

    def share(self) -> None:
        """Give the student the data that a read-only cell made here, since it may be random."""
        for name, value in list(self._names.items()):
            if not name.startswith("_") and self._before.get(name) is not value and _is_data(value):
                self._channel.ask("give", name, value)

    def _machine_fault(self) -> str:
        """Describe the cell's error if the machine or the course caused it, and not the student's answer."""
        error = self._failure
        if error is None or (error is self._channel.last_error and not machine_faults.is_shortage(error)):
            return ""
        if isinstance(error, KeyboardInterrupt):
            return tr(
                "The course's own code ran out of time. Grade when the machine is less busy, or raise Execute.timeout."
            )
        is_machines = machine_faults.is_shortage(error) or isinstance(error, ImportError | SystemError)
        return machine_faults.describe(error) if is_machines else ""

    def end(self, report_file: str) -> None:
        """Drop the borrowed names, and write how the cell went."""
        self._channel.close()
        for name, value in self._borrowed.items():
            if self._names.get(name) is value:
                del self._names[name]
        report = CellReport(
            machine_fault=self._machine_fault(),
            shortage=self._shortage,
            refusal=machine_faults.refusal(self._failure) or self._refusal,
            undecided=str(self._failure) if isinstance(self._failure, CannotJudge) else "",
            has_shadowed_names=self._shadowed,
        )
        Path(report_file).write_text(json.dumps(dataclasses.asdict(report)))


side = JudgeSide()

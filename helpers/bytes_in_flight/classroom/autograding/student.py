"""Runs in the student's process. It serves their answers to the judge, and holds no test and no seed.

A student may shadow a name that an answer needs, as with `sum = 1.5` in a cell of their own. So this module remembers
each name's intended value, and can restore those values while a failed test is tried again.
"""

import ast
import builtins
import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from IPython import get_ipython

from . import machine_faults, shell_lines
from .channel import Channel

_MISSING = object()


class StudentSide:
    def start(self, pipes: list[str], answer_names: list[str]) -> None:
        self._shell: Any = get_ipython()
        self._names: dict[str, Any] = self._shell.user_ns
        self._answer_names = set(answer_names)
        self._pipes = pipes
        self._channel = Channel(fetch=self._names.__getitem__, give=self._give, state=self._state)
        self._builtins, self._folder, self._depth = dict(vars(builtins)), Path.cwd(), sys.getrecursionlimit()
        self._intended: dict[str, object] = {}  # Each name as a read-only cell or an answer cell left it.
        self._before: dict[str, object] = {}
        self._failure: BaseException | None = None
        self._shortage = self._refusal = ""
        shell_lines.run_without_a_terminal(self._shell)
        self._shell.ask_exit = lambda: None  # exit() in a cell must not take the answers with it.
        self._shell.events.register("pre_run_cell", self._before_cell)
        self._shell.events.register("post_run_cell", self._after_cell)

    def _before_cell(self, info: Any) -> None:
        self._before = self._names.copy()

    def _after_cell(self, result: Any) -> None:
        builtins.__dict__.update(self._builtins)  # Jupyter itself needs them.
        sys.setrecursionlimit(max(self._depth, sys.getrecursionlimit()))
        self._failure = result.error_before_exec or result.error_in_exec

    def _new_names(self) -> dict[str, object]:
        public = {name: value for name, value in self._names.items() if not name.startswith("_")}
        return {name: value for name, value in public.items() if self._before.get(name, _MISSING) is not value}

    def _shadowed(self) -> dict[str, object]:
        """The intended value of each name that the student has since used for something else."""
        intended = {name: value for name, value in self._builtins.items() if name in self._names and name[0] != "_"}
        intended = {
            name: value for name, value in intended.items() if name not in self._shell.user_ns_hidden
        } | self._intended
        return {name: value for name, value in intended.items() if self._names.get(name, _MISSING) is not value}

    @contextlib.contextmanager
    def _names_restored(self) -> Iterator[None]:
        shadowed = self._shadowed()
        theirs = {name: self._names[name] for name in shadowed if name in self._names}
        self._names.update(shadowed)
        os.chdir(self._folder)
        try:
            yield
        finally:
            self._names.update({name: value for name, value in theirs.items() if self._names[name] is shadowed[name]})

    def after_read_only_cell(self) -> None:
        self._intended |= self._new_names()
        self._note_shortage()

    def _note_shortage(self) -> None:
        if self._failure and machine_faults.is_shortage(self._failure):
            self._shortage = machine_faults.describe(self._failure)

    def after_answer_cell(self, source: str) -> None:
        """Remember what the cell defined. If it failed, first run it again with the shadowed names restored.

        That second run goes statement by statement, so that a faulty line above the answer does not lose the answer.
        """
        self._note_shortage()
        self._refusal = machine_faults.refusal(self._failure) or self._refusal
        if self._failure and not isinstance(self._failure, KeyboardInterrupt):
            with self._names_restored(), contextlib.suppress(SyntaxError):
                for statement in ast.parse(self._shell.transform_cell(source)).body:
                    with contextlib.suppress(Exception, SystemExit):
                        exec(compile(ast.Module([statement], []), "<answer>", "exec"), self._names)
        for name, value in self._new_names().items():
            if name in self._answer_names or not (name in self._intended or name in self._builtins):
                self._intended[name] = value

    def _give(self, name: str, value: object) -> None:
        self._names[name] = self._intended[name] = value

    def _state(self) -> tuple[bool, str, str]:
        return bool(self._shadowed()), self._shortage, self._refusal

    def serve(self, restore_names: bool) -> None:
        """Answer the judge for the length of one cell."""
        self._channel.open(self._pipes, is_judge=False)
        names = self._names_restored() if restore_names else contextlib.nullcontext()
        with names, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            self._channel.serve()


side = StudentSide()

"""Runs in the student's process. It lends their answers to the judge, and holds no test and no seed."""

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

from . import faults, shell_lines
from .link import Link

_MISSING = object()


class Student:
    def start(self, pipes: list[str], answer_names: list[str]) -> None:
        self._shell: Any = get_ipython()
        self._names: dict[str, Any] = self._shell.user_ns
        self._answer_names = set(answer_names)
        self._pipes = pipes
        self._link = Link(fetch=self._names.__getitem__, give=self._give, state=self._state)
        self._builtins, self._folder, self._depth = dict(vars(builtins)), Path.cwd(), sys.getrecursionlimit()
        self._meant: dict[str, object] = {}  # Each name as a read-only cell or an answer cell left it.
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

    def _displaced(self) -> dict[str, object]:
        """What each name that the student has since taken for something else was meant to be."""
        meant = {name: value for name, value in self._builtins.items() if name in self._names and name[0] != "_"}
        meant = {name: value for name, value in meant.items() if name not in self._shell.user_ns_hidden} | self._meant
        return {name: value for name, value in meant.items() if self._names.get(name, _MISSING) is not value}

    @contextlib.contextmanager
    def _as_meant(self) -> Iterator[None]:
        displaced = self._displaced()
        theirs = {name: self._names[name] for name in displaced if name in self._names}
        self._names.update(displaced)
        os.chdir(self._folder)
        try:
            yield
        finally:
            self._names.update({name: value for name, value in theirs.items() if self._names[name] is displaced[name]})

    def after_given_cell(self) -> None:
        self._meant |= self._new_names()
        self._note_shortage()

    def _note_shortage(self) -> None:
        if self._failure and faults.is_shortage(self._failure):
            self._shortage = faults.describe(self._failure)

    def after_answer_cell(self, source: str) -> None:
        """If the cell failed, a name that was taken or a stray line above the answer may be why. Try without them."""
        self._note_shortage()
        self._refusal = faults.refusal(self._failure) or self._refusal
        if self._failure and not isinstance(self._failure, KeyboardInterrupt):
            with self._as_meant(), contextlib.suppress(SyntaxError):
                for statement in ast.parse(self._shell.transform_cell(source)).body:
                    with contextlib.suppress(Exception, SystemExit):
                        exec(compile(ast.Module([statement], []), "<answer>", "exec"), self._names)
        for name, value in self._new_names().items():
            if name in self._answer_names or not (name in self._meant or name in self._builtins):
                self._meant[name] = value

    def _give(self, name: str, value: object) -> None:
        self._names[name] = self._meant[name] = value

    def _state(self) -> tuple[bool, str, str]:
        return bool(self._displaced()), self._shortage, self._refusal

    def serve(self, as_meant: bool) -> None:
        """Answer the judge for the length of one cell."""
        self._link.open(self._pipes, is_judge=False)
        names = self._as_meant() if as_meant else contextlib.nullcontext()
        with names, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            self._link.serve()


side = Student()

"""Let one process use another's objects. Plain data is copied; anything else stays at home behind a stand-in."""

import contextlib
import functools
import io
import operator
import os
import pickle
import types
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

_COPIED_PACKAGES = {
    *("builtins", "collections", "copyreg", "datetime", "decimal", "fractions", "pathlib", "_codecs", "_pickle"),
    *("numpy", "pandas", "pyarrow", "torch", "bytes_in_flight"),
}
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul")
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("call", "getitem", "setitem", "delitem", "contains", "index")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "abs", *_ARITHMETIC)},
    **{f.__name__: f for f in (getattr, setattr, repr, str, format, bool, int, float, hash, len, iter, next, dir)},
    "instancecheck": lambda kind, value: isinstance(value, kind),
    "subclasscheck": lambda kind, other: issubclass(other, kind),
}


class StandIn:
    """Whatever is done to it is done to the object in the other process."""

    def __init__(self, link: "Link", number: int) -> None:
        vars(self).update(_link=link, _number=number)


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, /, *arguments, **options: self._link.ask(name, self, *arguments, **options)


def _forward_reflected(name: str) -> Callable[..., Any]:
    return lambda self, other: self._link.ask(name, other, self)


for _name in _OPERATIONS:
    setattr(StandIn, f"__{_name}__", _forward(_name))
for _name in _ARITHMETIC:
    setattr(StandIn, f"__r{_name}__", _forward_reflected(_name))


def _is_copied(value: object) -> bool:
    if isinstance(value, types.ModuleType | types.GeneratorType):
        return False
    is_routine = callable(value) and hasattr(value, "__qualname__") and getattr(value, "__module__", None)
    named: Any = value if is_routine else type(value)
    return str(named.__module__).partition(".")[0] in _COPIED_PACKAGES and "<" not in named.__qualname__


@functools.cache
def _twin(name: str, base: type) -> type:
    """Python raises and catches only real classes, so the other process's kinds of error are made again here."""
    return type(name, (base,), {"__module__": "__main__"})


def _is_error_kind(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Exception)


def _update(mine: object, theirs: Any) -> None:
    """Repeat here what a call did to the copy of its argument."""
    if isinstance(mine, list) or (isinstance(mine, np.ndarray) and mine.ndim and mine.flags.writeable):
        mine[:] = theirs
    elif isinstance(mine, dict | set):
        mine.clear()
        mine.update(theirs)


def make_pipes(folder: Path) -> list[Path]:
    """Two named pipes, one for each direction. A socket would not do, since the sandbox lets nothing connect to one."""
    pipes = [folder / "to-student", folder / "to-judge"]
    for pipe in pipes:
        os.mkfifo(pipe, 0o600)
    return pipes


class Link:
    """One end. While it waits for an answer it serves the other end, so a function can be passed as an argument."""

    def __init__(self, **services: Callable[..., Any]) -> None:
        self._services = _OPERATIONS | services
        self._lent: dict[int, object] = {}
        self.last_error: BaseException | None = None  # The latest that came from the other end, or from waiting on it.

    def open(self, pipes: list[str], is_judge: bool) -> None:
        """Wait for the other end. Both open the pipes in the same order, and afresh for each cell."""
        modes = (os.O_WRONLY, os.O_RDONLY) if is_judge else (os.O_RDONLY, os.O_WRONLY)
        ends = {mode: Connection(os.open(pipe, mode)) for pipe, mode in zip(pipes, modes, strict=True)}
        self._incoming, self._outgoing = ends[os.O_RDONLY], ends[os.O_WRONLY]

    def close(self) -> None:
        self._incoming.close()
        self._outgoing.close()

    def _dumps(self, value: object, lend: bool = False) -> bytes:
        def reference(part: object) -> tuple[bool, int] | None:
            if type(part) is StandIn:
                return False, vars(part)["_number"]
            is_error = _is_error_kind(part) or _is_error_kind(type(part))
            if (is_error or _is_copied(part)) and not (lend and part is value):
                return None
            self._lent[id(part)] = part
            return True, id(part)

        class Pickler(pickle.Pickler):
            persistent_id = staticmethod(reference)

            def reducer_override(self, part: Any) -> Any:
                is_foreign = _is_error_kind(part) and not _is_copied(part)
                return (_twin, (part.__name__, part.__base__)) if is_foreign else NotImplemented

        try:
            Pickler(file := io.BytesIO()).dump(value)
        except (pickle.PicklingError, TypeError, AttributeError):
            if lend:
                raise
            return self._dumps(value, lend=True)
        return file.getvalue()

    def _loads(self, data: bytes) -> Any:
        def resolve(reference: tuple[bool, int]) -> object:
            is_theirs, number = reference
            return StandIn(self, number) if is_theirs else self._lent[number]

        class Unpickler(pickle.Unpickler):
            persistent_load = staticmethod(resolve)

        return Unpickler(io.BytesIO(data)).load()

    def _send(self, kind: str, *values: object) -> None:
        self._outgoing.send((kind, [self._dumps(value) for value in values]))

    def _answer(self, service: str, data: list[bytes]) -> None:
        try:
            options, *arguments = map(self._loads, data)
            result = self._services[service](*arguments, **options)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._send("error", error if isinstance(error, Exception) else RuntimeError(repr(error)))
        else:
            self._send("result", result, *(arguments if service == "call" else []))

    def ask(self, service: str, /, *arguments: object, **options: object) -> Any:
        try:
            self._send(service, options, *arguments)
            kind, data = self._incoming.recv()
            while kind not in ("result", "error"):
                self._answer(kind, data)
                kind, data = self._incoming.recv()
        except KeyboardInterrupt as error:
            self.last_error = error
            raise
        result, *changed = map(self._loads, data)
        if kind == "error":
            self.last_error = result
            raise result
        for mine, theirs in zip(arguments, changed, strict=False):
            _update(mine, theirs)
        return result

    def serve(self) -> None:
        """Until the other end hangs up."""
        with contextlib.suppress(EOFError, ConnectionError), contextlib.closing(self):
            while True:
                self._answer(*self._incoming.recv())

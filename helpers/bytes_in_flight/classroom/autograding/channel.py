"""Let one process use another's objects, over a pair of pipes.

Plain data is pickled and copied. Any other object stays in its own process, and the other process gets a `Proxy`.
"""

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


class Proxy:
    """Stands for an object in the other process. Each of `_OPERATIONS` on it is sent there and done to that object."""

    def __init__(self, channel: "Channel", number: int) -> None:
        vars(self).update(_channel=channel, _number=number)


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, /, *arguments, **options: self._channel.ask(name, self, *arguments, **options)


def _forward_reflected(name: str) -> Callable[..., Any]:
    return lambda self, other: self._channel.ask(name, other, self)


for _name in _OPERATIONS:
    setattr(Proxy, f"__{_name}__", _forward(_name))
for _name in _ARITHMETIC:
    setattr(Proxy, f"__r{_name}__", _forward_reflected(_name))


def _is_copied(value: object) -> bool:
    """Whether both processes can import the value's type, so that a pickled copy will do."""
    if isinstance(value, types.ModuleType | types.GeneratorType):
        return False
    is_routine = callable(value) and hasattr(value, "__qualname__") and getattr(value, "__module__", None)
    named: Any = value if is_routine else type(value)
    return str(named.__module__).partition(".")[0] in _COPIED_PACKAGES and "<" not in named.__qualname__


@functools.cache
def _local_error_class(name: str, base: type) -> type:
    """A class with the name of an error class of the other process. Python cannot raise or catch a proxy."""
    return type(name, (base,), {"__module__": "__main__"})


def _is_error_class(value: object) -> bool:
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


class Channel:
    """One end of the pipes.

    While it waits for a reply it serves the other end's requests, so a function can be passed as an argument.
    """

    def __init__(self, **services: Callable[..., Any]) -> None:
        self._services = _OPERATIONS | services
        self._exported: dict[int, object] = {}
        self.last_error: BaseException | None = None  # The latest that came from the other end, or from waiting on it.

    def open(self, pipes: list[str], is_judge: bool) -> None:
        """Wait for the other end. Both open the pipes in the same order, and afresh for each cell."""
        modes = (os.O_WRONLY, os.O_RDONLY) if is_judge else (os.O_RDONLY, os.O_WRONLY)
        ends = {mode: Connection(os.open(pipe, mode)) for pipe, mode in zip(pipes, modes, strict=True)}
        self._incoming, self._outgoing = ends[os.O_RDONLY], ends[os.O_WRONLY]

    def close(self) -> None:
        self._incoming.close()
        self._outgoing.close()

    def _dumps(self, value: object, by_proxy: bool = False) -> bytes:
        """Pickle a value. If that fails, the value as a whole is sent as a proxy."""

        def reference(part: object) -> tuple[bool, int] | None:
            """None to copy this part. Otherwise, whether the object lives at this end, and its number."""
            if type(part) is Proxy:
                return False, vars(part)["_number"]
            is_error = _is_error_class(part) or _is_error_class(type(part))
            if (is_error or _is_copied(part)) and not (by_proxy and part is value):
                return None
            self._exported[id(part)] = part
            return True, id(part)

        class Pickler(pickle.Pickler):
            persistent_id = staticmethod(reference)

            def reducer_override(self, part: Any) -> Any:
                is_foreign = _is_error_class(part) and not _is_copied(part)
                return (_local_error_class, (part.__name__, part.__base__)) if is_foreign else NotImplemented

        try:
            Pickler(file := io.BytesIO()).dump(value)
        except (pickle.PicklingError, TypeError, AttributeError):
            if by_proxy:
                raise
            return self._dumps(value, by_proxy=True)
        return file.getvalue()

    def _loads(self, data: bytes) -> Any:
        def resolve(reference: tuple[bool, int]) -> object:
            is_theirs, number = reference
            return Proxy(self, number) if is_theirs else self._exported[number]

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
        """Call a service at the other end. Returns its result, or raises its error."""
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
        """Answer requests until the other end closes the pipes."""
        with contextlib.suppress(EOFError, ConnectionError), contextlib.closing(self):
            while True:
                self._answer(*self._incoming.recv())

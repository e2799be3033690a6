"""Let a lesson show plain GPU code in full view, and still be replayed without a GPU."""

import ast
import functools
import inspect
import json
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any

import pandas as pd

from ..catalog.results import Gpu, Row
from ..catalog.table import Table
from ..compiler.parse.source import Source, digest, fingerprint
from ..system import files
from ..system.errors import InputError, NeedsGPU
from ..system.language import tr
from . import backend

_PACKAGE = __name__.partition(".")[0]
# Format 1 hashed the binding of commit 67d6866 into every function that uses bif.ops. Those hashes stay, so that the
# binding can change without orphaning a recording, as torch itself can.
_FORMAT_1_BINDINGS = ("66e5e6ca3d1cc91230aa", "409673e531dd4757dda4", "fb2223f628b72ef78477")
_FORMAT_1_TUNED_KERNEL = "a6c48916cb78cb076b1d"  # The same goes for tuned.cuh, which the binding launches.


def _syntax(node: Any) -> Any:
    """A syntax tree as plain data, without comments or layout, and alike in every Python version."""
    if isinstance(node, list):
        return [_syntax(item) for item in node]
    if not isinstance(node, ast.AST):
        return repr(node)
    fields = ((name, value) for name, value in ast.iter_fields(node) if value not in (None, []))
    return [type(node).__name__, *((name, _syntax(value)) for name, value in fields)]


def _course_sources() -> Iterator[str]:
    for pattern in ("ops/*", "variants/*"):
        yield from (fingerprint(Source.read(path).flattened()) for path in sorted(files.KERNELS.glob(pattern)))
    yield _FORMAT_1_TUNED_KERNEL
    yield fingerprint(Source.read(files.KERNELS / "tuned_ops.cuh").flattened())
    yield from _FORMAT_1_BINDINGS


def _describe_function(function: FunctionType, seen: set[int]) -> Any:
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    scope = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    nodes = list(ast.walk(tree))
    own = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    own |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    used: dict[str, Any] = {}
    for node in nodes:
        if isinstance(node, ast.Name) and node.id not in own:
            used[node.id] = _describe(scope.get(node.id), seen)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            owner = scope.get(node.value.id)
            if isinstance(owner, ModuleType) and owner.__name__ == _PACKAGE:
                any_kernel = node.attr in ("kernel", "ops")
                used[node.attr] = [*_course_sources()] if any_kernel else _describe(getattr(owner, node.attr), seen)
    return [_syntax(tree), sorted(used.items())]


def _describe(value: Any, seen: set[int]) -> Any:
    """Everything about a value that could change what a function measures."""
    value = inspect.unwrap(value) if isinstance(value, FunctionType) else value
    if value is None or isinstance(value, ModuleType | Gpu):
        return None
    if isinstance(value, str):
        return fingerprint(Source(value).flattened()) if "\n" in value else value
    if isinstance(value, int | float | range):
        return repr(value)
    if isinstance(value, list | tuple | Mapping):
        return [_describe(item, seen) for item in (value.items() if isinstance(value, Mapping) else value)]
    if isinstance(value, FunctionType) and value.__module__ == "__main__":
        return None if id(value) in seen else _describe_function(value, seen | {id(value)})
    if known := getattr(value, "identity", None) or getattr(value, "fingerprint", None):
        return known
    if callable(value) and hasattr(value, "__name__"):
        return value.__name__
    raise NeedsGPU(
        tr(
            "This function uses a {kind} from outside, so it cannot be recorded or replayed. Create that value inside "
            "the function.",
            kind=type(value).__name__,
        )
    )


def _as_rows(name: str, result: Any) -> list[Row]:
    if isinstance(result, pd.DataFrame):
        return list(json.loads(result.drop(columns="source", errors="ignore").to_json(orient="records")))
    rows = [result] if isinstance(result, dict) else result
    try:
        if not isinstance(rows, list) or not rows or not all(isinstance(row, dict) for row in rows):
            raise TypeError
        json.dumps(rows)
    except TypeError:
        raise InputError(
            tr(
                "{name}() must return a dict, a list of dicts or a DataFrame, of plain numbers and text. Call .item() "
                "on a tensor.",
                name=name,
            )
        ) from None
    return rows


def on_gpu(function: Callable[..., Any] | None = None, *, depends_on: Sequence[Any] = ()) -> Any:
    """Decorate a function that needs a GPU and returns rows: a dict, a list of dicts or a DataFrame.

    With a GPU it runs. Without one, its recorded rows come back, provided that neither it nor the values
    and kernels that it uses have changed. `depends_on` adds values that it uses indirectly.
    """
    if function is None:
        return functools.partial(on_gpu, depends_on=depends_on)
    name = function.__name__

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Table:
        def run() -> list[Row]:
            from .live import experiments

            return _as_rows(name, experiments.run_function(name, lambda: function(*arguments, **options)))

        source = backend.current()
        request = {"experiment": "function", "name": name}
        if source.needs_fingerprints:
            assert isinstance(function, FunctionType)
            given = _describe([arguments, options, list(depends_on)], set())
            request["code"] = digest(_describe_function(function, {id(function)}), given)
        return Table.of(source.obtain(f"{name}()", request, run), source.label)

    return wrapper

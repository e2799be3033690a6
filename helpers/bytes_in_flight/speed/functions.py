"""The `on_gpu` decorator, with which a lesson shows plain GPU code that can still be replayed without a GPU."""

import functools
import json
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, cast

import pandas as pd

from ..catalog.results import Row
from ..catalog.table import Table
from ..system.errors import InputError
from ..system.language import tr
from . import backend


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

        given = [arguments, options, list(depends_on)]
        return Table.of(*backend.current().call(cast(FunctionType, function), given, run))

    return wrapper

"""Write the tables of the README and the docs, from the code, the recordings and the benchmark's CSV files."""

import argparse
import dataclasses
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from bytes_in_flight.catalog.array import Array
from bytes_in_flight.catalog.cards import CARDS
from bytes_in_flight.catalog.registry import OPS
from bytes_in_flight.cli import command_line
from bytes_in_flight.llama.model import Llama
from bytes_in_flight.race import summary
from bytes_in_flight.race.card_file import CardFile
from bytes_in_flight.system import files

from . import calibration, model_errors, profiler_tables

DOCS = files.ROOT / "docs"
RECORDED = ("H100", "H200")
_GENERATED = re.compile(r"(<!-- generated: ([\w ]+) -->\n).*?(<!-- end -->)", re.S)
# The rows of both READMEs' table: where each figure is, and its words in English and in Chinese.
_HEADLINES = [
    (
        "Llama-3.2-1B 128",
        "Speed-up over the best peer",
        "A token of Llama-3.2-1B, context 128",
        "Llama-3.2-1B 的一个 token，上下文 128",
    ),
    ("Llama-3.2-1B 128", "Share of peak, ours", "Its share of the card's peak bandwidth", "它达到的峰值带宽比例"),
    (
        "Llama-3.2-1B 128",
        "Speed-up of int4 over our bf16",
        "The same in int4, against our own bf16",
        "换成 int4，与我们自己的 bf16 相比",
    ),
    (
        "Llama-3.2-1B 4096",
        "Speed-up over the best peer",
        "A token of Llama-3.2-1B, context 4,096",
        "Llama-3.2-1B 的一个 token，上下文 4,096",
    ),
    (
        "SmolLM2-135M 128",
        "Speed-up over the best peer",
        "A token of SmolLM2-135M, context 128",
        "SmolLM2-135M 的一个 token，上下文 128",
    ),
    (
        "SmolLM2-135M 128",
        "Speed-up of int4 over our bf16",
        "SmolLM2 in int4, against our own bf16",
        "SmolLM2 换成 int4，与我们自己的 bf16 相比",
    ),
    (
        "Llama-3.2-1B 128",
        "The same, as built before Hopper",
        "Llama-3.2-1B at 128, as built for cards before Hopper",
        "Llama-3.2-1B，上下文 128，按 Hopper 之前的显卡编译",
    ),
    ("forward and backward", "cross_entropy", "Cross-entropy, forward and backward", "交叉熵，前向加反向"),
    (
        "forward and backward",
        "cross_entropy with a changing gradient",
        "The same, if the loss is scaled differently at each step",
        "同上，但损失在每一步的缩放都不同",
    ),
    ("forward and backward", "softmax", "softmax, forward and backward", "softmax，前向加反向"),
    ("forward and backward", "rms_norm", "rms_norm, forward and backward", "rms_norm，前向加反向"),
    ("forward and backward", "Worst cell of softmax and rms_norm", "The worst shape of those two", "这两者最差的形状"),
    (
        "shaped ops",
        "softmax and rms_norm on long rows, stream",
        "Their forward pass on rows of 50,257 and 131,072",
        "它们的前向传播，行长 50,257 和 131,072",
    ),
    (
        "awkward shapes",
        "All of them, stream",
        "Their forward pass at awkward shapes, such as 3001×3001",
        "它们的前向传播，3001×3001 等不规整的形状",
    ),
    ("awkward shapes", "All of them, stream, worst cell", "The worst of those shapes", "其中最差的形状"),
    ("shaped ops", "sum, stream", "sum, over six shapes", "求和，六种形状"),
    ("shaped ops", "transpose, stream", "transpose, over six shapes", "转置，六种形状"),
    ("elementwise ops", "1024², stream", "Elementwise ops at 1024²", "逐元素算子，1024²"),
    ("elementwise ops", "16384², stream", "Elementwise ops at 16384²", "逐元素算子，16384²"),
    (
        "in a model",
        "Transformer block, forward, against compiled",
        "A transformer block's forward pass, against `torch.compile`",
        "一个 Transformer 块的前向传播，与 `torch.compile` 相比",
    ),
    (
        "in a model",
        "Transformer block, forward and backward, against compiled",
        "Its forward and backward, against `torch.compile`",
        "它的前向加反向，与 `torch.compile` 相比",
    ),
]


def _markdown(head: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in [head, ["---"] * len(head), *rows])


def races() -> list[tuple[Any, pd.DataFrame]]:
    """Each card and its cells. If its groups were timed on several days, its date is the first and the last."""
    found = []
    for path in sorted((DOCS / "benchmarks").glob("*.csv")):
        gpu, cells = summary.read(path)
        days = sorted(group["date"] for group in CardFile(path).about["groups"].values())
        found.append((dataclasses.replace(gpu, date="/".join(sorted({days[0], days[-1]}))), cells))
    return found


def _calibration_tables() -> dict[str, str]:
    def signed(error: float) -> str:
        return "" if pd.isna(error) else f"{error:+.1%}"

    errors = [
        [row.card, row.kernel, row.use, f"{row.of_peak:.0%}", signed(row.error), signed(row.unseen_error)]
        for row in calibration.errors().itertuples()
    ]
    named = {basis: [card.name for card in CARDS if card.basis == basis] for basis in ("measured", "calibrated")}
    bases = [[f"`{basis}`", ", ".join(names)] for basis, names in named.items()]
    bases.append(["`datasheet`", f"The other {len(CARDS) - sum(map(len, named.values()))}"])
    return {
        "calibration errors": _markdown(["Card", "Kernel", "Use", "Of peak", "Error", "Error if left out"], errors),
        "bases": _markdown(["Basis", "Cards"], bases),
    }


def _elements(array: Array) -> str:
    bound = f", each below {array.bound}" if array.bound else ""
    return f"`{array.name}`: {' × '.join(array.sides).replace('*', '·')}{bound}"


def _ops() -> str:
    alike: dict[tuple[str, ...], list[str]] = {}
    for op in OPS.values():
        names = (f"[{array.name}]" if array.is_optional else array.name for array in op.all_arrays)
        parameters = ", ".join([*names, *op.sizes, *op.scalars])
        shapes = "; ".join(map(_elements, op.all_arrays))
        alike.setdefault((f"`{parameters}`", "All n" if op.elementwise else shapes), []).append(f"`{op.name}`")
    return _markdown(["Op", "Parameters", "Elements"], ([", ".join(names), *row] for row, names in alike.items()))


def _usage(argument: argparse.Action) -> str:
    words = " ".join([*argument.option_strings, str(argument.metavar or argument.dest.upper())])
    return {"?": f"[{words}]", "*": f"[{words} ...]"}.get(str(argument.nargs), words)


def _commands() -> str:
    (commands,) = (one for one in command_line._parser()._actions if isinstance(one, argparse._SubParsersAction))
    rows = []
    for name, parser in commands.choices.items():
        words = [_usage(one) for one in parser._actions if one.required or not one.option_strings]
        rows.append([f"`{' '.join(['bif', name, *words])}`", parser.description])
    return _markdown(["Command", "What it does"], rows)


def _race_tables() -> dict[str, str]:
    measured = {gpu.short_name: (gpu, cells) for gpu, cells in races()}
    by_gpu = {
        title: [summarize(cells) for _, cells in measured.values()] for title, summarize in summary.TABLES.items()
    }

    def figures(title: str, case: str) -> list[str]:
        return [results.get(case, summary.NOT_RUN) for results in by_gpu[title]]

    made = {
        title: _markdown(["Case", *measured], ([case, *figures(title, case)] for case in results[0]))
        for title, results in by_gpu.items()
    }
    for name, (_, cells) in measured.items():
        head, *rows = summary.token_table(cells)
        made[f"token {name}"] = _markdown([name, *head[1:]], rows)
    for model, context in summary.TOKEN_CASES:
        by_gpu[f"{model} {context}"] = [summary.token_results(cells, model, context) for _, cells in measured.values()]
    for at, (key, heading) in enumerate(
        [("headline", "Speed-up over the best peer"), ("headline zh", "相对于最快对手的加速比")]
    ):
        rows = [[words[at], *figures(title, case)] for title, case, *words in _HEADLINES]
        made[key] = _markdown([heading, *measured], rows)
    machines = [[gpu.name, gpu.driver, gpu.torch, gpu.nvcc, gpu.date] for gpu, _ in measured.values()]
    return made | {"machines": _markdown(["GPU", "Driver", "torch", "nvcc", "Date"], machines)}


def _token_errors() -> str:
    """How far the estimate of a token's time is from each card's race."""
    cards, rows = races(), []
    for (name, context), dtype, impl in itertools.product(
        summary.TOKEN_CASES, ("bf16", "int4"), ("tuned", "before_hopper")
    ):
        model = Llama.random(name, max_context=context).using(pdl=impl == "tuned")
        model, errors = model.int4() if dtype == "int4" else model, []
        for gpu, cells in cards:
            measured = cells.query("group == 'token' and op == @name and cols == @context and dtype == @dtype")[impl]
            estimate: Any = model.speed(context, gpu=gpu)
            error = estimate.us.item() / measured.mean() - 1
            errors.append(summary.NOT_RUN if pd.isna(error) else f"{error:+.0%}")
        rows.append([name, f"{context:,}", dtype, "With PDL" if impl == "tuned" else "Before Hopper", *errors])
    return _markdown(["Shape", "Context", "Weights", "Build", *(gpu.short_name for gpu, _ in cards)], rows)


def _tables() -> dict[str, str]:
    errors = [
        [name, row.group, row.points, f"{row.median:.1%}", f"{row.worst:.0%}"]
        for name in RECORDED
        for row in model_errors.time_errors(name).itertuples()
    ]
    speedups = [
        [name, f"{row.op} {row.dtype}", f"{row.measured:.2f}×", f"{row.predicted:.2f}×", f"{row.error:+.0%}"]
        for name in ("H200", "RTX 2080 Ti")
        for row in model_errors.speedups(name).itertuples()
    ]
    return {
        **_race_tables(),
        "time errors": _markdown(["GPU", "Experiment", "Points", "Median error", "Worst"], errors),
        "speedup errors": _markdown(["GPU", "Kernel", "Measured", "Predicted", "Error"], speedups),
        **_calibration_tables(),
        "token errors": _token_errors(),
        "ops": _ops(),
        "commands": _commands(),
        **{title: _markdown(*table) for title, table in profiler_tables.tables().items()},
    }


def refreshed_pages() -> dict[Any, str]:
    made, pages = _tables(), [*sorted(files.ROOT.glob("README*.md")), *sorted(DOCS.glob("*.md"))]
    return {page: _GENERATED.sub(lambda m: m[1] + made[m[2]] + m[3], page.read_text()) for page in pages}

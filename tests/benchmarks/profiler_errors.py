"""Compare the profiler with the corpus's measurements. It needs nvcc and no GPU.

python tests/benchmarks/profiler_errors.py [--fit]

It writes profiler-errors.csv beside the measurements, from which maintenance/tables.py makes the table in
docs/profiler.md. `--fit` also prints the constants of `Fitted` that suit the measurements best.
"""

import dataclasses
import itertools
import sys
from pathlib import Path

import corpus
import numpy as np
import pandas as pd

from bytes_in_flight.catalog.cards import find_card
from bytes_in_flight.catalog.registry import shape_name
from bytes_in_flight.catalog.results import MODEL_ERROR
from bytes_in_flight.speed.estimate import lines
from bytes_in_flight.speed.estimate.estimator import Estimator, timed
from bytes_in_flight.speed.estimate.hardware import Fitted
from bytes_in_flight.system.progress import in_parallel

MEASURED = Path(__file__).parents[2] / "docs" / "benchmarks" / "corpus"
GPUS = ("H100", "H200")
TIMES = pd.concat(pd.read_csv(MEASURED / f"times-{gpu.lower()}.csv").assign(gpu=gpu) for gpu in GPUS)


def observed(kernels):
    """Both cards have 132 SMs, so one sample serves the two."""

    def at_each_shape(kernel):
        estimator = Estimator(kernel)
        return {(kernel.name, shape_name(s)): estimator.observe(s, find_card("H100")) for s in corpus.SHAPES}

    found = in_parallel("Sampling", [lambda kernel=kernel: at_each_shape(kernel) for kernel in kernels])
    return {key: seen for each in found for key, seen in each.items()}


def times(seen, fitted=None):
    table, cards = TIMES[TIMES.kernel.isin({name for name, _ in seen})], {gpu: find_card(gpu) for gpu in GPUS}
    guesses = [timed(seen[row.kernel, row.shape], cards[row.gpu], fitted=fitted)[0] for row in table.itertuples()]
    return table.assign(estimate=guesses, error=lambda t: t.estimate / t.us - 1)


def counters_hold(seen):
    """For each kernel, whether every sector count is within 2% and every wavefront count within 10%."""
    held = {}
    for row in pd.read_csv(MEASURED / "counters-h100.csv").itertuples():
        if one := seen.get((row.kernel, row.shape)):
            ours = lines.total(lines.by_line(one.launches, timed(one, find_card("H100"))[1], lambda site: None))
            for name in lines.COUNTERS:
                allowed = (0.1 if "wavefronts" in name else 0.02) * getattr(row, name)
                is_near = abs(getattr(ours, name) - getattr(row, name)) <= allowed
                held[row.kernel] = held.get(row.kernel, True) and is_near
    return held


def summary(table):
    """A pair is two kernels of one op and shape: far if measured 1.5× apart, and decided if estimated 15% apart."""
    races = table.groupby([table.kernel.str.split().str[0].to_numpy(), "shape"])
    pairs = (pair for _, race in races for pair in itertools.combinations(race.itertuples(), 2))
    true, guessed = np.log([(a.us / b.us, a.estimate / b.estimate) for a, b in pairs]).T
    right, error = true * guessed > 0, table.error.abs()
    far, decided = abs(true) >= np.log(1.5), abs(guessed) > np.log1p(MODEL_ERROR)
    return {
        "times": len(error),
        "median_error": error.median(),
        "lowest_error": table.error.min(),
        "highest_error": table.error.max(),
        "times_within_35_percent": (error <= 0.35).sum(),
        "far_pairs": far.sum(),
        "far_pairs_in_order": right[far].sum(),
        "decided_pairs": decided.sum(),
        "decided_pairs_in_order": right[decided].sum(),
    }


def fit(seen, rounds=4, step=0.03):
    """The least absolute error in log time, by reweighted Gauss-Newton steps from the present constants."""

    def errors(logs):
        return np.log1p(times(seen, Fitted(*np.exp(logs))).error.to_numpy())

    logs = np.log(dataclasses.astuple(Fitted()))
    for _ in range(rounds):
        now, each = errors(logs), np.eye(len(logs))
        slopes, weights = np.array([(errors(logs + step * one) - now) / step for one in each]), 1 / np.hypot(now, 0.02)
        logs -= np.linalg.solve(slopes * weights @ slopes.T + 3 * each, slopes @ (weights * now)).clip(-0.4, 0.4)
    return Fitted(*np.exp(logs).round(3).tolist())


if __name__ == "__main__":
    rows = []
    for name, kernels in (("Unseen", corpus.kernels(fitted=False)), ("Fitted", corpus.kernels(unseen=False))):
        seen = observed(kernels)
        table, held = times(seen), counters_hold(seen)
        print(f"{name}: the counters are off for", [kernel for kernel in held if not held[kernel]])
        print(table[table.error.abs() > 0.35].round(2).to_string(index=False))
        for gpu, own in table.groupby("gpu"):
            counted = list(held.values()) if gpu == "H100" else []
            about = {"set": name, "gpu": gpu, "kernels": own.kernel.nunique()}
            rows.append({**about, "counted": len(counted), "counters_hold": sum(counted), **summary(own)})
    pd.DataFrame(rows).round(4).to_csv(MEASURED / "profiler-errors.csv", index=False)
    if "--fit" in sys.argv:
        print(fit(seen))

"""Fit each card's achievable share to others' measurements, and hold the model against them.

Run it to see the shares that catalog/cards.csv and catalog/architectures.py should hold.
"""

import dataclasses
import statistics
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bytes_in_flight.catalog.architectures import LEFT_BY_ECC
from bytes_in_flight.catalog.cards import WITH_ECC, Card, find_card
from bytes_in_flight.catalog.registry import BLOCK, OPS, Variant
from bytes_in_flight.speed import model

_SHARES = np.arange(500, 1001, 5) / 1000


def streams() -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("streams.csv"), comment="#")


def error(card: Card, stream: Any) -> float:
    """Of the predicted time. The model sees only bytes, so a thread's double counts as two floats."""
    floats = stream.width // 4
    block = BLOCK if pd.isna(stream.block) else int(stream.block)
    resident = None if pd.isna(stream.blocks_per_sm) else int(stream.blocks_per_sm)
    variant = Variant(stream.kernel, "f32", floats, stream.width)
    return float(model.predict(card, OPS["add"], variant, stream.threads * floats, block, resident).us / stream.us - 1)


def _best_share(stream: Any) -> float:
    card = find_card(stream.card)
    return float(min(_SHARES, key=lambda share: abs(error(dataclasses.replace(card, achievable=share), stream))))


def card_shares() -> dict[str, float]:
    return {stream.card: _best_share(stream) for stream in streams().query("use == 'fit'").itertuples()}


def architecture_share(arch: int, shares: dict[str, float]) -> float | None:
    """The median of its cards', leaving out those that pay for ECC."""
    own = [share for name, share in shares.items() if find_card(name).arch == arch and name not in WITH_ECC]
    return statistics.median(own) if own else None


def errors() -> pd.DataFrame:
    """Each full-speed measurement, the model's error, and its error had that card been left out of the fit."""
    shares, rows = card_shares(), []
    for stream in streams().query("use != 'curve'").itertuples():
        card = find_card(stream.card)
        others = architecture_share(card.arch, {name: one for name, one in shares.items() if name != card.name})
        unseen = None
        if stream.use != "fit":
            unseen = error(card, stream)
        elif others and card.name not in WITH_ECC:  # The cost of ECC has only the T4 to go by.
            unseen = error(dataclasses.replace(card, achievable=others), stream)
        rows.append(
            {
                "card": card.name,
                "has_hbm": card.has_hbm,
                "kernel": stream.kernel,
                "use": stream.use,
                "of_peak": 3 * stream.width * stream.threads / stream.us / 1000 / card.peak_gb_per_s,
                "error": error(card, stream),
                "unseen_error": unseen,
            }
        )
    return pd.DataFrame(rows)


def curve_errors() -> pd.DataFrame:
    """The same kernel with few threads on each SM."""
    points = streams().query("use == 'curve'")
    points = points.assign(error=[abs(error(find_card(one.card), one)) for one in points.itertuples()])
    return points.groupby("card", sort=False)["error"].agg(points="size", median="median", worst="max").reset_index()


if __name__ == "__main__":
    fitted = card_shares()
    print("Cards:", fitted)
    archs = sorted({find_card(name).arch for name in fitted})
    print("Architectures:", {arch: architecture_share(arch, fitted) for arch in archs})
    print(f"Left by ECC: {fitted['T4'] / (architecture_share(75, fitted) or 1):.2f}, and {LEFT_BY_ECC} is in use")
    print(errors().to_string(index=False), curve_errors().to_string(index=False), sep="\n")

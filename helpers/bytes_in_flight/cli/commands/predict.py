import dataclasses
import json
from argparse import Namespace

from ...catalog import cards
from ...catalog.registry import DTYPES, as_shape, find_op, find_variant, shape_name, whole_number
from ...speed import model
from ...system.errors import InputError
from ...system.language import later, listed, tr, translated


def chosen_card(options: Namespace) -> cards.Card | None:
    """A card by name, by its facts, or by name with some facts changed."""
    facts = {name: value for name in (*cards.FACTS, "clock_mhz") if (value := getattr(options, name)) is not None}
    missing = [name for name in cards.FACTS if name not in facts]
    if not missing:
        return cards.find_card({"name": options.gpu or later("given GPU"), **facts})
    if options.gpu and facts:
        return dataclasses.replace(cards.find_card(options.gpu), basis="datasheet", **facts)
    if options.gpu:
        return cards.find_card(options.gpu)
    if facts:
        raise InputError(
            tr("The card's facts lack {flags}.", flags=listed("--" + name.replace("_", "-") for name in missing))
        )
    return None


def run(options: Namespace) -> int:
    card = chosen_card(options)
    if card is None:
        raise InputError(tr('The GPU is missing. Name it, as in --gpu "RTX 4090", or give its facts (see --help).'))
    op, variant, shape = find_op(options.op), find_variant(options.variant), as_shape(options.shape)
    n = shape[0] * shape[1]
    guess = model.predict(card, op, variant, n, whole_number("--block", options.block, 1, 1024))
    if options.json:
        assumed = {"assumption": card.assumption} if card.assumption else {}
        print(json.dumps({"us": guess.us, "limit": guess.limit, "label": "prediction", "basis": card.basis, **assumed}))
    else:
        rate = op.bytes_moved(DTYPES[variant.dtype], n) / guess.us / 1000
        print(
            tr(
                "Prediction, not a measurement: {op} {variant}, {shape}, cold, on the {card}",
                op=op.name,
                variant=variant.name,
                shape=shape_name(shape),
                card=translated(card.name),
            )
        )
        print(
            tr("{us:,.1f} µs, {rate:,.0f} GB/s, limit: {limit}", us=guess.us, rate=rate, limit=translated(guess.limit))
        )
        print(cards.caveat(card))
    return 0

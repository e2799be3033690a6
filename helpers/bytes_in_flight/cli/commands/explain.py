"""Explain a benchmark's log."""

import json
from argparse import Namespace
from pathlib import Path

from ...logs import answer, reader
from ...system import files
from .predict import chosen_card


def run(options: Namespace) -> int:
    text = files.read_text(Path("/dev/stdin" if options.log == "-" else options.log), reader.LARGEST_MB)
    found = answer.explain(text, options.op, chosen_card(options), options.shape, options.dtype)
    print(json.dumps(found.to_json()) if options.json else found)
    return 0

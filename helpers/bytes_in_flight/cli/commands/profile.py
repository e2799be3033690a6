"""Estimate a kernel's time and each line's costs."""

import json
from argparse import Namespace

from ...report import render
from ...report.profiles import profile
from ...speed.estimate.verifying import WrongKernel
from .check import kernel_of
from .predict import chosen_card


def run(options: Namespace) -> int:
    kernel = kernel_of(options)
    try:
        found = profile(kernel, options.shape, chosen_card(options) or "H100")
    except WrongKernel as error:
        facts = {"kernel": kernel.name, "faults": error.faults, "warning": str(error)}
        print(json.dumps(render.as_json(facts)) if options.json else error)
        return 1
    print(json.dumps(found.to_json()) if options.json else found)
    return 0

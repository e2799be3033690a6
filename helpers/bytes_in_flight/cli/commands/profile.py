import dataclasses
import json
from argparse import Namespace

from ...report.profiles import profile
from ...speed.estimate.verifying import WrongKernel
from .check import kernel_of
from .predict import chosen_card


def run(options: Namespace) -> int:
    kernel = kernel_of(options)
    try:
        found = profile(kernel, options.shape, chosen_card(options) or "H100")
    except WrongKernel as error:
        faults = [dataclasses.asdict(fault) for fault in error.faults]
        print(json.dumps({"kernel": kernel.name, "faults": faults, "warning": str(error)}) if options.json else error)
        return 1
    print(json.dumps(found.to_json()) if options.json else found)
    return 0

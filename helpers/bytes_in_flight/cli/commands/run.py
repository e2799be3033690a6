"""Run a whole CUDA program, with its main, on the virtual GPU."""

import functools
import itertools
import json
import os
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

from ...compiler.whole_program import HOST_LANGUAGES
from ...devices.virtual import whole_program
from ...system import files

_MOST_OUTPUT_BYTES = 10**6


def _report(progress: str) -> None:
    if os.environ.get("BIF_PROGRESS") != "0":
        print(progress, file=sys.stderr, flush=True)


def run(options: Namespace) -> int:
    further = list(itertools.takewhile(lambda word: word.endswith((".cu", *HOST_LANGUAGES)), options.arguments))
    run_program = functools.partial(
        whole_program.run,
        whole_program.read([options.file, *map(Path, further)], options.include),
        [*options.arguments[len(further) :], *options.passed_on],
        per_thread_streams=options.default_stream == "per-thread",
        report=_report,
    )
    if options.json:
        with tempfile.TemporaryFile() as output:
            ending = run_program(output.fileno())
            output.seek(0)
            text = files.decode(output.read(_MOST_OUTPUT_BYTES))
        print(json.dumps(ending.to_json() | {"output": text}))
    else:
        ending = run_program()
        if findings := repr(ending):
            print(findings, file=sys.stderr)
    return 0 if ending.passed else 1

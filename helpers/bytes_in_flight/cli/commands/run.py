import dataclasses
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
from ...system.language import tr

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
        print(
            json.dumps(
                {"passed": not ending.faults and not ending.status, **dataclasses.asdict(ending), "output": text}
            )
        )
    else:
        ending = run_program()
        for line in (
            *ending.faults,
            *(tr("Warning: {warning}", warning=warning) for warning in ending.warnings),
            *ending.notes,
        ):
            print(line, file=sys.stderr)
        if ending.status:
            print(tr("The program ended with status {status}.", status=ending.status), file=sys.stderr)
    return 1 if ending.faults or ending.status else 0

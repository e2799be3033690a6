"""Make a recording: run the lessons on this GPU while each live result is appended to a journal."""

import json
import time
from argparse import Namespace
from pathlib import Path

from nbformat import v4

from ...catalog.results import Gpu
from ...course import lessons
from ...speed import backend
from ...speed.replay import recording
from ...system import files, workspace
from ...system.errors import NeedsGPU, RecordingError
from ...system.language import sentences, tr

_FOR_THE_EXERCISES = "from bytes_in_flight.course import attempts\nattempts.time_torch()"


def from_journal(journal: Path) -> recording.Recording:
    lines = [json.loads(line) for line in journal.read_text().splitlines()]
    runs: dict[str, recording.RecordedRun] = {}
    for _, entry in lines:  # Where two lessons ask the same thing, the first answer stands.
        question = json.dumps([entry["request"], entry["kernels"], entry["function"]])
        runs.setdefault(question, recording.RecordedRun.from_json(entry))
    return recording.Recording(Gpu(**lines[0][0]), list(runs.values()))


def run(options: Namespace) -> int:
    if obstacle := backend.obstacle():
        raise NeedsGPU(sentences(tr("Recording needs a GPU."), obstacle))
    output = options.output or files.own_recordings()
    (output.parent if output.suffix == ".json" else output).mkdir(parents=True, exist_ok=True)
    with workspace.scratch() as folder:
        journal, failures = folder / "journal", []
        notebooks = {path.name: lessons.read(path) for path in files.lessons()}
        notebooks[tr("torch's time for each exercise")] = v4.new_notebook(cells=[v4.new_code_cell(_FOR_THE_EXERCISES)])
        for name, notebook in notebooks.items():
            began = time.monotonic()
            print(f"{name} ...", end=" ", flush=True)
            environment = {backend.JOURNAL: str(journal), "BIF_REPLAY": ""}
            ran = lessons.run(notebook, files.NOTEBOOKS, environment, skip_tag=lessons.NOT_RECORDED)
            failures += [f"{name}: {error}" for error in lessons.errors(ran)]
            print(f"{time.monotonic() - began:.0f} s")
        if not journal.exists():
            raise RecordingError(
                tr("No lesson measured anything, so nothing was written.") + "\n" + "\n".join(failures[:5])
            )
        made = from_journal(journal)
    target = output if output.suffix == ".json" else output / f"{recording.slug(made.gpu.short_name)}.json"
    if failures:
        made.save(partial := target.with_suffix(".partial"))
        raise RecordingError(
            tr(
                "Some cells failed, so {target} is untouched and the rest is in {partial}.",
                target=target,
                partial=partial,
            )
            + "\n"
            + "\n".join(failures)
        )
    made.save(target)
    name = next((name for name, path in recording.available().items() if path == target.absolute()), str(target))
    print(tr("Wrote {target}. Replay it with bif.setup(replay={name!r}).", target=target, name=name))
    return 0

"""What stands in for a GPU: a recording of these kernels, one of the same machine code, or else estimates."""

import functools
import math
from collections.abc import Sequence

from ...catalog.cards import find_card
from ...catalog.provenance import Provenance, SourceKind
from ...catalog.registry import OPS, Shape, as_shape, shape_name, steps_of
from ...catalog.results import Row
from ...devices import course_kernels
from ...devices.baselines import TorchKernel
from ...devices.kernel import Kernel
from ...system import progress
from ...system.errors import MissingTool, NeedsGPU
from ...system.language import Message, Words, later, listed, sentences, tr
from .. import backend
from ..estimate import lines
from ..estimate.estimator import Estimator
from ..estimate.hardware import Hardware
from . import keys, twins
from .keys import CodeKey

AnyKernel = Kernel | TorchKernel
Question = tuple[Sequence[AnyKernel], Row]  # Kernels that run side by side, and the request.
# What torch's add takes beyond its cold time, in the H100's and the H200's recordings at 1024×1024.
_EXTRA_US = {"cold": 0, "warm": 0, "stream": 1.2, "chain": 1.2, "single": 2.7}
_TORCH_BLOCK, _MOST_LISTED = 128, 6


class _Substitutes:
    """Answers for one table, where the recording lacks some of the kernels."""

    def __init__(self, source: backend.Replay) -> None:
        self.source, self.card = source, find_card(source.gpu)
        self.estimators: dict[CodeKey, Estimator] = {}
        self.notes: dict[Words, None] = {}  # For the caption. A dict keeps them in order, each once.

    def estimator(self, kernel: Kernel) -> Estimator:
        key = keys.of_code(kernel)
        if key not in self.estimators:
            self.estimators[key] = Estimator(kernel)
        return self.estimators[key]

    def _stand_ins(self, kernel: AnyKernel, shape: Shape, recorded: set[CodeKey]) -> dict[CodeKey, Words]:
        """The recorded keys whose rows may serve for this kernel, each with the note that must then be shown."""
        key = self.source.recording.key_of(kernel)
        if same := [one for one in recorded if one.whole == key.whole]:
            return dict.fromkeys(same, "")
        if not recorded or not isinstance(kernel, Kernel):
            return {}
        # A shipped recording is of this release, so there a difference means that the course's files were edited.
        earlier = [one for one in recorded if one.own == key.own]
        if earlier and not self.source.is_shipped:
            return dict.fromkeys(earlier, backend.earlier_version(kernel.name))
        found = twins.find(self.estimator(kernel), kernel, shape, self.card, self.source.recording, recorded)
        same_code = later("{kernel} compiles to the same code as the recorded {twin}")
        return {one: Message(same_code, kernel=kernel.name, twin=twin.name) for one, twin in found.items()}

    def recorded(self, race: Sequence[AnyKernel], request: Row) -> list[Row] | None:
        """Rows of recorded kernels that stand in for these. They all come from one run, as in any replay."""
        runs = self.source.runs_of(request)
        recorded = {key for run in runs for key in run.kernels}
        choices = []
        for kernel in race:
            choices.append(self._stand_ins(kernel, as_shape(request["shape"]), recorded))
            if not choices[-1]:
                return None
        for run in runs:
            chosen = [next((key for key in notes if key in run.kernels), None) for notes in choices]
            present = [key for key in chosen if key]
            if len(present) == len(race):
                self.notes |= dict.fromkeys(
                    notes[key] for key, notes in zip(present, choices, strict=True) if notes[key]
                )
                return [dict(run.rows[run.kernels.index(key)]) for key in present]
        return None

    def _like_torch_kernel(self, kernel: TorchKernel) -> list[Kernel]:
        """A course kernel for each launch that torch makes. torch loads 16 bytes at a time, in blocks of 128."""
        if not kernel.op.elementwise:
            raise NeedsGPU(tr("{name} has no source here to estimate from.", name=kernel.name))
        variant = "f32x4" if kernel.dtype.size == 4 else "f16x8_pack"
        steps = steps_of(kernel.op) or ["add" if kernel.op.inputs == 2 else "copy"]
        self.notes[Message("torch's kernel is taken to be like the course's widest")] = None
        found = (course_kernels.kernel(step if step in OPS else "copy", variant) for step in steps)
        return [one.using(block=_TORCH_BLOCK) for one in found if isinstance(one, Kernel)]

    def _time(self, kernel: AnyKernel, shape: Shape, mode: str) -> Row:
        us, resident = 0.0, None
        for part in self._like_torch_kernel(kernel) if isinstance(kernel, TorchKernel) else [kernel]:
            estimator = self.estimator(part)
            if mode in ("stream", "chain") and "griddepcontrol" in estimator.compiled.ptx:
                raise NeedsGPU(
                    tr("{name} starts before the last launch ends, which the model does not cover.", name=part.name)
                )
            estimator.verify(shape, self.card)
            estimate = estimator.estimate(shape, self.card, is_warm=mode == "warm")
            us += estimate.us + _EXTRA_US[mode] * len(estimate.timings)
            if part is kernel and kernel.op.elementwise and not kernel.launches_itself:
                resident = estimate.timings[0].occupancy.room
        if mode == "chain":
            hardware, op = Hardware(self.card), kernel.op
            out = op.output.count(op.sizes_for(shape)) * op.out_dtype(kernel.dtype).size
            us += hardware.fitted.launch_us + _EXTRA_US[mode] + hardware.dram_us(out, out)
        return {"us": float(f"{us:.4g}"), "spread": math.nan, "resident": resident}

    def _count(self, kernel: Kernel, shape: Shape) -> Row:
        self.estimator(kernel).verify(shape, self.card)
        estimate = self.estimator(kernel).estimate(shape, self.card)
        whole = lines.total(estimate.lines)
        return {
            "dram_read_mb": sum(timing.dram_read_bytes for timing in estimate.timings) / 1e6,
            "sectors_loaded": whole.load_sectors,
            "load_instructions": whole.load_requests,
            "all_instructions": whole.instructions,
        }

    def estimated(self, race: Sequence[AnyKernel], request: Row) -> list[Row]:
        shape = as_shape(request["shape"])
        if request["experiment"] == "counters":
            return [self._count(kernel, shape) for kernel in race if isinstance(kernel, Kernel)]
        if request["mode"] not in _EXTRA_US or request["memory"] != "dram":
            raise NeedsGPU(
                tr(
                    "The model does not cover the host's own time, so this needs a GPU."
                    if request["mode"] == "host"
                    else "The model does not cover pinned memory, so this needs a GPU."
                )
            )
        if race[0].op.elementwise:
            return [self._time(kernel, shape, request["mode"]) for kernel in race]
        return self._estimated_or_recorded(race, request)

    def _estimated_or_recorded(self, race: Sequence[AnyKernel], request: Row) -> list[Row]:
        """A kernel that cannot be estimated keeps its recorded time, under its own source, or else has an empty row."""
        rows, refusals = [], []
        for kernel in race:
            try:
                rows.append(self._time(kernel, as_shape(request["shape"]), request["mode"]))
            except NeedsGPU as refusal:
                recorded = self.source.find(request, [kernel])
                rows.append({**recorded[0], "source": self.source.provenance} if recorded else {})
                refusals.append(refusal)
                if not recorded:
                    self.notes[Message("{kernel} is left out where only a GPU can time it", kernel=kernel.name)] = None
        if not any(rows):
            raise refusals[0]
        return rows

    def what_was_recorded(self, race: Sequence[AnyKernel], request: Row) -> str:
        """List the recorded runs that differ from this one only in their kernels and shape, for an error message."""
        names = {
            self.source.recording.key_of(course_kernels.kernel(op, variant)).whole: name
            for name, (op, variant) in course_kernels.NAMES.items()
            if variant.endswith("torch") or (op in ("add", race[0].op.name) and steps_of(OPS[op]))
        }
        runs: dict[str, dict[str, None]] = {}
        for entry in self.source.recording.runs:
            known = listed(dict.fromkeys(names[one.whole] for one in entry.kernels if one.whole in names))
            if known and all(entry.request.get(key) == request[key] for key in request if key != "shape"):
                runs.setdefault(known, {})[shape_name(entry.request["shape"])] = None
        own = sorted(runs, key=lambda known: -sum(kernel.name in known for kernel in race))[:_MOST_LISTED]
        head = tr(
            "With these settings the {gpu} recording has:"
            if own
            else "With these settings the {gpu} recording has nothing.",
            gpu=self.source.gpu.short_name,
        )
        found = (tr("{kernels} at {shapes}", kernels=known, shapes=listed(runs[known])) for known in own)
        return "\n  ".join([head, *found])


def answer(source: backend.Replay, questions: Sequence[Question]) -> tuple[list[list[Row]], Provenance]:
    """The rows for each question, and where they come from. If one question must be estimated, all of them are."""
    found = [source.find(request, race) for race, request in questions]
    for (race, _), rows in zip(questions, found, strict=True):
        twins.replayed |= {keys.of_code(k): k for k in race if rows and isinstance(k, Kernel)}
    if all(found):
        return list(filter(None, found)), source.provenance
    substitutes, provenance, asked = _Substitutes(source), source.provenance, questions[0]
    try:
        for at, asked in enumerate(questions):
            found[at] = found[at] or substitutes.recorded(*asked)
            if not found[at]:
                break
        if not all(found):
            substitutes.notes.clear()
            provenance, found = Provenance(SourceKind.ESTIMATED, source.gpu.short_name), []
            own = {keys.of_code(k): k for race, _ in questions for k in race if isinstance(k, Kernel)}
            progress.in_parallel(tr("Compiling"), [functools.partial(substitutes.estimator, k) for k in own.values()])
            with progress.bar(tr("Estimating"), len(questions)) as bar:
                for asked in questions:
                    found.append(substitutes.estimated(*asked))
                    bar.update()
    except (NeedsGPU, MissingTool) as error:
        raise NeedsGPU(sentences(str(error), substitutes.what_was_recorded(*asked))) from None
    return list(filter(None, found)), provenance.with_notes(*substitutes.notes)

"""Judge a kernel that is to replace one of the model's: on the virtual GPU first, and only then on a card."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from ..catalog.document import Document
from ..catalog.fault import Fault, QuotedLine, are_our_limits
from ..checker.verdict import Verdict
from ..compiler.ptx import Unreadable
from ..devices import findings
from ..devices.execution import State
from ..devices.virtual import incidents, wording
from ..devices.virtual.cuda_runtime.streams import Touched
from ..devices.virtual.layout import Use
from ..devices.virtual.memory import Buffer
from ..devices.virtual.phrases import quoted
from ..system import progress
from ..system.errors import BuildError
from ..system.language import Lines, Message, Sentences, Words, later
from . import arrays, causes, memory, reference
from .cases import INPUT, OUTPUTS, CaseMaker, KernelCase
from .on_card import RealCard
from .on_virtual import VirtualCard
from .programs import StepProgram, arrays_of
from .weights import Arrays

# How far an output may be from torch's: a share of itself, and a share of a typical output. Both allow a kernel to
# round its products to bf16, as transformers does. The looser allows that for a normalized input or a softmax too.
_TIGHT, _LOOSE = (2**-7, 0.015), (2**-6, 0.04)
_MOST_FAULTS = 3


@dataclass(frozen=True, repr=False)
class StepVerdict(Verdict):
    """The verdict on a replacement for one of a token's kernels."""

    name: str
    kernel: str
    faults: tuple[Fault, ...]
    warnings: tuple[Fault, ...] = ()
    ran_on: tuple[str, ...] = ()
    uses_pdl: bool = False  # Its launch function makes a programmatic dependent launch.
    printed: str = ""
    program: StepProgram | None = field(default=None, compare=False)  # As it was built: `bif.sass` takes it.
    launched: frozenset[str] = frozenset()  # The mangled names of the kernels that its launch function launches.

    @property
    def passed(self) -> bool:
        return not self.faults

    def _headline(self) -> Words:
        names = {"name": self.name, "kernel": self.kernel}
        if self.passed:
            places = Message("CPU and the GPU") if len(self.ran_on) > 1 else self.ran_on[0].upper()
            return Sentences("✓", Message("{name} passes as {kernel} on the {places}.", places=places, **names))
        if are_our_limits(self.faults):
            return Sentences("?", Message("{name} could not be checked here.", name=self.name))
        return Sentences("✗", Message("{name} cannot be the model's {kernel} yet.", **names))

    def document(self) -> Document:
        found = Lines(*self.faults, *(warning.as_warning() for warning in self.warnings))
        return Document([self._headline(), found, self.printed], self.tone)

    def facts(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in ("passed", "kernel", "faults", "warnings", "ran_on")}


def _changeable(given: Arrays) -> Arrays:
    return {name: array.clone() for name, array in given.items() if name not in arrays.CONSTANT}


def _is_wrong(name: str, got: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    if not wanted.is_floating_point():
        return got != wanted
    got, wanted = got.float(), wanted.float()
    own_share, typical_share = _TIGHT if name == "hidden" else _LOOSE
    return ~((got - wanted).abs() <= own_share * wanted.abs() + typical_share * wanted.square().mean().sqrt())


def _bytes(array: torch.Tensor) -> torch.Tensor:
    """Each element's bytes along a further axis, so that a NaN equals itself."""
    return array[..., None].contiguous().view(torch.uint8)


def _wrong_output(name: str, before: torch.Tensor, got: torch.Tensor, wanted: torch.Tensor) -> Fault | None:
    is_wrong = _is_wrong(name, got, wanted)
    if not is_wrong.any():
        return None
    first = int(is_wrong.flatten().byte().argmax())
    where = {"count": int(is_wrong.sum()), "array": name, "total": got.numel()}
    index = findings.element_name(first, tuple(got.shape))
    if (_bytes(got) == _bytes(before))[is_wrong].all():
        cause = Message(
            "the kernel leaves {count:,} of the elements of {array} unwritten, beginning with element {first}.",
            first=index,
            **where,
        )
        return Fault("unwritten", cause, Message("Check that the grid covers every element."))
    cause = Message(
        "{array} differs from what the course's kernel computes in {count:,} of its {total:,} elements. "
        "The first is element {first}, which is {got:.6g} and should be {wanted:.6g}.",
        first=index,
        got=got.flatten()[first].item(),
        wanted=wanted.flatten()[first].item(),
        **where,
    )
    return Fault("wrong_value", cause)


class StepTrial:
    """The cases of one source, as one kernel."""

    def __init__(self, program: StepProgram) -> None:
        self.program, self.shape, (self.kernel,) = program, program.shape, program.kernels
        self.maker = CaseMaker(self.shape, self.kernel)
        inputs = ("tokens", "position") if self.kernel == "embed" else (INPUT[self.kernel],)
        self._written_before = {*inputs, "hidden", *arrays.SCRATCH}  # By kernels that may not have ended.

    def _shown(self, name: str, array: torch.Tensor) -> torch.Tensor:
        """An output as the kernel sees it: a vector has no axis for the tokens, and the scores' padding is no part."""
        if name == "scores":
            return array[0, : self.shape.vocab]
        return array[0] if array.ndim == 2 else array

    def _advice(self, name: str, before: Arrays, got: torch.Tensor, wanted: torch.Tensor) -> Message:
        return causes.advice_for(self.kernel, before, got, wanted, lambda guess: not _is_wrong(name, got, guess).any())

    def _differences(self, before: Arrays, after: Arrays, advice: Words) -> Iterator[tuple[str, Fault]]:
        """Each array that is not as it should be, with its fault. `advice` is the case's own, if it has any."""
        wanted = before | _changeable(before)
        reference.FUNCTIONS[self.kernel](self.shape, wanted)
        for name in arrays_of(self.kernel):
            if name in OUTPUTS[self.kernel]:
                old, got, right = (self._shown(name, one[name]) for one in (before, after, wanted))
                if fault := _wrong_output(name, old, got, right):
                    said = fault.advice or advice or self._advice(name, before, got, right)
                    yield name, dataclasses.replace(fault, advice=said)
            elif name not in (*arrays.CONSTANT, *arrays.SCRATCH) and not _bytes(before[name]).equal(
                _bytes(after[name])
            ):
                cause = Message("the kernel changes {array}, which is one of its inputs.", array=name)
                yield name, Fault("wrong_value", cause, Message("Other blocks or kernels still need it."))

    def _kernel_before(self, card: VirtualCard, given: Arrays) -> None:
        """Put in the stream all that an earlier kernel may still be doing when this one starts early."""
        buffers = card.buffers(self.kernel, given)
        touched = [
            Touched.whole(buffer, Use.WRITE if name in self._written_before else Use.READ)
            for name, buffer in buffers.items()
            if name not in arrays.CONSTANT
        ]
        if self.kernel == "attention":
            row = 2 * self.shape.head_dim
            starts = row * (np.arange(self.shape.kv_heads) * self.shape.max_context + int(given["position"]))
            touched += [Touched(buffers[name], Use.WRITE, np.c_[starts, starts + row]) for name in ("keys", "values")]
        card.assume(Message("the model's previous kernel"), touched)

    def _kernel_after(self, card: VirtualCard, given: Arrays) -> list[Fault]:
        """The model's later kernels read the position before they wait, so the last token must have ended by then."""
        position = Touched.whole(card.buffer("position", given["position"]), Use.READ)
        if self.kernel == "embed" and card.assume("", [dataclasses.replace(position, is_early=True)]):
            cause = Message("the kernel releases the next one while the last token's argmax may still be running.")
            return [Fault("race", cause, Message("Give it an ordinary launch, or wait before you release."))]
        return []

    def _first_line(self, card: VirtualCard, given: Arrays, buffer: Buffer, writes: bool) -> tuple[QuotedLine, ...]:
        accesses = card.first_accesses(self.kernel, given)
        sites = (one.site for one in accesses if one.array == buffer.array and one.is_load != writes)
        return quoted(*card.device.compiled.lines_of(next(sites, -1))[:1])

    def _loads_that_may_move(self, card: VirtualCard) -> list[Fault]:
        """ptxas may move a read-only load above the wait. So run the cases again, as if it had moved every one."""
        compiled = card.device.compiled
        sites = [one.site for one in compiled.module.statements if "nc" in one.opcode.split(".")]
        card.hoist_loads()
        for case in self.maker.cases() if sites else ():
            self._kernel_before(card, case.arrays)
            card.launch(self.kernel, case.arrays)
            if conflict := card.runtime_of(self.kernel).conflict:
                array = conflict.second.buffer.array
                seen = (one.site for one in card.first_accesses(self.kernel, case.arrays) if one.array == array)
                site = next((one for one in seen if one in sites), sites[0])
                cause = Message(
                    "the kernel loads {array} as read-only data, although it may start while an earlier kernel is "
                    "writing that array. The compiler may then move the load above the wait.",
                    array=array.label,
                )
                advice = Message("Take __restrict__ off the pointers, and do not use __ldg on that array.")
                return [Fault("race", cause, advice, quoted(*compiled.lines_of(site)[:1]))]
        return []

    def _early_access(self, card: VirtualCard, given: Arrays, fault: Fault) -> Fault:
        """Point a race with the previous kernel at the access, and not only at the launch."""
        conflict = card.runtime_of(self.kernel).conflict
        if fault.kind != "race" or not conflict or not conflict.second.is_early or len(fault.lines) > 1:
            return fault
        line = self._first_line(card, given, conflict.second.buffer, conflict.second.use.writes)
        return dataclasses.replace(fault, lines=(*line, *fault.lines))

    def _on_virtual(self, card: VirtualCard, case: KernelCase) -> list[Fault]:
        given = case.arrays
        before = given | _changeable(given)
        self._kernel_before(card, given)
        if faults := card.launch(self.kernel, given) or self._kernel_after(card, given):
            return [self._early_access(card, given, fault) for fault in faults[:_MOST_FAULTS]]
        for name in OUTPUTS[self.kernel]:
            if (worst := int(card.buffer(name, given[name]).state.max())) >= State.UNSET_VARIABLE:
                return [wording.undefined(card.device.execution.origins.get(worst), name)]
        for name, fault in self._differences(before, given, case.advice):
            line = self._first_line(card, given, card.buffer(name, given[name]), writes=True)
            return [dataclasses.replace(fault, lines=line)]
        return []

    def on_virtual(self) -> StepVerdict:
        card = VirtualCard({self.kernel: self.program})
        execution, faults = card.device.execution, []
        for case in self.maker.cases():
            execution.printed.clear()  # Only the last case is shown, which is the one that failed, if any did.
            faults = [dataclasses.replace(fault, case=case.label) for fault in self._on_virtual(card, case)]
            if faults:
                break
        warnings = [*execution.warnings, *map(wording.early_return, incidents.early_returns(execution)[:1])]
        warnings += wording.unset_variables(card.device.compiled)
        uses_pdl = card.runtime_of(self.kernel).has_used_pdl
        if uses_pdl and not faults:
            faults = self._loads_that_may_move(card)
        name, printed = self.program.name, "".join(execution.printed)
        launched = frozenset(card.runtime_of(self.kernel).launched_names)
        return StepVerdict(
            name, self.kernel, tuple(faults), tuple(warnings), ("cpu",), uses_pdl, printed, self.program, launched
        )

    def faults_on_card(self, device: torch.device) -> tuple[Fault, ...]:
        card, names = RealCard({self.kernel: self.program}), {*arrays_of(self.kernel), "position"}
        fresh = arrays.shared(self.shape, device)
        for case in self.maker.cases():
            there = {name: array.to(device) for name, array in case.arrays.items() if name in names}
            there |= {name: fresh[name] for name in arrays.SCRATCH}
            card.bind([(self.kernel, there)])()
            after = {name: array.cpu() for name, array in there.items() if name not in arrays.CONSTANT}
            for _, fault in self._differences(case.arrays, after, case.advice):
                return (dataclasses.replace(fault, case=Message("on the GPU, {setting}", setting=case.label)),)
        return ()


def _judged(program: StepProgram, device: torch.device) -> StepVerdict:
    (kernel,) = program.kernels
    if program.shape.weight_bits == 4 and kernel in program.shape.matrices and not program.takes(kernel, "scales"):
        cause = Message("this model's weights are int4, and launch_{kernel} does not take their scales.", kernel=kernel)
        advice = Message('Use it in the bf16 model, or read model.source("weights.cuh") for the layout of int4.')
        return StepVerdict(program.name, kernel, (Fault("wrong_value", cause, advice),))
    trial = StepTrial(program)
    try:
        verdict = trial.on_virtual()
    except Unreadable as error:
        verdict = StepVerdict(program.name, kernel, (findings.of_build(error),))
    if device.type == "cpu" or not (verdict.passed or are_our_limits(verdict.faults)):
        return verdict
    ran_on = ("cpu", "gpu") if verdict.passed else ("gpu",)
    warnings = (*verdict.warnings, *verdict.faults)
    with memory.taking(program.shape.weight_bytes(kernel), device):
        return dataclasses.replace(verdict, faults=trial.faults_on_card(device), warnings=warnings, ran_on=ran_on)


_verdicts: dict[tuple[object, ...], StepVerdict] = {}


def check(program: StepProgram, device: torch.device) -> StepVerdict:
    """Judge a source that replaces one kernel. It runs on `device` too, if that is a card and it is safe there."""
    try:
        key = program.code(), program.source, device
        if key not in _verdicts:
            with progress.bar(later("Checking"), 1):
                _verdicts[key] = _judged(program, device)
        return _verdicts[key]
    except BuildError as error:
        return StepVerdict(program.name, program.kernels[0], (findings.of_build(error),))

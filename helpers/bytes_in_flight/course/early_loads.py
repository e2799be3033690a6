"""The exercise in which a learner's kernel becomes the language model's mlp_down, and loads its weights early."""

import collections
import dataclasses
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..catalog.architectures import HOPPER
from ..catalog.launch import Launch
from ..compiler.machine_code import parse_access
from ..compiler.program import Program
from ..devices.virtual.decoding.linker import LinkedKernel
from ..devices.virtual.device import Device, Effects
from ..system.errors import InputError
from ..system.language import Lines, Message, Sentences, Words, tr
from .exercise_kinds import Exercise
from .verdict import AnswerVerdict

if TYPE_CHECKING:
    from ..llama.programs import StepProgram

_KERNEL = "mlp_down"
_MODELS = ("SmolLM2-135M", "Llama-3.2-1B")  # The goals are counted for the last.
# The machine code of cudaGridDependencySynchronize() and of cudaTriggerProgrammaticLaunchCompletion().
_WAIT, _RELEASE = "ACQBULK", "PREEXIT"
_READ_ONLY = ".CONSTANT"  # It marks a load through __restrict__ or __ldg.
_EARLY_SHARE = 0.9  # Of the weights' bytes.
_WIDE_SHARE = 0.75  # Of the bits that the load instructions move. It leaves room for a few loads of `hidden`.
_HINTS = {
    "race": Message(
        "Only the weights may be loaded before the wait, because earlier kernels write activations and hidden. And "
        "only one thread may store each result."
    ),
    "out_of_bounds": Message("A row may have fewer packs than the block has threads, so both loops must test for it."),
}


def _load_bits(instructions: list[str]) -> list[int]:
    return [access.bits for access in map(parse_access, instructions) if access and access.is_load]


def _before_the_wait(instructions: list[str]) -> list[str]:
    return list(itertools.takewhile(lambda text: _WAIT not in text, instructions))


def _early_share(program: "StepProgram") -> float:
    """The share of its weights' bytes that a right kernel loads before its wait, in a run on the virtual GPU."""
    from ..llama.cases import CaseMaker
    from ..llama.on_virtual import VirtualCard

    card, given = VirtualCard({_KERNEL: program}), CaseMaker(program.shape, _KERNEL).typical(context=1)
    weights, loaded = card.buffer("weights", given["weights"]), collections.Counter[bool]()

    def run_and_count(device: Device, kernel: LinkedKernel, launch: Launch, options: Mapping[str, bool]) -> Effects:
        effects = device.run_blocks(kernel, launch, [range(launch.blocks)], **options)
        for touched in effects.touched:
            if touched.buffer is weights:
                loaded[touched.is_early] += touched.byte_count
        return effects

    card.device.begin(dataclasses.replace(card.device.settings, runner=run_and_count))
    card.assume("", [])  # A launch can start early only behind another kernel.
    card.bind([(_KERNEL, given)])()
    return loaded[True] / loaded.total()


def _has_delayed_loads(instructions: list[str]) -> bool:
    """ptxas may move read-only loads below the wait, which the PTX that the virtual GPU runs does not show.

    Only the weights can be loaded so, since the checker refuses a read-only load of the other arrays.
    """
    early = _before_the_wait(instructions)
    early_bits = sum(_load_bits(early))
    late_bits = sum(_load_bits([text for text in instructions[len(early) :] if _READ_ONLY in text]))
    return early_bits < _EARLY_SHARE * (early_bits + late_bits)


def _early_loads_tip(program: "StepProgram", uses_pdl: bool, kernels: list[list[str]]) -> Message | None:
    """What keeps the weights from being loaded before the wait, if anything does."""
    if not uses_pdl:
        return Message("With an ordinary launch the kernel cannot start early. Keep the starter's launch_with_pdl.")
    share = _early_share(program)
    if share == 0:
        return Message(
            "Load the thread's packs of weights into an array, and only then wait. Leave out __restrict__, which "
            "lets the compiler move the loads."
        )
    if share < _EARLY_SHARE:
        return Message(
            "At the sizes of {model}, only {share:.0%} of them are. Load all of the thread's packs of weights into "
            "an array, and only then wait. If they are too many for its registers, share them among more threads.",
            model=_MODELS[-1],
            share=share,
        )
    if any(map(_has_delayed_loads, kernels)):
        return Message(
            "Your code loads them early, but the compiler has moved the loads below the wait. It may do that with "
            "read-only loads, so leave out __restrict__ and __ldg."
        )
    return None


def _goals(instructions: list[str], early_loads_tip: Message | None) -> list[tuple[bool, Message, Words]]:
    """Whether each goal is met, the goal, and its tip."""
    bits = _load_bits(instructions)
    return [
        (
            sum(width for width in bits if width >= 128) >= _WIDE_SHARE * sum(bits),
            Message("The weights and the activations come in 128-bit loads."),
            Message("Load a whole Pack of each into a variable, and declare the Pack with alignas(16)."),
        ),
        (early_loads_tip is None, Message("Weights are loaded before the wait."), early_loads_tip or ""),
        (
            any(_RELEASE in text for text in _before_the_wait(instructions)),
            Message("The next kernel is released before the wait."),
            Message("Begin with cudaTriggerProgrammaticLaunchCompletion(), under #if __CUDA_ARCH__ >= 900."),
        ),
    ]


@dataclass(frozen=True)
class EarlyLoadsExercise(Exercise):
    """The answer must be right at the sizes of two models. Its goals come from its machine code and from one run."""

    def judge(self, name: str, answer: Any) -> AnswerVerdict:
        if not isinstance(answer, Program):
            raise InputError(tr("The answer to {name} is a kernel, made with %%cuda.", name=name))
        import torch

        from ..llama import checking, programs, shape

        for model in _MODELS:
            program = programs.StepProgram(answer.source, (_KERNEL,), shape.NAMED_SHAPES[model])
            report = checking.check(program, torch.device("cpu"))
            if not report:
                sizes = Message(
                    "It was tried as part of {model}, where WIDTH is {width:,} and MLP_WIDTH is {mlp_width:,}.",
                    model=model,
                    width=program.shape.width,
                    mlp_width=program.shape.mlp_width,
                )
                kinds = dict.fromkeys(fault.kind for fault in report.faults)
                hints = (Message("Hint: {hint}", hint=_HINTS[kind]) for kind in kinds if kind in _HINTS)
                return AnswerVerdict(False, report=report, notes=(sizes, *hints))

        # A cell may hold kernels that it never launches. Of several that it does launch, one has the weights.
        code = program.compile(HOPPER).machine_code()
        kernels = [code.of([kernel]).instructions() for kernel in sorted(report.launched)]
        early_loads_tip = _early_loads_tip(program, report.uses_pdl, kernels)
        goals = max(
            (_goals(instructions, early_loads_tip) for instructions in kernels),
            key=lambda goals: sum(is_met for is_met, _, _ in goals),
        )
        met = sum(is_met for is_met, _, _ in goals)
        lines: list[Words] = []
        for is_met, goal, tip in goals:
            lines.append(Sentences("✓", goal) if is_met else Sentences("✗", goal, tip))
        headline = Message(
            "{mark} {name} is right, and meets {met} of {goals} goals, going by its machine code for an H100.",
            mark="✓" if met == len(goals) else "✗",
            name=answer.name,
            met=met,
            goals=len(goals),
        )
        warnings = Lines(*(warning.as_warning() for warning in report.warnings), report.printed.rstrip())
        return AnswerVerdict(met == len(goals), headline, notes=(Lines(*lines), warnings))

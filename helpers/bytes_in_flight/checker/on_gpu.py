"""Try the cases again on a real GPU."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..catalog.fault import Fault
from ..devices.real import harness
from ..devices.result import Result
from ..devices.virtual.execution import Execution
from ..devices.virtual.kernel import VirtualKernel
from ..devices.virtual.layout import State
from ..devices.virtual.phrases import spaced
from ..system.language import tr
from .cases import Case
from .trials import Trial

_KINDS = {700: "out_of_bounds", 716: "misaligned"}  # By CUDA's status.


def _stopped(run: harness.Run) -> Fault:
    if run.stage == "TIMEOUT":
        return Fault(
            "timeout", tr("the kernel was still running on the GPU when time ran out. Check each loop's test.")
        )
    if run.stage == "REFUSED":
        text = tr("this GPU refuses the launch: {reason}. Try smaller blocks, or less shared memory.", reason=run.text)
        return Fault("launch", text)
    return Fault(_KINDS.get(run.status, "crash"), tr("the kernel stops on the GPU: {reason}.", reason=run.text))


def run(program: Path, kernel: VirtualKernel, cases: Sequence[Case], strict: bool) -> list[Trial]:
    recipe = kernel.recipe
    ran = harness.run(program, recipe, [(case, kernel.launch_for(case.sizes)) for case in cases])
    trials = []
    for case, returned in zip(cases, ran.returned, strict=False):
        *inputs, out = returned.arrays
        execution = Execution()
        if returned.overrun is not None:
            array = case.labels[returned.overrun]
            text = tr("the kernel writes just outside {array}, on the GPU. Check each bound.", array=array)
            execution.faults.append(Fault("out_of_bounds", spaced(text)))
        result = Result(
            execution, out.reshape(recipe.op.output.shape(case.sizes)), np.zeros(out.size, np.uint8), tuple(inputs)
        )
        wrong = Trial(recipe, case, result, strict).wrong
        result.states[wrong[out[wrong] == out.dtype.type(harness.POISON)]] = State.NEVER_WRITTEN
        trials.append(Trial(recipe, case, result, strict))
    if ran.stage:
        case, nothing = cases[len(trials)], np.zeros(0, np.uint8)
        inputs = [x.reshape(-1) for x in case.inputs]
        trials.append(Trial(recipe, case, Result(Execution(faults=[_stopped(ran)]), nothing, nothing, tuple(inputs))))
    return trials

"""Call a kernel on the virtual GPU."""

import contextlib
import functools
import re
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..building import call
from ..building.parameters import STREAM
from ..building.recipe import Recipe
from ..language import tr
from ..simulating import host
from ..simulating.calls import GIVEN_STREAM
from ..simulating.compiled import Compiled, compile_source
from ..simulating.device import PATIENCE, Device, Settings
from ..simulating.execution import Execution
from ..simulating.layout import Kind, State
from ..simulating.memory import Buffer
from ..simulating.ptx import Variable
from ..simulating.runtime import Runtime
from ..spec import accuracy
from ..spec.dtypes import DTYPES
from ..spec.fault import Fault
from ..spec.launch import Launch
from ..spec.op import OUT, Sizes
from ..spec.problem import Problem, array_labels, ordinary
from . import plans
from .plans import Plan

_HOST_SECONDS = 10
_MOST_HOST_CALLS = 20_000
_TRIAL_SHAPES = ((64, 128), (288, 32), (37, 75), (3, 600))


@dataclass(frozen=True)
class Result:
    execution: Execution
    out: np.ndarray
    states: np.ndarray  # Of each element of `out`, flat.
    inputs_after: tuple[np.ndarray, ...]


def compiled_for(recipe: Recipe) -> Compiled:
    is_host = not recipe.entry.is_kernel
    with recipe.typos_explained():
        return compile_source(recipe.code() if is_host else recipe.wrapped(), recipe.source, recipe.signature, is_host)


class VirtualKernel:
    """Use it in a `with`, since host code runs in a child process."""

    def __init__(self, recipe: Recipe, compiled: Compiled | None = None, plan: Plan | None = None) -> None:
        self.recipe, self.entry, self.op = recipe, recipe.entry, recipe.op
        self.compiled = compiled or compiled_for(recipe)
        self.device = Device(self.compiled)
        self.plan_is_sound = True
        self._stack = contextlib.ExitStack()
        self._runtime: Runtime | None = None
        self._record = 0
        self._launchers: dict[Plan, Callable[[Sizes], Launch]] = {}
        self.plan = plan or (self._choose_plan() if self.entry.is_kernel else None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def as_written(self) -> "VirtualKernel":
        """The same kernel, compiled with no optimization."""
        return VirtualKernel(self.recipe, self.compiled.as_written(), self.plan)

    @functools.cached_property
    def kernel_name(self) -> str:
        """The entry's name in the PTX. Overloads that share a line are all there, and differ in their element type."""
        kernels = [name for name, function in self.compiled.module.functions.items() if function.is_kernel]
        wanted = {"f32": "", "f16": "__half", "bf16": "__nv_bfloat16"}[self.recipe.dtype.name]
        return max(
            kernels,
            key=lambda name: (
                self.entry.declaration.name in name,
                "".join(re.findall("__half|__nv_bfloat16", name)[:1]) == wanted,
            ),
        )

    @property
    def largest_size(self) -> int:
        """What the function's narrowest count can hold."""
        sizes = (
            one.type for one, role in zip(self.entry.parameters, self.entry.roles, strict=True) if role in self.op.sizes
        )
        spelling = " ".join(word for words in sizes for word in words)
        return (
            2**7 - 1
            if re.search(r"char|int8", spelling)
            else 2**15 - 1
            if re.search(r"short|int16", spelling)
            else 2**62
        )

    def launch_for(self, sizes: Sizes) -> Launch | None:
        """None where host code chooses."""
        if self.plan and self.plan not in self._launchers:
            self._launchers[self.plan] = self.plan.launcher(self.recipe)
        return self._launchers[self.plan](sizes) if self.plan else None

    def _choose_plan(self) -> Plan:
        """The first launch that gives right answers with no waste, or else the one that comes nearest."""
        candidates = plans.candidates(self.recipe)
        if len(candidates) == 1:
            return candidates[0]
        scores = {}
        for self.plan in candidates:
            scores[self.plan] = self._score()
            if all(scores[self.plan]):
                break
        best = max(scores, key=scores.__getitem__)
        self.plan_is_sound = scores[best][0]
        return best

    def _score(self) -> list[bool]:
        """First, whether a plain shape has all its output written, and nothing beyond."""
        covered, right, lean = [], [], []
        for shape in _TRIAL_SHAPES:
            problem = ordinary(self.op, self.recipe.dtype, shape)
            result = self.run(problem, Settings(budget=PATIENCE // 10))
            execution = result.execution
            stopped = execution.faults or execution.halted or execution.saw(Kind.OUT_OF_BOUNDS)
            covered.append(not stopped and State.NEVER_WRITTEN not in result.states)
            wrong = accuracy.wrong_elements(self.op, self.recipe.dtype, problem.inputs, result.out)
            right.append(covered[-1] and not len(wrong) and not execution.saw(Kind.RACE))
            lean.append(not execution.saw(Kind.REPEATED_STORE))
            if not covered[0]:
                is_bug = execution.saw(Kind.TIMEOUT, Kind.UNKNOWN, Kind.OVER_BUDGET, Kind.DEADLOCK)
                return [bool(is_bug), False]
        return [covered[0], *right, *covered[1:], *lean]

    def _packed(self, parameter: Variable, value: float, role: str) -> bytes:
        kind = self.entry.parameters[self.entry.roles.index(role)]
        if not kind.is_real:
            return (int(value) % 256**parameter.size).to_bytes(parameter.size, "little")
        if parameter.size == 2:
            return np.array(value, DTYPES["bf16" if kind.dtype_name == "bf16" else "f16"].numpy).tobytes()
        return struct.pack("f" if parameter.size == 4 else "d", value)

    def _launch(self, values: list[float], launch: Launch) -> None:
        device, name = self.device, self.kernel_name
        if launch.shared_bytes:
            device.allowed_shared[name] = launch.shared_bytes
        if reason := device.refusal(name, launch):
            device.execution.faults.append(Fault("launch", reason))
            return
        parameters = device.program(name).function.parameters
        device.launch(name, launch, [*map(self._packed, parameters, values, self.entry.roles)])

    def _call_host(self, values: list[float]) -> None:
        execution, calls = self.device.execution, iter(range(_MOST_HOST_CALLS))

        def answer(name: str, arguments: Sequence[int]) -> int:
            if next(calls, None) is None:
                raise host.Ended(exceeded="time")
            return runtime.answer(name, arguments)

        try:
            if self._runtime is None:
                child = self._stack.enter_context(host.started(self.compiled, _HOST_SECONDS))
                runtime = self._runtime = Runtime(self.device, child, is_whole_program=False)
                child.handler = answer
                child.serve("ready")
                self._record = child.keep(bytes(call.Call()))
            runtime = self._runtime
            runtime.host.handler = answer
            record = call.make(values, None)
            record.stream = GIVEN_STREAM
            runtime.host.write(self._record, bytes(record))
            status = runtime.host.call(self._record)
            runtime.synchronize(GIVEN_STREAM if STREAM in self.entry.roles else 0)
            if status == call.COUNT_TOO_LARGE:
                self.device.give_up(tr("its count cannot hold this size."))
            elif status and not execution.faults:
                execution.faults.append(
                    Fault(
                        "launch",
                        tr(
                            "{name} leaves CUDA error {status} behind. Check each call's status.",
                            name=self.entry.name,
                            status=status,
                        ),
                    )
                )
        except host.Ended as end:
            runtime.ended(end)
            if not execution.halted and not execution.faults:
                execution.faults.append(
                    Fault(
                        "crash",
                        tr(
                            "{name} ends the whole program, with status {status}.",
                            name=self.entry.name,
                            status=end.status,
                        ),
                    )
                )
            execution.halted, self._runtime = True, None
            self._stack.close()

    def call(self, sizes: Sizes, buffers: Mapping[str, Buffer], values: Sizes | None = None) -> None:
        addresses = {name: buffer.base for name, buffer in buffers.items()}
        arguments = call.arguments(self.entry, self.op, values or sizes, addresses)
        if launch := self.launch_for(sizes):
            self._launch(arguments, launch)
        else:
            self._call_host(arguments)

    @contextlib.contextmanager
    def _arrays(self, sizes: Sizes, shifts: list[int], filler: np.ndarray | None = None) -> Iterator[dict[str, Buffer]]:
        buffers = {}
        try:
            for array, label, shift in zip(
                (*self.op.arrays, self.op.output), array_labels(self.op), shifts, strict=True
            ):
                size = (self.op.out_dtype(self.recipe.dtype) if array.name == OUT else self.recipe.dtype).size
                buffers[array.name] = self.device.memory.allocate(
                    label, array.count(sizes) * size, element=size, shift=shift, filler=filler
                )
            yield dict(buffers)
        finally:
            for buffer in buffers.values():
                if buffer in self.device.memory.buffers:
                    self.device.memory.free(buffer)

    def run(self, problem: Problem, settings: Settings, told: Sizes | None = None) -> Result:
        """Arrays are 16-byte aligned, and no better. `told` are sizes to pass in place of the true ones."""
        op, dtype, execution = self.op, self.recipe.dtype, self.device.begin(settings)
        names, out_dtype = [array.name for array in op.arrays], op.out_dtype(dtype)
        kinds = [*[dtype] * op.inputs, op.out_dtype(dtype)]
        shifts = [16 + problem.offset(at) * kind.size for at, kind in enumerate(kinds)]
        with self._arrays(problem.sizes, shifts) as buffers:
            for name, array in zip(names, problem.inputs, strict=True):
                buffers[name].write(0, np.ascontiguousarray(array).reshape(-1).view(np.uint8))
            if problem.in_place is not None:
                buffers[OUT] = buffers[names[problem.in_place]]
            if self.entry.overwritten:
                buffers[OUT].write(0, buffers[self.entry.overwritten].data)
            elif op.starts_at_zero:
                buffers[OUT].write(0, np.zeros(buffers[OUT].size, np.uint8))
            self.call(problem.sizes, buffers, told)
        out = buffers[OUT].data.view(out_dtype.numpy).reshape(op.output.shape(problem.sizes))
        states = functools.reduce(np.maximum, buffers[OUT].state.reshape(-1, out_dtype.size).T)
        return Result(execution, out, states, tuple(buffers[name].data.view(dtype.numpy) for name in names))

    def sample(self, sizes: Sizes, settings: Settings, values: tuple[float, float] = (0.5, 2)) -> Execution:
        """Run the blocks that `settings` picks, on well-aligned arrays of any size that hold ordinary values."""
        execution = self.device.begin(settings)
        filler = np.random.default_rng(0).uniform(*values, 4096).astype(self.recipe.dtype.numpy)
        with self._arrays(sizes, [0] * (self.op.inputs + 1), filler) as buffers:
            self.call(sizes, buffers)
        return execution

"""Launch a token's kernels on the virtual GPU, with every check on.

The launch functions are host code, so each source has a child process, linked to the stand-in for the CUDA runtime.
They share one device and one stream, so a race between a learner's kernel and its neighbour shows like any other.
"""

import contextlib
import dataclasses
import functools
import re
import weakref
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from ..catalog.cards import Card
from ..catalog.fault import Fault, are_our_limits
from ..catalog.launch import Launch
from ..compiler.build import VIRTUAL_ARCH, HostCode
from ..devices.execution import Incident, Kind, State, WarpAccess
from ..devices.virtual import incidents, wording
from ..devices.virtual.cuda_runtime import child_host, linking
from ..devices.virtual.cuda_runtime.calls import GIVEN_STREAM
from ..devices.virtual.cuda_runtime.runtime import Runtime
from ..devices.virtual.cuda_runtime.streams import Conflict, Operation, Stream, Streams, Touched
from ..devices.virtual.decoding.linker import LinkedKernel
from ..devices.virtual.device import Device, Effects, Settings
from ..devices.virtual.memory import UNSET_BYTE, Buffer, repeated
from ..system import progress
from ..system.child import Ended
from ..system.errors import KernelError, NeedsGPU
from ..system.language import Lines, Message, Words, later
from . import arrays
from .arrays import Launches
from .programs import StepProgram, arrays_of, call_words
from .weights import Arrays

_TURING = 75
_HOST_SECONDS = 60
_NO_LIMIT = 2**62  # The model's own arrays are in memory already, and an endless loop shows without a budget.
_NOT_IN_A_GRAPH = re.compile(
    r"cuda(Malloc(Host|Managed|Pitch)?|Free(Host)?|Memcpy(\w+Symbol|2D)?|Memset|\w+Synchronize)"
)
_WORDS_OF_A_CALL = 64
_MOST_ACCESSES = 4096


def _fault_of(incident: Incident) -> Fault:
    fault = wording.fault_of(incident)
    if incident.kind == Kind.READ_ONLY and incident.place.array.is_argument:
        return dataclasses.replace(fault, advice=Message("The model needs it unchanged for the next token."))
    return fault


class ModelRuntime(Runtime):
    """The CUDA runtime of one source's launch functions. It also refuses what a CUDA graph cannot hold."""

    def __init__(self, device: Device, child: child_host.ChildHost, streams: Streams, stream: Stream) -> None:
        super().__init__(device, child, is_whole_program=False)
        self.streams, self.stream_handles, self.follows_the_caller = streams, {GIVEN_STREAM: stream}, False
        self.child, self.has_pdl = child, True
        self.has_used_pdl = False
        self.launched_names: set[str] = set()
        self.conflict: Conflict | None = None  # The first race with another launch.
        child.handler = self.answer
        child.serve("ready")
        self.call = child.keep(bytes(8 * _WORDS_OF_A_CALL))

    def _call(self, name: str, arguments: Sequence[int]) -> int:
        if _NOT_IN_A_GRAPH.fullmatch(name):
            cause = Message("{where} calls {name}, which a CUDA graph cannot record.", where=self.here, name=name)
            advice = Message("A launch function may only put work in its stream. Keep scratch in a __device__ array.")
            self.fault("launch", cause, advice)
        return super()._call(name, arguments)

    def stream(self, handle: int) -> Stream:
        if handle != GIVEN_STREAM:
            cause = Message("{where} does not use the stream that it was given.", where=self.here)
            advice = Message(
                "The model's other kernels are in that stream, and a CUDA graph records no other. "
                "Launch with <<<blocks, threads, 0, stream>>>."
            )
            self.fault("launch", cause, advice)
        return super().stream(handle)

    def launch(
        self, name: str, launch: Launch, arguments: list[bytes], stream: Stream, is_dependent: bool = False
    ) -> None:
        self.has_used_pdl |= is_dependent
        self.launched_names.add(name)
        super().launch(name, launch, arguments, stream, is_dependent and self.has_pdl)

    def _report(self, operation: Operation, conflict: Conflict) -> None:
        self.conflict = self.conflict or conflict
        super()._report(operation, conflict)


class VirtualCard:
    def __init__(
        self, programs: Mapping[str, StepProgram], before_hopper: StepProgram | None = None, card: Card | None = None
    ) -> None:
        """`programs` has each kernel's source. One of them may be built as for a T4, and so with ordinary launches."""
        distinct = list(dict.fromkeys(programs.values()))
        builds = [
            one.compile(_TURING if one is before_hopper else VIRTUAL_ARCH, HostCode.TRACEABLE) for one in distinct
        ]
        progress.in_parallel(later("Compiling"), [linking.own_parts, *(build.host_object for build in builds)])
        self.device, self._streams = Device(capacity=_NO_LIMIT), Streams()
        self.device.begin(Settings(budget=_NO_LIMIT, card=card, sms=card.sms if card else Settings.sms))
        self._stream = self._streams.create(is_blocking=True)
        self._buffers: dict[tuple[int, int], Buffer] = {}
        children, runtimes = contextlib.ExitStack(), []
        weakref.finalize(self, children.close)
        for program, build in zip(distinct, builds, strict=True):
            compiled, linked = build.compiled(), linking.link([build.host_object()], program.source.label)
            self.device.load(compiled)
            child = children.enter_context(child_host.started(compiled, linked, _HOST_SECONDS))
            runtimes.append((self.device.module, ModelRuntime(self.device, child, self._streams, self._stream)))
            runtimes[-1][1].has_pdl = program is not before_hopper
        self._runtimes = {kernel: runtimes[distinct.index(program)] for kernel, program in programs.items()}

    def runtime_of(self, kernel: str) -> ModelRuntime:
        return self._runtimes[kernel][1]

    def buffer(self, name: str, array: torch.Tensor) -> Buffer:
        """The array in the virtual GPU's memory. The two share their bytes."""
        key = array.data_ptr(), array.nbytes
        if key not in self._buffers:
            data = array.view(torch.uint8).numpy().reshape(-1)
            buffer = self.device.memory.allocate(
                f"{name} {len(self._buffers)}", len(data), label=name, element=array.itemsize, is_lazy=True
            )
            buffer.read_only = name in arrays.CONSTANT
            is_blank = not buffer.read_only and data[0] == UNSET_BYTE and (data == UNSET_BYTE).all()
            buffer.take(data, repeated(State.NEVER_WRITTEN if is_blank else State.DEFINED, len(data)))
            self._buffers[key] = buffer
        return self._buffers[key]

    def buffers(self, kernel: str, given: Arrays) -> dict[str, Buffer]:
        return {name: self.buffer(name, given[name]) for name in arrays_of(kernel) if name in given}

    def assume(self, name: Words, touched: Sequence[Touched]) -> list[Conflict]:
        """Put in the stream a kernel that is not run, but is taken to use these bytes. It releases the next at once."""
        return self._streams.add(self._streams.operation(self._stream, name, (), is_kernel=True), touched)

    def hoist_loads(self) -> None:
        """From now on, a load of read-only data counts as made before its kernel's wait."""

        def run(device: Device, kernel: LinkedKernel, launch: Launch, options: Mapping[str, bool]) -> Effects:
            return device.run_blocks(kernel, launch, [range(launch.blocks)], hoists_loads=True, **options)

        self.device.begin(dataclasses.replace(self.device.settings, runner=run))

    def launch(self, kernel: str, given: Arrays) -> list[Fault]:
        """Call one launch function, and return all the faults so far."""
        self.device.module, runtime = self._runtimes[kernel]
        execution = self.device.execution
        addresses = {name: buffer.base for name, buffer in self.buffers(kernel, given).items()}
        try:
            runtime.child.write(
                runtime.call, np.array(call_words(kernel, GIVEN_STREAM, addresses), np.uint64).tobytes()
            )
            status = runtime.child.call(runtime.call)
        except Ended as end:
            runtime.ended(end)
            status = end.status or -1
        faults = [*map(_fault_of, incidents.distinct(incidents.faulty(execution))), *execution.faults]
        if status and not faults:
            cause = Message("launch_{kernel} ends with status {status}.", kernel=kernel, status=status)
            return [Fault("launch", cause, Message("It should return cudaGetLastError(), or nothing."))]
        return faults

    def first_accesses(self, kernel: str, given: Arrays) -> list[WarpAccess]:
        """Run a kernel's first block again, to see which lines its first warp uses. It spoils the arrays."""
        watching = Settings(accesses=_MOST_ACCESSES, watched=((0, 0),), blocks=lambda launch: [range(1)])
        execution = self.device.begin(watching)
        self.launch(kernel, given)
        return execution.accesses

    def _launch_all(self, launches: Launches) -> None:
        with progress.bar(later("Launches"), len(launches)) as bar:
            for kernel, given in launches:
                if faults := self.launch(kernel, given):
                    where = Message("The virtual GPU stopped in the model's {kernel} kernel.", kernel=kernel)
                    raise (NeedsGPU if are_our_limits(faults) else KernelError)(Lines(where, *faults))
                bar.update()

    def bind(self, launches: Launches) -> Callable[[], None]:
        """A function that runs these launches. It raises at the first fault."""
        return functools.partial(self._launch_all, launches)

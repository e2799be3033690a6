"""The CUDA runtime's functions that allocate and free."""

import dataclasses
import re
from typing import NoReturn

import numpy as np

from ....system.language import later, tr
from ..decoding.emitter import aligned
from ..device import Device
from ..layout import State, Use
from ..memory import CAPACITY, Buffer, Origin
from . import properties
from .calls import Calls, Refused, Status
from .host import Host
from .pages import CLOSED, OPEN
from .streams import Touched

_PITCH_BYTES = 512
_REAL_BYTES = 2**20  # When only a sample of the blocks runs, a larger array is a phantom.
_LARGEST_PHANTOM_BYTES = 2**38
_STACK_BYTES = 2**23
_HOST_ALLOC_FLAGS, _REGISTER_FLAGS, _ATTACH_FLAGS = 0b111, 0b1111, 0b11
_MEMORY_TYPES = {Origin.PINNED: 1, Origin.REGISTERED: 1, Origin.MANAGED: 3}  # Of cudaMemoryType. The GPU's own is 2.
_POOL = 0x10  # The handle of the one memory pool.


class Allocations(Calls):
    def __init__(self, device: Device, host: Host, is_whole_program: bool) -> None:
        super().__init__(device, host, is_whole_program)
        self.symbols: dict[int, Buffer] = {}  # By the address of each one's shadow in the host.
        self.mapped: set[Buffer] = set()  # Registered arrays that a kernel may have the address of.
        self.freed_on_host: list[Buffer] = []

    def _name(self) -> str:
        """Only for messages. The variable on the allocating line may be a helper's, and stand for many arrays."""
        line = self.host.line()
        found = re.findall(r"alloc.*?&\s*\(?((?:[\w.\[\]]|->)+)", line.text, re.I) if line else []
        name = found[0] if len(found) == 1 else tr("the array from {where}", where=self.where(line))
        return self.device.memory.unused_name(name)

    def _allocate(self, to: int, size: int, origin: Origin) -> Buffer | None:
        self.put(to, "Q", 0)
        settings = self.device.settings
        may_be_phantom = (settings.blocks or settings.sampler) and origin in (Origin.DEVICE, Origin.POOL)
        is_phantom = may_be_phantom and _REAL_BYTES < size < _LARGEST_PHANTOM_BYTES
        if size > properties.memory_bytes() and not may_be_phantom and self.is_whole_program:
            self.refuse(tr("No GPU has {size:,} bytes. Check the size.", size=size), Status.cudaErrorMemoryAllocation)
        if not size:
            return None
        buffer = self.device.memory.allocate(self._name(), size, filler=np.zeros(4) if is_phantom else None)
        buffer.origin = origin
        if origin in (Origin.PINNED, Origin.MANAGED):
            self._share(buffer)
        self.put(to, "Q", buffer.base)
        return buffer

    def _share(self, buffer: Buffer) -> None:
        buffer.base, shared = self.host.share(max(1, buffer.size))
        if buffer.kind == "variable":
            shared[: buffer.size] = buffer.data
        buffer.data, buffer.state[:] = shared[: buffer.size], State.DEFINED
        self.pages.watch(buffer)

    def cudaMalloc(self, to: int, size: int) -> None:
        self._allocate(to, size, Origin.DEVICE)

    def cudaMallocPitch(self, to: int, pitch_to: int, width: int, height: int) -> None:
        pitch = aligned(width, _PITCH_BYTES)
        self.put(pitch_to, "Q", pitch)
        self.cudaMalloc(to, pitch * height)

    def cudaMallocAsync(self, to: int, size: int, handle: int) -> None:
        stream = self.stream(handle)
        if buffer := self._allocate(to, size, Origin.POOL):
            self.enqueue_call(stream, Touched.whole(buffer, Use.WRITE))

    def cudaMallocFromPoolAsync(self, to: int, size: int, pool: int, handle: int) -> None:
        self.cudaMallocAsync(to, size, handle)

    def cudaDeviceGetDefaultMemPool(self, to: int) -> None:
        self.put(to, "Q", _POOL)

    cudaDeviceGetMemPool = cudaDeviceGetDefaultMemPool

    def cudaMallocManaged(self, to: int, size: int, flags: int) -> None:
        self.require_flags(flags, _ATTACH_FLAGS)
        self._allocate(to, size, Origin.MANAGED)

    def cudaMallocHost(self, to: int, size: int) -> None:
        self._allocate(to, size, Origin.PINNED)

    def cudaHostAlloc(self, to: int, size: int, flags: int) -> None:
        self.require_flags(flags, _HOST_ALLOC_FLAGS)
        self.cudaMallocHost(to, size)

    def cudaHostRegister(self, address: int, size: int, flags: int) -> None:
        """The array stays in the child, and the buffer here is a copy that `pull` and `push` keep up to date."""
        self.require_flags(flags, _REGISTER_FLAGS)
        memory = self.device.memory
        overlapped = [one for one in memory.buffers if one.base < address + size and address < one.base + one.size]
        if any(one.origin == Origin.REGISTERED for one in overlapped):
            self.refuse(tr("Some of that memory is already registered."), Status.cudaErrorHostMemoryAlreadyRegistered)
        if overlapped or not address or not size:
            self.refuse(tr("It takes the address and the size of an ordinary array of the host's."))
        buffer = memory.allocate(
            memory.unused_name(tr("the array registered on {where}", where=self.where(self.host.line()))), size
        )
        buffer.base, buffer.origin, buffer.state[:] = address, Origin.REGISTERED, State.DEFINED
        if not 0 <= address - self.host.stack < _STACK_BYTES:  # The child could not run with its stack closed.
            self.pages.watch(buffer)

    def pull(self, buffer: Buffer, first: int, end: int) -> None:
        if buffer.origin == Origin.REGISTERED:
            with self.pages.opened(buffer):
                buffer.data[first:end] = self.host.read(buffer.base + first, end - first)

    def push(self, buffer: Buffer, first: int, end: int) -> None:
        if buffer.origin == Origin.REGISTERED:
            with self.pages.opened(buffer):
                self.host.write(buffer.base + first, buffer.data[first:end])

    def holding(self, address: int) -> Buffer | None:
        buffer = self.device.memory.near(address)
        return buffer if buffer and buffer.holds(address, 1) else None

    def cudaHostGetDevicePointer(self, to: int, address: int, flags: int) -> None:
        self.require_flags(flags, 0)
        buffer = self.holding(address)
        if not buffer or not buffer.is_on_host:
            self.refuse(tr("The memory is not pinned. Allocate it with cudaHostAlloc, or call cudaHostRegister."))
        self.mapped.add(buffer)
        self.put(to, "Q", address)

    def cudaPointerGetAttributes(self, to: int, address: int) -> None:
        if buffer := self.holding(address):
            self.put(to, "iiQQ", _MEMORY_TYPES.get(buffer.origin, 2), 0, address, address if buffer.is_on_host else 0)
        else:
            self.put(to, "iiQQ", 0, -2, 0, address)

    def cudaMemAdvise(self, address: int, size: int) -> None:
        """Advice and prefetches change no value."""
        buffer = self.holding(address)
        is_managed = buffer and buffer.is_on_host and not buffer.is_pinned
        if not (buffer and is_managed and buffer.holds(address, size)):
            self.refuse(tr("The range must lie within one array from cudaMallocManaged."))

    cudaMemPrefetchAsync = cudaMemAdvise

    def cudaStreamAttachMemAsync(self, handle: int, address: int, size: int) -> None:
        self.stream(handle)
        self.cudaMemAdvise(address, size)

    def _refuse_to_free(self, address: int) -> NoReturn:
        buffer = next((one for one in self.freed_on_host if one.base == address), self.device.memory.near(address))
        if buffer and (buffer.kind == "freed" or buffer in self.freed_on_host):
            template = later(
                "{where} frees {array} a second time, and so fails. Pair each cudaMalloc with one cudaFree."
            )
        elif buffer and buffer.base == address and buffer.origin not in (Origin.OTHER, Origin.REGISTERED):
            template = later(
                "{where} frees {array} with the wrong function, and so fails. "
                "Pinned memory takes cudaFreeHost, and the GPU's own or managed memory takes cudaFree."
            )
        else:
            template = later(
                "{where} frees what CUDA did not allocate, and so fails. Pair each cudaMalloc with one cudaFree."
            )
        self.fault("bad_free", template, is_warning=True, array=buffer and buffer.name)
        raise Refused

    def _to_free(self, address: int, *origins: Origin) -> Buffer:
        buffer = self.holding(address)
        if not buffer or buffer.base != address or buffer.origin not in origins:
            self._refuse_to_free(address)
        return buffer

    def release(self, buffer: Buffer) -> None:
        self.streams.forget(buffer)
        self.mapped.discard(buffer)
        self.pages.release(buffer, OPEN if buffer.origin == Origin.REGISTERED else CLOSED)
        if buffer.origin in (Origin.PINNED, Origin.MANAGED):
            nothing = np.zeros(0, np.uint8)
            self.freed_on_host.append(dataclasses.replace(buffer, data=nothing, state=nothing))
            self.host.discard(buffer.base)
        self.device.memory.free(buffer)
        self.device.generation += 1

    def cudaFree(self, address: int) -> None:
        if not address:
            return
        buffer = self._to_free(address, Origin.DEVICE, Origin.MANAGED, Origin.POOL)
        if buffer.origin == Origin.POOL:  # For these the manual promises no wait.
            self.enqueue_call(self.streams.create(is_blocking=False), Touched.whole(buffer, Use.WRITE))
        else:
            self.wait()
        self.release(buffer)

    def cudaFreeAsync(self, address: int, handle: int) -> None:
        stream = self.stream(handle)
        if address:
            buffer = self._to_free(address, Origin.DEVICE, Origin.POOL)
            self.enqueue_call(stream, Touched.whole(buffer, Use.WRITE))
            self.release(buffer)

    def cudaFreeHost(self, address: int) -> None:
        if address:
            buffer = self._to_free(address, Origin.PINNED)
            self.wait()
            self.release(buffer)

    def cudaHostUnregister(self, address: int) -> None:
        buffer = self.holding(address)
        reason = tr("Give it the pointer that cudaHostRegister was given.")
        if not buffer:
            self.refuse(reason, Status.cudaErrorHostMemoryNotRegistered)
        if buffer.origin != Origin.REGISTERED or buffer.base != address:
            self.refuse(reason)
        self.wait()
        self.release(buffer)

    def cudaMemGetInfo(self, free_to: int, total_to: int) -> None:
        """A program that sizes its arrays by the free memory then asks for what the virtual GPU can hold."""
        for to, value in ((free_to, CAPACITY - self.device.memory.used), (total_to, properties.memory_bytes())):
            if to:
                self.put(to, "Q", value)

    def _variable(self, module: int, name: int) -> Buffer | None:
        return self.device.memory.variables.get(self.device.compiled.symbol(module, self.host.read_text(name)))

    def cudaRegisterVar(self, module: int, address: int, _: int, name: int) -> None:
        if buffer := self._variable(module, name):
            self.symbols[address] = buffer

    def cudaRegisterManagedVar(self, module: int, to: int, _: int, name: int) -> None:
        if buffer := self._variable(module, name):
            self._share(buffer)
            self.symbols[buffer.base] = buffer
            self.put(to, "Q", buffer.base)

    def symbol(self, address: int) -> Buffer:
        if address not in self.symbols:
            template = later(
                "{where} names no __device__ or __constant__ variable, and so fails. "
                "Pass the variable itself, with no &."
            )
            self.fault("crash", template)
            raise Refused(Status.cudaErrorInvalidSymbol)
        return self.symbols[address]

    def cudaGetSymbolAddress(self, to: int, symbol: int) -> None:
        self.put(to, "Q", self.symbol(symbol).base)

    def cudaGetSymbolSize(self, to: int, symbol: int) -> None:
        self.put(to, "Q", self.symbol(symbol).size)

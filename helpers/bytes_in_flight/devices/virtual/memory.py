"""The virtual GPU's global memory: its arrays, and a module's variables among them."""

import collections
import enum
import re
from dataclasses import dataclass

import numpy as np

from ...compiler.ptx import Module, Unreadable, Variable, plain_name
from ...system.language import Message, Words, tr
from ..execution import ArrayId, State, Storage
from .decoding import linker
from .decoding.emitter import literal
from .layout import GLOBAL_SPACING, GLOBAL_WINDOW, REGION, global_base

CAPACITY = 2**30
PATTERN_BYTES = 2**16
_MOST_ARRAYS, _FREED_AND_REMEMBERED = 2**16, 64
UNSET_BYTE = 0xFF  # A NaN in every format.


def pattern_offsets(offsets: np.ndarray) -> np.ndarray:
    """Where an unbacked array's pattern holds the bytes at these offsets, as the engine's `pattern_offset` says."""
    return (offsets + (offsets >> 16) * 4112 + (offsets >> 28) * 48) % PATTERN_BYTES


class Full(Exception):
    """The arrays would be larger than CAPACITY."""


class Origin(enum.Enum):
    """Which of the runtime's functions made an array."""

    OTHER = enum.auto()  # None did: it is a variable, or belongs to the caller of a launch function.
    DEVICE = enum.auto()
    POOL = enum.auto()  # cudaMallocAsync
    MANAGED = enum.auto()
    PINNED = enum.auto()
    REGISTERED = enum.auto()


@dataclass(eq=False)
class Buffer:
    """One array in global memory: its bytes, and the `State` of each."""

    array: ArrayId
    base: int
    size: int
    data: np.ndarray
    state: np.ndarray
    element: int = 0  # Bytes, where they are known.
    is_freed: bool = False
    read_only: bool = False
    origin: Origin = Origin.OTHER

    @property
    def is_unbacked(self) -> bool:
        """Whether it is too large to hold. Loads from it then repeat a short pattern, and stores are dropped."""
        return len(self.data) != self.size

    @property
    def is_on_host(self) -> bool:
        return self.base < GLOBAL_WINDOW

    @property
    def is_pinned(self) -> bool:
        return self.origin in (Origin.PINNED, Origin.REGISTERED)

    @property
    def is_the_callers(self) -> bool:
        """Whether it is an argument of the call that is now running."""
        return self.array.is_argument and not self.is_freed

    def holds(self, address: int, count: int = 0) -> bool:
        return self.base <= address and address + count <= self.base + self.size

    def write(self, offset: int, data: np.ndarray, state: np.ndarray | int = State.DEFINED) -> None:
        if not self.is_unbacked:
            self.data[offset : offset + len(data)], self.state[offset : offset + len(data)] = data, state

    def text_at(self, address: int) -> str:
        return self.data[address - self.base :][:4096].tobytes().partition(b"\0")[0].decode(errors="replace")


class Memory:
    def __init__(self, module: Module) -> None:
        self.buffers: list[Buffer] = []
        self._freed: collections.deque[int] = collections.deque()
        self.allocate("", 0, storage=Storage.PARAMETERS, label=Message("the kernel's parameters")).read_only = True
        variables = [variable for variable in module.variables.values() if variable.space in ("global", "const")]
        if sum(variable.size for variable in variables) > CAPACITY or len(variables) >= _MOST_ARRAYS // 2:
            raise Unreadable(
                tr("its __device__ variables do not fit in the virtual GPU's {mib:,} MiB", mib=CAPACITY // 2**20)
            )
        self.variables = {
            v.name: self.allocate(v.name, v.size, storage=Storage.VARIABLE, label=plain_name(v.name)) for v in variables
        }
        self.initialize_variables(module)

    def initialize_variables(self, module: Module) -> None:
        for name in self.variables:
            self._initialize(module, module.variables[name])

    def _value(self, module: Module, text: str, kind: str) -> int:
        """A number, an address such as generic(table)+8, or one byte of an address such as 0xFF00(table)."""
        if (number := literal(text.strip(), kind)) is not None:
            return number
        mask = re.match(r"\s*(0x[\dA-Fa-f]+)\(", text)
        symbol = re.search(r"([A-Za-z_$][\w$]*)\)*(?:\+(\d{1,15}))?\)*\s*$", text)
        if not symbol:
            raise Unreadable(tr("the initial value {text}", text=text[:80]))
        name, offset = symbol.groups()
        if name in self.variables:
            address = self.variables[name].base + int(offset or 0)
        else:
            address = linker.function_address(module, name) if name in module.functions else 0
        return address >> max(0, int(mask[1], 16).bit_length() - 8) if mask else address

    def _initialize(self, module: Module, variable: Variable) -> None:
        buffer, width = self.variables[variable.name], variable.element_bytes
        values = (self._value(module, text, variable.type) % 256**width for text in variable.initial)
        given = b"".join(value.to_bytes(width, "little") for value in values)[: buffer.size]
        buffer.write(0, np.frombuffer(given.ljust(buffer.size, b"\0"), np.uint8))
        buffer.read_only = variable.space == "const" or variable.name.startswith("$str")

    @property
    def used(self) -> int:
        return sum(len(buffer.data) for buffer in self.buffers)

    def allocate(
        self,
        key: str,
        size: int,
        *,
        storage: Storage = Storage.ARGUMENT,
        label: Words = "",
        element: int = 0,
        shift: int = 0,
        filler: np.ndarray | None = None,
    ) -> Buffer:
        """Make an array that begins `shift` bytes past a page. With `filler` it is unbacked, and repeats that."""
        if filler is not None:
            data, state = np.resize(filler.view(np.uint8), PATTERN_BYTES + 16), np.zeros(32, np.uint8)
        elif self.used + size > CAPACITY or len(self.buffers) - len(self._freed) >= _MOST_ARRAYS:
            raise Full
        else:
            data, state = np.full(size, UNSET_BYTE, np.uint8), np.full(size, State.NEVER_WRITTEN, np.uint8)
        at = self._freed.popleft() if len(self._freed) > _FREED_AND_REMEMBERED else len(self.buffers)
        array = ArrayId(storage, key, label or key)
        self.buffers[at : at + 1] = [Buffer(array, global_base(at) + shift, size, data, state, element)]
        return self.buffers[at]

    def free(self, buffer: Buffer) -> None:
        at = self.buffers.index(buffer)
        nothing = np.zeros(0, np.uint8)
        self.buffers[at] = Buffer(buffer.array, global_base(at), 0, nothing, nothing, is_freed=True)
        self._freed.append(at)

    def near(self, address: int) -> Buffer | None:
        """The array from which this address was most likely computed."""
        if address < GLOBAL_WINDOW:
            on_host = [b for b in self.buffers if b.is_on_host and -(2**20) < address - b.base < 4 * b.size + 2**20]
            return min(on_host, key=lambda b: max(b.base - address, address - b.base - b.size), default=None)
        at = address - GLOBAL_WINDOW >> GLOBAL_SPACING
        return self.buffers[at] if at < len(self.buffers) else None

    def regions(self) -> np.ndarray:
        table = np.zeros(len(self.buffers), REGION)
        live = [at for at, buffer in enumerate(self.buffers) if buffer.size]
        for at in live:
            b = self.buffers[at]
            wrap = PATTERN_BYTES - 1 if b.is_unbacked else 0
            table[at] = (b.base, b.size, b.data.ctypes.data, b.state.ctypes.data, wrap, b.read_only, 0, 0, 0, 0)
        return table

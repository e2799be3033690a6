"""What the virtual GPU saw."""

from dataclasses import dataclass, field

import numpy as np

from ...catalog.fault import Fault
from ...catalog.launch import Launch, spelled, unravel
from ...catalog.registry import SECTOR_BYTES, WARP
from ...compiler.parse.source import Line
from ...system.language import tr
from .banks import BANK_BYTES, BANKS, lanes_at_once
from .layout import Kind, Space, Touch


@dataclass(frozen=True)
class Thread:
    launch: Launch
    block: int
    number: int  # Within the block.

    @property
    def warp(self) -> int:
        return self.number // WARP

    @property
    def index(self) -> str:
        return spelled(unravel(self.number, self.launch.block), self.launch.block)

    def __str__(self) -> str:
        block = spelled(unravel(self.block, self.launch.grid), self.launch.grid)
        return tr("thread {thread} of block {block}", thread=self.index, block=block)


@dataclass(frozen=True)
class Act:
    """A thread at a line."""

    thread: Thread
    line: int | None  # In the main file.
    touch: Touch
    site: int
    where: Line | None = None  # In whichever of the author's files holds the statement itself.
    opcode: str = ""


@dataclass(frozen=True)
class Place:
    """Some bytes, in or near an array."""

    array: str  # "" if no array is near.
    space: Space
    offset: int
    width: int
    size: int = 0  # The array's.
    element: int = 1  # Bytes.
    kind: str = ""  # "variable", "dynamic" or "freed", where that matters to the advice.


@dataclass(frozen=True)
class Incident:
    kind: Kind
    kernel: str
    launch_number: int
    act: Act
    place: Place
    other: Act | None = None
    origin: "Incident | None" = None  # Where an undefined value came from.
    detail: str = ""
    returned: bool = False  # A thread that missed a barrier had returned, and had not skipped it and gone on.
    fences: frozenset[str] = frozenset()  # For a race: "block" and "grid", if the kernel has fences of those scopes.


@dataclass(frozen=True)
class WarpAccess:
    """One memory instruction, executed once by one warp."""

    launch_number: int
    block: int
    warp: int
    interval: int  # How many barriers the block had passed.
    line: int | None
    site: int
    touch: Touch
    space: Space
    array: str
    width: int  # Bytes for each thread.
    element: int
    offsets: dict[int, int]  # Lane: bytes from the array's start.
    start: int = 0  # Where a shared array begins in shared memory.

    @property
    def is_load(self) -> bool:
        return self.touch == Touch.LOAD

    @property
    def sectors(self) -> list[int]:
        return sorted({(at + byte) // SECTOR_BYTES for at in self.offsets.values() for byte in (0, self.width - 1)})

    @property
    def used_share(self) -> float:
        return len(set(self.offsets.values())) * self.width / (len(self.sectors) * SECTOR_BYTES)

    @property
    def _lanes_at_once(self) -> int:
        address = np.array([[self.start + self.offsets.get(lane, 0) for lane in range(WARP)]])
        return int(lanes_at_once(address, np.isin([range(WARP)], list(self.offsets)), self.width)[0])

    @property
    def wavefronts(self) -> list[dict[int, list[int]]]:
        """The passes in which shared memory serves it: in each, the lanes that each bank answers.

        A bank gives one word in a pass, to any number of lanes. Wide accesses are served a part of the warp at a time.
        """
        words_each, part = -(-self.width // BANK_BYTES), self._lanes_at_once
        passes: list[dict[int, list[int]]] = []
        for first in range(0, WARP, part):
            wanted: dict[int, dict[int, list[int]]] = {}
            for lane, offset in self.offsets.items():
                if first <= lane < first + part:
                    for word in range(
                        (self.start + offset) // BANK_BYTES, (self.start + offset) // BANK_BYTES + words_each
                    ):
                        wanted.setdefault(word % BANKS, {}).setdefault(word, []).append(lane)
            for turn in range(max(map(len, wanted.values()), default=0)):
                passes.append({bank: list(words.values())[turn] for bank, words in wanted.items() if turn < len(words)})
        return passes

    @property
    def fewest_wavefronts(self) -> int:
        part = self._lanes_at_once
        return len({lane // part for lane in self.offsets})


@dataclass(frozen=True)
class Race:
    name: str
    setting: str
    acts: tuple[Act, Act]
    array: str  # As `accesses` name it.
    place: Place
    accesses: list[WarpAccess]  # Of the two threads' warps.


@dataclass
class Traffic:
    """Of one array."""

    loaded: np.ndarray = field(default_factory=lambda: np.zeros(5, np.int64))  # Bytes, by loads of 1, 2, ... 16 bytes.
    stores: int = 0
    repeats: int = 0  # Stores of a value that another thread had already stored there.
    highest: int = 0


@dataclass
class Execution:
    """Everything from the start of a call, or of a program, to its end."""

    launches: list[tuple[str, Launch]] = field(default_factory=list)
    incidents: list[Incident] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)  # Those of the host's code, and launches that were refused.
    refused: list[Launch] = field(default_factory=list)
    warnings: list[Fault] = field(default_factory=list)
    origins: dict[int, Incident] = field(default_factory=dict)  # By the state of an undefined byte.
    accesses: list[WarpAccess] = field(default_factory=list)
    traffic: dict[str, Traffic] = field(default_factory=dict)
    copies: list[tuple[int, int]] = field(default_factory=list)  # Bytes read and written by cudaMemcpy and cudaMemset.
    printed: list[str] = field(default_factory=list)
    unprinted: int = 0
    ticks: int = 0
    halted: bool = False

    def saw(self, *kinds: Kind) -> list[Incident]:
        return [incident for incident in self.incidents if incident.kind in kinds]

    def printout(self) -> str:
        text = "".join(self.printed)
        text += "\n" if text and not text.endswith("\n") else ""
        return text + (
            tr("...and {count:,} more calls of printf.", count=self.unprinted) + "\n" if self.unprinted else ""
        )

"""Give the engine's raw records their threads, lines and arrays."""

import dataclasses
import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ...catalog.launch import Launch
from ...catalog.registry import WARP
from ...compiler.compiled import Compiled
from ...compiler.ptx import plain_name
from ...system.language import later
from .decoding import linker
from .decoding.emitter import aligned
from .execution import Act, Incident, Place, Thread, WarpAccess
from .layout import LOCAL_WINDOW, SHARED_SPACING, SHARED_WINDOW, Kind, Space, Touch, shared_base
from .memory import Memory

_WITH_ANOTHER = (Kind.RACE, Kind.REPEATED_STORE, Kind.LEFT_BARRIER, Kind.SPLIT_BARRIER, Kind.DEADLOCK, Kind.ABSENT_LANE)


@dataclass(frozen=True)
class Translator:
    compiled: Compiled
    memory: Memory
    program: linker.Program
    launch: Launch
    launch_number: int
    first_block: int

    def _opcode(self, site: int) -> str:
        statements = self.compiled.module.statements
        return statements[site].opcode if 0 <= site < len(statements) else ""

    def _act(self, site: int, thread: int, touch: int) -> Act:
        block, number = divmod(thread, self.launch.threads)
        who, where = (
            Thread(self.launch, self.first_block + block, number),
            next(iter(self.compiled.lines_of(site)), None),
        )
        return Act(who, self.compiled.line_of(site), Touch(touch), site, where, self._opcode(site))

    def _place(self, address: int, width: int, site: int) -> Place:
        bits = re.search(r"(8|16|32|64)$", self._opcode(site))
        element = int(bits[1]) // 8 if bits else 4
        if address >> 32 == LOCAL_WINDOW >> 32:
            return Place(later("a local array"), Space.LOCAL, address - LOCAL_WINDOW, width, 0, element)
        if address >> 32 == SHARED_WINDOW >> 32:
            at = address - SHARED_WINDOW >> SHARED_SPACING
            if at >= len(self.program.shared) or not self.program.shared[at].name:
                return Place("", Space.SHARED, 0, width)
            array = self.program.shared[at]
            offset = address - SHARED_WINDOW - shared_base(at, array.offset)
            if at == linker.DYNAMIC:
                return Place(array.name, Space.SHARED, offset, width, self.launch.shared_bytes, element, "dynamic")
            return Place(array.name, Space.SHARED, offset, width, array.size, element)
        if buffer := self.memory.near(address):
            offset = address - buffer.base
            return Place(buffer.name, Space.GLOBAL, offset, width, buffer.size, buffer.element or element, buffer.kind)
        return Place("", Space.GLOBAL, address, width)

    def incident(self, event: np.void, origins: Mapping[int, Incident]) -> Incident:
        kind, site, thread, touch, address, width, other_site, other_thread, other_touch = event.item()
        act = self._act(site, thread, touch)
        found = Incident(
            Kind(kind),
            plain_name(self.program.function.name),
            self.launch_number,
            act,
            self._place(address % 2**64, width, site),
        )
        if kind in _WITH_ANOTHER and other_site >= 0:
            found = dataclasses.replace(found, other=self._act(other_site, other_thread, other_touch))
        if kind == Kind.LEFT_BARRIER:
            return dataclasses.replace(found, returned=self.program.control_flow.returns_early(site, other_site))
        if kind == Kind.RACE:
            return dataclasses.replace(found, fences=self.program.fence_scopes)
        if kind == Kind.UNDEFINED_USE:
            is_access = re.match(r"(ld|st|atom|red|cp)\b", self._opcode(site))
            return dataclasses.replace(
                found, origin=origins.get(address), detail="an address" if is_access else "a test"
            )
        if kind == Kind.UNKNOWN:
            return dataclasses.replace(found, detail=self.program.unknown[site])
        if kind in (Kind.DEADLOCK, Kind.OUTSIDE_MASK) and not re.match(r"bar(rier)?\.(?!warp)", self._opcode(site)):
            return dataclasses.replace(found, detail=f"{address:#010x}")
        return found

    def access(self, record: np.void) -> WarpAccess | None:
        site, block, warp, touch, width, lanes, interval, *_ = record.item()
        own = {lane: int(record["address"][lane]) % 2**64 for lane in range(WARP) if lanes >> lane & 1}
        first = next(iter(own.values()))
        place = self._place(first, width, site)
        if not place.array or place.space == Space.LOCAL or self.memory.near(first) is self.memory.buffers[0]:
            return None
        start = 0
        if place.space == Space.SHARED:
            last = self.program.shared[-1]
            is_dynamic = place.kind == "dynamic"
            start = aligned(last.offset + last.size, 16) if is_dynamic else (first - place.offset) % 2**20
        offsets = {lane: address - first + place.offset for lane, address in own.items()}
        line = self.compiled.line_of(site)
        return WarpAccess(
            self.launch_number,
            block,
            warp,
            interval,
            line,
            site,
            Touch(touch),
            place.space,
            place.array,
            width,
            place.element,
            offsets,
            start,
        )

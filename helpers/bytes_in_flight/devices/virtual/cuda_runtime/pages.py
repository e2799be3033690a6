"""Watch the host's own use of pinned and managed memory, by closing the pages that unfinished GPU work uses.

A touch of a closed page stops the host's code and asks Python. If that very byte is not in use, the stand-in opens the
page for one instruction.
"""

import contextlib
import itertools
import mmap
from collections.abc import Iterator

import numpy as np

from ..memory import Buffer
from .host import Host
from .streams import Clock, Streams

CLOSED, READ_ONLY, OPEN = 0, mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_WRITE
_PAGE = mmap.PAGESIZE


class Pages:
    def __init__(self, host: Host, streams: Streams) -> None:
        self._host, self._streams = host, streams
        self.clock: Clock = {}  # What the host's code comes after, because a host function in a stream does.
        self._protections: dict[Buffer, np.ndarray] = {}

    def watch(self, buffer: Buffer) -> None:
        count = (buffer.base + buffer.size - 1) // _PAGE - buffer.base // _PAGE + 1
        self._protections[buffer] = np.full(count, OPEN)

    def release(self, buffer: Buffer, protection: int) -> None:
        if buffer in self._protections:
            self._apply(buffer, np.full_like(self._protections[buffer], protection))
            del self._protections[buffer]

    def at(self, address: int) -> tuple[list[Buffer], int]:
        """The arrays that have bytes in this address's page, and the page's protection."""
        found = {
            buffer: int(protections[page])
            for buffer, protections in self._protections.items()
            if 0 <= (page := address // _PAGE - buffer.base // _PAGE) < len(protections)
        }
        return list(found), min(found.values(), default=OPEN)

    def _apply(self, buffer: Buffer, wanted: np.ndarray) -> None:
        changes = np.where(wanted == self._protections[buffer], -1, wanted)
        edges = np.flatnonzero(np.diff(changes, prepend=-1, append=-1)).tolist()
        self._protections[buffer] = wanted
        for first, end in itertools.pairwise(edges):
            if changes[first] >= 0:
                self._host.protect((buffer.base // _PAGE + first) * _PAGE, (end - first) * _PAGE, int(changes[first]))

    def _wanted(self, buffer: Buffer) -> np.ndarray:
        count = len(self._protections[buffer])
        wanted, uses = np.full(count, OPEN), [touched for _, touched in self._streams.unordered(buffer, self.clock)]
        for protection, writes in ((READ_ONLY, False), (CLOSED, True)):
            if spans := [touched.spans for touched in uses if touched.use.writes == writes]:
                firsts, ends = (np.concatenate(spans) + buffer.base % _PAGE).T
                opened = np.bincount(firsts // _PAGE, minlength=count + 1)
                closed = np.bincount((ends - 1) // _PAGE + 1, minlength=count + 1)
                wanted[np.cumsum(opened - closed)[:count] > 0] = protection
        return wanted

    def update(self, buffers: list[Buffer] | None = None) -> None:
        for buffer in list(self._protections) if buffers is None else dict.fromkeys(buffers):
            if buffer in self._protections:
                self._apply(buffer, self._wanted(buffer))

    @contextlib.contextmanager
    def opened(self, buffer: Buffer) -> Iterator[None]:
        """While Python itself reads or writes the array through the child."""
        if buffer in self._protections:
            self._apply(buffer, np.full_like(self._protections[buffer], OPEN))
        yield
        self.update([buffer])

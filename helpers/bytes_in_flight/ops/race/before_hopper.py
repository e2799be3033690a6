"""The ops as a T4 would get them, with no early starts and no clusters, in a form that runs on any later card."""

import contextlib
import functools
from collections.abc import Iterator
from types import ModuleType
from unittest import mock

from ... import ops

_AFTER_TURING = 76  # No nvcc knows it, so the build holds sm_75's PTX, which the driver compiles for the card.


@functools.cache
def build() -> ModuleType:
    return ops._build(_AFTER_TURING)


@contextlib.contextmanager
def forced() -> Iterator[None]:
    with mock.patch.object(ops, "_native", lambda device: build()):
        yield

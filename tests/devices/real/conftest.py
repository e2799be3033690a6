import pytest

from bytes_in_flight.system.progress import in_parallel
from support import EVERY_KERNEL


@pytest.fixture(scope="session")
def built_kernels():
    in_parallel("Compiling", [kernel.library for kernel in EVERY_KERNEL])

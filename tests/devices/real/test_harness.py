"""The real device's side of a check, against a stand-in runtime whose "GPU" is the host's own memory."""

import subprocess

import numpy as np
import pytest

import bytes_in_flight as bif
from bytes_in_flight.catalog.problem import Problem
from bytes_in_flight.devices.execution import State
from bytes_in_flight.devices.real.kernel import RealKernel
from bytes_in_flight.system import driver, toolchain
from bytes_in_flight.system.errors import MachineError

pytestmark = [pytest.mark.compiles, pytest.mark.xdist_group("harness")]
RUNTIME = """
#include <cstdlib>
#include <cstring>
extern "C" {
int cudaMalloc(void** to, size_t bytes) { *to = malloc(bytes); return 0; }
int cudaFree(void* memory) { free(memory); return getenv("NO_DEVICE") ? 100 : 0; }
int cudaMemcpy(void* to, const void* from, size_t bytes, int) { memcpy(to, from, bytes); return 0; }
int cudaDeviceSynchronize() { return getenv("STRAY") ? 700 : 0; }
int cudaGetLastError() { return 0; }
}"""
# The size chooses what goes wrong.
SOURCE = """#include <cstdlib>
cudaError_t launch(const float* x, float* y, int64_t n, cudaStream_t) {
  for (int64_t i = 0; i < n - (n == 5) + (n == 6); ++i) y[i] = x[i];
  if (n == 7) exit(3);
  if (n == 9) setenv("STRAY", "", 1);
  return n == 8 ? cudaErrorInvalidConfiguration : cudaSuccess;
}"""


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    command = [toolchain.host_compiler(), "-shared", "-fPIC", "-xc++", "-", "-o", tmp_path / "runtime.so"]
    subprocess.run(command, input=RUNTIME, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "runtime.so"))
    monkeypatch.setattr(driver, "architecture", lambda device=0: 90)
    with RealKernel(bif.Kernel(SOURCE, "copy"), None) as real:
        yield real


def run(kernel, values):
    return kernel.run(Problem((np.array(values, np.float32),), {"n": len(values)}))


@pytest.mark.quick
def test_an_element_is_unwritten_only_if_it_was_not_written(kernel):
    values = [-1234, 4320, 1, 2]  # The first two are what an output starts as.
    result = run(kernel, values)
    assert result.out.tolist() == values and not result.states.any() and not result.execution.faults
    assert run(kernel, [*values, 3]).states.tolist() == [State.DEFINED] * 4 + [State.NEVER_WRITTEN]


def test_each_way_to_fail_has_its_kind_and_the_next_call_works(kernel):
    found = [[fault.kind for fault in run(kernel, range(n)).execution.faults] for n in (6, 7, 8, 9, 10**6)]
    assert found == [["out_of_bounds"], ["crash"], ["launch"], ["out_of_bounds"], []]


def test_a_gpu_that_does_not_open_is_the_machines_fault(kernel, monkeypatch):
    monkeypatch.setenv("NO_DEVICE", "")
    with pytest.raises(MachineError, match="no CUDA-capable device"):
        run(kernel, [1])

"""Streams, events, copies, host memory and dependent launches order work only as they do on a card."""

import re
from pathlib import Path

import pytest

import bytes_in_flight as bif
from bytes_in_flight.catalog.problem import ordinary
from bytes_in_flight.devices.virtual import whole_program
from bytes_in_flight.devices.virtual.device import Settings
from bytes_in_flight.devices.virtual.kernel import VirtualKernel
from support.samples import LAST_BLOCK

pytestmark = pytest.mark.compiles
PROGRAM = Path(__file__).with_name("streams.cu")
CASES = [name for name in re.findall(r'CASE\("(.+?)"\)', PROGRAM.read_text()) if name != "default stream"]


def run(*arguments, **options):
    return whole_program.run(whole_program.read([PROGRAM]), arguments, **options)


@pytest.mark.parametrize("name", CASES)
def test_ordered_work_is_clean_and_its_slip_is_a_race(name):
    assert run(name) == whole_program.Ending(0, ())
    assert {fault.kind for fault in run(name, "slip").faults} == {"race"}


@pytest.mark.quick
def test_a_race_names_both_operations_and_the_first_byte_that_they_share():
    (fault,) = run("chunks", "slip").faults
    assert re.match(r"the kernel fill on line \d+ writes byte 3,000 of .*, and the kernel fill on line", fault.message)
    assert fault.kernel == "fill" and "chunks" in PROGRAM.read_text().split("\n")[fault.line - 1]


def test_a_default_stream_for_each_thread_waits_for_no_other():
    assert not run("default stream").faults
    assert [fault.kind for fault in run("default stream", per_thread_streams=True).faults] == ["race"]


# The size picks what it does. It copies half in the caller's stream and half in another, or all in a dependent launch.
LAUNCH = """
__global__ void part(const float* x, float* out, int64_t n, bool waits = false) {
  if (waits) cudaGridDependencySynchronize();
  int64_t i = blockIdx.x * int64_t(256) + threadIdx.x;
  if (i < n) out[i] = x[i];
}
void launch(const float* x, float* out, int64_t n, cudaStream_t stream) {
  int way = n % 8;
  cudaLaunchAttribute dependent{cudaLaunchAttributeProgrammaticStreamSerialization};
  dependent.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{unsigned(n / 256 + 1), 256, 0, stream, &dependent, 1};
  if (way >= 4) return void(cudaLaunchKernelEx(&config, part, x, out, n, way == 4));
  int64_t half = n / 2;
  cudaStream_t own;
  cudaEvent_t done;
  cudaStreamCreate(&own), cudaEventCreate(&done);
  part<<<(half + 256) / 256, 256, 0, stream>>>(x, out, half);
  part<<<(half + 256) / 256, 256, 0, way == 2 ? 0 : own>>>(x + half, out + half, n - half);
  cudaEventRecord(done, own);
  if (way == 0) cudaStreamWaitEvent(stream, done);
  if (way == 1) cudaStreamSynchronize(own);
  cudaStreamDestroy(own), cudaEventDestroy(done);
}
"""


def test_a_launch_function_must_join_its_work_to_the_stream_that_it_is_given():
    kernel = bif.Kernel(LAUNCH, "copy")
    with VirtualKernel(kernel) as virtual:
        faults = [
            virtual.run(ordinary(kernel.op, kernel.dtype, 800 + way), Settings()).execution.faults for way in range(6)
        ]
        ends = Settings(blocks=lambda launch: [range(2), range(launch.blocks - 1, launch.blocks)])
        huge = virtual.sample(kernel.op.sizes_for(2**33), ends)
    assert faults[:3] == [[], [], []]
    assert [fault.kind for fault in faults[3]] == ["race"] and "Before returning" in faults[3][0].message
    assert not faults[4] and "the caller's previous kernel writes" in faults[5][0].message
    assert len(huge.launches) == 2 and not huge.faults and not huge.incidents


def test_a_sample_of_the_blocks_leaves_no_counter_half_way():
    kernel = bif.Kernel(LAST_BLOCK, "sum")
    problem = ordinary(kernel.op, kernel.dtype, 2000)
    with VirtualKernel(kernel) as virtual:
        before = virtual.run(problem, Settings())
        virtual.sample(kernel.op.sizes_for(2000), Settings(blocks=lambda launch: [range(3)]))
        after = virtual.run(problem, Settings())
    assert before.out == after.out and not after.execution.incidents

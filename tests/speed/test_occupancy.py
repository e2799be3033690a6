"""The blocks that fit on an SM are those that the toolkit's own calculator gives."""

import itertools
import subprocess

import pytest

from bytes_in_flight.catalog.cards import find_card
from bytes_in_flight.devices.virtual import legality
from bytes_in_flight.system import toolchain

pytestmark = pytest.mark.compiles
CALCULATOR = r"""
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
  int arch, threads_per_sm, shared_per_sm, threads, registers, shared;
  while (scanf("%d %d %d %d %d %d", &arch, &threads_per_sm, &shared_per_sm, &threads, &registers, &shared) == 6) {
    cudaOccDeviceProp card;
    card.computeMajor = arch / 10, card.computeMinor = arch % 10, card.numSms = 1, card.warpSize = 32;
    card.maxThreadsPerBlock = 1024, card.maxThreadsPerMultiprocessor = threads_per_sm;
    card.regsPerBlock = card.regsPerMultiprocessor = 65536;
    card.sharedMemPerBlock = 48 * 1024, card.sharedMemPerMultiprocessor = shared_per_sm;
    card.reservedSharedMemPerBlock = arch >= 80 ? 1024 : 0;
    card.sharedMemPerBlockOptin = shared_per_sm - card.reservedSharedMemPerBlock;
    cudaOccFuncAttributes kernel;
    kernel.maxThreadsPerBlock = 1024, kernel.numRegs = registers;
    kernel.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN, kernel.maxDynamicSharedSizeBytes = card.sharedMemPerBlockOptin;
    cudaOccDeviceState state;
    cudaOccResult result;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &card, &kernel, &state, threads, shared)) return 1;
    printf("%d\n", result.activeBlocksPerMultiprocessor);
  }
}
"""


def test_occupancy_agrees_with_the_toolkit(tmp_path):
    (tmp_path / "main.cpp").write_text(CALCULATOR)
    subprocess.run(
        [toolchain.host_compiler(), *toolchain.toolkit().include_flags, "main.cpp"], cwd=tmp_path, check=True
    )
    cards = map(find_card, ("T4", "A100", "RTX 3090", "RTX 4090", "H100", "RTX 5090"))
    cases = list(itertools.product(cards, (32, 96, 256, 1000), (16, 41, 168), range(0, 110_000, 331)))
    lines = (
        f"{card.arch} {card.threads_per_sm} {card.architecture.shared_kib_per_sm * 1024} {threads} {registers} {shared}"
        for card, threads, registers, shared in cases
    )
    said = subprocess.run([tmp_path / "a.out"], input="\n".join(lines), capture_output=True, text=True, check=True)
    assert [min(legality.blocks_that_fit(*case).values()) for case in cases] == list(map(int, said.stdout.split()))

"""A cell, its check, its profile and its listings share one run of nvcc."""

import collections
import uuid
from pathlib import Path

import pytest

import bytes_in_flight as bif
from bytes_in_flight.cli import magic
from bytes_in_flight.devices.real.kernel import program_for
from bytes_in_flight.system import child, driver
from support import checked, kinds

pytestmark = pytest.mark.compiles
KERNEL = """__global__ void NAME(const float* x, float* y, int64_t n) {
  int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i];
}"""
LAUNCH = """
void launch(const float* x, float* y, int64_t n, cudaStream_t s) { NAME<<<(n + 255) / 256, 256, 0, s>>>(x, y, n); }"""


def unseen(source):
    return source.replace("NAME", f"k{uuid.uuid4().hex}")


@pytest.fixture
def runs(monkeypatch):
    """How often each tool is run on a kernel."""
    counts, run = collections.Counter(), child.run

    def counted(command, *arguments, **options):
        words = [Path(word).name for word in command]
        if "cuda.cu" in words:
            counts["nvcc -G" if "-G" in words else "nvcc"] += 1
        counts.update(tool for tool in ("ninja", "nvdisasm") if tool in words)
        return run(command, *arguments, **options)

    monkeypatch.setattr(child, "run", counted)
    return counts


def use(kernel):
    assert bif.check(kernel, gpu=False) and bif.profile(kernel, (256, 256)).us > 0
    assert "LDG" in repr(bif.sass(kernel, 90)) and bif.memory_instructions(kernel, 90).loads[0] == "1 × 32-bit"
    ptx = repr(bif.ptx(kernel, 90))
    assert "ld.global" in ptx and ".loc" not in ptx and ".file" not in ptx


@pytest.mark.parametrize(
    "source", [pytest.param(KERNEL, marks=pytest.mark.quick), KERNEL + LAUNCH], ids=["bare", "launch"]
)
def test_with_no_gpu(runs, monkeypatch, source):
    monkeypatch.setattr(driver, "gpu_count", lambda: 0)
    names = {}
    magic.run_cell("mine --op copy", unseen(source), names)
    use(names["mine"])
    assert runs == {"nvcc": 1, "nvcc -G": 1, "nvdisasm": 1}


def test_a_build_through_load_inline_serves_the_check_on_both_devices(runs, monkeypatch):
    monkeypatch.setattr(driver, "architecture", lambda device=0: 90)
    kernel = bif.Kernel(unseen(KERNEL), "copy")
    kernel.library()
    use(kernel)
    assert program_for(kernel).startswith(b"\x7fELF")
    assert runs == {"ninja": 1, "nvcc -G": 1, "nvdisasm": 1}


def test_the_unoptimized_build_is_matched_to_a_kernel_in_an_unnamed_namespace():
    early_load = KERNEL.replace("if (i < n) y[i] = x[i];", "float value = x[i]; if (i < n) y[i] = value;")
    assert kinds(checked(unseen(f"namespace {{\n{early_load}\n}}{LAUNCH}"))) == ["out_of_bounds"]


@pytest.mark.parametrize("source", [KERNEL, KERNEL + LAUNCH], ids=["bare", "launch"])
def test_an_authors_macros_do_not_reach_the_launcher(source):
    assert kinds(checked(unseen(f"#define Call 1\n#define Value 2\n#define P 4\n{source}"))) == []

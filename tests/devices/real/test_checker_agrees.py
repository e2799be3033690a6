"""The virtual GPU against a real one."""

import functools
import shutil
from pathlib import Path

import pytest
import torch

import bytes_in_flight as bif
from bytes_in_flight.system import driver
from bytes_in_flight.system.progress import in_parallel
from support import agreement, generated
from support.planted import NEVER_MODELLED, PLANTED
from support.samples import SAFE_ON_A_GPU, softmax, tiled, tree

pytestmark = pytest.mark.gpu
KERNELS = {name: bif.Kernel(source, *launch) for name, (*launch, kind, source) in PLANTED.items() if kind != "compile"}
KERNELS |= {name: bif.Kernel(source, op, dtype) for name, (op, dtype, _, source) in SAFE_ON_A_GPU.items()}
RIGHT = [name for name, facts in PLANTED.items() if not facts[3]] + [n for n, f in SAFE_ON_A_GPU.items() if not f[2]]


def each(function, values):
    return in_parallel("Comparing", [functools.partial(function, value) for value in values], most=16)


def test_generated_kernels_agree_bit_for_bit():
    if driver.architecture() < 90:
        pytest.skip("some of the instructions need Hopper")
    kernels, words, differences = generated.kernels(programs=300), generated.inputs(), []
    batches = [kernels[at : at + 12] for at in range(0, len(kernels), 12)]
    for batch, code in zip(batches, each(generated.compiled, batches), strict=True):
        for number, steps in enumerate(batch):
            ours, theirs = (
                run(code, number, steps, words) for run in (generated.on_the_virtual_gpu, agreement.on_the_card)
            )
            for step, a, b in zip(steps, ours, theirs, strict=True):
                differences += [(step.name, i, hex(a[i]), hex(b[i])) for i in generated.differing(step, a, b)[:1]]
    assert differences == []


def test_right_kernels_give_the_same_outputs():
    found = dict(zip(RIGHT, each(agreement.outputs, map(KERNELS.get, RIGHT)), strict=True))
    assert "different" not in found.values(), found
    assert found["tile"] == found["two kernels"] == found["right wide"] == "same"


def test_compute_sanitizer_finds_the_same_faults():
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not on PATH: it comes with the full CUDA toolkit")
    found = dict(zip(KERNELS, each(agreement.faults, KERNELS.values()), strict=True))
    assert {name: (ours, theirs) for name, (ours, theirs) in found.items() if ours != theirs} == {}
    assert set().union(*(theirs for _, theirs in found.values())) == {"access", "race", "launch"}


def test_a_pass_runs_on_both_and_a_fault_never_reaches_the_gpu():
    assert bif.check(KERNELS["right wide"]).ran_on == bif.check(KERNELS["two kernels"]).ran_on == ("cpu", "gpu")
    assert bif.check(KERNELS["no guard"]).ran_on == ("cpu",)


def test_the_gpu_decides_what_the_cpu_cannot():
    sources = [
        NEVER_MODELLED,
        NEVER_MODELLED.replace("= x[t]", "= -x[t]"),
        NEVER_MODELLED.replace("y[t]", "y[t << 33]"),
    ]
    reports = each(bif.check, [bif.Kernel(source, "copy") for source in sources])
    assert [[fault.kind for fault in report.faults][-1:] for report in reports] == [
        [],
        ["wrong_value"],
        ["out_of_bounds"],
    ]
    assert {report.ran_on for report in reports} == {("gpu",)}
    assert torch.ones(3, device="cuda").sum() == 3  # The crash left this process's context alone.


@pytest.mark.parametrize(
    ("op", "source", "in_torch"),
    [("sum", tree(), torch.sum), ("transpose", tiled(), torch.t), ("softmax", softmax(), lambda x: x.softmax(-1))],
    ids=["sum", "transpose", "softmax"],
)
def test_a_kernel_with_its_own_launch_is_called_and_timed(op, source, in_torch):
    kernel, x = bif.Kernel(source, op), torch.rand(301, 1027, device="cuda")
    torch.testing.assert_close(kernel(x).squeeze(), in_torch(x), rtol=1e-4, atol=1e-6)
    table = bif.benchmark([bif.kernel(op, "f32_torch"), kernel], (1024, 1024))
    assert (table.us > 0).all() and "Measured live" in repr(table)


def test_the_card_gives_the_statuses_that_the_virtual_gpu_is_held_to():
    assert agreement.printed_on_the_card(Path(__file__).parents[1] / "virtual/statuses.cu") == "done\n"

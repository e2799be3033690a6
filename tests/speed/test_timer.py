import subprocess
import sys

import pytest
import torch

import bytes_in_flight as bif
from bytes_in_flight.speed import benchmarks
from bytes_in_flight.speed.live import sharing
from bytes_in_flight.system.errors import InputError, KernelError
from support.planted import PLANTED

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("mode", benchmarks.MODES)
def test_every_mode_gives_a_labelled_table(mode):
    table = bif.benchmark([bif.add_f32, bif.add_f32_torch], (512, 513), mode)
    assert list(table.variant) == ["f32", "f32_torch"] and (table.us > 0).all()
    assert f"Measured live on {torch.cuda.get_device_name()}" in repr(table)


def test_a_fused_half_kernel_can_race_torchs_two():
    assert len(bif.benchmark([bif.add_hardswish_f16_torch, bif.add_hardswish_f16_tuned], (512, 512))) == 2


def test_a_wrong_kernel_is_not_timed():
    *launch, _, source = PLANTED["no tail"]
    with pytest.raises(KernelError, match="element 1,000 of 1,003 is wrong"):
        bif.benchmark(bif.Kernel(source, *launch), 1003)


def test_work_that_waits_for_the_gpu_is_refused():
    x = torch.ones(4, device="cuda")
    with pytest.raises(KernelError, match="waits for the GPU"):
        bif.measure({"waits": lambda: x.sum().item()})


def test_a_shape_that_does_not_fit_says_so():
    with pytest.raises(InputError, match="does not fit"):
        bif.benchmark(bif.add_f32, (2**20, 2**20))


def test_another_process_on_the_gpu_is_noticed():
    script = "import torch; torch.ones(1, device='cuda'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        try:
            if not sharing.other_processes():
                pytest.skip("NVML does not list this machine's processes")
            with pytest.warns(sharing.SharedGpuWarning):
                bif.benchmark(bif.add_f32, 1024)
        finally:
            other.kill()

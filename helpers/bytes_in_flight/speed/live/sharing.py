"""Notice other processes on the GPU. A class often shares one, and their work lands in our timings."""

import warnings

import pynvml

from ...system.language import tr


class SharedGpuWarning(UserWarning):
    pass


def driver_version() -> str:
    try:
        pynvml.nvmlInit()
        return str(pynvml.nvmlSystemGetDriverVersion())
    except pynvml.NVMLError:
        return "unknown"


def _own_uuid() -> str:
    import torch

    torch.cuda.synchronize()  # Makes this process's context, so that it is among those counted.
    return f"GPU-{torch.cuda.get_device_properties(torch.cuda.current_device()).uuid}"


def other_processes() -> int:
    """How many other processes have the GPU open. They are counted, since process ids differ inside a container."""
    try:
        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByUUID(_own_uuid())
        return max(0, len(pynvml.nvmlDeviceGetComputeRunningProcesses(handle)) - 1)
    except pynvml.NVMLError:  # WSL2 and some containers do not answer.
        return 0


def warn_if_shared() -> None:
    if others := other_processes():
        warnings.warn(
            tr(
                "{others} other process(es) have this GPU open, and timings are wrong while one is busy. An idle "
                "notebook does no harm. `nvidia-smi` lists them; bif.setup(replay='H100') needs no GPU.",
                others=others,
            ),
            SharedGpuWarning,
            stacklevel=1,
        )

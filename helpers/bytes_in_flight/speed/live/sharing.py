"""Notice and make room for other processes on the GPU. A class often shares one, and their work spoils timings."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import pynvml

from ...system.importing import when_imported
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


def leave_the_gpu() -> None:
    """Finish this process's work, and hand back the memory that torch has kept for reuse."""
    import torch

    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
        torch.cuda.empty_cache()


def pause_while_compiling(pause: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
    """Put each compile of torch.compile's or Triton's in a `pause()` of its own. Their autotuning stays outside."""

    @contextlib.contextmanager
    def paused() -> Iterator[None]:
        with pause():
            yield

    def in_dynamo(dynamo: Any) -> None:
        # Dynamo's own callbacks mark each compile, forward or backward, but torch._dynamo.reset() would remove ours.
        around_a_compile = dynamo.callback_handler.install_callbacks

        @contextlib.contextmanager
        def paused_compile(*arguments: Any) -> Iterator[None]:
            with paused(), around_a_compile(*arguments):
                yield

        dynamo.callback_handler.install_callbacks = paused_compile

    def in_triton(triton: Any) -> None:
        """Inductor's autotuning compiles many kernels in a function's first run, after Dynamo has finished."""
        triton.compile = triton.compiler.compile = paused()(triton.compile)

    when_imported("torch._dynamo", in_dynamo)
    when_imported("triton", in_triton)


def autotune_with_our_timer(benchmarking: Any) -> None:
    """Replace the timer in Inductor's module `benchmarking`. Ours queues the work first, and both answer in ms.

    Inductor's counts the time in which the GPU waits for Python. Beside busy compilers it gave 30 µs for kernels that
    take 4, and so chose their settings by chance.
    """
    from .timer import timer

    benchmarking.benchmarker.benchmark_gpu = lambda launch, **_: timer().quickly(launch) / 1000

"""Ask NVIDIA's driver about the GPU. Standard library only, so it works before anything is installed."""

import ctypes
import functools

from .language import tr

# Values of CUdevice_attribute in cuda.h.
ATTRIBUTES = {
    "sms": 16,
    "memory_khz": 36,
    "bus_bits": 37,
    "l2_bytes": 38,
    "threads_per_sm": 39,
    "major": 75,
    "minor": 76,
    "blocks_per_sm": 106,
    "clock_khz": 13,
}
_NOT_FAILURES = (0, 34, 100)  # From cuInit: success, the toolkit's stub library, no device.


@functools.cache
def _library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def _integer(function: str, *arguments: int) -> int:
    library, value = _library(), ctypes.c_int()
    if library is None or getattr(library, function)(ctypes.byref(value), *arguments) != 0:
        return 0
    return value.value


def cuda_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, or None with no driver."""
    version = _integer("cuDriverGetVersion")
    return (version // 1000, version % 1000 // 10) if version else None


def too_old_for(cuda_major: int, user: str = "torch") -> str:
    """What to do if the driver cannot run what `user` builds for this CUDA, or "" if all is well."""
    supported = cuda_version()
    if supported is None or supported[0] >= cuda_major:
        return ""
    return tr(
        "The NVIDIA driver supports CUDA {major}.{minor}, but {user} needs CUDA {needed}. "
        'Update the driver (CUDA 13 needs 580 or later). If you cannot, see "An old driver or card" in '
        "docs/troubleshooting.md.",
        major=supported[0],
        minor=supported[1],
        user=user,
        needed=cuda_major,
    )


@functools.cache
def gpu_count() -> int:
    library = _library()
    return _integer("cuDeviceGetCount") if library is not None and library.cuInit(0) == 0 else 0


def failure() -> str:
    """What to do if the driver is installed but does not start, or "" if that is not so."""
    library = _library()
    status = library.cuInit(0) if library is not None else 0
    if status in _NOT_FAILURES:
        return ""
    return tr(
        "The NVIDIA driver does not start: {reason}. Check `nvidia-smi`, and reboot after an update.",
        reason=error_text(status),
    )


def attribute(name: str, device: int = 0) -> int:
    return _integer("cuDeviceGetAttribute", ATTRIBUTES[name], device) if gpu_count() else 0


def architecture(device: int = 0) -> int:
    """The compute capability as one number: 90 for 9.0."""
    return 10 * attribute("major", device) + attribute("minor", device)


def gpu_name(device: int = 0) -> str:
    library, name = _library(), ctypes.create_string_buffer(256)
    if library is not None and gpu_count():
        library.cuDeviceGetName(name, len(name), device)
    return name.value.decode()


def error_text(code: int) -> str:
    """The driver's words for a status code. The runtime's codes have the same numbers."""
    library, text = _library(), ctypes.c_char_p()
    if library is not None:
        library.cuGetErrorString(code, ctypes.byref(text))
    return (
        tr("{reason} (CUDA error {code})", reason=text.value.decode(), code=code)
        if text.value
        else tr("CUDA error {code}", code=code)
    )

"""Whether the card in this machine can run what is built here. One that cannot is treated as no card at all."""

import sys
import warnings

from . import driver, toolchain
from .errors import MachineError
from .language import later, listed, tr

NO_GPU = later("No NVIDIA GPU was found.")


def current() -> int:
    """The device that torch has selected, without importing or starting it."""
    torch = sys.modules.get("torch")
    return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else 0


def _described(device: int) -> str:
    return f"{driver.gpu_name(device)} (sm_{driver.architecture(device)})"


def obstacle(device: int = 0) -> str | None:
    """Why this card cannot run what nvcc builds, in one line, or None if it can. It does not import torch."""
    if not driver.gpu_count():
        return driver.failure() or tr(NO_GPU)
    card, arch = _described(device), driver.architecture(device)
    try:
        nvcc, known = toolchain.toolkit().version, toolchain.architectures()
    except MachineError as error:
        return tr("There is a GPU, but kernels cannot be built for it. {error}", error=error)
    if arch < known[0]:
        return tr(
            "Your {card} is too old for nvcc {major}.{minor}, which no longer knows sm_{arch}. "
            'To use it, see "An old driver or card" in docs/troubleshooting.md.',
            card=card,
            major=nvcc[0],
            minor=nvcc[1],
            arch=arch,
        )
    if too_old := driver.too_old_for(nvcc[0], "nvcc"):
        return too_old
    if arch not in known and (driver.cuda_version() or nvcc) < nvcc:
        return tr(
            "nvcc {major}.{minor} has only PTX for your {card}, and the driver is too old to compile that. "
            "Update the driver.",
            major=nvcc[0],
            minor=nvcc[1],
            card=card,
        )
    return None


def _runs(target: str, arch: int) -> bool:
    """Machine code (sm_80) runs on later cards of its own generation, and PTX (compute_80) on all later ones."""
    number = toolchain.architecture_of(target)
    return number <= arch and (target.startswith("compute") or number // 10 == arch // 10)


def _refused(error: Exception) -> str:
    said = str(error).strip().partition("\n")[0][:200]
    return tr("There is a GPU, but torch cannot use it ({said}). Restart Python, and check `nvidia-smi`.", said=said)


def torch_obstacle(device: int = 0) -> str | None:
    """Why torch cannot run its own kernels on this card, in one line, or None if it can."""
    version, cuda = toolchain.torch_versions()
    if cuda is None:
        return tr(
            "There is a GPU, but this torch is not built for CUDA. Run `make lab TORCH=cuda`, or run "
            "`pip uninstall torch` and install this package with its [cuda] extra."
        )
    if too_old := driver.too_old_for(cuda[0]):
        return too_old
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch's warnings say the same, at length.
        try:
            import torch

            targets = torch.cuda.get_arch_list()
            if targets and not any(_runs(target, driver.architecture(device)) for target in targets):
                return tr(
                    "torch {version} has no code for your {card}, only for {targets}. "
                    "To use the card, install a build of torch that has.",
                    version=version,
                    card=_described(device),
                    targets=listed(targets),
                )
            torch.cuda.init()
        except (ImportError, OSError, RuntimeError) as error:
            return _refused(error)
    return None


def failed_launch(device: int = 0) -> str | None:
    """Run one of torch's kernels, and say why if that fails. From here on, this process has the card open."""
    import torch

    try:
        torch.ones(1, device=f"cuda:{device}").item()
    except RuntimeError as error:
        return _refused(error)
    return None

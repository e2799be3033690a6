"""Stand-ins for what a CPU-only torch lacks, so that load_inline builds and loads CUDA code with it.

Such a torch has none of the CUDA libraries. With the stand-ins, an extension behaves as it does under a CUDA torch
with no GPU: it builds and loads, and a call that needs the GPU raises an error. The stand-ins for headers are in
kernels/compat/cpu_torch.
"""

import ctypes
from pathlib import Path

from ...system import toolchain, workspace
from .. import tools

_HERE = Path(__file__).parent
# How the mangled names of the functions and methods in c10::cuda and at::cuda begin.
_CUDA_NAMESPACES = ("_ZN3c104cuda", "_ZNK3c104cuda", "_ZN2at4cuda", "_ZNK2at4cuda")


def library_folder() -> Path:
    """A folder in which `-lc10_cuda` and `-ltorch_cuda` work, and add nothing."""
    return workspace.alias_folder(_HERE / "empty.ld", ["libc10_cuda.so", "libtorch_cuda.so"])


def load_dependencies(library: Path) -> None:
    """Load what a CUDA torch would have loaded for this library: the CUDA runtime, and torch's CUDA functions.

    The functions' names are read from the library, because they differ from one release of torch to the next.
    """
    if runtime := toolchain.toolkit().runtime_folder():
        ctypes.CDLL(str(runtime / "libcudart.so"))
    nm = toolchain.ask(toolchain.host_compiler(), "-print-prog-name=nm").strip()
    undefined = toolchain.ask(nm, "--dynamic", "--undefined-only", str(library)).split()
    if aliases := [f"-Wl,--defsym={name}=bif_no_cuda" for name in undefined if name.startswith(_CUDA_NAMESPACES)]:
        stand_in = tools.build_part(_HERE / "no_cuda.cpp", ["-shared", *aliases], "no_cuda.so")
        ctypes.CDLL(str(stand_in), ctypes.RTLD_GLOBAL)

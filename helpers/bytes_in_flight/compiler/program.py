"""A piece of CUDA source that is built when first needed."""

import contextlib
import ctypes
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..system import card, driver, files, toolchain
from ..system.errors import BuildError, InputError, KernelError, NeedsGPU
from ..system.language import tr
from . import inline, machine_code
from .parse import typos
from .parse.source import Source, digest, fingerprint

FALLBACK_ARCH = 90  # With no GPU, compile for the cards that the shipped recordings come from.
_TURING = 75  # Not every lesson compiles for an older card, so one is compiled for only where it will run the code.
PRELUDE = "#include <cuda_fp16.h>\n#include <cstdint>\n"


def current_arch() -> int:
    """The current card's architecture. A card that cannot run the build counts as none."""
    device = card.current()
    arch = driver.architecture(device)
    if card.obstacle(device) or (arch < _TURING and card.torch_obstacle(device)):
        return FALLBACK_ARCH
    return arch


def raise_for(status: int, name: str) -> None:
    if status:
        raise KernelError(
            tr(
                "{name} could not be launched: {reason}. If an earlier kernel crashed, restart Python; `bif.check` "
                "tries a kernel safely.",
                name=name,
                reason=driver.error_text(status),
            )
        )


class Program:
    """CUDA source with extern "C" functions that launch kernels.

    `source` is the text, or the Path of a file, looked for in this folder and then under `kernels/`.
    """

    def __init__(self, source: str | Path | Source) -> None:
        if isinstance(source, Path):
            shipped = files.KERNELS / source
            source = Source.read(shipped if shipped.is_file() and not source.exists() else source)
        elif isinstance(source, str):
            source = Source(source, folder=Path.cwd())
        self.source = source
        self.name = Path(source.name).stem

    @property
    def signature(self) -> str:
        """The parameters that the kernel should have, for error messages."""
        return ""

    def code(self) -> str:
        """Everything that the compiler sees. Headers are read afresh, so an edit to one counts."""
        return PRELUDE + self.source.flattened()

    @property
    def fingerprint(self) -> str:
        return digest(fingerprint(self.code()), inline.NVCC_FLAGS)

    def typo(self) -> BuildError | None:
        return typos.find(self.source)

    @contextlib.contextmanager
    def typos_explained(self) -> Iterator[None]:
        try:
            yield
        except BuildError as error:
            raise self.typo() or error from None

    def build(self, arch: int | None = None) -> ctypes.CDLL:
        """Compile through load_inline, or load the cached result."""
        with self.typos_explained():
            return inline.load_library(self.code(), arch or current_arch(), self.source.label, self.signature)

    def machine_code(self, arch: int | None = None) -> machine_code.MachineCode:
        arch = arch or toolchain.nearest_architecture(current_arch())
        with self.typos_explained():
            return machine_code.disassemble(self.code(), arch, self.source.label, self.signature)

    def function(self, name: str) -> Any:
        """A Python function for `extern "C" int name(..., cudaStream_t)`, which returns a CUDA status.

        Tensors are passed as pointers and numbers as int64_t. torch's current stream is added last.
        """
        import torch

        try:
            entry = getattr(self.build(), name)
        except AttributeError:
            raise InputError(
                tr('{file} has no extern "C" function named {name}.', file=self.source.name, name=name)
            ) from None

        def call(*arguments: Any) -> None:
            if not torch.cuda.is_available():
                raise NeedsGPU(tr("Running {name} needs a GPU.", name=name))
            if any(isinstance(x, torch.Tensor) and not x.is_cuda for x in arguments):
                raise InputError(tr("{name} was given a tensor that is not on the GPU. Call .cuda() on it.", name=name))
            values = [x.data_ptr() if isinstance(x, torch.Tensor) else x for x in arguments]
            stream = torch._C._cuda_getCurrentRawStream(torch.cuda.current_device())
            raise_for(entry(*map(ctypes.c_int64, values), ctypes.c_void_p(stream)), name)

        return call

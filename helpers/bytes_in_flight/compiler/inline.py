"""Build through torch's load_inline, in a private folder, and keep the result in the cache."""

import ctypes
import importlib.util
import subprocess
import sys
import sysconfig
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from ..system import cache, resources, toolchain, workspace
from ..system.child import Outcome
from ..system.errors import MissingTool
from ..system.language import tr
from . import blame, cpu_torch, tools, torch_builder
from .parse.source import digest, fingerprint

_libraries: dict[str, ctypes.CDLL] = {}


@dataclass(frozen=True)
class Job:
    """One call of load_inline."""

    cuda: str
    cpp: str  # A Python binding, or "" for a library whose entry points are extern "C".
    arch: int
    label: str = ""  # The author's file, and the form that its kernel should have, for error messages.
    signature: str = ""
    flags: tuple[str, ...] = ()

    @property
    def nvcc_flags(self) -> list[str]:
        flags = ["-O3", *tools.NVCC_FLAGS, *self.flags, toolchain.target_flag(self.arch)]
        if "clang" not in toolchain.version_of(toolchain.host_compiler()):
            # g++ makes a template's static one variable for the whole process. Each library must have its own.
            flags.append("-Xcompiler=-fno-gnu-unique")
        return flags

    @property
    def key(self) -> str:
        versions = tools.versions(), toolchain.torch_versions(), self.cpp and sysconfig.get_config_var("SOABI")
        return digest(fingerprint(self.cuda), fingerprint(self.cpp), self.nvcc_flags, versions)

    def run(self, folder: Path) -> tuple[Path, Outcome]:
        """Build in this folder. Return where the library should be, and how the build ended."""
        builder = torch_builder.prepare()
        if str(toolchain.torch_versions()[0]).startswith("2.8."):  # It adds a target of its own to ours.
            torch_builder.pin_architecture(self.arch)
        name = f"bif_{uuid.uuid4().hex[:12]}"  # torch remembers names, and would skip a retry under an old one.
        try:
            with resources.shortages_explained(), torch_builder.supervised() as outcomes:
                builder.load_inline(
                    name,
                    cpp_sources=self.cpp,
                    cuda_sources=self.cuda,
                    extra_cflags=["-O2"],
                    extra_cuda_cflags=self.nvcc_flags,
                    build_directory=str(folder),
                    is_python_module=bool(self.cpp),
                    no_implicit_headers=True,
                )
            outcome = outcomes[-1]
        except torch_builder.Failed as failure:
            outcome = failure.outcome
        except (ImportError, OSError) as error:
            outcome = Outcome(1, tr("The library does not load: {error}", error=error.__cause__ or error), None)
        except (RuntimeError, ValueError, subprocess.SubprocessError) as error:  # From torch's look at the tools.
            outcome = Outcome(1, str(error), None)
        return folder / f"{name}.so", outcome


def _build_known_good(arch: int, folder: Path) -> Path:
    _, outcome = Job(blame.KNOWN_GOOD, "", arch).run(folder)
    if outcome.status:
        raise blame.broken_toolchain(outcome, folder)
    (folder / "passed").touch()
    return folder / "passed"


def require_working(arch: int) -> None:
    """Raise MachineError unless these tools have built a kernel, which is tried now if they never have."""
    torch_builder.prepare()
    key = digest("known good", Job(blame.KNOWN_GOOD, "", arch).key)
    cache.find_or_make(key, lambda folder: _build_known_good(arch, folder))


def _built(job: Job, keep: Callable[[Path, str], None] | None = None) -> Path:
    """The job's library, from the cache or from a new build, ready to be loaded."""

    def try_known_good() -> None:
        with workspace.scratch() as folder:
            _build_known_good(job.arch, folder)

    def make(folder: Path) -> Path:
        library, outcome = job.run(folder)
        if outcome.status:
            raise blame.for_failure(outcome, folder, job.label, job.signature, try_known_good)
        if keep:
            keep(folder, outcome.log)
        return library

    library = cache.find_or_make(job.key, make)
    if toolchain.torch_is_cpu_only():
        cpu_torch.load_dependencies(library)
    return library


def _does_not_load(error: Exception) -> MissingTool:
    return MissingTool(
        resources.with_limits(tr("The built kernel does not load: {error}. Run `bif doctor`.", error=error))
    )


def load_library(job: Job, keep: Callable[[Path, str], None]) -> ctypes.CDLL:
    """The job's shared library. After a new build, `keep` gets its folder and its log, to save what else it made."""
    if job.key not in _libraries:
        toolchain.require_load_inline()
        torch_builder.import_module("torch")  # It loads the libraries that this one links to.
        path = _built(job, keep)
        try:
            _libraries[job.key] = ctypes.CDLL(str(path))
        except OSError as error:
            raise _does_not_load(error) from None
    return _libraries[job.key]


def load_module(cuda: str, cpp: str, arch: int, label: str) -> ModuleType:
    """The Python extension for CUDA source and the C++ that binds it."""
    toolchain.require_python_headers()
    path = _built(Job(cuda, cpp, arch, label))
    name = path.name.split(".")[1]
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        try:
            sys.modules[name] = importlib.util.module_from_spec(spec)
        except ImportError as error:
            raise _does_not_load(error) from None
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]

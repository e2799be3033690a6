"""Build through torch's load_inline, in a private folder, and keep the result in the cache."""

import ctypes
import functools
import importlib.util
import subprocess
import sys
import sysconfig
import uuid
from pathlib import Path
from types import ModuleType

from ..system import cache, resources, toolchain, workspace
from ..system.child import Outcome
from ..system.errors import MissingTool
from ..system.language import tr
from . import blame, torch_builder
from .parse.source import digest, fingerprint

# torch switches the half and bfloat16 operators off; kernels written for plain nvcc expect them.
NVCC_FLAGS = [
    "-O3",
    "-std=c++20",
    "--expt-relaxed-constexpr",
    "-U__CUDA_NO_HALF_OPERATORS__",
    "-U__CUDA_NO_HALF_CONVERSIONS__",
    "-U__CUDA_NO_HALF2_OPERATORS__",
    "-U__CUDA_NO_BFLOAT16_CONVERSIONS__",
]
_libraries: dict[str, ctypes.CDLL] = {}


def _host_flags() -> list[str]:
    """g++ makes a template's static one variable for the whole process. Each library must have its own."""
    return [] if "clang" in toolchain.version_of(toolchain.host_compiler()) else ["-Xcompiler=-fno-gnu-unique"]


def _key(arch: int, *parts: str) -> str:
    versions = toolchain.toolkit().version, toolchain.torch_versions(), toolchain.version_of(toolchain.host_compiler())
    return digest(*parts, toolchain.target_flag(arch), NVCC_FLAGS, _host_flags(), versions)


def _load_inline(folder: Path, cuda: str, cpp: str, arch: int) -> Path | Outcome:
    """The library, or how its build failed."""
    builder = torch_builder.prepare()
    if str(toolchain.torch_versions()[0]).startswith("2.8."):  # It adds a target of its own to ours.
        torch_builder.pin_architecture(arch)
    name = f"bif_{uuid.uuid4().hex[:12]}"  # torch remembers names, and would skip a retry under an old one.
    try:
        with resources.shortages_explained(), torch_builder.supervised():
            builder.load_inline(
                name,
                cpp_sources=cpp,
                cuda_sources=cuda,
                extra_cflags=["-O2"],
                extra_cuda_cflags=[*NVCC_FLAGS, *_host_flags(), toolchain.target_flag(arch)],
                build_directory=str(folder),
                is_python_module=bool(cpp),
                no_implicit_headers=True,
            )
    except torch_builder.Failed as failure:
        return failure.outcome
    except (ImportError, OSError) as error:
        return Outcome(1, tr("The library does not load: {error}", error=error.__cause__ or error), None)
    except (RuntimeError, ValueError, subprocess.SubprocessError) as error:  # From torch's look at the tools.
        return Outcome(1, str(error), None)
    return folder / f"{name}.so"


def _build_known_good(key: str, arch: int) -> None:
    with workspace.scratch() as folder:
        built = _load_inline(folder, blame.KNOWN_GOOD, "", arch)
        if isinstance(built, Outcome):
            raise blame.broken_toolchain(built, folder)
        (folder / "passed").touch()
        cache.store(key, folder / "passed")


def require_working(arch: int) -> None:
    """Raise MachineError unless these tools have built a kernel, which is tried now if they never have."""
    torch_builder.prepare()
    key = _key(arch, "known good")
    if not cache.find(key):
        _build_known_good(key, arch)


def _build(key: str, cuda: str, cpp: str, arch: int, label: str, signature: str = "") -> Path:
    with workspace.scratch() as folder:
        built = _load_inline(folder, cuda, cpp, arch)
        if isinstance(built, Outcome):
            known_good = functools.partial(_build_known_good, _key(arch, "known good"), arch)
            raise blame.for_failure(built, folder, label, signature, known_good)
        return cache.store(key, built)


def _does_not_load(error: Exception) -> MissingTool:
    return MissingTool(
        resources.with_limits(tr("The built kernel does not load: {error}. Run `bif doctor`.", error=error))
    )


def load_library(code: str, arch: int, label: str, signature: str = "") -> ctypes.CDLL:
    """The shared library for flattened CUDA source whose entry points are extern "C"."""
    key = _key(arch, fingerprint(code))
    if key not in _libraries:
        toolchain.require_load_inline()
        torch_builder.import_module("torch")  # It loads the CUDA runtime that the library links to.
        path = cache.find(key) or _build(key, code, "", arch, label, signature)
        try:
            _libraries[key] = ctypes.CDLL(str(path))
        except OSError as error:
            raise _does_not_load(error) from None
    return _libraries[key]


def load_module(cuda: str, cpp: str, arch: int, label: str) -> ModuleType:
    """The Python extension for CUDA source and the C++ that binds it."""
    toolchain.require_python_headers()
    key = _key(arch, fingerprint(cuda), fingerprint(cpp), sysconfig.get_config_var("SOABI"))
    path = cache.find(key) or _build(key, cuda, cpp, arch, label)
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

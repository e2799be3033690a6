"""Fit torch's extension builder to this machine: its tools, its flags, and a watch over its compilers."""

import contextlib
import importlib
import logging
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

from ..system import child, resources, toolchain, workspace
from ..system.errors import MissingTool
from ..system.language import tr

# Enough for source that includes all of torch's headers, on a slow machine.
_BUILD_SECONDS = 900
_BUILD_MEMORY_MB = 12_000
_preparing = threading.Lock()
_originals: dict[str, Any] = {}
_outcomes: ContextVar[list[child.Outcome] | None] = ContextVar("outcomes", default=None)

# Importing cpp_extension with no GPU logs a warning, though building needs none.
logging.getLogger("torch.utils.cpp_extension").addFilter(
    lambda record: "No CUDA runtime is found" not in str(record.msg)
)


class Failed(Exception):
    """A supervised build's compilers did not succeed."""

    def __init__(self, outcome: child.Outcome) -> None:
        self.outcome = outcome


@contextlib.contextmanager
def supervised() -> Iterator[list[child.Outcome]]:
    """Builds in here run under `child.run`: they have limits, stop on Ctrl-C, and need no room outside their folder.

    It gives a list, to which each build's outcome is added.
    """
    outcomes: list[child.Outcome] = []
    token = _outcomes.set(outcomes)
    try:
        yield outcomes
    finally:
        _outcomes.reset(token)


def _run_ninja(original: Callable[..., None], build_directory: str, *arguments: Any, **options: Any) -> None:
    if (outcomes := _outcomes.get()) is None:
        original(build_directory, *arguments, **options)
        return
    command = [toolchain.require_program("ninja"), "-v"]
    if os.environ.get("MAX_JOBS", "").isdecimal():  # As torch does.
        command += ["-j", os.environ["MAX_JOBS"]]
    outcome = child.run(command, Path(build_directory), _BUILD_SECONDS, _BUILD_MEMORY_MB)
    if outcome.status:
        raise Failed(outcome)
    outcomes.append(outcome)


def import_module(name: str) -> Any:
    """torch maps gigabytes of libraries, so its import is the first thing to fail under a memory limit."""
    try:
        with resources.shortages_explained():
            return importlib.import_module(name)
    except (ImportError, OSError, ValueError) as error:
        said = str(error).strip().partition("\n")[0][:200]
        message = tr(
            "This needs torch, which does not load ({said}). Allow it more memory, or reinstall it.", said=said
        )
        raise MissingTool(resources.with_limits(message)) from None


def _put_first(variable: str, folder: Path) -> None:
    others = [entry for entry in os.environ.get(variable, "").split(os.pathsep) if entry not in ("", str(folder))]
    os.environ[variable] = os.pathsep.join([str(folder), *others])


def prepare() -> Any:
    """Point the builder at the toolchain that was found, and return it. A plain load_inline call then works too."""
    with _preparing:
        toolchain.require_load_inline()
        import_module("torch")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "CUDA initialization")  # The import looks for a card, needlessly.
            builder = import_module("torch.utils.cpp_extension")
        kit = toolchain.toolkit()
        _put_first("PATH", workspace.alias_folder(Path(toolchain.require_program("ninja")), ["ninja"]))
        if runtime := kit.runtime_folder():
            _put_first("LIBRARY_PATH", runtime)
        header = kit.find("include/cuda_runtime.h")
        if header and header.parent.parent != kit.plain_home:  # conda keeps it where torch does not look.
            _put_first("CPLUS_INCLUDE_PATH", header.parent)
        # torch reads these once, at import, and writes some of them into shell commands unquoted.
        torch_folder = workspace.plain_link(toolchain.package_folder("torch")[0])
        builder.CUDA_HOME = str(kit.plain_home)
        builder._TORCH_PATH = str(torch_folder)
        builder.TORCH_LIB_PATH = str(torch_folder / "lib")
        builder.get_cxx_compiler = toolchain.plain_host_compiler  # Its own choice, `c++`, may be another or none.
        builder.COMMON_NVCC_FLAGS = [
            *_originals.setdefault("flags", builder.COMMON_NVCC_FLAGS),
            *toolchain.machine_flags(),
        ]
        builder._run_ninja_build = partial(_run_ninja, _originals.setdefault("ninja", builder._run_ninja_build))
        return builder


def pin_architecture(arch: int) -> None:
    """For the builds in which torch chooses the target. Its own guess fails with no GPU, or follows a stale list."""
    arch = toolchain.nearest_architecture(arch)
    os.environ["TORCH_CUDA_ARCH_LIST"] = f"{arch // 10}.{arch % 10}+PTX"

"""Find nvcc, the host compiler and the other build tools, without importing torch."""

import functools
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from . import files, resources, workspace
from .errors import MissingTool
from .language import later, listed, sentences, tr

INSTALL_CUDA = later("On Linux, run `make setup`, or install this package with its [cuda] extra.")
_ANSWER_SECONDS = 60


@dataclass(frozen=True)
class Toolkit:
    home: Path
    version: tuple[int, int]

    @property
    def plain_home(self) -> Path:
        return workspace.plain_link(self.home)

    @property
    def nvcc(self) -> str:
        return str(self.plain_home / "bin" / "nvcc")

    def find(self, pattern: str) -> Path | None:
        home = self.plain_home
        roots = [home, *sorted(home.glob("targets/*"))]
        return next((path for root in roots for path in sorted(root.glob(pattern))), None)

    @property
    def include_flags(self) -> list[str]:
        """For the host compiler; nvcc knows these folders by itself."""
        header = self.find("include/cuda_fp16.h")
        if header is None or header.parent == Path("/usr/include"):
            return []
        return ["-isystem", str(header.parent), "-isystem", str(header.parent / "cccl")]

    def runtime_folder(self) -> Path | None:
        """A folder in which `-lcudart` works. NVIDIA's wheel has libcudart.so.13 but no libcudart.so."""
        library = self.find(f"lib*/libcudart.so.{self.version[0]}")
        return workspace.alias_folder(library, ["libcudart.so", library.name]) if library else None


def package_folder(name: str) -> list[Path]:
    spec = importlib.util.find_spec(name)
    return [Path(place) for place in spec.submodule_search_locations or []] if spec else []


@functools.cache
def torch_versions() -> tuple[str | None, tuple[int, int] | None]:
    """torch's version and the CUDA that it was built for. Reading them saves a slow import."""
    for folder in package_folder("torch"):
        text = (folder / "version.py").read_text()
        version = re.search(r"^__version__ = '(.+)'", text, re.M)
        cuda = re.search(r"^cuda\b.*= '(\d+)\.(\d+)", text, re.M)
        return version[1] if version else None, (int(cuda[1]), int(cuda[2])) if cuda else None
    return None, None


def _candidates() -> Iterator[Path]:
    if chosen := os.environ.get("BIF_CUDA_HOME"):
        yield Path(chosen) / "bin" / "nvcc"
        return
    for folder in package_folder("nvidia"):
        yield from sorted(folder.glob("cu*/bin/nvcc"), reverse=True)
    if home := os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH"):
        yield Path(home) / "bin" / "nvcc"
    if on_path := shutil.which("nvcc"):
        yield Path(on_path)
    yield Path("/usr/local/cuda/bin/nvcc")


def ask(program: str | Path, *options: str) -> str:
    """All that a tool prints for a question that takes it no time."""
    try:
        with resources.shortages_explained():
            run = subprocess.run(
                [program, *options], stdin=subprocess.DEVNULL, capture_output=True, timeout=_ANSWER_SECONDS
            )
    except subprocess.TimeoutExpired:
        raise resources.fault(
            tr("{program} does not answer. Try again when less is running.", program=program)
        ) from None
    except OSError as error:
        return str(error)
    return (run.stdout + run.stderr).decode(errors="replace")


def _inspect(nvcc: Path) -> Toolkit | None:
    said = ask(nvcc, "--version")
    release = re.search(r"release (\d+)\.(\d+)", said)
    if not release:
        return None
    folder = nvcc.resolve().parent
    if not (folder / "nvcc.profile").exists():  # A wrapper script: let the real nvcc say where it lives.
        plan = ask(nvcc, "--dryrun", "-E", "x.cu")
        if here := re.search(r"_HERE_=(.+)", plan):
            folder = Path(here[1])
    return Toolkit(folder.parent, (int(release[1]), int(release[2])))


@functools.cache
def toolkit() -> Toolkit:
    """The first toolkit whose major version is torch's, or else the first there is."""
    wanted = torch_versions()[1]
    others = []
    for found in filter(None, map(_inspect, _candidates())):
        if wanted is None or found.version[0] == wanted[0]:
            return found
        others.append(found)
    if others:
        return others[0]
    if broken := next(filter(os.path.isfile, _candidates()), None):
        said = " ".join(ask(broken, "--version").split())[:200]
        raise MissingTool(
            resources.with_limits(
                tr("This needs nvcc, and {broken} does not run ({said}). Reinstall it.", broken=broken, said=said)
            )
        )
    if chosen := os.environ.get("BIF_CUDA_HOME"):
        raise MissingTool(
            tr("This needs nvcc, and BIF_CUDA_HOME ({chosen}) has no bin/nvcc. Unset or mend it.", chosen=chosen)
        )
    raise MissingTool(sentences(tr("This needs nvcc, the CUDA compiler, which is not installed."), tr(INSTALL_CUDA)))


def host_compiler() -> str:
    chosen = os.environ.get("CXX")
    if found := shutil.which(chosen or "g++"):
        return found
    if chosen:
        raise MissingTool(
            tr("This needs a C++ compiler, and CXX ({chosen}) is not one. Unset CXX or mend it.", chosen=chosen)
        )
    raise MissingTool(tr("This needs g++, which is not installed. On Debian or Ubuntu: sudo apt install g++"))


def plain_host_compiler() -> str:
    return str(workspace.plain_program(Path(host_compiler()).absolute()))


@functools.cache
def version_of(compiler: str) -> str:
    return ask(compiler, "--version").partition("\n")[0]


def machine_flags() -> list[str]:
    """What nvcc needs on this machine. They change no device code, so no kernel's fingerprint has them."""
    return ["-ccbin", plain_host_compiler(), f"-I{workspace.plain_link(files.KERNELS / 'compat')}"]


def nvcc_command() -> list[str]:
    return [toolkit().nvcc, *machine_flags()]


@functools.cache
def architectures() -> tuple[int, ...]:
    said = ask(toolkit().nvcc, "--list-gpu-code")
    if known := re.findall(r"sm_(\d+)", said):
        return tuple(sorted(set(map(int, known))))
    message = sentences(tr("This nvcc is too old or broken to list its targets."), tr(INSTALL_CUDA))
    raise MissingTool(resources.with_limits(message))


def nearest_architecture(arch: int) -> int:
    """`arch` if nvcc knows it, or else the newest before it, whose PTX such a card runs."""
    known = architectures()
    if arch < known[0]:
        targets = listed(f"sm_{one}" for one in known)
        raise MissingTool(
            tr(
                "This nvcc cannot compile for sm_{arch}; it knows {targets}. "
                "A GPU older than sm_75 needs a torch and an nvcc for CUDA 12.",
                arch=arch,
                targets=targets,
            )
        )
    return max(one for one in known if one <= arch)


def target_flag(arch: int) -> str:
    """Machine code for `arch`. For a GPU newer than nvcc, PTX that the driver will compile."""
    nearest = nearest_architecture(arch)
    return f"-gencode=arch=compute_{nearest},code={'sm' if nearest == arch else 'compute'}_{nearest}"


def find_program(name: str) -> str | None:
    """Look beside nvcc and this Python before PATH, which a notebook's kernel often lacks."""
    folders = [Path(sysconfig.get_path("scripts")), Path(sys.executable).parent]
    if name != "ninja":
        folders.append(toolkit().plain_home / "bin")
        folders += [bin_ for folder in package_folder("nvidia") for bin_ in folder.glob("cu*/bin")]
        folders += [folder / "backends/nvidia/bin" for folder in package_folder("triton")]
    return shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")]))


def require_program(name: str) -> str:
    if found := find_program(name):
        return found
    fix = tr("Run `pip install ninja`." if name == "ninja" else INSTALL_CUDA)
    raise MissingTool(sentences(tr("This needs {name}, which is not installed.", name=name), fix))


def require_python_headers() -> None:
    if not Path(sysconfig.get_path("include", scheme="posix_prefix"), "Python.h").exists():
        raise MissingTool(tr("This needs Python's C headers. On Debian or Ubuntu: sudo apt install python3-dev"))


def require_load_inline() -> None:
    """Raise MissingTool unless load_inline can build CUDA code here."""
    found, wanted = toolkit().version, torch_versions()[1]
    host_compiler()
    require_program("ninja")
    if wanted is None:
        raise MissingTool(tr("This needs a CUDA build of torch, and this one is CPU-only. Run `bif doctor`."))
    if found[0] != wanted[0]:
        raise MissingTool(
            tr(
                "This needs an nvcc for CUDA {wanted} to match torch, but found {major}.{minor}. "
                "Set BIF_CUDA_HOME to a CUDA {wanted} toolkit, or run `make setup`.",
                wanted=wanted[0],
                major=found[0],
                minor=found[1],
            )
        )

"""The text of a hosted lesson's first cell. It runs before the course is installed, so it imports none of it."""

import importlib
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

_COURSE = "bytes-in-flight"
_KEPT = ("torch", "ipython", "ipywidgets", "numpy", "pandas", "matplotlib")  # A new one would need a restart.
_NOT_FOR_LESSONS = ("nbclient", "nbformat")  # Only commands use these, so an old one does a lesson no harm.
_UPLOADS = {".": "", "/content": "", "/content/drive/MyDrive": "", "/kaggle/input": "**/"}
_SYSTEM_TOOLKIT = "/usr/local/cuda/bin"
_OFFLINE = ("name resolution", "resolve host", "NewConnectionError", "Failed to connect", "unreachable", "timed out")


class SetupError(Exception):
    def _render_traceback_(self) -> list[str]:
        return [f"SetupError: {self}"]


def _version(name: str) -> str:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return ""


def _pip(say: dict[str, str], *arguments: str) -> None:
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as kept:
        kept.writelines(f"{name}=={_version(name)}\n" for name in _KEPT if _version(name))
        kept.flush()
        options = ["--no-input", "--disable-pip-version-check", "--retries=2", "--constraint", kept.name]
        run = subprocess.run(
            [sys.executable, "-m", "pip", "install", *options, *arguments],
            env={**os.environ, "GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    importlib.invalidate_caches()
    if run.returncode:
        cause = say["offline" if any(sign in run.stderr for sign in _OFFLINE) else "failed"]
        raise SetupError(f"{cause}\n\n{run.stderr.strip()[-1500:]}")


def _uploaded(name: str, say: dict[str, str]) -> str:
    found = [path for top, depth in _UPLOADS.items() for path in Path(top).glob(f"{depth}*.whl") if path.name == name]
    for path in filter(zipfile.is_zipfile, found):
        return str(path.absolute())
    raise SetupError(say["partial" if found else "upload"])


def _missing_packages(say: dict[str, str]) -> list[str]:
    missing = []
    for need in map(Requirement, metadata.requires(_COURSE) or []):
        if need.name == "jupyterlab" or (need.marker and not need.marker.evaluate({"extra": ""})):
            continue
        if not (version := _version(need.name)):
            missing.append(f"{need.name}{need.specifier}")
        elif need.name not in _NOT_FOR_LESSONS and not need.specifier.contains(version, prereleases=True):
            print(say["old"].format(needed=need, version=version))
    return missing


def _release(part: str) -> str:
    return ".".join(_version(f"nvidia-{part}").split(".")[:2])


def _missing_compilers() -> list[str]:
    """The compiler's packages to install. The course prefers PyPI's nvcc to the system's, so that must be complete."""
    folders = os.pathsep.join([os.environ.get("PATH", ""), _SYSTEM_TOOLKIT])
    missing = []
    if not shutil.which("nvdisasm", path=folders) and not _release("cuda-nvdisasm"):
        missing.append("nvidia-cuda-nvdisasm==13.*")
    if _release("cuda-nvcc") or not shutil.which("nvcc", path=folders):
        release = _release("cuda-nvcc") or _release("cuda-runtime") or "13.0"
        parts = [part for part in ("cuda-nvcc", "cuda-cccl", "cuda-runtime") if not _release(part)]
        # Colab has had nvcc 13.0 with the crt headers of 13.4, and that pair compiles no launch.
        parts += [part for part in ("cuda-crt", "nvvm") if _release(part) != release]
        missing += [f"nvidia-{part}=={release}.*" for part in parts]
    return missing


def _set_up(source: str, say: dict[str, str]) -> None:
    if not _version(_COURSE):
        wanted = f"{_COURSE} @ {source}" if "://" in source else _uploaded(source, say)
        print(say["installing"].format(names=_COURSE), flush=True)
        _pip(say, "--no-deps", wanted)
    if missing := _missing_packages(say) + _missing_compilers():
        print(say["installing"].format(names=", ".join(Requirement(one).name for one in missing)), flush=True)
        _pip(say, *missing)
    print(say["ready"])

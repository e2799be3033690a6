"""Install the course into the Python that runs this, with the CPU-only or the CUDA build of torch.

The Makefile runs it in the top folder of the checkout, before anything but the standard library is installed.
"""

import argparse
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path


def _pip(*arguments: str) -> int:
    return subprocess.run([sys.executable, "-m", "pip", "--disable-pip-version-check", *arguments]).returncode


def _installed_torch() -> str | None:
    """Which build of torch is installed: "cpu", "cuda" or None."""
    try:
        return "cpu" if metadata.version("torch").endswith("+cpu") else "cuda"
    except metadata.PackageNotFoundError:
        return None


def _install_cpu_torch(index: str) -> bool:
    """Install the torch that the `cpu` extra names. It comes alone, so that nothing else is taken from that index."""
    extras = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    torch = next(requirement for requirement in extras["cpu"] if requirement.startswith("torch"))
    print(f"Installing the CPU-only torch from {index}. For a GPU, run `make lab TORCH=cuda`.", flush=True)
    return _pip("install", "--no-compile", "--no-deps", "--retries=2", "--timeout=30", "--index-url", index, torch) == 0


def install(extras: list[str], pins: list[str], cpu_index: str) -> int:
    """Install the package with these extras, and return pip's status. With no pins, take the newest versions."""
    if extras == ["cpu"] and _installed_torch() == "cuda":  # It does all that the CPU-only one does, so it stays.
        extras = ["cuda"]
    if extras == ["cpu"] and not _install_cpu_torch(cpu_index):
        print(
            "\nWARNING: The CPU-only torch could not be installed, so the CUDA build from PyPI takes its place. "
            "It also works with no GPU.\n"
            "To try again instead, press Ctrl-C now. `make lab CPU_INDEX=URL` uses a mirror.\n"
        )
        extras = ["cuda"]
    if extras == ["cpu"]:
        pins = [pin for pin in pins if not pin.startswith("torch==")]  # That pin is the CUDA build's.
        print("Installing JupyterLab, the CUDA compiler and the course.", flush=True)
    else:
        print("Installing the course with the CUDA build of torch. The first time, this downloads 3 GB.", flush=True)
        if _installed_torch() == "cpu":  # pip would count it as the same package, and keep it.
            _pip("uninstall", "--yes", "torch")
    # Compiling every module takes room and shows no progress. A learner's Python compiles only those that it imports.
    bytecode = "--no-compile" if extras in (["cpu"], ["cuda"]) else "--compile"
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as constraints:
        print(*pins, sep="\n", file=constraints, flush=True)
        versions = ["--constraint", constraints.name] if pins else ["--upgrade", "--upgrade-strategy=eager"]
        return _pip("install", bytecode, *versions, "--editable", f".[{','.join(extras)}]")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("extras", nargs="+", help="`cpu` alone, or `cuda` and any others")
    parser.add_argument("--pins", default="", help="a constraints file")
    parser.add_argument("--cpu-index", required=True, help="the package index that has the CPU-only torch")
    options = parser.parse_args()
    pins = Path(options.pins).read_text(encoding="utf-8").splitlines() if options.pins else []
    return install(options.extras, pins, options.cpu_index)


if __name__ == "__main__":
    sys.exit(main())

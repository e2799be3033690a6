"""Time the hosted lessons' first cell in look-alikes of Colab's runtimes, then check, profile and run a lesson there.

It needs micromamba and bubblewrap, and about 15 GB. docs/install.md says how the look-alikes differ from the service.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import nbformat

from bytes_in_flight.course import lessons

ROOT = Path(__file__).parents[2]
# What the course touches, as googlecolab/backend-info lists it at commit 003ff57.
PACKAGES = """
babel==2.18.0 charset-normalizer==3.4.9 ipykernel==6.17.1 ipython==7.34.0 ipywidgets==7.7.1 jupyter_client==7.4.9
lazy-loader==0.6 matplotlib==3.10.0 ml_dtypes==0.6.0 nbclient==0.10.4 nbformat==5.11.1 numpy==2.1.3 pandas==2.2.3
notebook==6.5.7 platformdirs==4.13.6 psutil==5.9.5 setuptools==80.10.2 tqdm==4.67.3 traitlets==5.7.1
"""
TOOLKIT = ["cuda-nvcc-tools", "cuda-nvcc-impl", "cuda-cudart-dev", "cuda-nvdisasm"]
# For each runtime: what comes from conda-forge, what comes from PyPI, and the version of the system's toolkit.
RUNTIMES = {
    "cpu": ("gxx=13 pytorch=2.10.0=cpu_generic*", "", None),
    "gpu": (
        "gxx=13",
        "torch==2.11.0 nvidia-ml-py==13.615.71 nvidia-cuda-nvcc==13.0.88 nvidia-nvvm==13.0.88 nvidia-cuda-cccl==13.0.85"
        " nvidia-cuda-crt==13.4.92",  # Colab's headers really are newer than its nvcc.
        "13.0",
    ),
    "gpu-cuda12": ("gxx=11", "torch==2.10.0 nvidia-ml-py==13.590.48", "12.8"),
}
# On a busy machine, this says more than the clock does.
PIP_CPU = "import os\nprint(f'pip used {os.times().children_user + os.times().children_system:.1f} s of CPU')"
TRIALS = {
    "%%cuda": """%%cuda mine --op add
__global__ void add(const float* a, const float* b, float* out, int64_t n) {
  int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a[i] + b[i];
}""",
    "check": "assert bif.check(mine).passed",
    "profile": "result = bif.profile(mine)\nassert 'Skipped' not in repr(result), result\nresult",
    "half": "assert bif.check(bif.add_f16x8).passed",
}
EXECUTE = """
import sys, nbclient, nbformat
notebook = nbformat.read(sys.argv[1], 4)
nbclient.NotebookClient(notebook, timeout=1800, allow_errors=True).execute()
nbformat.write(notebook, sys.argv[1])
"""


def said(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def build(home, conda, pypi, toolkit):
    if (home / "ready").exists():
        return
    create = ["micromamba", "create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"]
    said(*create, home / "python", "python=3.13", "pip", *conda.split())
    if toolkit:
        said(*create, home / "cuda", *(f"{name}={toolkit}" for name in TOOLKIT))
    said(home / "python/bin/python", "-m", "pip", "install", "--no-compile", *PACKAGES.split(), *pypi.split())
    (home / "ready").touch()


def inside(home, work):
    """The start of a command that sees this runtime's tools, and not this machine's nvcc or ninja."""
    command = ["bwrap", "--dev-bind", "/", "/", "--chdir", work]
    for folder in {path.resolve() for path in Path("/usr/local").glob("cuda*")}:
        command += ["--tmpfs", folder]
    for program in filter(Path.exists, (Path("/usr/bin/nvcc"), Path("/usr/bin/ninja"))):
        command += ["--ro-bind", "/dev/null", program.resolve()]
    unset = [f"--unset={name}" for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE", "CUDA_HOME", "CUDA_PATH", "CXX")]
    path = f"PATH={home}/python/bin:{home}/cuda/bin:/usr/bin:/bin"
    own = [f"BIF_CACHE={work}/cache", f"XDG_DATA_HOME={work}/data", "BIF_PROGRESS=0", "PIP_NO_CACHE_DIR=1"]
    return [*command, "env", *unset, path, *own, "PYDEVD_DISABLE_FILE_VALIDATION=1", "python"]


def seconds(cell):
    times = cell.metadata.execution
    began, ended = (datetime.fromisoformat(times[key]) for key in ("iopub.execute_input", "shell.execute_reply"))
    return (ended - began).total_seconds()


def printed(cell):
    return "".join(out.get("text") or out.get("data", {}).get("text/plain", "") for out in cell.outputs)


def execute(python, path):
    """The code cells with their outputs, and the errors."""
    said(*python, "-W", "ignore", "-c", EXECUTE, path)
    notebook = lessons.read(path)
    return [cell for cell in notebook.cells if cell.cell_type == "code"], lessons.errors(notebook)


def measure(home, wheel, options):
    """Returns what went wrong. The runtime is left as it was found."""
    work = Path(tempfile.mkdtemp(dir=home, prefix="run-"))
    python = inside(home, work)
    said(sys.executable, "-m", "bytes_in_flight", "hosted", wheel, work, "--language", options.language)
    (lesson,) = work.glob(f"{options.lesson:02}_*.ipynb")
    first, second = [cell.source for cell in lessons.read(lesson).cells if cell.cell_type == "code"][:2]
    cells = {"first cell": first, "its CPU time": PIP_CPU, "first cell again": first, "bif.setup": second, **TRIALS}
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells.values())])
    nbformat.write(notebook, work / "trial.ipynb")

    def installed():
        return set(said(*python, "-m", "pip", "list", "--format=freeze").split())

    before = installed()
    try:
        print(f"\n{home.name}, in {work}, at a load of {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores", flush=True)
        ran, faults = execute(python, work / "trial.ipynb")
        for name, cell in zip(cells, ran, strict=True):
            print(f"  {name:<18}{seconds(cell):6.1f} s  {' '.join(printed(cell).split())[:200]}", flush=True)
        ran, errors = execute(python, lesson)
        skipped = sum("Skipped." in printed(cell) for cell in ran)
        print(f"  {lesson.name}: {sum(map(seconds, ran)):.0f} s, {len(errors)} errors, {skipped} cells skipped")
    finally:
        after = installed()
        added = {line.partition("==")[0] for line in after} - {line.partition("==")[0] for line in before}
        print("  installed", *sorted(after - before), flush=True)
        if added:
            said(*python, "-m", "pip", "uninstall", "--yes", *added)
        if replaced := before - after:
            said(*python, "-m", "pip", "install", "--no-deps", *replaced)
    return [*faults, *errors, *(f"{one} was replaced" for one in replaced if not one.startswith("nvidia-cuda-crt="))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the look-alikes are built and kept")
    parser.add_argument("--runtime", choices=RUNTIMES, action="append", help="the default is all of them")
    parser.add_argument("--lesson", type=int, default=3)
    parser.add_argument("--language", default="en")
    options = parser.parse_args()
    faults = []
    with tempfile.TemporaryDirectory() as clean:
        archive = subprocess.run(["git", "archive", "HEAD"], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
        subprocess.run(["tar", "-x"], cwd=clean, input=archive, check=True)
        said(sys.executable, "-m", "build", "--wheel", "--no-isolation", clean, stderr=subprocess.STDOUT)
        (wheel,) = Path(clean).glob("dist/*.whl")
        for name in options.runtime or RUNTIMES:
            home = options.folder.resolve() / name
            build(home, *RUNTIMES[name])
            faults += [f"{name}: {fault}" for fault in measure(home, wheel, options)]
    print(*faults, sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())

"""Build a small CUDA program that measures something on this machine's GPU."""

import contextlib
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bytes_in_flight.system import toolchain, workspace


@contextlib.contextmanager
def built(text: str) -> Iterator[Path]:
    runtime = toolchain.toolkit().runtime_folder()
    libraries = ["-cudart=shared", "-cudadevrt=none", f"-L{runtime}", f"-Xlinker=-rpath={runtime}"]
    with workspace.scratch() as folder:
        (folder / "main.cu").write_text(text)
        command = [*toolchain.nvcc_command(), "-w", "-arch=native", *libraries, "main.cu", "-o", "main"]
        subprocess.run(command, cwd=folder, check=True)
        yield folder / "main"

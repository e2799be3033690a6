"""Run lesson notebooks, to record them or to refresh their stored outputs."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient

from ..system import spare_home

NOT_RECORDED = "not-recorded"  # The tag of a cell that measures nothing, or only reads other recordings.
# In this environment a notebook replays the default recording, and prints the same on every machine.
REPLAY_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "BIF_REPLAY": "", "BIF_LANGUAGE": "", "BIF_PROGRESS": "0"}
_CELL_SECONDS = 900


def absolute_python_path() -> str:
    """This process's PYTHONPATH, for a child that starts in another folder."""
    entries = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return os.pathsep.join(str(Path(entry).absolute()) for entry in entries)


def read(path: Path) -> Any:
    return nbformat.read(path, as_version=4)


def execute(path: Path, environment: Mapping[str, str], skip_tag: str = "skip-execution") -> Any:
    """Run a notebook under this interpreter, and return it with its outputs. The file is not changed."""
    return run(read(path), path.parent, environment, skip_tag)


def run(notebook: Any, folder: Path, environment: Mapping[str, str], skip_tag: str = "skip-execution") -> Any:
    # With no folders to search, "python3" is this interpreter's own ipykernel.
    manager = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    client = NotebookClient(
        notebook,
        km=manager,
        timeout=_CELL_SECONDS,
        allow_errors=True,
        record_timing=False,
        coalesce_streams=True,
        skip_cells_with_tag=skip_tag,
        extra_arguments=["--log-level=ERROR"],
        resources={"metadata": {"path": str(folder)}},
    )
    return client.execute(
        env={**os.environ, **spare_home.environment(), "PYTHONPATH": absolute_python_path(), **environment},
        cleanup_kc=True,
    )


def errors(notebook: Any) -> list[str]:
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", []))
    return [f"{output.ename}: {output.evalue}" for output in outputs if output.output_type == "error"]

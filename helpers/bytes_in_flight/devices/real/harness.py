"""Try a kernel on a real GPU, in a child process, so that no fault can harm this one's CUDA context."""

import re
import shutil
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...catalog.launch import Launch
from ...catalog.op import OUT
from ...catalog.problem import Problem
from ...compiler import call, machine_code
from ...compiler.parse.source import digest
from ...compiler.recipe import Recipe
from ...system import cache, child, toolchain, workspace
from ...system.errors import MachineError
from ...system.language import tr

# Outputs start as this. A NaN would not do: it would pass for the answer to a NaN input.
POISON = -1234.0
_RUN_SECONDS = 15
_MEMORY_MB = 4000
_GUARD_BYTES = 4096
_SPACING = 512


@dataclass(frozen=True)
class Returned:
    arrays: list[np.ndarray]  # The inputs, and then the output.
    overrun: int | None  # The array next to which a guard byte has changed.


@dataclass(frozen=True)
class Run:
    returned: list[Returned]  # For each problem, until one stopped the program.
    stage: str = ""  # "" if none did, or "TIMEOUT", "REFUSED" or "CUDA_ERROR".
    status: int = 0
    text: str = ""


def build(recipe: Recipe, arch: int) -> Path:
    code = recipe.wrapped("harness.cuh")
    command = [*machine_code.nvcc_for(code), toolchain.target_flag(arch), "-cudart=shared", "-cudadevrt=none"]
    if runtime := toolchain.toolkit().runtime_folder():
        command += [f"-L{runtime}", f"-Xlinker=-rpath={runtime}"]
    key = digest("harness", code, command, toolchain.toolkit().version)
    if found := cache.find(key):
        return found
    with workspace.scratch() as folder:
        (folder / "harness.cu").write_text(code, encoding="utf-8")
        machine_code.run_compiler(
            [*command, "harness.cu", "-o", "harness"], folder, recipe.source.label, recipe.signature
        )
        return cache.store(key, folder / "harness")


def _laid_out(recipe: Recipe, problem: Problem) -> tuple[np.ndarray, list[slice]]:
    """All of a problem's arrays between their guards, and where each is. Guards differ, so copying one shows."""
    op = recipe.op
    out = np.full(op.output.count(problem.sizes), 0 if op.starts_at_zero else POISON, op.out_dtype(recipe.dtype).numpy)
    overwritten = [
        x for x, array in zip(problem.inputs, op.arrays, strict=True) if array.name == recipe.entry.overwritten
    ]
    pieces, places, used = [], [], 0
    for position, array in enumerate([*problem.inputs, *(overwritten or [out])]):
        lead = _GUARD_BYTES + 16 + problem.offset(position) * array.itemsize  # 16-byte aligned, and no better.
        piece = np.full(-(-(lead + array.nbytes + _GUARD_BYTES) // _SPACING) * _SPACING, 0x5A - 7 * position, np.uint8)
        piece[lead : lead + array.nbytes] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        pieces.append(piece)
        places.append(slice(used + lead, used + lead + array.nbytes))
        used += len(piece)
    return np.concatenate(pieces), places


def _read_back(recipe: Recipe, before: np.ndarray, after: np.ndarray, places: Sequence[slice]) -> Returned:
    changed = before != after
    for place in places:
        changed[place] = False
    overrun = None
    if changed.any():
        at = int(changed.argmax())
        overrun = min(range(len(places)), key=lambda k: max(places[k].start - at, at - places[k].stop))
    kinds = [recipe.dtype] * recipe.op.inputs + [recipe.op.out_dtype(recipe.dtype)]
    return Returned([after[place].copy().view(kind.numpy) for place, kind in zip(places, kinds, strict=True)], overrun)


def run(program: Path, recipe: Recipe, problems: Sequence[tuple[Problem, Launch | None]]) -> Run:
    names, entry = [*(array.name for array in recipe.op.arrays), OUT], recipe.entry
    pointers = sum(1 << at for at, role in enumerate(entry.roles) if role in names)
    layouts = [_laid_out(recipe, problem) for problem, _ in problems]
    with workspace.scratch() as folder:
        with (folder / "cases").open("wb") as file:
            for (problem, launch), (data, places) in zip(problems, layouts, strict=True):
                starts = {name: place.start for name, place in zip(names, places, strict=True)}
                record = call.make(call.arguments(entry, recipe.op, problem.sizes, starts), launch)
                file.write(bytes(record) + struct.pack("2q", len(data), pointers) + data.tobytes())
        Path(shutil.copyfile(program, folder / "harness")).chmod(0o700)
        outcome = child.run([folder / "harness"], folder, _RUN_SECONDS, _MEMORY_MB, quiet=True)
        said = re.search(r"BIF_(\w+) (-?\d+) (.*)", outcome.log)
        if not (folder / "results").exists() or outcome.exceeded == "memory" or (said and said[1] == "NO_GPU"):
            raise MachineError(tr("The GPU could not be used: {log} Run `bif doctor`.", log=outcome.log.strip()[:400]))
        left = np.fromfile(folder / "results", np.uint8)
    returned: list[Returned] = []
    for data, places in layouts:
        if len(left) < len(data):
            stage = "TIMEOUT" if outcome.exceeded else said[1] if said else "CUDA_ERROR"
            status, text = (int(said[2]), said[3]) if said else (0, tr("status {status}", status=outcome.status))
            return Run(returned, stage, status, text)
        returned.append(_read_back(recipe, data, left[: len(data)], places))
        left = left[len(data) :]
    return Run(returned)

"""Ask the virtual GPU, the card and compute-sanitizer the same questions."""

import ctypes
import re
import subprocess

import numpy as np
import torch

from bytes_in_flight.catalog.op import OUT
from bytes_in_flight.checker.cases import Cases
from bytes_in_flight.checker.trials import Trials, run_on
from bytes_in_flight.compiler import call, tools
from bytes_in_flight.devices.execution import Kind, Space
from bytes_in_flight.devices.real.kernel import RealKernel
from bytes_in_flight.devices.virtual.kernel import VirtualKernel
from bytes_in_flight.system import driver, toolchain, workspace
from support import generated

# Each array is an allocation of its exact size, so that memcheck knows its bounds.
MAIN = """
#include <cstdio>
int main() {
  bif_support::Call c;
  int64_t bytes[32];
  while (fread(&c, sizeof c, 1, stdin) && fread(bytes, sizeof bytes, 1, stdin)) {
    for (int at = 0; at < 32; ++at)
      if (void* array; bytes[at] && !cudaMalloc(&array, bytes[at]))
        cudaMemset(array, 0, bytes[at]), c.values[at].whole = int64_t(array);
    if (bif_launch(&c)) puts("REFUSED");
    if (cudaDeviceSynchronize()) break;
  }
}
"""


def on_the_card(code, number, steps, words):
    cuda, module, function = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    arrays = (
        torch.from_numpy(words.view("i8")).cuda(),
        torch.zeros(len(steps), generated.THREADS, dtype=torch.int64).cuda(),
    )
    image = code.cubin if driver.architecture() == 90 else code.ptx.encode()
    assert cuda.cuModuleLoadData(ctypes.byref(module), image) == 0
    assert cuda.cuModuleGetFunction(ctypes.byref(function), module, f"k{number}".encode()) == 0
    pointers = [ctypes.c_void_p(array.data_ptr()) for array in arrays]
    arguments = (ctypes.c_void_p * 2)(*map(ctypes.addressof, pointers))
    assert cuda.cuLaunchKernel(function, *generated.LAUNCH.grid, *generated.LAUNCH.block, 0, None, arguments, None) == 0
    return arrays[1].cpu().numpy().view("u8")


def _tried(virtual):
    trials = Trials(virtual, Cases(virtual.recipe, 0, virtual.largest_size))
    trials.run_groups(["sizes", "values"])
    assert not any(
        trial.execution.halted or trial.execution.saw(Kind.LEFT_BARRIER, Kind.SPLIT_BARRIER) for trial in trials.done
    ), "This kernel is not safe on a GPU."
    return trials.done


def outputs(kernel):
    """For a right kernel: "same" if every bit agrees, or else what excuses the difference, or "different"."""
    with VirtualKernel(kernel) as virtual:
        ours = _tried(virtual)
    with RealKernel(kernel, virtual.plan) as real:
        theirs = run_on(real, [trial.case for trial in ours])
    if len(theirs) != len(ours) or not all(trial.is_right for trial in theirs):
        return "different"
    pairs = [(a.result.out, b.result.out) for a, b in zip(ours, theirs, strict=True)]
    if all(
        ((a.view(f"u{a.itemsize}") == b.view(f"u{b.itemsize}")) | (np.isnan(a) & np.isnan(b))).all() for a, b in pairs
    ):
        return "same"
    if re.search(r"\b(atom|red)\.[\w.]*add[\w.]*f(16|32|64)", virtual.compiled.ptx):
        return "order of atomics"
    return "different"


def faults(kernel):
    """What each finds, of the kinds that both look for. racecheck sees shared memory alone."""
    with VirtualKernel(kernel) as virtual:
        trials = [t for t in _tried(virtual) if t.case.group == "sizes" and not t.case.is_optional and t.case.n < 9000]
    ours, given = set(), b""
    for trial in trials:
        ours |= {fault.kind for fault in trial.execution.faults}
        ours |= {"access" for _ in trial.execution.saw(Kind.OUT_OF_BOUNDS, Kind.MISALIGNED)}
        ours |= {"race" for race in trial.execution.saw(Kind.RACE) if race.place.space == Space.SHARED}
        sizes = {array.name: x.nbytes for array, x in zip(kernel.op.arrays, trial.case.inputs, strict=True)}
        sizes[OUT] = trial.result.out.nbytes
        values = call.arguments(kernel.entry, kernel.op, trial.case.sizes, sizes)
        given += bytes(call.make(values, virtual.launch_for(trial.case.sizes)))
        given += np.array([sizes.get(role, 0) for role in (*kernel.entry.roles, *[""] * 32)][:32]).tobytes()
    with workspace.scratch() as folder:
        (folder / "main.cu").write_text(kernel.code() + MAIN)
        command = [*tools.nvcc_for(kernel.code()), toolchain.target_flag(driver.architecture()), "main.cu"]
        tools.run([*command, "-o", "main"], folder, "main.cu")
        said = ""
        for tool in ("memcheck", "racecheck"):
            command = ["compute-sanitizer", f"--tool={tool}", folder / "main"]
            said += subprocess.run(command, input=given, capture_output=True, timeout=300).stdout.decode()
    assert "ERROR SUMMARY" in said and "RACECHECK SUMMARY" in said, said
    signs = {"access": "Invalid __", "race": "Race reported", "launch": "REFUSED"}
    return ours, {kind for kind, sign in signs.items() if sign in said}


def printed_on_the_card(path):
    with workspace.scratch() as folder:
        (folder / "main.cu").write_text(path.read_text())
        command = [*tools.nvcc_for(""), toolchain.target_flag(driver.architecture()), "main.cu"]
        tools.run([*command, "-o", "main"], folder, "main.cu")
        return subprocess.run([folder / "main"], capture_output=True, text=True, timeout=300).stdout

"""Link host code to the stand-in for the CUDA runtime."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from ....compiler import machine_code
from ....compiler.parse.source import digest
from ....system import toolchain
from .. import engine
from ..legality import ARCH
from . import properties

HOST_FLAGS = ("-g1", "-fno-pie")  # So that an address on the stack leads to a line.
_STAND_IN = Path(__file__).with_name("stand_in") / "runtime.cpp"
_DEFINED_THERE = ("cudaLaunchKernel", "cudaLaunchKernelExC", "cudaFuncGetAttributes", "cudaGetDeviceProperties")
_LIBRARY_FUNCTION = re.compile(r"(cu(blas|dnn|rand|fft|sparse|solver)?|nccl|nvml|nvrtc)[A-Z]\w*")
_LIBRARY_STUB = '__attribute__((weak)) long {name}(long first) {{ return bif_ask("{name}", first); }}'
_MODULE_STUB = "void {name}(void* register_all) {{ bif_register(register_all); }}"


def version() -> str:
    return digest(_STAND_IN.read_text(), properties.MEASURED.read_text(), Path(__file__).read_text())


def _forwarded() -> list[str]:
    """Every function that the toolkit declares and the stand-in does not define, in each of its spellings."""
    header = toolchain.toolkit().find("include/cuda_runtime_api.h")
    text = header.read_text() if header else ""
    names = {*re.findall(r"CUDARTAPI\s+(cuda\w+)\s*\(", text), "cudaProfilerStart", "cudaProfilerStop"}
    names |= {f"{name}_{suffix.lower()}" for suffix, name in re.findall(r"__CUDART_API_(PTDS|PTSZ)\((cuda\w+)\)", text)}
    return sorted(name for name in names if name.partition("_")[0] not in _DEFINED_THERE)


def stand_in() -> Path:
    flags = ["-O1", "-c", *toolchain.toolkit().include_flags, f"-DARCH={ARCH}"]
    flags.append(f"-DPROPERTIES={properties.assignments()}")
    flags.append("-DFORWARDED=" + " ".join(f"FORWARD({name})" for name in _forwarded()))
    return engine.build_part(_STAND_IN, flags, "runtime.o")


def _stubs(folder: Path, objects: Sequence[str]) -> list[str]:
    """A library's function stops the program only if it is really called, so each one becomes a question too.

    Relocatable device code registers itself through functions that nvcc's device link would have written.
    """
    said = toolchain.ask("nm", "-u", *(str(folder / name) for name in objects))
    undefined = sorted(set(re.findall(r" U (\w+)$", said, re.M)))
    stubs = [_LIBRARY_STUB.format(name=name) for name in undefined if _LIBRARY_FUNCTION.fullmatch(name)]
    stubs += [_MODULE_STUB.format(name=name) for name in undefined if name.startswith("__cudaRegisterLinkedBinary")]
    if not stubs:
        return []
    head = "long bif_ask(const char*, long); void bif_register(void*);"
    (folder / "stubs.cpp").write_text("\n".join(['extern "C" {', head, *stubs, "}"]))
    return ["stubs.cpp"]


def link(folder: Path, objects: Sequence[str], label: str) -> None:
    """Make the folder's `program`. Its symbols are bound at the start, since the table of them may be closed later."""
    shutil.copyfile(stand_in(), folder / "runtime.o")
    inputs = [*objects, *_stubs(folder, objects), "runtime.o"]
    command = [toolchain.host_compiler(), "-no-pie", "-pthread", "-Wl,-z,now,-z,relro", *inputs, "-o", "program"]
    machine_code.run_compiler(command, folder, label)

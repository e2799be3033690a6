"""Compile a whole program, of one file or several, for the virtual GPU."""

import functools
import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...compiler import machine_code, ptx
from ...compiler.parse.source import Source, digest
from ...system import cache, files, progress, toolchain, workspace
from ...system.errors import BuildError
from ...system.language import tr
from . import engine
from .compiled import Compiled, nvcc_command, unpacked
from .cuda_runtime import linking

HOST_LANGUAGES = {".c": "c", ".cc": "c++", ".cpp": "c++", ".cxx": "c++"}  # Any other file is taken for CUDA.
# What nvcc says of a __device__ function or variable that another file defines.
_NEEDS_DEVICE_LINKING = re.compile(r"Unresolved extern function|#20044-D")


@dataclass(frozen=True)
class Unit:
    source: Source
    code: str  # What the compiler sees.

    @property
    def host_language(self) -> str | None:
        return HOST_LANGUAGES.get(Path(self.source.name).suffix)


def _compile_unit(unit: Unit, stem: str, folder: Path, nvcc_flags: Sequence[str]) -> str:
    if unit.host_language:
        file, kit = f"{stem}.host", toolchain.toolkit()
        command = [toolchain.host_compiler(), *linking.HOST_FLAGS, "-w", *kit.include_flags]
        command += [f"-I{workspace.plain_link(files.KERNELS / 'compat')}", "-c", "-x", unit.host_language]
        command += ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"] if "--default-stream=per-thread" in nvcc_flags else []
    else:
        file, command = f"{stem}.cu", [*nvcc_command(unit.code, with_host=True), *nvcc_flags]
    (folder / file).write_text(unit.code, encoding="utf-8")
    return machine_code.run_compiler([*command, file, "-o", f"{stem}.o"], folder, Path(unit.source.mark).name)


def _compile_units(units: dict[str, Unit], folder: Path, nvcc_flags: Sequence[str]) -> dict[str, str]:
    """Each one's log. Device code is made relocatable only if it must be, as its author's own build would have it."""

    def compile_all(*more: str) -> dict[str, str]:
        jobs: list[Callable[[], object]] = [
            functools.partial(_compile_unit, unit, stem, folder, [*nvcc_flags, *more]) for stem, unit in units.items()
        ]
        logs = progress.in_parallel(tr("Compiling"), [*jobs, engine.library, linking.stand_in])
        return dict(zip(units, map(str, logs), strict=False))

    if len(units) == 1:
        return compile_all()
    try:
        logs = compile_all()
    except BuildError as error:
        if not _NEEDS_DEVICE_LINKING.search(str(error)):
            raise
        return compile_all("-rdc=true")
    return compile_all("-rdc=true") if any(map(_NEEDS_DEVICE_LINKING.search, logs.values())) else logs


def _joined(modules: Sequence[tuple[str, str]]) -> tuple[str, str]:
    """One PTX text and one log from each module's own. A name that an earlier module defines is changed."""
    texts, logs, first_file = [], [], 0
    taken: set[str] = set()
    for number, (text, log) in enumerate(modules, 1):
        text = re.sub(r"^\.extern \.(global|const)\b.*", "", text, flags=re.M)
        module = ptx.read(text)
        defined = {*module.functions, *module.variables}
        changed = {name: ptx.renamed(name, number) for name in defined & taken}
        text, log = (_with_names(part, changed) for part in (text, log))
        texts.append(_with_files_after(text, first_file))
        logs.append(log)
        taken |= defined
        first_file += max(module.files, default=0)
    return "\n".join(texts), "\n".join(logs)


def _with_names(text: str, changed: dict[str, str]) -> str:
    return re.sub(r"(?<![\w$%./])[\w$]+", lambda word: changed.get(word[0], word[0]), text) if changed else text


def _with_files_after(text: str, first: int) -> str:
    return re.sub(r"(\.loc|\.file|inlined_at)\s+(\d+)", lambda found: f"{found[1]} {int(found[2]) + first}", text)


def _compile(key: str, units: Sequence[Unit], nvcc_flags: Sequence[str]) -> Path:
    by_stem = {f"unit{number}_": unit for number, unit in enumerate(units)}
    with workspace.scratch() as folder:
        logs = _compile_units(by_stem, folder, nvcc_flags)
        linking.link(folder, [f"{stem}.o" for stem in by_stem], units[0].source.name)
        cuda = [stem for stem, unit in by_stem.items() if not unit.host_language]
        text, log = _joined(
            [(next(folder.glob(f"{stem}*.ptx")).read_text(errors="replace"), logs[stem]) for stem in cuda]
        )
        with zipfile.ZipFile(folder / "compiled.zip", "w") as archive:
            for name, content in {"ptx": text, "log": log, "plain": "", "cubin": ""}.items():
                archive.writestr(name, content)
            archive.write(folder / "program", "program")
        return cache.store(key, folder / "compiled.zip")


def compile_program(units: Sequence[Unit], per_thread_streams: bool = False) -> Compiled:
    flags = ["--default-stream=per-thread"] if per_thread_streams else []
    versions = toolchain.toolkit().version, toolchain.version_of(toolchain.host_compiler()), linking.version()
    parts = [(unit.host_language, unit.code) for unit in units]
    key = digest("a whole program", parts, machine_code.NVCC_FLAGS, flags, versions)
    sources = [unit.source for unit in units]
    return unpacked(cache.find(key) or _compile(key, units, flags), *sources)

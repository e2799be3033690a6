"""Compile a source for the virtual GPU: its PTX with line numbers and, if it has host code to run, a program."""

import contextlib
import dataclasses
import functools
import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...catalog.dtypes import DTYPES
from ...compiler import machine_code
from ...compiler.parse.source import Line, Source, digest
from ...compiler.ptx import Module, Unreadable, read, renamed
from ...system import cache, progress, resources, toolchain, workspace
from ...system.errors import BuildError
from ...system.language import tr
from . import engine
from .cuda_runtime import linking
from .legality import ARCH


@dataclass(frozen=True)
class Compiled:
    source: Source
    ptx: str
    plain_ptx: str  # With no optimization, or "" if that does not compile.
    log: str
    cubin: bytes
    program: bytes  # Empty where no host code was asked for.
    others: tuple[Source, ...] = ()  # A whole program's further files.

    @functools.cached_property
    def module(self) -> Module:
        return read(self.ptx)

    @functools.cached_property
    def registers(self) -> dict[str, int]:
        """For each kernel."""
        found = re.findall(r"Compiling entry function '([^']+)'.*?Used (\d+) registers", self.log, re.S)
        return {name: int(count) for name, count in found}

    @functools.cached_property
    def traced_listing(self) -> str:
        """The machine code with its encoding, and the line of PTX behind each instruction.

        The checker and the profiler share it, since nvdisasm takes half a second to start.
        """
        tool, flags = "nvdisasm", "-c -hex -gp"
        key = digest(tool, flags, self.cubin.hex(), toolchain.toolkit().version)
        with workspace.scratch() as folder:
            if not (entry := cache.find(key)):
                (folder / "code.cubin").write_bytes(self.cubin)
                machine_code.dump_sass(folder, tool, flags)
                entry = cache.store(key, folder / "code.sass")
            return entry.read_text(encoding="utf-8")

    def symbol(self, module: int, name: str) -> str:
        """The PTX's name for what the host registers in this module, counted from 1."""
        own = renamed(name, module)
        return own if own in self.module.functions or own in self.module.variables else name

    def as_written(self) -> "Compiled":
        plain = dataclasses.replace(self, ptx=self.plain_ptx, log="")
        if not self.registers.keys() <= plain.module.functions.keys():
            raise Unreadable(tr("a kernel is missing"))
        return plain

    @functools.cached_property
    def _parts(self) -> dict[str, Source]:
        headers = (header for source in (self.source, *self.others) for header in source.headers())
        return {part.mark: part for part in (*headers, self.source, *self.others)}

    def authors_line(self, file: str, number: int) -> Line | None:
        """None unless `file`, as a compiler or a debugger names it, is one of the author's."""
        if file.startswith("/own/"):
            return Line(self._parts[file], number) if file in self._parts else None
        return Line(self.source, number) if Path(file).name == self.source.label else None

    def lines_of(self, site: int) -> tuple[Line, ...]:
        """The author's lines behind a statement: its own, and then those of the calls that it was inlined through."""
        locations = self.module.statements[site].locations if 0 <= site < len(self.module.statements) else ()
        return tuple(
            filter(None, (self.authors_line(self.module.files.get(file, ""), line) for file, line in locations))
        )

    def line_of(self, site: int) -> int | None:
        """The main file's line nearest to a statement, which may have come from a header."""
        return next((line.number for line in self.lines_of(site) if not line.source.is_part), None)


def own_parts() -> list[Path]:
    """The cache's entries that hold the virtual GPU itself, and nothing of any kernel."""
    return [engine.built(), linking.stand_in()]


def _plain_ptx(code: str, folder: Path, label: str) -> bytes:
    """Some inline PTX needs the optimizer to make its operands constant, so this may fail where the source is right."""
    command = [*machine_code.nvcc_for(code), "-G", "-ptx", f"-arch=compute_{ARCH}", "code.cu", "-o", "plain.ptx"]
    with contextlib.suppress(BuildError):
        machine_code.run_compiler(command, folder, label)
        return (folder / "plain.ptx").read_bytes()
    return b""


def nvcc_command(code: str, with_host: bool) -> list[str]:
    """It keeps the PTX and the cubin."""
    command = [word for word in machine_code.nvcc_for(code) if word != "-O3"]  # That flag is for the host alone.
    command += ["-lineinfo", "-Xptxas=-v", "--keep", f"-gencode=arch=compute_{ARCH},code=sm_{ARCH}"]
    return [*command, "-c", "-Xcompiler=" + ",".join(linking.HOST_FLAGS)] if with_host else [*command, "-cubin"]


def _compile(key: str, code: str, source: Source, signature: str, with_host: bool) -> Path:
    command = [*nvcc_command(code, with_host), "code.cu"]
    with workspace.scratch() as folder:
        (folder / "code.cu").write_text(code, encoding="utf-8")
        jobs: list[Callable[[], Any]] = [
            functools.partial(machine_code.run_compiler, command, folder, source.label, signature),
            engine.library,
            functools.partial(_plain_ptx, code, folder, source.label),
            *([linking.stand_in] if with_host else []),
            *([lambda: DTYPES["bf16"].numpy] if "bfloat16" in code else []),  # Slow to load, and a core is idle now.
        ]
        log, _, plain, *_ = progress.in_parallel(tr("Compiling"), jobs)
        if with_host:
            linking.link(folder, ["code.o"], source.label)
        with zipfile.ZipFile(folder / "compiled.zip", "w") as archive:
            archive.writestr("log", log)
            archive.writestr("plain", plain)
            archive.write(next(folder.glob("code*.ptx")), "ptx")
            archive.write(next(folder.glob("code*.cubin")), "cubin")
            archive.writestr("program", (folder / "program").read_bytes() if with_host else b"")
        return cache.store(key, folder / "compiled.zip")


def compile_source(code: str, source: Source, signature: str = "", with_host: bool = False) -> Compiled:
    """`code` is what nvcc sees, and `source` what its author wrote."""
    versions = toolchain.toolkit().version, toolchain.version_of(toolchain.host_compiler())
    key = digest("for the virtual GPU", code, machine_code.NVCC_FLAGS, versions, with_host and linking.version())
    return unpacked(cache.find(key) or _compile(key, code, source, signature, with_host), source)


def unpacked(entry: Path, source: Source, *others: Source) -> Compiled:
    with resources.shortages_explained(), zipfile.ZipFile(entry) as archive:
        text, plain, log = (archive.read(name).decode(errors="replace") for name in ("ptx", "plain", "log"))
        return Compiled(source, text, plain, log, archive.read("cubin"), archive.read("program"), others)

"""PTX and SASS for any architecture. This needs nvcc, but no GPU and no torch."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ..system import cache, child, places, resources, toolchain, workspace
from ..system.errors import InputError, MissingTool
from ..system.language import listed, sentences, tr
from . import blame
from .inline import NVCC_FLAGS
from .parse.source import digest, fingerprint

COMPILE_SECONDS = 60
_INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]{4,}\*/\s+(.+?)\s*;", re.M)
_ACCESS = re.compile(r"(?:@!?U?P\d+ +)?((LDGSTS|LDG|STG|LD|ST)(?:\.[\w.]+)?) ")
_SEPARATOR = "\n//// SASS\n"


@dataclass(frozen=True)
class Access:
    """One global-memory instruction."""

    opcode: str
    is_load: bool
    bits: int


@dataclass(frozen=True)
class MachineCode:
    arch: int
    ptx: str
    listing: str

    def instructions(self, function: str = "") -> list[str]:
        """The SASS of every kernel whose name contains `function`, without the padding at its end."""
        sections = [part for part in self.listing.split("Function : ")[1:] if function in part.split("\n")[0]]
        if not sections:
            names = listed(re.findall(r"Function : (\S+)", self.listing))
            raise InputError(
                tr(
                    "No kernel here has {function!r} in its name. The kernels are: {names}.",
                    function=function,
                    names=names,
                )
            )
        return [text for part in sections for text in _INSTRUCTION.findall(part) if text != "NOP"]

    def accesses(self, function: str = "") -> list[Access]:
        return [access for text in self.instructions(function) if (access := parse_access(text))]

    @property
    def load_bits(self) -> int:
        return widest_load(self.listing)


def access_bits(opcode: str) -> int:
    """What a load or a store moves for each thread."""
    width = re.search(r"\.[US]?(8|16|64|128|256)\b", opcode)
    return int(width[1]) if width else 32


def parse_access(instruction: str) -> Access | None:
    match = _ACCESS.match(instruction)
    if not match:
        return None
    return Access(match[1], match[2].startswith("LD"), access_bits(match[1]))


def widest_load(listing: str) -> int:
    """In bits, from global memory. The listing is cuobjdump's or nvdisasm's."""
    accesses = map(parse_access, _INSTRUCTION.findall(listing))
    return max((access.bits for access in accesses if access and access.is_load), default=0)


def _build_known_good() -> None:
    command = [*toolchain.nvcc_command(), *NVCC_FLAGS, "-shared", "-Xcompiler=-fPIC", "-cudart=none", "-cudadevrt=none"]
    with workspace.scratch() as folder:
        (folder / "known_good.cu").write_text(blame.KNOWN_GOOD)
        outcome = child.run([*command, "known_good.cu"], folder, COMPILE_SECONDS)
        if outcome.status:
            raise blame.broken_toolchain(outcome, folder)


def nvcc_for(code: str) -> list[str]:
    command = [*toolchain.nvcc_command(), *NVCC_FLAGS]
    if re.search(r"^\s*#\s*include\s*<(ATen|c10|torch)/", code, re.M):
        command += [f"-I{workspace.plain_link(place)}/include" for place in toolchain.package_folder("torch")]
    return command


def run_compiler(command: list[str], folder: Path, label: str, signature: str = "") -> str:
    """Return the log. Raise BuildError if the source is at fault, and MachineError if the machine is."""
    outcome = child.run(command, folder, COMPILE_SECONDS)
    if outcome.status:
        raise blame.for_failure(outcome, folder, label, signature, _build_known_good)
    return outcome.log


def disassemble(code: str, arch: int, label: str, signature: str = "") -> MachineCode:
    if arch not in toolchain.architectures():
        known = listed(toolchain.architectures())
        raise InputError(
            tr("This nvcc has no machine code for architecture {arch!r}. Choose from: {known}.", arch=arch, known=known)
        )
    key = digest("listing", fingerprint(code), arch, NVCC_FLAGS, toolchain.toolkit().version)
    entry = cache.find(key) or _compile(key, code, arch, label, signature)
    with resources.shortages_explained():
        ptx, listing = entry.read_text(encoding="utf-8").split(_SEPARATOR)
    return MachineCode(arch, ptx, listing)


def dump_sass(folder: Path, tool: str = "cuobjdump", flags: str = "-sass") -> bytes:
    """The listing of the folder's code.cubin."""
    dump, helper = toolchain.require_program(tool), Path(toolchain.require_program("nvdisasm"))
    path = f"{workspace.plain_link(helper.parent)}{os.pathsep}{os.environ.get('PATH', '')}"
    command = ["/bin/sh", "-c", f'exec "$0" {flags} code.cubin > code.sass', dump]
    outcome = child.run(command, folder, COMPILE_SECONDS, environment={"PATH": path})
    if outcome.status:
        said = " ".join(outcome.log.split())[:300]
        message = tr("{tool} failed ({said}). cuobjdump and nvdisasm must be as new as nvcc.", tool=tool, said=said)
        raise blame.shortage(outcome, folder) or MissingTool(
            resources.with_limits(sentences(message, tr(toolchain.INSTALL_CUDA)))
        )
    places.require_room(folder)  # cuobjdump does not notice a full disk.
    return (folder / "code.sass").read_bytes()


def _compile(key: str, code: str, arch: int, label: str, signature: str) -> Path:
    command = [*nvcc_for(code), f"-arch=sm_{arch}", "-cubin", "--keep", "code.cu"]
    with workspace.scratch() as folder:
        (folder / "code.cu").write_text(code, encoding="utf-8")
        run_compiler(command, folder, label, signature)
        both = folder / "listing.txt"
        both.write_bytes((folder / "code.ptx").read_bytes() + _SEPARATOR.encode() + dump_sass(folder))
        return cache.store(key, both)

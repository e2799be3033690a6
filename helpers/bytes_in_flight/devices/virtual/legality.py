"""The launches that a GPU refuses. The limits are an H100's, from the CUDA programming guide's table of them."""

import math

from ...catalog.cards import Card, find_card
from ...catalog.launch import Launch
from ...catalog.registry import WARP
from ...system.language import later, tr
from .decoding.emitter import aligned
from .decoding.linker import Program

MOST_THREADS = 1024
LARGEST_BLOCK = (1024, 1024, 64)
LARGEST_GRID = (2**31 - 1, 65535, 65535)
PLAIN_SHARED_BYTES, MOST_SHARED_BYTES = 48 * 1024, 227 * 1024
REGISTERS_IN_AN_SM = 65536
RESERVED_SHARED_BYTES = 1024  # For each block.
_LONG_BLOCK = later("a block's {axis} may be {most:,} at most. Put the long side along x, or let each block loop.")
_LONG_GRID = later("a grid's {axis} may be {most:,} at most. Put the long side along x, or let each block loop.")


def most_threads(registers: int) -> int:
    """An SM has four quarters, and each hands a warp its registers in lots of 256."""
    warps_in_a_quarter = REGISTERS_IN_AN_SM // 4 // (-(-max(1, registers) // 8) * 8 * WARP)
    return 4 * warps_in_a_quarter * WARP


def largest_block(program: Program, registers: int) -> int:
    bound = math.prod(program.function.directives.get("maxntid", [MOST_THREADS]))
    return min(MOST_THREADS, bound, most_threads(registers))


def blocks_that_fit(card: Card, threads: int, registers: int, shared_bytes: int) -> dict[str, int]:
    """How many blocks each of an SM's resources has room for."""
    warps = -(-max(1, threads) // WARP)
    reserved, granularity = (RESERVED_SHARED_BYTES, 128) if card.arch >= 80 else (0, 256)
    allocated = aligned(shared_bytes + reserved, granularity)
    return {
        later("threads"): card.threads_per_sm // WARP // warps,
        later("blocks"): card.blocks_per_sm,
        later("registers"): most_threads(registers) // WARP // warps,
        later("shared memory"): card.architecture.shared_kib_per_sm * 1024 // max(1, allocated),
    }


def resident_blocks(program: Program, registers: int, threads: int, shared_bytes: int) -> int:
    room = blocks_that_fit(find_card("H100"), threads, registers, program.static_shared_bytes + shared_bytes)
    return min(room.values())


def refusal(program: Program, launch: Launch, registers: int, allowed_shared: int | None) -> str:
    """Why a GPU would refuse this launch and what to do, or "". `allowed_shared` is what the host has opted in to."""
    directives = program.function.directives
    if not launch.blocks or not launch.threads:
        return tr(
            "its block is empty. Round a division up, as in (n + 255) / 256, and launch nothing where n is 0."
            if launch.blocks
            else "its grid is empty. Round a division up, as in (n + 255) / 256, and launch nothing where n is 0."
        )
    if launch.threads > MOST_THREADS:
        return tr(
            "a block may have {most:,} threads, and this one has {threads:,}. "
            "Use a fixed block, such as 256, and let each thread loop.",
            most=MOST_THREADS,
            threads=launch.threads,
        )
    for template, sides, limits in (
        (_LONG_BLOCK, launch.block, LARGEST_BLOCK),
        (_LONG_GRID, launch.grid, LARGEST_GRID),
    ):
        for axis, side, limit in zip("xyz", sides, limits, strict=True):
            if side > limit:
                return tr(template, axis=axis, most=limit)
    if launch.threads > (bound := math.prod(directives.get("maxntid", [MOST_THREADS]))):
        return tr(
            "__launch_bounds__ allows {most} threads a block, but the launch has {threads}. Raise the bound.",
            most=bound,
            threads=launch.threads,
        )
    if (required := directives.get("reqntid")) and (*required, 1, 1)[:3] != launch.block:
        return tr("the kernel was compiled for blocks of {shape} threads. Launch it with those.", shape=tuple(required))
    if launch.threads > most_threads(registers):
        return tr(
            "{threads:,} threads of {registers} registers need more than an SM has. "
            "Use at most {most} threads, or declare __launch_bounds__({threads}).",
            threads=launch.threads,
            registers=registers,
            most=most_threads(registers),
        )
    total = program.static_shared_bytes + launch.shared_bytes
    if total > MOST_SHARED_BYTES:
        return tr(
            "a block may have {most:,} bytes of shared memory, and this one has {total:,}. Work in pieces.",
            most=MOST_SHARED_BYTES,
            total=total,
        )
    if allowed_shared is None and total > PLAIN_SHARED_BYTES:
        return tr(
            "a block gets {most:,} bytes of shared memory unless it asks for more, and this one has "
            "{total:,}. First call cudaFuncSetAttribute with cudaFuncAttributeMaxDynamicSharedMemorySize.",
            most=PLAIN_SHARED_BYTES,
            total=total,
        )
    if allowed_shared is not None and launch.shared_bytes > allowed_shared:
        return tr(
            "cudaFuncSetAttribute allowed it only {most:,} bytes of shared memory. Raise that figure.",
            most=allowed_shared,
        )
    return ""

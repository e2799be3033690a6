"""The one change most worth trying, chosen by what limits the launch."""

from collections.abc import Callable, Mapping

from ..spec.catalog import SECTOR_BYTES, WARP
from .lines import Costs, total
from .observing import Observed
from .timing import Timing

Lines = Mapping[int | None, Costs]
_WIDE_REQUEST = 16 * WARP


def _worst(lines: Lines, measure: Callable[[Costs], float]) -> tuple[str, Costs]:
    line = max(lines, key=lambda line: (line is not None, measure(lines[line])))
    return f"line {line}" if line else "the kernel", lines[line]


def _waste(costs: Costs, kind: str) -> float:
    return float(getattr(costs, f"{kind}_sectors") - getattr(costs, f"{kind}_bytes_used") / SECTOR_BYTES)


def _coalesce(lines: Lines, whole: Costs) -> str:
    kind = "store" if 2 * _waste(whole, "store") > _waste(whole, "load") else "load"
    if _waste(whole, kind) < 0.25 * (whole.load_sectors + whole.store_sectors):
        return ""
    where, costs = _worst(lines, lambda costs: _waste(costs, kind))
    used = 1 - _waste(costs, kind) / max(1, getattr(costs, f"{kind}_sectors"))
    other = "load" if kind == "store" else "store"
    crosses = getattr(whole, f"{other}_sectors") and _waste(whole, other) < 0.3 * getattr(whole, f"{other}_sectors")
    how = f", through a tile in shared memory if the {other}s must keep their order" if crosses else ""
    verb = "load and store" if _waste(whole, other) > 0.5 * getattr(whole, f"{other}_sectors") else kind
    return (
        f"Let neighbouring threads {verb} neighbouring elements{how}: the {kind}s of {where} use only {used:.0%} of "
        "each sector that they touch."
    )


def _scatters(seen: Observed) -> bool:
    """Whether sectors are wasted on the way to DRAM, and not only on some weights that the caches hold."""
    r = seen.requests
    weight = r.weight * seen.on_large_arrays(seen.sizes.sum())
    return bool(weight @ r.used < 0.75 * SECTOR_BYTES * (weight @ r.sectors))


def _unconflict(lines: Lines, whole: Costs) -> str:
    if whole.bank_conflicts < 0.3 * (whole.shared_load_wavefronts + whole.shared_store_wavefronts) + 1:
        return ""
    where, costs = _worst(lines, lambda costs: costs.bank_conflicts)
    passes = costs.shared_load_wavefronts + costs.shared_store_wavefronts
    return (
        f"Pad the shared array by one column, or index it so that neighbouring threads use neighbouring words: bank "
        f"conflicts make {where} take {passes / max(1, passes - costs.bank_conflicts):.1f} times the passes it needs."
    )


def _fewer_atomics(lines: Lines, kind: str) -> str:
    where, costs = _worst(lines, lambda costs: getattr(costs, kind))
    return (
        f"Add up more elements, in registers and with shuffles, before each atomic: {where} makes "
        f"{getattr(costs, kind):,} atomic requests, and those on one address take turns."
    )


def _more_each(whole: Costs) -> str:
    if whole.load_bytes_used < 0.6 * _WIDE_REQUEST * whole.load_requests:
        return "Give each thread more elements, best as one 16-byte load such as a float4"
    return "Give each thread several loads, and issue them all before using any"


def _less_arithmetic(lines: Lines, whole: Costs, timing: Timing) -> str:
    where, costs = _worst(lines, lambda costs: costs.instructions)
    share = f"{where} runs {costs.instructions / max(1, whole.instructions):.0%} of the instructions"
    if timing.uses_double:
        return f"Compute in float, with constants such as 0.5f and functions such as expf: {share}, many in double."
    if whole.instructions < 35 * (whole.load_requests + whole.store_requests):
        return f"{_more_each(whole)}, so that fewer instructions go on indices and loops: {share}."
    if whole.shared_load_wavefronts > whole.load_requests:
        return f"Let each thread add up several elements before the block combines them, and use shuffles: {share}."
    return (
        f"Do less arithmetic for each element, above all division and remainders, or use __expf and its kin: {share}."
    )


def _hide_latency(whole: Costs, seen: Observed, timing: Timing) -> str:
    held = timing.occupancy
    filled = f"fill only {held.share:.0%} of an SM, too little to hide the wait for memory"
    if held.share <= 0.5 and held.limit == "grid":
        return f"Launch more threads, each with less work: a grid of {seen.launch.blocks:,} cannot fill the card."
    if held.share <= 0.5:
        cure = {
            "blocks": "Use blocks of 128 threads or more",
            "threads": "Use blocks of 256 threads",
            "registers": f"Use fewer than {held.registers} registers, with __launch_bounds__ or less unrolling",
            "shared memory": f"Use less than {held.shared_bytes:,} bytes of shared memory a block, or more threads",
            "blocks_per_sm": "Raise blocks_per_sm",
        }
        return f"{cure[held.limit]}: the {held.blocks} blocks that fit {filled}."
    if timing.waiting_share < 0.5:
        return (
            f"{_more_each(whole)}: a block has loads under way for only {timing.waiting_share:.0%} of its life, and "
            "spends the rest on barriers, shuffles and arithmetic."
        )
    return (
        f"{_more_each(whole)}: a warp has only {timing.bytes_in_flight:,.0f} bytes in flight while it waits, too few "
        "to keep DRAM busy."
    )


def advise(lines: dict[int | None, Costs], seen: Observed, timing: Timing) -> str:
    """`seen` and `timing` are those of the launch that takes longest."""
    whole, limit = total(lines), timing.limit
    if limit == "launch overhead":
        return "Give each launch more data, or fuse it with its neighbours: at this size most of the time is overhead."
    if (repeats := whole.store_bytes_used / seen.sizes.sum()) > 8:
        where, _ = _worst(lines, lambda costs: costs.store_bytes_used)
        return (
            f"Give each element to one thread, and store it once: {where} stores over {int(repeats):,} times as many "
            "bytes as the arrays hold."
        )
    if (repeats := whole.load_bytes_used / seen.sizes.sum()) > 8:
        where, _ = _worst(lines, lambda costs: costs.load_bytes_used)
        return (
            f"Let threads share the work, and not each do it all: the kernel loads over {int(repeats):,} times as many "
            f"bytes as the arrays hold, above all in {where}."
        )
    if seen.idle_share > 0.4 and limit in ("instructions", "block launches", "latency"):
        return (
            f"Size the grid by what one block takes: about {seen.idle_share:.0%} of its "
            f"{seen.launch.blocks:,} blocks have no element to work on."
        )
    if seen.launch.threads < WARP and limit == "latency":
        return f"Use blocks of 256 threads, and enough of them to fill the card: a warp has {WARP} lanes."
    if timing.reread_bytes > 0.15 * timing.dram_bytes and timing.limits["DRAM bandwidth"] > 0.6 * timing.us:
        return (_scatters(seen) and _coalesce(lines, whole)) or (
            "Keep the data in registers or shared memory between passes, or make fewer passes: "
            f"{timing.reread_bytes / 1e6:,.0f} MB leave the caches and go through DRAM again."
        )
    if limit == "DRAM bandwidth":
        return "Move fewer bytes, with a smaller dtype or by fusing ops: DRAM is busy, so wider loads cannot help much."
    if limit == "atomics":
        return _fewer_atomics(lines, "atomics")
    if limit == "block launches":
        first = "Use blocks of 256 threads or more" if seen.launch.threads < 256 else _more_each(whole)
        return f"{first}: the card cannot start {seen.launch.blocks:,} blocks any faster."
    if limit == "instructions":
        return _less_arithmetic(lines, whole, timing)
    if limit == "L1 and shared memory" and whole.shared_atomics > 0.25 * whole.load_requests:
        return _fewer_atomics(lines, "shared_atomics")
    if limit == "L2 requests" and whole.atomics > 0.25 * whole.load_requests:
        return _fewer_atomics(lines, "atomics")
    if cure := _coalesce(lines, whole) or (limit != "L2 requests" and _unconflict(lines, whole)):
        return cure
    if limit == "latency" or (timing.occupancy.limit == "grid" and timing.occupancy.share <= 0.5):
        return _hide_latency(whole, seen, timing)
    where, _ = _worst(lines, lambda costs: costs.load_requests + costs.store_requests + costs.shared_load_wavefronts)
    return f"Keep values in registers, and move 16 bytes at a time: {where} makes the most requests of memory."

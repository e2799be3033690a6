"""The records and numbers that Python shares with the engine. engine/job.h explains them."""

import enum

import numpy as np


def _record(fields: str, **special: object) -> np.dtype:
    """Every field is 64 bits wide, unless `special` gives it a shape or a type."""
    shapes = {name: (np.int64, kind) if isinstance(kind, int) else kind for name, kind in special.items()}
    return np.dtype([(name, shapes.get(name, np.int64)) for name in fields.split()])


INSTRUCTION = _record(
    "op site guard negate bits is_signed format from_bits from_signed from_format rounding flags mode space count "
    "d s offset frame rank loop margin",
    d=4,
    s=5,
)
REGION = _record("base size data state wrap read_only opened is_defined loaded stores repeats highest", loaded=5)
EVENT = _record("kind site thread touch address width other_site other_thread other_touch")
ACCESS = _record("site block warp touch width lanes interval weight address", weight="f8", address=32)
VISIT = _record("site block warp threads interval weight", weight="f8")
LOOP = _record("first carried deciding watched is_outer")
FOOTPRINT = _record("region use is_early first_span end_span")
PRINT = _record("thread number format arguments", arguments="V256")
SIGNATURE = np.dtype([(name, np.uint32) for name in ("launch", "block", "thread", "site")])
_EACH_WARP, _EACH_LANES_BYTES = ("u4", 32), ("u1", (32, 16))
TURN = _record(
    "site interval event_count origin_count hits caller_count callers lanes", callers=("u4", 8), lanes=_EACH_WARP
)
WATCHPOINT = _record("thread address writes")
SLOT = _record("source is_local offset bytes")
MOVE = _record(
    "site warp kind width lanes address data state", address=32, data=_EACH_LANES_BYTES, state=_EACH_LANES_BYTES
)
STEPPER = _record(
    "in_lockstep step_op turns wanted watchpoints slots moves turn_room watchpoint_count slot_count move_room "
    "look values states live at_barrier turn_count move_count pc polls turn",
    live=_EACH_WARP,
    at_barrier=_EACH_WARP,
    turn=TURN,
)
JOB = _record(
    "code code_count entry registers frame_bytes stack_bytes recursive constants constant_count grid block "
    "first_block block_count thread_limit watched globals shareds global_count shared_count open_region "
    "budget patience stop cores is_careful trusts_shared undoes events origins accesses "
    "prints event_room access_room print_room event_count origin_count access_count print_count ticks changed "
    "blocks_done instructions retries spread_blocks "
    "wants_spans starts_early hoists_loads waits_before_trigger footprint_count footprints spans "
    "sampled loop_registers loops visits loop_count margin_count visit_room visit_count "
    "print_focus signatures signed_bytes launch_number stepper",
    grid=3,
    block=3,
    watched=2,
)


class Opened(enum.IntEnum):
    """What the engine may do with the bytes that a row of its regions points to."""

    NOT_YET, FOR_READING, FOR_WRITING = range(3)


class Use(enum.IntEnum):
    """How a launch used some bytes. A SIGNAL is a write that the host may poll for."""

    READ, WRITE, ATOMIC_READ, ATOMIC_WRITE, SIGNAL = range(5)

    @property
    def writes(self) -> bool:
        return self not in (Use.READ, Use.ATOMIC_READ)

    def conflicts_with(self, other: "Use") -> bool:
        both_are_atomic = min(self, other) >= Use.ATOMIC_READ
        return (self.writes or other.writes) and not both_are_atomic


FORMATS = {"f16": 1, "bf16": 2, "f32": 3, "f64": 4, "tf32": 5, "e4m3": 6, "e5m2": 7}
ROUNDINGS = {"rn": 0, "rz": 1, "rm": 2, "rp": 3, "rna": 4}
FTZ, SATURATE, RELU, FINITE, STRONG, LEADER, UNIFORM, ALIGNED = (1 << bit for bit in range(8))
BLOCK_SCOPE, SYSTEM_SCOPE, VOLATILE, UNCACHED, OBSERVES, NON_COHERENT = (1 << bit for bit in range(8, 14))
RELEASES, ACQUIRES = 1, 2
KEEP_MOVES, LOOK = 1, 2
SHUFFLE = 3
ZERO, SINK, FRAME, TID, CTAID, LANE, WARP_ID, FIRST_FREE = 0, 1, 2, 3, 6, 9, 10, 11
GLOBAL_WINDOW, SHARED_WINDOW, LOCAL_WINDOW = (window << 56 for window in (1, 2, 3))
GLOBAL_SPACING, SHARED_SPACING = 40, 24


def global_base(index: int) -> int:
    """The middle of a global array's own range of addresses."""
    return GLOBAL_WINDOW + (index << GLOBAL_SPACING) + (1 << GLOBAL_SPACING - 1)


def shared_base(index: int, offset: int) -> int:
    """The middle of a shared array's own range. `offset` is where a GPU would put the array, so its banks are real."""
    return (index << SHARED_SPACING) + (1 << SHARED_SPACING - 1) + offset

"""Every exercise, by the name of the variable that holds its answer."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

from ..catalog.registry import Shape
from ..system.language import later
from .goals import Goal


@dataclass(frozen=True)
class Exercise:
    """One whose answer is a Python function. python_answers.py judges it."""

    lesson: int
    task: str


@dataclass(frozen=True)
class KernelExercise(Exercise):
    op: str
    _: KW_ONLY
    dtype: str = "f32"
    goals: tuple[Goal, ...] = ()  # From the easiest up.
    shape: Shape = (8192, 8192)  # Where they are counted, and the time is taken.
    offsets: bool = False
    demands: tuple[str, ...] = ()  # The kinds of warning that count as faults here.
    slips: Mapping[str, str] = field(default_factory=dict)  # By the kind of fault: its likely cause here.


_WHOLE_SECTORS = Goal(
    "sector_use", 0.9, later("Give neighbouring threads neighbouring elements, or one wide load each.")
)
_ASK_FIRST = later("Load into variables first, all of them, and only then store: a load cannot pass a store to `out`.")
_WHOLE_PACK = later(
    "Load a struct of eight into a variable, change it there, and store it whole. A struct is only as aligned as its "
    "members, unless alignas(16) promises more."
)

EXERCISES: dict[str, Exercise] = {
    "gb_per_s": Exercise(0, later("Turn a time into GB/s")),
    "my_relu": KernelExercise(1, later("Write relu"), "relu"),
    "fastest_us": Exercise(2, later("Find the fastest possible time")),
    "my_sigmoid": KernelExercise(
        2,
        later("Bring sigmoid back under the roof"),
        "sigmoid",
        goals=(
            Goal("doubles", 0, later("1.0 is a double and 1.0f a float, and a function for floats ends in f too.")),
            Goal("instructions", 60, later("powf works for any base, and pays for that. expf is e to the x.")),
        ),
    ),
    "wide_relu": KernelExercise(
        3,
        later("Give relu 128-bit accesses"),
        "relu",
        goals=(
            Goal("sector_use", 0.9, later("Move a thread's four floats in one instruction, both in and out.")),
            Goal("wide_share", 0.95, later("Go through a float4 pointer wherever all four elements exist.")),
        ),
    ),
    "kib_needed": Exercise(4, later("Apply Little's law")),
    "deep_relu": KernelExercise(
        4,
        later("Fill the pipe with narrow loads"),
        "relu",
        offsets=True,
        goals=(
            Goal("sector_use", 0.9, later("Keep a thread's elements a block apart.")),
            Goal("in_flight_kib", 12, _ASK_FIRST),
            Goal("of_ceiling", 0.88, later("Ask for all eight before you use any.")),
        ),
        slips={"misaligned": later("These arrays may start anywhere, so fill the pipe with 32-bit loads.")},
    ),
    "packed_relu": KernelExercise(
        5,
        later("Move eight halves at once"),
        "relu",
        dtype="f16",
        goals=(
            Goal("sector_use", 0.9, _WHOLE_PACK),
            Goal("wide_share", 0.95, _WHOLE_PACK),
        ),
    ),
    "my_hardswish": KernelExercise(6, later("Write hardswish in half"), "hardswish", dtype="f16"),
    "offset": Exercise(7, later("Follow the strides")),
    "my_bias_add": KernelExercise(
        7,
        later("Index without dividing"),
        "bias_add",
        goals=(
            Goal("sector_use", 0.9, later("Let neighbouring threads take neighbouring columns.")),
            Goal(
                "instructions",
                32,
                later("Any / or % by cols is costly. Take the row from blockIdx.x, and loop along it."),
            ),
            Goal("of_ceiling", 0.65),
        ),
    ),
    "my_fused": KernelExercise(
        8,
        later("Beat torch's relu(a + b)"),
        "add_relu",
        goals=(
            Goal("traffic", 1.0, later("Apply the relu while the sum is still in the thread, and store once.")),
            Goal(
                "in_flight_kib", 30, later("One float from each input does not fill the pipe. Load a float4 from each.")
            ),
            Goal("of_ceiling", 0.85),
        ),
    ),
    "elu_backward": Exercise(9, later("Derive elu's gradient")),
    "my_elu_grad": KernelExercise(9, later("Write the gradient as a kernel"), "elu_grad"),
    "my_transpose": KernelExercise(
        10,
        later("Transpose as fast as a copy"),
        "transpose",
        goals=(
            Goal("sector_use", 0.9, later("Turn each tile round in shared memory.")),
            Goal("bank_passes", 1.1, later("Make each row of the tile one word longer.")),
            Goal(
                "in_flight_kib", 16, later("Use fewer threads for a tile, and let each load several of its elements.")
            ),
            Goal("of_ceiling", 0.75),
        ),
        slips={"race": later("A thread stores what another one loaded, so a barrier belongs between the two steps.")},
    ),
    "my_sum": KernelExercise(
        11,
        later("Sum halves at full speed"),
        "sum",
        dtype="f16",
        goals=(
            Goal("elements_per_atomic", 256, later("Let the block add up its share, and one thread make the atomic.")),
            Goal("instructions", 12, later("Load halves eight at a time, and add many before the first shuffle.")),
            Goal("in_flight_kib", 28, later("Let each thread load several packs of eight before it adds any.")),
            Goal("of_ceiling", 0.85),
        ),
        slips={
            "wrong_value": later(
                "Add in float, count the tail, and let only one thread of a block add the block's sum."
            ),
            "barrier": later("Every thread must reach block_sum. One with no element brings a zero."),
        },
    ),
    "my_softmax": KernelExercise(
        12,
        later("Save a pass over long rows"),
        "softmax",
        shape=(1024, 65536),
        demands=("masked_rows",),
        goals=(
            Goal("traffic", 1.5, later("Find the largest value and the total in the same loop.")),
            Goal("in_flight_kib", 24, later("Let each lap of a loop load several elements before it uses any.")),
            Goal("of_ceiling", 0.5),
        ),
        slips={
            "wrong_value": later(
                "A total holds only for the top that it was made with. Rescale it whenever that top rises, in the "
                "loop and again before the threads' totals are added."
            )
        },
    ),
    "my_rms_norm": KernelExercise(
        13,
        later("Load wide on rows that are not aligned"),
        "rms_norm",
        dtype="bf16",
        shape=(2048, 50257),
        goals=(
            Goal("wide_share", 0.95, later("Take a row's loose ends one by one, and all between them in packs.")),
            Goal("in_flight_kib", 24, later("Keep an SM full of threads, each with a pack or more under way.")),
            Goal("of_ceiling", 0.45),
        ),
        slips={
            "misaligned": later(
                "Each row has its own head. And where a pack of x is aligned, its weights seldom are, so load those "
                "one by one."
            ),
            "wrong_value": later("The head and the tail count in the sum of squares too, once each."),
        },
    ),
    "my_swiglu": KernelExercise(
        14,
        later("Bring SwiGLU to the ceiling"),
        "silu_and_mul",
        dtype="bf16",
        shape=(4096, 14336),
        goals=(
            _WHOLE_SECTORS,
            Goal("traffic", 1.0, later("Nothing but the answer needs to reach memory.")),
            Goal("doubles", 0, later("Float is exact enough for a result in bf16.")),
            Goal("instructions", 80, later("Look for divisions in the index.")),
            Goal("of_ceiling", 0.85),
        ),
        slips={
            "misaligned": later(
                "A row starts on a 16-byte boundary only if cols is a multiple of 8. Keep a narrow path."
            )
        },
    ),
}

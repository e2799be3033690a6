"""What is legal, and gives the right answer here, but is unwise."""

import dataclasses
from collections.abc import Iterator, Sequence

from ..catalog.fault import Fault
from ..catalog.op import CourseOp, Sizes
from ..catalog.problem import array_labels
from ..compiler.parse.parameters import ROWS, STREAM
from ..devices.virtual import wording
from ..devices.virtual.device import Settings
from ..devices.virtual.execution import Execution
from ..devices.virtual.kernel import VirtualKernel
from ..devices.virtual.layout import Kind
from ..devices.virtual.phrases import spaced
from ..system.language import sentences, tr, translated
from .edges import Surveyor
from .trials import Trial, Trials

_MOST_READS = 16  # Of each element. Three passes over a row are ordinary.
_PROBE_TICKS = 10**8
# A size at which no index overflows, one past what an int holds, and one past an unsigned.
_COUNTS = (2**24, 2**31 + 2**24, 2**32 + 2**24)


def _repeated_work(trials: Sequence[Trial]) -> Iterator[Fault]:
    trial = max(trials, key=lambda one: one.case.n)
    op, case, traffic = trial.recipe.op, trial.case, trial.execution.traffic
    out, stored = trial.result.out.size, traffic.get(case.labels[-1])
    if stored and out > 1 and stored.repeats >= max(1, stored.stores / 3):
        incident = next(iter(trial.execution.saw(Kind.REPEATED_STORE)), None)
        line, times = incident.act.line if incident else None, round(stored.stores / (stored.stores - stored.repeats))
        threads = sum(launch.blocks * launch.threads for _, launch in trial.execution.launches)
        blocks = sum(launch.blocks for _, launch in trial.execution.launches)
        who = (
            tr("Every thread does all the work.")
            if times == threads
            else tr("Every block does all the work.")
            if times == blocks
            else ""
        )
        text = sentences(
            tr(
                "{setting}, each element is stored {times:,} times, with the same value.",
                setting=case.setting,
                times=max(2, times),
            ),
            who,
            tr("Give each thread its own share, from blockIdx.x * blockDim.x + threadIdx.x."),
        )
        yield Fault("repeated_work", text + trial.recipe.source.quoted(line), line)
        return
    for label, array in zip(case.labels, case.inputs, strict=False):
        loads = traffic[label].loaded.sum() / array.itemsize if label in traffic else 0
        # A small array, such as a matrix-vector product's vector, is rightly read once for each element of a large one.
        if loads > _MOST_READS * op.longest(case.sizes) and len(op.sizes) <= 2:
            text = tr(
                "{setting}, each element of {array} is read about {times:,.0f} times. "
                "Have the threads divide that work, and share its result.",
                setting=case.setting,
                array=label,
                times=loads / array.size,
            )
            yield Fault("repeated_work", spaced(text))
            return


def _wrong_in_place(trials: Trials) -> Iterator[Fault]:
    op, recipe = trials.kernel.op, trials.kernel.recipe
    if not op.elementwise or op.output_dtype or op.starts_at_zero or trials.kernel.entry.overwritten:
        return
    # A size that has passed, so that a fault here can only come from working in place.
    passed = [trial.case for trial in trials.done if trial.case.group in ("sizes", "whole")]
    if not passed:
        return
    case = min(passed, key=lambda one: abs(one.n - 4 * trials.cases.tile - 1))
    for position in range(op.inputs):
        trial = trials.run(dataclasses.replace(case, in_place=position))
        if not trial.is_right:
            names = [array.name for array in op.arrays]
            text = tr(
                "the answer is wrong when the output is {array} itself, as in {call}. "
                "Load all of an element's inputs before you store anything to it.",
                array=case.labels[position],
                call=f"{recipe.name}({', '.join(names)}, out={names[position]})",
            )
            yield Fault("wrong_in_place", spaced(text))
            return


def _reach(kernel: VirtualKernel, sizes: Sizes) -> tuple[Execution, float]:
    """Run the last block alone, and see how far along its arrays it gets, as a share of their length."""
    for threads in (1024, 1):  # Where each thread loops over the whole array, there is time for only one.
        settings = Settings(
            _PROBE_TICKS, blocks=lambda launch: [range(launch.blocks - 1, launch.blocks)], threads=threads
        )
        execution = kernel.sample(sizes, settings)
        if not execution.saw(Kind.OVER_BUDGET):
            break
    label, first = array_labels(kernel.op)[0], kernel.op.arrays[0]
    label = array_labels(kernel.op)[-1] if kernel.entry.overwritten == first.name else label
    traffic = execution.traffic.get(label)
    return execution, traffic.highest / (first.count(sizes) * kernel.recipe.dtype.size) if traffic else 0


def _overflow(kernel: VirtualKernel) -> Iterator[Fault]:
    op, entry = kernel.op, kernel.entry
    if len(op.sizes) > 2 or ROWS in entry.roles or entry.takes_host_arrays:
        return
    if len(op.sizes) == 1 and kernel.largest_size < _COUNTS[-1]:
        return  # A 32-bit count is honest: a larger array is refused.
    for columns in (1024, 2**16):  # Many rows, or if a grid cannot be that tall, long ones.
        small, *large = (op.sizes_for((count // columns, columns)) for count in _COUNTS)
        if not all(Surveyor(kernel).ask(sizes).is_known for sizes in (small, *large)):
            continue  # It launches piece by piece, and there would be too many to run.
        usual, share = _reach(kernel, small)
        for sizes in large:
            execution, reached = _reach(kernel, sizes)
            outside = next(
                (one for one in execution.saw(Kind.OUT_OF_BOUNDS) if one.place.array in array_labels(op)), None
            )
            # A loop whose index has wrapped round may never end, so a stray access counts even if the run was stopped.
            if execution.faults or (execution.halted and not outside) or usual.halted or usual.saw(Kind.OUT_OF_BOUNDS):
                break
            if outside or (share > 0.95 and reached < 0.995 - (1 - share)):
                line, bits = outside.act.line if outside else None, 31 if sizes is large[0] else 32
                text = tr(
                    "the index overflows on arrays of over 2^{bits} elements. Make it an int64_t before the "
                    "multiplication, as in int64_t(blockIdx.x) * blockDim.x, and keep it one.",
                    bits=bits,
                )
                yield Fault("index_overflow", text + kernel.recipe.source.quoted(line), line)
                return
        else:
            return


def _from_the_source(kernel: VirtualKernel) -> Iterator[Fault]:
    entry = kernel.entry
    yield from wording.unset_variables(kernel.compiled)
    if not entry.is_kernel and not entry.uses_stream:
        text = tr(
            "{function} does not launch on the stream that it is given. "
            "Put it last in each <<<grid, block, 0, stream>>>."
            if STREAM in entry.roles
            else "{function} takes no stream. Add a cudaStream_t, and launch with <<<grid, block, 0, stream>>>.",
            function=entry.name,
        )
        yield Fault(
            "default_stream", sentences(text, tr("Otherwise it can race with torch's work, and cannot be timed."))
        )
    if entry.passed_over:
        text = tr("{function} was not called, so the kernel was launched in the usual way.", function=entry.wrapper)
        yield Fault("unused_launch", sentences(text, entry.passed_over))


def _lost_digits(trials: Sequence[Trial]) -> Iterator[Fault]:
    for trial in trials:
        op = trial.recipe.op
        if (
            op.elementwise
            and not op.states_tolerance
            and not trial.strict
            and trial.case.group == "sizes"
            and trial.case.n > 4000
        ):
            if len(wrong := dataclasses.replace(trial, strict=True).wrong):
                given = ", ".join(str(x[wrong[0]]) for x in trial.case.inputs)
                text = tr(
                    "{call} is right to the rounding of its inputs, but has lost digits of its own. "
                    "To demand them, give the op ulps.",
                    call=f"{op.name}({given})",
                )
                yield Fault("lost_digits", text)
            return


def _masked_rows(trials: Trials) -> Iterator[Fault]:
    """Attention masks its scores, but a kernel that is meant for other rows may fairly leave that out."""
    op = trials.kernel.op
    if isinstance(op, CourseOp) and "masked" in op.notes.advice:
        trial = trials.run(trials.cases.masked())
        if len(trial.wrong):
            text = tr("{setting}, as in attention, it is wrong.", setting=trial.case.setting)
            yield Fault("masked_rows", sentences(text, translated(op.notes.advice["masked"])))


def gather(trials: Trials, passed: bool) -> list[Fault]:
    """Some can be told only of a kernel that is right."""
    kernel, done = trials.kernel, trials.done
    found = [*_from_the_source(kernel), *(warning for trial in done for warning in trial.execution.warnings)]
    if passed and done:
        returns = (one for trial in done for one in wording.telling(trial.execution, kernel.recipe.source)[1])
        found += [wording.early_return(one, kernel.recipe.source) for one in returns]
        found += [*_repeated_work(done), *_lost_digits(done)]
        if not any(warning.kind == "repeated_work" for warning in found):
            found += _wrong_in_place(trials)
        if not trials.cases.asked and not any(warning.kind == "repeated_work" for warning in found):
            with kernel.afresh() as own:
                found += [*_masked_rows(trials), *_overflow(own)]
    return list({warning.kind: warning for warning in reversed(found)}.values())[::-1]

"""Say what an incident means, and what cures it."""

import dataclasses
import re
from collections.abc import Callable, Iterator

from ..building.source import Source
from ..spec.fault import Fault
from .compiled import Compiled
from .execution import Act, Execution, Incident, Place
from .layout import GLOBAL_WINDOW, Kind, Space, Touch
from .ptx import Unreadable

_VERBS = {Touch.LOAD: "reads", Touch.STORE: "writes", Touch.ATOMIC: "updates"}
_FAR = 2**30  # Elements. An index this far out has wrapped round.


def _at(act: Act) -> str:
    return f"line {act.line}" if act.line else "the kernel"


def elements(place: Place) -> str:
    if place.space == Space.LOCAL:
        return "an element of a local array"
    name = f"the shared array {place.array}" if place.space == Space.SHARED else place.array
    is_own = place.kind == "variable" or (place.space == Space.SHARED and not place.kind)
    if is_own and place.size == place.width == place.element and not place.offset:
        return name.replace("shared array", "shared variable")
    first, last = place.offset // place.element, (place.offset + place.width - 1) // place.element
    return f"element {first} of {name}" if first == last else f"elements {first} to {last} of {name}"


def _why_outside(place: Place) -> str:
    if place.kind == "dynamic":
        return (
            f"The launch gave it {place.size:,} bytes. The third number in <<<...>>> counts bytes, not elements, "
            "so multiply by sizeof."
        )
    if abs(place.offset) >= _FAR * place.element:
        return (
            "The index has wrapped round: look for an unsigned value that went below zero, or an int that overflowed."
        )
    if place.offset < 0:
        return "The index went negative."
    if place.offset < place.size:
        count = place.width // place.element
        return (
            f"An access of {count} elements needs all of them in range: guard it with i + {count} <= n, and add a tail."
        )
    if place.space == Space.SHARED or place.kind == "variable":
        return "Check that index against the array's length, and that the array is sized for this block."
    return "The last block covers more than the array, so compare each index with its size, as in `if (i < n)`."


def out_of_bounds(incident: Incident, advice: str = "") -> str:
    act, place = incident.act, incident.place
    does = f"{_at(act)} {_VERBS[act.touch]}"
    if place.space == Space.LOCAL:
        return f"{does} outside an array of the kernel's own. Check that index against the array's length."
    if place.kind == "freed":
        return f"{does} {place.array}, which has been freed. Call cudaFree after its last use."
    if not place.array and place.space == Space.GLOBAL and 0 <= place.offset < 2**20:
        return f"{does} through a null pointer. Allocate the array with cudaMalloc(&pointer, bytes) first."
    if not place.array and place.space == Space.GLOBAL and place.offset < GLOBAL_WINDOW // 256:
        return (
            f"{does} the host's memory, which a kernel cannot reach. Pass it an array from cudaMalloc, "
            "and copy the data there with cudaMemcpy."
        )
    if not place.array:
        return f"{does} memory far outside every array. Check the index and any pointer cast."
    count = place.size // place.element
    extent = f"whose last element is {count - 1}" if count else "which is empty"
    return f"{does} {elements(place)}, {extent}, in {act.thread}. {advice or _why_outside(place)}"


def misaligned(incident: Incident, advice: str = "") -> str:
    place = incident.place
    start = Place(place.array, place.space, place.offset, 1, place.size, place.element)
    advice = (
        advice
        or "Start each access at a multiple of the vector's length, and align any array of your own that you cast."
    )
    return (
        f"{_at(incident.act)} makes a {place.width}-byte access at {elements(start)}. "
        f"A wide access needs an address that is a multiple of its size, or the GPU crashes. {advice}"
    )


_ADDS_TO = r"[-+]=|\+\+|(\b\w+(?:\[[^]]*\])?) *= *\1 *[-+]"
_LOOP_HEAD = r"\bfor *\([^;]*;[^;]*;[^)]*\)"


def _cure(first: Act, second: Act, place: Place, source: Source) -> str:
    lines = [source.lines[act.line - 1] for act in (first, second) if act.line and act.line <= len(source.lines)]
    both_write = Touch.LOAD not in (first.touch, second.touch)
    one_line = first.line == second.line
    accumulates = one_line and any(re.search(_ADDS_TO, re.sub(_LOOP_HEAD, "", line)) for line in lines)
    if place.kind == "variable" and re.search(
        rf"\bstatic\b[^;(]*\b{re.escape(place.array)}\b", "\n".join(source.lines)
    ):
        return "A static variable is one copy for all threads. Remove `static`, and each thread has its own."
    if accumulates and (both_write or place.space == Space.GLOBAL or place.size == place.element):
        return (
            "Each thread reads, adds and writes back, so updates are lost. Use atomicAdd, or give each its own element."
        )
    if first.thread.block != second.thread.block:
        return (
            "Blocks run in any order, and no barrier joins them. Give each element to one thread, use an atomic, "
            "or do the later step in a second kernel."
        )
    if both_write and one_line:
        return "Give each thread its own element, or let one thread alone write it."
    between = "between each step and the next" if one_line else f"between {_at(first)} and {_at(second)}"
    if first.line and second.line and first.line > second.line and first.touch == Touch.LOAD:
        between = f"after {_at(first)}, before {_at(second)} runs again"
    if first.thread.warp == second.thread.warp:
        return f"A warp's threads need not run in step. Put __syncwarp() or __syncthreads() {between}."
    return f"Put __syncthreads() {between}, where every thread of the block reaches it."


def in_program_order(incident: Incident) -> tuple[Act, Act]:
    """The two sides of a race. Which of them happened to run first here means nothing."""
    assert incident.other is not None
    first, second = sorted((incident.other, incident.act), key=lambda act: (act.line or 0, act.touch == Touch.LOAD))
    return first, second


def _race(incident: Incident, source: Source) -> str:
    first, second = in_program_order(incident)
    return (
        f"{first.thread} {_VERBS[first.touch]} {elements(incident.place)} on {_at(first)}, and {second.thread} "
        f"{_VERBS[second.touch]} it on {_at(second)}. Nothing orders the two, so the result can change from run to "
        f"run. {_cure(first, second, incident.place, source)}"
    )


def undefined(origin: Incident | None, use: str, source: Source, line: int | None = None) -> Fault:
    """`use` says what the undefined value went on to decide."""
    if origin is None:
        text = f"{use} depends on a variable that was never given a value. Set each variable where you declare it."
        return Fault("uninitialized", text + source.quoted(line), line)
    act, place = origin.act, origin.place
    if origin.kind == Kind.ZERO_DIVISOR:
        cause, cure = "divides an integer by zero", "Test the divisor first."
    elif origin.kind == Kind.COPY_PENDING:
        cause, cure = "starts a copy that is not waited for", "Commit it and wait for it before the data is read."
    elif origin.kind == Kind.ABSENT_LANE and origin.other:
        cause = f"shuffles from thread {origin.other.thread.number}, which takes no part"
        cure = "Keep every thread of the warp in the shuffle, with a neutral value such as 0 in those with no data."
    else:
        cause = f"reads {elements(place)}, which nothing has written"
        cure = {
            Space.SHARED: (
                "Shared memory does not start at zero: have threads with no data write a neutral value, such as 0."
            ),
            Space.LOCAL: (
                "A local array does not start at zero: set each element before you read it. "
                "Each thread has its own, so if others were to fill it, declare it __shared__."
            ),
            Space.GLOBAL: (
                "It does not start at zero. Write it before you read it: use = and not +=, or clear it first."
            ),
        }[place.space]
    text = f"{_at(act)} {cause}, in {act.thread}, and {use} depends on that. {cure}"
    return Fault("uninitialized", text + source.quoted(act.line), act.line)


def returned_early(incident: Incident, source: Source) -> bool:
    """Since Volta a barrier does not wait for threads that have returned. To skip it and go on is a fault."""
    assert incident.other is not None
    line = incident.other.line
    if not line or not re.match(r"[^;]*\breturn\b", " ".join(source.lines[line - 1 : line + 3])):
        return False
    # A thread that skips the barrier may end at a return too, but at a later one, unless the barrier is in a helper.
    between = "\n".join(source.lines[(incident.act.line or line) : line])
    return line <= (incident.act.line or line) or bool(re.search(r"__global__|__device__", between))


def _left_barrier(incident: Incident, source: Source) -> str:
    act, other = incident.act, incident.other
    assert other is not None
    if returned_early(incident, source):
        return (
            f"{other.thread} returns on {_at(other)}, and so misses the barrier on {_at(act)}, and any share of the "
            "block's work before it. Keep every thread to the end, and guard its loads and stores instead."
        )
    return (
        f"{act.thread} waits at the barrier on {_at(act)}, but thread {other.thread.index} ends without getting there. "
        "Every thread of a block must reach each __syncthreads(): move it out of the `if`, or give all threads the "
        "same number of laps."
    )


def _split_barrier(incident: Incident, _: Source) -> str:
    act, other = incident.act, incident.other
    assert other is not None
    return (
        f"{act.thread} waits at the barrier on {_at(act)}, while thread {other.thread.index} waits at another, on "
        f"{_at(other)}. Every thread of a block must reach the same __syncthreads(): move it out of the branch."
    )


def _deadlock(incident: Incident, _: Source) -> str:
    act, other = incident.act, incident.other
    if not incident.detail:
        return f"{act.thread} waits for ever at the barrier on {_at(act)}. Check how many threads it is told to expect."
    absent = f"thread {other.thread.index}, which is waiting on {_at(other)}" if other else "a thread that never comes"
    return (
        f"{act.thread} waits on {_at(act)} for {absent}. Every thread in the mask, {incident.detail}, must make "
        "the same call: move it out of the branch, or name only the threads that take it."
    )


_ALONE = "That says nothing against the kernel, but only a GPU can run it."
_WORDINGS: dict[Kind, tuple[str, Callable[[Incident, Source], str]]] = {
    Kind.OUT_OF_BOUNDS: ("out_of_bounds", lambda i, _: out_of_bounds(i)),
    Kind.MISALIGNED: ("misaligned", lambda i, _: misaligned(i)),
    Kind.READ_ONLY: (
        "out_of_bounds",
        lambda i, _: (
            f"{_at(i.act)} writes {i.place.array}, which a kernel may only read. Make it __device__, not __constant__."
        ),
    ),
    Kind.RACE: ("race", _race),
    Kind.LEFT_BARRIER: ("barrier", _left_barrier),
    Kind.SPLIT_BARRIER: ("barrier", _split_barrier),
    Kind.DEADLOCK: ("barrier", _deadlock),
    Kind.OUTSIDE_MASK: (
        "barrier",
        lambda i, _: (
            f"{i.act.thread} makes a warp-wide call on {_at(i.act)}, but is not in its mask, {i.detail}. "
            "The mask has a bit for each thread that makes the call: 0xffffffff is the whole warp."
        ),
    ),
    Kind.ASSERTION: ("crash", lambda i, _: f"the assertion on {_at(i.act)} fails, in {i.act.thread}."),
    Kind.TRAP: ("crash", lambda i, _: f"{_at(i.act)} stops the kernel with a trap, in {i.act.thread}."),
    Kind.STACK_OVERFLOW: ("crash", lambda i, _: f"{_at(i.act)} overflows the stack. Look for endless recursion."),
    Kind.TIMEOUT: (
        "timeout",
        lambda i, _: (
            f"{i.act.thread} was still going round near {_at(i.act)}, and reaching no new memory. "
            "Check that each loop's step is above zero and its test can fail."
        ),
    ),
    Kind.UNKNOWN: (
        "unsupported",
        lambda i, _: f"{_at(i.act)} uses {i.detail}, which the virtual GPU does not have. {_ALONE}",
    ),
    Kind.WAITS_FOR_BLOCK: (
        "unsupported",
        lambda i, _: (
            f"{_at(i.act)} seems to wait for a later block, and the virtual GPU runs one block at a time. "
            "A GPU does not promise to run them together either, so do the later step in a second kernel."
        ),
    ),
    Kind.OVER_BUDGET: (
        "unsupported",
        lambda i, _: f"{i.kernel}{i.act.thread.launch} is more work than the virtual GPU takes on. Try a smaller size.",
    ),
}


def fault_of(incident: Incident, source: Source, text: str = "") -> Fault:
    """`text` replaces the usual wording, for a caller that knows more."""
    line = incident.act.line
    if incident.kind == Kind.UNDEFINED_USE:
        return undefined(incident.origin, f"{incident.detail} on {_at(incident.act)}", source, line)
    kind, word = _WORDINGS[incident.kind]
    quoted = source.quoted(line, incident.other.line if incident.other else None)
    return Fault(kind, (text or word(incident, source)) + quoted, line)


def reach(incident: Incident) -> int:
    """Of the races between two lines, the one between the furthest threads needs the strongest cure."""
    one, other = incident.act.thread, (incident.other or incident.act).thread
    return 2 if one.block != other.block else int(one.warp != other.warp)


def telling(execution: Execution, source: Source) -> tuple[list[Incident], list[Incident]]:
    """The incidents that are faults, less those that only follow from others; and those that are warnings."""
    races = sorted(
        execution.saw(Kind.RACE),
        key=lambda race: (-reach(race), Touch.LOAD in (race.act.touch, race.other and race.other.touch)),
    )
    left = execution.saw(Kind.LEFT_BARRIER)
    returns = [incident for incident in left if returned_early(incident, source)]
    hidden = {Kind.REPEATED_STORE, Kind.RACE}
    if races:
        hidden.add(Kind.UNDEFINED_USE)
    if len(returns) < len(left) or execution.saw(Kind.SPLIT_BARRIER):  # The barrier's fault then causes the races.
        races = []
    return [i for i in execution.incidents if i.kind not in hidden and i not in returns] + races, returns


def early_return(incident: Incident, source: Source) -> Fault:
    return dataclasses.replace(fault_of(incident, source), kind="early_return")


def unreadable(error: Unreadable) -> Fault:
    return Fault("unsupported", f"the virtual GPU cannot take this PTX: {error}. {_ALONE}")


def unset_variables(compiled: Compiled) -> Iterator[Fault]:
    """The compiler gives such a variable any value that suits it, so only its log shows them."""
    source = compiled.source
    pattern = rf'{re.escape(source.label)}\((\d+)\): warning #549-D: variable "(\w+)"'
    for line, name in dict.fromkeys(re.findall(pattern, compiled.log)):
        text = (
            f"line {line} uses {name} before it has a value, so the compiler may assume any. "
            "Set it where you declare it."
        )
        yield Fault("uninitialized", text + source.quoted(int(line)), int(line))

"""Say what an incident means, and what cures it."""

import dataclasses
import re
from collections.abc import Callable, Iterator

from ...catalog.fault import Fault
from ...compiler.compiled import Compiled
from ...compiler.parse.source import Source
from ...compiler.ptx import Unreadable
from ...system.language import later, sentences, tr
from .execution import Act, Execution, Incident, Place
from .layout import GLOBAL_WINDOW, Kind, Space, Touch
from .phrases import at, elements, located, named

_ACCESSES = {
    Touch.LOAD: later("{where} reads {target}"),
    Touch.STORE: later("{where} writes {target}"),
    Touch.ATOMIC: later("{where} updates {target}"),
}
_FIRST_IN_A_RACE = {
    Touch.LOAD: later("{thread} reads {target} on {where}"),
    Touch.STORE: later("{thread} writes {target} on {where}"),
    Touch.ATOMIC: later("{thread} updates {target} on {where}"),
}
_SECOND_IN_A_RACE = {
    Touch.LOAD: later("{thread} reads it on {where}"),
    Touch.STORE: later("{thread} writes it on {where}"),
    Touch.ATOMIC: later("{thread} updates it on {where}"),
}
_FAR = 2**30  # Elements. An index this far out has wrapped round.


def _why_outside(place: Place) -> str:
    if place.kind == "dynamic":
        return tr(
            "The launch gave it {size:,} bytes. The third number in <<<...>>> counts bytes, not elements, "
            "so multiply by sizeof.",
            size=place.size,
        )
    if abs(place.offset) >= _FAR * place.element:
        return tr(
            "The index has wrapped round: look for an unsigned value that went below zero, or an int that overflowed."
        )
    if place.offset < 0:
        return tr("The index went negative.")
    if place.offset < place.size:
        return tr(
            "An access of {count} elements needs all of them in range: guard it with i + {count} <= n, and add a tail.",
            count=place.width // place.element,
        )
    if place.space == Space.SHARED or place.kind == "variable":
        return tr("Check that index against the array's length, and that the array is sized for this block.")
    return tr("The last block covers more than the array, so compare each index with its size, as in `if (i < n)`.")


def out_of_bounds(incident: Incident, advice: str = "") -> str:
    act, place = incident.act, incident.place

    def access(target: str) -> str:
        return tr(_ACCESSES[act.touch], where=at(act), target=target)

    if place.space == Space.LOCAL:
        return tr(
            "{access}. Check that index against the array's length.",
            access=access(tr("outside an array of the kernel's own")),
        )
    if place.kind == "freed":
        return tr(
            "{access}, which has been freed. Call cudaFree after its last use.", access=access(named(place.array))
        )
    if not place.array and place.space == Space.GLOBAL and 0 <= place.offset < 2**20:
        return tr(
            "{access}. Allocate the array with cudaMalloc(&pointer, bytes) first.",
            access=access(tr("through a null pointer")),
        )
    if not place.array and place.space == Space.GLOBAL and place.offset < GLOBAL_WINDOW // 256:
        return tr(
            "{access}, which a kernel cannot reach. Pass it an array from cudaMalloc, "
            "and copy the data there with cudaMemcpy.",
            access=access(tr("the host's memory")),
        )
    if not place.array:
        return tr(
            "{access}. Check the index and any pointer cast.", access=access(tr("memory far outside every array"))
        )
    count = place.size // place.element
    text = tr(
        "{access}, whose last element is {last}, in {thread}." if count else "{access}, which is empty, in {thread}.",
        access=access(elements(place)),
        last=count - 1,
        thread=act.thread,
    )
    return sentences(text, advice or _why_outside(place))


def misaligned(incident: Incident, advice: str = "") -> str:
    place = incident.place
    start = Place(place.array, place.space, place.offset, 1, place.size, place.element)
    text = tr(
        "{where} makes a {width}-byte access at {target}. "
        "A wide access needs an address that is a multiple of its size, or the GPU crashes.",
        where=at(incident.act),
        width=place.width,
        target=elements(start),
    )
    usual = tr("Start each access at a multiple of the vector's length, and align any array of your own that you cast.")
    return sentences(text, advice or usual)


_ADDS_TO = r"[-+]=|\+\+|(\b\w+(?:\[[^]]*\])?) *= *\1 *[-+]"
_LOOP_HEAD = r"\bfor *\([^;]*;[^;]*;[^)]*\)"


def _number(act: Act) -> int:
    return act.where.number if act.where else 0


def _cure_between_blocks(incident: Incident, first: Act, second: Act) -> str:
    if any(".volatile" in act.opcode for act in (first, second)) and not incident.fences:
        return tr(
            "`volatile` orders nothing. To hand a value to another block, store it, call __threadfence(), and only "
            "then set a flag or draw a ticket with an atomic. A temporary should be a local variable."
        )
    if incident.fences == {"block"}:
        return tr("__threadfence_block() orders accesses only within a block. Between blocks, use __threadfence().")
    if incident.fences:
        return tr(
            "The writer must store, call __threadfence(), and then set a flag with an atomic. The reader must see "
            "that flag, call __threadfence(), and then load."
        )
    return tr(
        "Blocks run in any order, and no barrier joins them. Give each element to one thread, use an atomic, "
        "or do the later step in a second kernel."
    )


def _cure(incident: Incident, first: Act, second: Act) -> str:
    """It reads the source to choose its advice. The verdict is already made."""
    place, lines = incident.place, [act.where for act in (first, second) if act.where]
    both_write = Touch.LOAD not in (first.touch, second.touch)
    one_line = first.where == second.where
    accumulates = one_line and any(re.search(_ADDS_TO, re.sub(_LOOP_HEAD, "", line.text)) for line in lines)
    is_static = rf"\bstatic\b[^;(]*\b{re.escape(place.array)}\b"
    if place.kind == "variable" and any(re.search(is_static, "\n".join(line.source.lines)) for line in lines):
        return tr("A static variable is one copy for all threads. Remove `static`, and each thread has its own.")
    if first.thread.block != second.thread.block and any(".cta" in act.opcode for act in (first, second)):
        return tr("An atomic of block scope is atomic only within its block. Use atomicAdd, not atomicAdd_block.")
    tries_to_order = incident.fences or any(".volatile" in act.opcode for act in (first, second))
    loses_updates = accumulates and (both_write or place.space == Space.GLOBAL or place.size == place.element)
    if loses_updates and not (tries_to_order and first.thread.block != second.thread.block):
        return tr(
            "Each thread reads, adds and writes back, so updates are lost. Use atomicAdd, or give each its own element."
        )
    if first.thread.block != second.thread.block:
        return _cure_between_blocks(incident, first, second)
    if both_write and one_line:
        return tr("Give each thread its own element, or let one thread alone write it.")
    between = later("between each step and the next" if one_line else "between {first} and {second}")
    if _number(first) > _number(second) > 0 and first.touch == Touch.LOAD:
        between = later("after {first}, before {second} runs again")
    return tr(
        "A warp's threads need not run in step. Put __syncwarp() or __syncthreads() {position}."
        if first.thread.warp == second.thread.warp
        else "Put __syncthreads() {position}, where every thread of the block reaches it.",
        position=tr(between, first=at(first), second=at(second)),
    )


def in_program_order(incident: Incident) -> tuple[Act, Act]:
    """The two sides of a race. Which of them happened to run first here means nothing."""
    assert incident.other is not None
    first, second = sorted((incident.other, incident.act), key=lambda act: (_number(act), act.touch == Touch.LOAD))
    return first, second


def _race(incident: Incident) -> str:
    first, second = in_program_order(incident)
    text = tr(
        "{first}, and {second}. Nothing orders the two, so the result can change from run to run.",
        first=tr(_FIRST_IN_A_RACE[first.touch], thread=first.thread, target=elements(incident.place), where=at(first)),
        second=tr(_SECOND_IN_A_RACE[second.touch], thread=second.thread, where=at(second)),
    )
    return sentences(text, _cure(incident, first, second))


def undefined(origin: Incident | None, use: str, source: Source, user: Incident | None = None) -> Fault:
    """`use` says what the undefined value went on to decide, and `user` where, if that was in a kernel."""
    if origin is None:
        text = tr(
            "{use} depends on a variable that was never given a value. Set each variable where you declare it.", use=use
        )
        return located("uninitialized", text, user.act.where if user else None, kernel=user.kernel if user else None)
    act, place = origin.act, origin.place
    if origin.kind == Kind.ZERO_DIVISOR:
        cause, cure = tr("{where} divides an integer by zero", where=at(act)), tr("Test the divisor first.")
    elif origin.kind == Kind.COPY_PENDING:
        cause = tr("{where} starts a copy that is not waited for", where=at(act))
        cure = tr("Commit it and wait for it before the data is read.")
    elif origin.kind == Kind.ABSENT_LANE and origin.other:
        absent = origin.other.thread.number
        cause = tr("{where} shuffles from thread {absent}, which takes no part", where=at(act), absent=absent)
        cure = tr("Keep every thread of the warp in the shuffle, with a neutral value such as 0 in those with no data.")
    else:
        cause = tr("{where} reads {target}, which nothing has written", where=at(act), target=elements(place))
        cure = {
            Space.SHARED: tr(
                "Shared memory does not start at zero: have threads with no data write a neutral value, such as 0."
            ),
            Space.LOCAL: tr(
                "A local array does not start at zero: set each element before you read it. "
                "Each thread has its own, so if others were to fill it, declare it __shared__."
            ),
            Space.GLOBAL: tr(
                "It does not start at zero. Write it before you read it: use = and not +=, or clear it first."
            ),
        }[place.space]
    text = tr("{cause}, in {thread}, and {use} depends on that.", cause=cause, thread=act.thread, use=use)
    return located("uninitialized", sentences(text, cure), act.where, kernel=origin.kernel)


def _left_barrier(incident: Incident) -> str:
    act, other = incident.act, incident.other
    assert other is not None
    if incident.returned:
        return tr(
            "{thread} returns on {where}, and so misses the barrier on {barrier}, and any share of the "
            "block's work before it. Keep every thread to the end, and guard its loads and stores instead.",
            thread=other.thread,
            where=at(other),
            barrier=at(act),
        )
    return _said(
        later(
            "{thread} waits at the barrier on {where}, but thread {other} ends without getting there. "
            "Every thread of a block must reach each __syncthreads(): move it out of the `if`, or give all threads the "
            "same number of laps."
        ),
        incident,
    )


def _deadlock(incident: Incident) -> str:
    if not incident.detail:
        template = later(
            "{thread} waits for ever at the barrier on {where}. Check how many threads it is told to expect."
        )
        return _said(template, incident)
    template = later(
        "{thread} waits on {where} for thread {other}, which is waiting on {elsewhere}."
        if incident.other
        else "{thread} waits on {where} for a thread that never comes."
    )
    cure = tr(
        "Every thread in the mask, {mask}, must make the same call: move it out of the branch, "
        "or name only the threads that take it.",
        mask=incident.detail,
    )
    return sentences(_said(template, incident), cure)


def _said(template: str, incident: Incident) -> str:
    """A template may use any of these facts."""
    act, other = incident.act, incident.other
    return tr(
        template,
        thread=act.thread,
        where=at(act),
        other=other and other.thread.index,
        elsewhere=other and at(other),
        array=named(incident.place.array),
        detail=named(incident.detail),
        launch=f"{incident.kernel}{act.thread.launch}",
    )


_ALONE = later("That says nothing against the kernel, but only a GPU can run it.")


def _unknown(incident: Incident) -> str:
    return sentences(_said(later("{where} uses {detail}, which the virtual GPU does not have."), incident), tr(_ALONE))


_WORDINGS: dict[Kind, tuple[str, str | Callable[[Incident], str]]] = {
    Kind.OUT_OF_BOUNDS: ("out_of_bounds", out_of_bounds),
    Kind.MISALIGNED: ("misaligned", misaligned),
    Kind.READ_ONLY: (
        "out_of_bounds",
        later("{where} writes {array}, which a kernel may only read. Make it __device__, not __constant__."),
    ),
    Kind.RACE: ("race", _race),
    Kind.LEFT_BARRIER: ("barrier", _left_barrier),
    Kind.SPLIT_BARRIER: (
        "barrier",
        later(
            "{thread} waits at the barrier on {where}, while thread {other} waits at another, on {elsewhere}. "
            "Every thread of a block must reach the same __syncthreads(): move it out of the branch."
        ),
    ),
    Kind.DEADLOCK: ("barrier", _deadlock),
    Kind.OUTSIDE_MASK: (
        "barrier",
        later(
            "{thread} makes a warp-wide call on {where}, but is not in its mask, {detail}. "
            "The mask has a bit for each thread that makes the call: 0xffffffff is the whole warp."
        ),
    ),
    Kind.ASSERTION: ("crash", later("the assertion on {where} fails, in {thread}.")),
    Kind.TRAP: ("crash", later("{where} stops the kernel with a trap, in {thread}.")),
    Kind.STACK_OVERFLOW: ("crash", later("{where} overflows the stack. Look for endless recursion.")),
    Kind.TIMEOUT: (
        "timeout",
        later(
            "{thread} was still going round near {where}, and reaching no new memory. "
            "Check that each loop's step is above zero and its test can fail."
        ),
    ),
    Kind.UNKNOWN: ("unsupported", _unknown),
    Kind.WAITS_FOR_BLOCK: (
        "unsupported",
        later(
            "{where} seems to wait for a later block, and the virtual GPU runs one block at a time. "
            "A GPU does not promise to run them together either, so do the later step in a second kernel."
        ),
    ),
    Kind.WAITS_FOR_HOST: (
        "unsupported",
        later(
            "{where} seems to wait for the host, and the virtual GPU runs a kernel to its end before the host goes on."
        ),
    ),
    Kind.OVER_BUDGET: (
        "unsupported",
        later("{launch} is more work than the virtual GPU takes on. Try a smaller size."),
    ),
}


def fault_of(incident: Incident, source: Source, text: str = "") -> Fault:
    """`text` replaces the usual wording, for a caller that knows more."""
    if incident.kind == Kind.UNDEFINED_USE:
        use = tr(
            "an address on {where}" if incident.detail == "an address" else "a test on {where}", where=at(incident.act)
        )
        return undefined(incident.origin, use, source, incident)
    kind, word = _WORDINGS[incident.kind]
    text = text or (_said(word, incident) if isinstance(word, str) else word(incident))
    return located(
        kind, text, incident.act.where, incident.other.where if incident.other else None, kernel=incident.kernel
    )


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
    returns = [incident for incident in left if incident.returned]
    hidden = {Kind.REPEATED_STORE, Kind.RACE}
    if races:
        hidden.add(Kind.UNDEFINED_USE)
    if len(returns) < len(left) or execution.saw(Kind.SPLIT_BARRIER):  # The barrier's fault then causes the races.
        races = []
    return [i for i in execution.incidents if i.kind not in hidden and i not in returns] + races, returns


def early_return(incident: Incident, source: Source) -> Fault:
    return dataclasses.replace(fault_of(incident, source), kind="early_return")


def unreadable(error: Unreadable) -> Fault:
    text = tr("the virtual GPU cannot take this PTX: {reason}.", reason=error)
    return Fault("unsupported", sentences(text, tr(_ALONE)))


def unset_variables(compiled: Compiled) -> Iterator[Fault]:
    """The compiler gives such a variable any value that suits it, so only its log shows them."""
    for name, line in compiled.unset_variables:
        text = tr(
            "{where} uses {name} before it has a value, so the compiler may assume any. Set it where you declare it.",
            where=line,
            name=name,
        )
        yield located("uninitialized", text, line)

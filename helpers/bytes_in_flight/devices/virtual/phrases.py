"""The parts that many faults share: the names of lines and elements, and the lines to quote."""

from ...catalog.fault import QuotedLine
from ...compiler.parse.source import Line
from ...system.language import Message, Words
from ..execution import Action, Place, Space, Storage


def at(action: Action) -> Line | Message:
    """Where an action happened, as in "line 5"."""
    return action.where or Message("the kernel")


def quoted(*lines: Line | None) -> tuple[QuotedLine, ...]:
    """Those of these lines that are known, for `Fault.lines`."""
    known = filter(None, lines)
    return tuple(QuotedLine(one.number, one.source.name if one.source.is_part else None, one.text) for one in known)


def elements(place: Place) -> Words:
    """The elements that an access touched, as in "elements 4 to 7 of the input"."""
    if place.space == Space.LOCAL:
        return Message("an element of a local array")
    name, is_shared = place.array.label, place.space == Space.SHARED
    is_declared = place.array.storage in (Storage.VARIABLE, Storage.SHARED)
    if is_declared and place.size == place.width == place.element and not place.offset:
        return Message("the shared variable {name}", name=name) if is_shared else name
    first, last = place.offset // place.element, (place.offset + place.width - 1) // place.element
    return Message(
        "element {first} of {array}" if first == last else "elements {first} to {last} of {array}",
        first=first,
        last=last,
        array=Message("the shared array {name}", name=name) if is_shared else name,
    )

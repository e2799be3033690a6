"""The names of arrays, lines and elements, as a fault's sentence holds them."""

import re

from ...catalog.fault import Fault
from ...compiler.parse.source import Line
from ...system.language import ENGLISH, current, sentences, tr, translated
from .execution import Act, Place
from .layout import Space

_JOINS = re.compile(r"(?<=[\u4e00-\u9fff])(?=[!-~])|(?<=[!-~])(?=[\u4e00-\u9fff])")


def spaced(text: str) -> str:
    """Chinese takes a space beside a name from the code, and a template cannot know which its field will hold."""
    return text if current() == ENGLISH else _JOINS.sub(" ", text)


def named(label: str) -> str:
    """A phrase of the course's own is translated. A name from the source is one word, and is left alone."""
    return translated(label) if " " in label else label


def at(act: Act) -> str:
    return str(act.where) if act.where else tr("the kernel")


def located(kind: str, text: str, *lines: Line | None, kernel: str | None = None) -> Fault:
    """A fault at the first of these lines, which quotes them all. Outside the main file it also names the kernel."""
    known = sorted(set(filter(None, lines)), key=lambda line: (line.source.name, line.number))
    if kernel and any(line.source.is_part for line in known):
        text = sentences(text, tr("The kernel is {kernel}.", kernel=kernel))
    message = spaced(text) + "".join(line.source.quoted(line.number) for line in known)
    first = lines[0] if lines else None
    if first is None:
        return Fault(kind, message, kernel=kernel)
    return Fault(kind, message, first.number, first.source.name if first.source.is_part else None, kernel)


def elements(place: Place) -> str:
    if place.space == Space.LOCAL:
        return tr("an element of a local array")
    name, is_shared = named(place.array), place.space == Space.SHARED
    is_own = place.kind == "variable" or (is_shared and not place.kind)
    if is_own and place.size == place.width == place.element and not place.offset:
        return tr("the shared variable {name}", name=name) if is_shared else name
    first, last = place.offset // place.element, (place.offset + place.width - 1) // place.element
    return tr(
        "element {first} of {array}" if first == last else "elements {first} to {last} of {array}",
        first=first,
        last=last,
        array=tr("the shared array {name}", name=name) if is_shared else name,
    )

"""Match the brackets in a run of tokens. Each function makes one pass and does not recurse, so any depth will do."""

from .lexer import Words

PARTNERS = {"(": ")", "[": "]", "{": "}"}
CLOSERS = frozenset(PARTNERS.values())


def ends(words: Words) -> list[int]:
    """For each word, the position just past it or, if it opens a bracket, just past the one that closes it.

    A bracket that is never closed runs to the end. A < is a bracket if it follows a name and a > answers it within the
    same statement and the same brackets. Otherwise it is a comparison.
    """
    found = list(range(1, len(words) + 1))
    opened: list[int] = []
    for at, word in enumerate(words):
        if word in PARTNERS:
            opened.append(at)
            found[at] = len(words)
        elif word == "<" and words[at - 1].isidentifier() and words[at - 1] != "operator":
            opened.append(at)
        elif word == ">" and opened and words[opened[-1]] == "<":
            found[opened.pop()] = at + 1
        elif word in CLOSERS or word == ";":
            while opened and words[opened[-1]] == "<":
                opened.pop()
            if opened and word in CLOSERS:
                found[opened.pop()] = at + 1
    return found


def top_level(words: Words) -> list[Words]:
    """Each word outside brackets alone, and each outermost pair of brackets with all that is in it."""
    end_of, parts, at = ends(words), [], 0
    while at < len(words):
        parts.append(words[at : end_of[at]])
        at = end_of[at]
    return parts


def split_at_commas(words: Words) -> tuple[Words, ...]:
    """The items of a list of parameters or arguments, which is given without its brackets."""
    items: list[list[str]] = [[]]
    for part in top_level(words):
        if part == (",",):
            items.append([])
        else:
            items[-1] += part
    return tuple(tuple(item) for item in items if item)

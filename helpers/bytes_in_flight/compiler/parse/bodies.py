"""What a function's body visibly does with its pointers.

These are hints for telling one parameter from another. They miss an access through a second pointer or in a callee.
"""

from collections.abc import Collection
from typing import NamedTuple

from . import brackets
from .lexer import Words

_ASSIGNMENTS = ("=", "+=", "-=", "*=", "/=")
_MEMBER_ACCESS = (".", "->")


class PointerUses(NamedTuple):
    stored_to: set[str]
    loaded_from: set[str]


def _word_after_element(body: Words, end_of: list[int], at: int) -> str:
    """Skip subscripts, members and closing parentheses. In `(cast(&y[i])[0]).x = 1`, the word after y is the `=`."""
    while at < len(body) and body[at] in ("[", ".", ")"):
        at = at + 2 if body[at] == "." else end_of[at]
    return body[at] if at < len(body) else ""


def pointer_uses(body: Words) -> PointerUses:
    """The names that the body stores through, by assignment or with an atomic, and those that it loads through."""
    uses = PointerUses(set(), set())
    end_of = brackets.ends(body)
    for at, word in enumerate(body[:-1]):
        if not word.isidentifier() or body[at - 1] in _MEMBER_ACCESS:
            continue
        if any(before.startswith("atomic") for before in body[max(0, at - 3) : at]):  # As in atomicAdd(&y[0], sum).
            uses.stored_to.add(word)
        elif body[at + 1] == "[":
            operator = _word_after_element(body, end_of, at + 1)
            if operator in _ASSIGNMENTS:
                uses.stored_to.add(word)
            if operator != "=" and body[at - 1] != "&":
                uses.loaded_from.add(word)
    return uses


def _copies_from_host(body: Words, pointers: Collection[str]) -> bool:
    end_of, at = brackets.ends(body), 0
    while at + 1 < len(body):
        function = body[at]
        if body[at + 1] != "(" or not (function == "memcpy" or function.startswith("cudaMemcpy")):
            at += 1
            continue
        arguments = brackets.split_at_commas(body[at + 2 : end_of[at + 1] - 1])
        source = arguments[1] if len(arguments) > 1 else ()
        is_from_host = function == "memcpy" or ("cudaMemcpyHostToDevice",) in arguments
        if is_from_host and any(word in pointers for word in source):
            return True
        at = end_of[at + 1]
    return False


def _indexes(body: Words, pointers: Collection[str]) -> bool:
    """Whether it reads or writes an element. To take an element's address, size or type is not to touch it."""
    words = [word for word in body if word != "("]
    return any(
        word in pointers and following == "[" and before not in ("&", "sizeof", "decltype", *_MEMBER_ACCESS)
        for before, word, following in zip(words, words[1:], words[2:], strict=False)
    )


def treats_as_host_memory(body: Words, pointers: Collection[str]) -> bool:
    """Whether host code copies from one of these pointers to the GPU, or indexes one itself."""
    has_device_lambda = "__device__" in body  # Then it may be the GPU that does the indexing.
    return _copies_from_host(body, pointers) or (not has_device_lambda and _indexes(body, pointers))

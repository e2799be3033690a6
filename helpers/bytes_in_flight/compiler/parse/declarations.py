"""Split flattened source into its top-level declarations. It reads only enough C++ to find functions and names."""

import functools
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...system import resources, toolchain
from ...system.errors import MissingTool
from .source import LITERAL

Words = tuple[str, ...]
OPENERS, CLOSERS = ("(", "[", "{"), (")", "]", "}")
_WORD = re.compile(
    rf"^[ \t]*\#(?:\\\n|[^\n])*|\.?\d(?:[eEpP][-+]|'\w|[\w.])*|{LITERAL}"
    r"|\w+|::|->|<<=?|>>=|[-+*/%&|^<=!]=|&&|\|\||\+\+|--|\S",
    re.S | re.M,
)
# Words that take brackets, and are no function's name.
_ATTRIBUTES = {"__launch_bounds__", "__attribute__", "__maxnreg__", "__cluster_dims__", "__align__", "alignas"}
_ATTRIBUTES |= {"decltype", "__declspec", "requires"}
_AS_NVCC = ["-D__CUDACC__", "-D__NVCC__", "-D__CUDA_ARCH__=900", "-D__CUDACC_VER_MAJOR__=13", "-DCUDART_VERSION=13000"]
_PREPROCESS_SECONDS = 60
_MOST_MEMORY_KB = 1_000_000


@dataclass(frozen=True)
class Declaration:
    words: Words
    lines: tuple[int, int]  # The first and last, counted from 0 in the flattened text.
    scope: Words  # The namespaces round it.
    name: str = ""  # A function's.
    template: tuple[Words, ...] = ()  # Each template parameter.
    head: Words = ()  # What stands before a function's name.
    parameters: tuple[Words, ...] = ()
    body: Words = ()  # With its braces, so only a prototype has none.

    @property
    def is_kernel(self) -> bool:
        return "__global__" in self.head

    @property
    def defined_name(self) -> str:
        """The function or the type that it defines, or ""."""
        if self.words[0] == "typedef":
            return self.words[-2]
        return self.name or (self.words[1] if self.words[0] in ("using", "struct", "class") and self.words[1:] else "")

    @property
    def full_name(self) -> str:
        return "::".join([*filter(None, self.scope), self.name])


def closing(words: Sequence[str], at: int) -> int:
    """Where the bracket at `at` is closed, or the last place if it never is. An angle counts only if `at` is one."""
    angles, depth, inner = words[at] == "<", 0, 0
    for place in range(at, len(words)):
        word = words[place]
        inner += (word in OPENERS) - (word in CLOSERS)
        if angles and not inner:
            depth += (word == "<") - (word == ">")
        if depth <= 0 and inner <= 0:
            return place
    return len(words) - 1


def split_at_commas(words: Sequence[str]) -> tuple[Words, ...]:
    parts, start, at = [], 0, 0
    while at < len(words):
        if words[at] == ",":
            parts.append(tuple(words[start:at]))
            start = at + 1
        at = closing(words, at) + 1 if words[at] in (*OPENERS, "<") else at + 1
    return tuple(part for part in (*parts, tuple(words[start:])) if part and part != ("void",))


def _declaration(words: Words, lines: tuple[int, int], scope: Words) -> Declaration:
    template: tuple[Words, ...] = ()
    start = 0
    if words[:2] == ("template", "<"):
        start = closing(words, 1) + 1
        template = split_at_commas(words[2 : start - 1])
    at = start
    if "__global__" in words and "{" not in words[: words.index("__global__")]:
        at = words.index("__global__")  # Past any macro that a missing header would have defined.
    name_at = at
    while at < len(words) and words[at] not in ("=", "{", "operator", "typedef", "using"):
        if words[at] == "(" and words[name_at].isidentifier() and words[name_at] not in _ATTRIBUTES:
            end = closing(words, at)
            rest = words[end + 1 :]
            body = rest[rest.index("{") :] if "{" in rest else ()
            if words[name_at - 1 : name_at] in (("::",), ("~",)) or (not body and words[at + 1 : at + 2] == ("*",)):
                break  # A class's member, or a pointer to a function.
            parameters = split_at_commas(words[at + 1 : end])
            return Declaration(words, lines, scope, words[name_at], template, words[start:name_at], parameters, body)
        if words[at] != "<":
            name_at = at
        at = closing(words, at) + 1 if words[at] in (*OPENERS, "<") else at + 1
    return Declaration(words, lines, scope)


def _expanded(code: str) -> str:
    """The text with its own macros expanded, and marks that give each line's place in `code`."""
    own_text = re.sub(r"^[ \t]*#[ \t]*(include|line|error)\b.*", "", code, flags=re.M)
    if not re.search(r"^\s*#\s*(define|if)", own_text, re.M):
        return own_text
    try:
        limited = ["/bin/sh", "-c", f'ulimit -v {_MOST_MEMORY_KB} 2>/dev/null; exec "$@"', "sh"]
        command = [*limited, toolchain.host_compiler(), "-E", "-xc++", "-std=c++20", *_AS_NVCC, "-"]
        with resources.shortages_explained():
            run = subprocess.run(command, input=own_text.encode(), capture_output=True, timeout=_PREPROCESS_SECONDS)
    except (MissingTool, subprocess.TimeoutExpired):
        return own_text
    return run.stdout.decode(errors="replace") or own_text


def words_and_lines(text: str) -> Iterator[tuple[str, int]]:
    """A preprocessor line is one word. Lines count from 0, and follow the preprocessor's marks."""
    line, read = 0, 0
    for match in _WORD.finditer(text):
        line, read = line + text.count("\n", read, match.start()), match.start()
        if mark := re.match(r'# (\d+) "<', match[0]):
            line = int(mark[1]) - 2
        else:
            yield match[0].strip(), line


def words_of(text: str) -> Words:
    return tuple(word for word, _ in words_and_lines(text))


def _ends_a_function(words: Sequence[str]) -> bool:
    """These end in a brace. A function is then complete, while a class or an initializer goes on to a semicolon."""
    head = words[: words.index("{")]
    is_type = not {"struct", "class", "union", "enum"}.isdisjoint(head)
    is_member = ")" in head and not is_type and ("operator" in head or "=" not in head)
    return is_member or bool(_declaration(tuple(words), (0, 0), ()).body)


def _is_linkage(words: Sequence[str]) -> bool:
    return len(words) == 2 and words[0] == "extern"


@functools.lru_cache(maxsize=256)
def read(code: str) -> tuple[Declaration, ...]:
    pairs = [pair for pair in words_and_lines(_expanded(code)) if not pair[0].startswith("#")]
    words = [word for word, _ in pairs]
    found: list[Declaration] = []
    scope: list[str] = []
    start = at = 0
    while at < len(words):
        if words[at] == "{" and ("namespace" in words[start:at] or _is_linkage(words[start:at])):
            named = words[start:at]
            scope.append("".join(named[named.index("namespace") + 1 :]) if "namespace" in named else "")
            start = at + 1
        elif words[at] == "}":
            del scope[-1:]
            start = at + 1
        else:
            is_brace = words[at] == "{"
            at = closing(words, at) if words[at] in OPENERS else at
            if words[at] == ";" or at == len(words) - 1 or (is_brace and _ends_a_function(words[start : at + 1])):
                found.append(_declaration(tuple(words[start : at + 1]), (pairs[start][1], pairs[at][1]), tuple(scope)))
                start = at + 1
        at += 1
    return tuple(found)

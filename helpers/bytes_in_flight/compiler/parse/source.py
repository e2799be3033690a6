"""CUDA source as text: inline its headers, drop its comments and fingerprint it."""

import collections
import functools
import hashlib
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...system import files
from ...system.errors import InputError
from ...system.language import tr

LITERAL = r"""R"(?P<fence>\w*)\(.*?\)(?P=fence)"|"(?:\\.|[^"\\\n])*"|'(?:\\.[^'\n]*|[^'\\\n])'"""
_COMMENT_OR_LITERAL = re.compile(rf"(?P<comment>//(?:\\\n|[^\n])*|/\*.*?\*/)|{LITERAL}", re.S)
_TOKEN = re.compile(
    rf"^[ \t]*\#(?:\\\n|[^\n])*|{LITERAL}|\w+|<<<|>>>|[-+&|<>:]{{2}}=?|[-+*/%&|^<>=!]=|->|\S", re.S | re.M
)
_INCLUDE = re.compile(r'\s*#\s*include\s*(?:"(?P<quoted>[^"]+)"|<(?P<angled>[^>]+)>)')
_CONDITIONAL = re.compile(r"\s*#\s*(if|el|endif)")
_GUARDED = re.compile(r"\s*(?:#\s*pragma\s+once\s*)?#\s*(?:ifndef\s+|if\s*!\s*defined\W+)(\w+)\W*#\s*define\s+\1\b")
_PRAGMA_ONCE = re.compile(r"\s*#\s*pragma\s+once\b")
_MOST_COPIES = 8  # Of one guarded header, each behind an #if of its own.
# A folder with one of these is the system's or the toolkit's, and the compiler has its own.
_SYSTEM_HEADERS = ("stdio.h", "cuda_runtime.h", "cuda/std/version")
LARGEST_MB = 1


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:20]


def without_comments(text: str) -> str:
    """Every line keeps its number."""
    return _COMMENT_OR_LITERAL.sub(lambda m: " " + "\n" * m[0].count("\n") if m["comment"] else m[0], text)


def tokens(text: str) -> list[str]:
    """A preprocessor line counts as one token."""
    found = (match[0] for match in _TOKEN.finditer(text))
    return [" ".join(token.split()) if token.lstrip().startswith("#") else token for token in found]


@functools.lru_cache(maxsize=512)
def fingerprint(code: str) -> str:
    """The same for two sources that differ only in comments, layout and file names."""
    return digest(*(token for token in tokens(code) if not token.startswith("#line")))


@dataclass(frozen=True)
class Source:
    """What the author wrote, and where the headers that it includes are looked for."""

    text: str
    name: str = "kernel.cu"
    folder: Path | None = None
    include_folders: tuple[Path, ...] = ()  # From -I.
    is_part: bool = False  # A header or a further file of the author's. Messages name it, and not the main file.

    @classmethod
    def read(cls, path: Path, include_folders: Sequence[Path] = ()) -> "Source":
        for folder in include_folders:
            if not folder.is_dir():
                raise InputError(
                    tr("-I {folder} is not a folder. Give the folder that holds the header.", folder=folder)
                )
        own = (folder for folder in include_folders if not any((folder / name).exists() for name in _SYSTEM_HEADERS))
        folders = tuple(folder.absolute() for folder in own)
        return cls(files.read_text(path, LARGEST_MB), path.name, path.absolute().parent, folders)

    @property
    def label(self) -> str:
        """The name as it appears in compiler messages."""
        return re.sub(r"[^\w.-]", "_", self.name, flags=re.A)

    @property
    def mark(self) -> str:
        """The name in #line marks. A part's is a path that no header of the system's has."""
        return "/own/" + re.sub(r"[^\w./-]|\.\.", "_", self.name, flags=re.A) if self.is_part else self.label

    @functools.cached_property
    def lines(self) -> list[str]:
        return without_comments(files.tidy(self.text)).split("\n")

    def quoted(self, *numbers: int | None) -> str:
        """These lines, set out to follow a message."""
        known = sorted({number for number in numbers if number and number <= len(self.lines)})
        prefix = f"{self.name}:" if self.is_part else ""
        return "".join(f"\n    {prefix}{number} | {self.lines[number - 1].strip()[:160]}" for number in known)

    def flattened(self) -> str:
        """One text with the author's headers in place, and #line marks that keep the author's numbers.

        So the cache key covers the headers, and no compiler ever sees the author's folder name.
        """
        return _Flattener().flatten(self, set())

    def headers(self) -> list["Source"]:
        """The author's own, however deeply they are included."""
        flattener = _Flattener()
        flattener.flatten(self, set())
        return [header for header in flattener.headers.values() if header.is_part]


@dataclass(frozen=True)
class Line:
    """A line in one of the author's files."""

    source: Source = field(repr=False)
    number: int

    @property
    def text(self) -> str:
        return self.source.lines[self.number - 1] if 0 < self.number <= len(self.source.lines) else ""

    def __str__(self) -> str:
        return tr(
            "line {line} of {file}" if self.source.is_part else "line {line}", line=self.number, file=self.source.name
        )


class _Flattener:
    def __init__(self) -> None:
        self.headers: dict[Path, Source] = {}
        self._open: set[Path] = set()
        self._copies: collections.Counter[Path] = collections.Counter()
        self._guarded: set[Path] = set()  # Headers whose #pragma once has become a macro.

    def flatten(self, source: Source, seen: set[Path], is_conditional: bool = False) -> str:
        """`seen` has the headers that are certainly in place. One behind an #if counts only until its #endif."""
        lines = [f'#line 1 "{source.mark}"']
        scopes = [seen]
        awaits_guard = bool(_GUARDED.match("\n".join(source.lines)))
        for number, line in enumerate(source.lines, 1):
            if directive := _CONDITIONAL.match(line):
                if directive[1] != "if" and len(scopes) > 1:
                    scopes.pop()
                if directive[1] != "endif":
                    scopes.append(scopes[-1] if awaits_guard else set(scopes[-1]))
                awaits_guard = False
            path = self._find(source, line)
            if path is None:
                lines.append("" if _PRAGMA_ONCE.match(line) else line)
                continue
            if path not in scopes[-1] and path not in self._open and self._copies[path] < _MOST_COPIES:
                lines.append(self._included(path, scopes[-1], is_conditional or scopes[-1] is not seen))
            lines.append(f'#line {number + 1} "{source.mark}"')
        return "\n".join(lines)

    def _included(self, path: Path, seen: set[Path], is_conditional: bool) -> str:
        header = self.headers[path]
        is_once = any(map(_PRAGMA_ONCE.match, header.lines))
        if is_once or _GUARDED.match("\n".join(header.lines)):
            seen.add(path)
            self._copies[path] += 1
        if is_once and is_conditional:
            self._guarded.add(path)
        self._open.add(path)
        text = self.flatten(header, seen, is_conditional)
        self._open.remove(path)
        macro = f"BIF_INCLUDED_{digest(header.text)}"
        return f"#ifndef {macro}\n#define {macro}\n{text}\n#endif" if path in self._guarded else text

    def _find(self, source: Source, line: str) -> Path | None:
        """The header that this line includes, unless it is for the compiler to find."""
        include = _INCLUDE.match(line)
        if not include:
            return None
        written = include["quoted"] or include["angled"]
        folders = (
            (source.folder, *source.include_folders, files.KERNELS) if include["quoted"] else source.include_folders
        )
        folder = next((folder for folder in folders if folder and (folder / written).is_file()), None)
        if folder is None:
            return None
        path = (folder / written).resolve()
        if path not in self.headers:
            is_own = not path.is_relative_to(files.KERNELS.resolve())
            beside = posixpath.dirname(source.name) if folder == source.folder else ""
            name = posixpath.normpath(posixpath.join(beside, written)) if is_own else path.name
            self.headers[path] = Source(
                files.read_text(path, LARGEST_MB), name, path.parent, source.include_folders, is_own
            )
        return path

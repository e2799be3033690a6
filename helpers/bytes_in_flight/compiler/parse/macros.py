"""Expand a source's own macros with the host compiler's preprocessor, since a macro may define a whole kernel."""

import subprocess
from collections.abc import Iterator

from ...system import resources, toolchain
from ...system.errors import MissingTool
from . import lexer
from .lexer import Token

_AS_NVCC = ["-D__CUDACC__", "-D__NVCC__", "-D__CUDA_ARCH__=900", "-D__CUDACC_VER_MAJOR__=13", "-DCUDART_VERSION=13000"]
_MOST_SECONDS = 60
_MOST_MEMORY_KB = 1_000_000


def _preprocessed(text: str) -> str:
    """The preprocessor's output, or `text` if there is none. The build that follows then says what is wrong."""
    try:
        limited = ["/bin/sh", "-c", f'ulimit -v {_MOST_MEMORY_KB} 2>/dev/null; exec "$@"', "sh"]
        command = [*limited, toolchain.host_compiler(), "-E", "-xc++", "-std=c++20", *_AS_NVCC, "-"]
        with resources.shortages_explained():
            run = subprocess.run(command, input=text.encode(), capture_output=True, timeout=_MOST_SECONDS)
    except (MissingTool, subprocess.TimeoutExpired):
        return text
    return run.stdout.decode(errors="replace") or text


def expanded(code: str) -> Iterator[Token]:
    """The tokens of flattened source after preprocessing, each with its line in `code`. No header is read."""
    lines = code.split("\n")
    names = [lexer.directive(line).name for line in lines]
    text = "\n".join(
        "" if name in ("include", "line", "error") else line for line, name in zip(lines, names, strict=True)
    )
    if not {"define", "if", "ifdef", "ifndef"}.isdisjoint(names):
        text = _preprocessed(text)
    offset = 0
    for token in lexer.with_single_angles(lexer.tokens(text)):
        if not token.text.startswith("#"):
            yield Token(token.text, token.line + offset)
            continue
        mark = lexer.directive(token.text)  # `# 12 "<stdin>"` says that the next line is line 12.
        if mark.name.isdecimal() and mark.argument.startswith('"<'):
            offset = int(mark.name) - (token.line + 1)

"""Read a %%cuda cell, or a part of one, as text. Nothing here compiles it.

The text may be half a kernel, or have Python and prose merged below it, so it is read as tokens and never parsed.
"""

import re

from ...compiler.parse import lexer

MAGIC = "%%cuda"
_NAME = re.compile(r"\s*%%cuda[ \t]+(?:--lazy[ \t]+|--[\w-]+[= \t]+\S+[ \t]+)*(\w+)")
_DIRECTIVES = {"if", "ifdef", "ifndef", "elif", "else", "endif", "define", "undef", "include", "pragma"}
_ENDS_OF_A_LINE = (";", "{", "}")
_STARTS_OF_A_DECLARATION = {"template", "static", "inline", "extern", "struct", "namespace", "constexpr", "using"}
_STARTS_OF_A_DECLARATION |= {"typedef", *_ENDS_OF_A_LINE}
# Such as `void launch(...) {` or `const float scale = 2.0f;`. Neither Python nor prose begins with two bare words so.
_TYPED_NAME = re.compile(
    r"\s*(?!(?:def|class|if|for|while|with|assert|import|from)\b)"
    r"(?:[\w:<>]+[\s*&]+){1,5}\w+\s*(?:\([^;{}]*\)\s*|[=\[].*)?(?:\{|;[ \t]*$)",
    re.A | re.M,
)


def name(text: str) -> str | None:
    """The variable that the cell's first line names, even if the rest of that line is wrong."""
    match = _NAME.match(text)
    return match[1] if match else None


def _code(text: str) -> str:
    """The text without its %%cuda line and its comments. Every line keeps its number."""
    first_line = text.partition("\n")[0]
    return lexer.without_comments(text.removeprefix(first_line) if text.startswith(MAGIC) else text)


def normalized(text: str) -> str:
    """A form for comparing cells. It ignores comments, layout and the %%cuda line."""
    return " ".join(lexer.words_of(_code(text)))


def _begins_like_cpp(line: str) -> bool:
    """Whether a line is blank, or begins as Python and prose do not."""
    words = lexer.words_of(line)
    if not words or lexer.directive(line).name in _DIRECTIVES:
        return True
    is_a_qualifier = words[0].startswith("__") and words[0].endswith("__")  # Such as __device__.
    return is_a_qualifier or words[0] in _STARTS_OF_A_DECLARATION


def _is_a_declaration(rest: list[str]) -> bool:
    return _begins_like_cpp(rest[0]) or bool(_TYPED_NAME.match(lexer.without_strings("\n".join(rest))))


def length(text: str) -> int | None:
    """How many lines are C++, before any Python or prose that was merged in. None if the kernel is unfinished."""
    code = _code(text)
    lines = code.split("\n")
    depth, previous_line = 0, 0
    has_kernel = has_body = False
    is_complete = False  # Whether a whole kernel has been read, and no later declaration is open.
    for token in lexer.tokens(code):
        if is_complete and depth == 0 and token.line > previous_line:
            if not _is_a_declaration(lines[token.line - 1 :]):
                return token.line - 1
            is_complete = token.text.startswith("#")  # Any other declaration goes on to a `;` or a `}`.
        previous_line = token.line
        if token.text == "__global__":
            has_kernel, is_complete = True, False
        elif token.text == ";":
            is_complete = has_body
        elif token.text == "{":
            depth += 1
        elif token.text == "}":
            depth -= 1
            is_complete = has_body = has_kernel
        if depth < 0:
            return None
    return len(lines) if is_complete and depth == 0 else None


def adds_to(text: str, more: str) -> bool:
    """Whether `more` is C++ that could follow a finished kernel, and no second version of a part of it."""
    both, heading = f"{text}\n{more}", normalized(more).partition("{")[0]
    return f"{heading}{{" not in normalized(text) and length(both) == both.count("\n") + 1


def _was_split_within_a_line(left: str, right: str, first_line: str) -> bool:
    before, after = left.rpartition("\n")[2], right.partition("\n")[0]
    if "\n" not in left:  # The cut is in the %%cuda line, or at its end.
        return first_line.startswith(left + after) or after.lstrip().startswith("--")
    if "//" in before:  # The comment goes on, unless code follows.
        return not (re.search(r"[;{}]|[(,)]\s*$|^\s*//|^\s*else\s*$", after) or _begins_like_cpp(after))
    if before.lstrip().startswith("#"):
        return not (_begins_like_cpp(_code(after)) or _code(after).rstrip().endswith(_ENDS_OF_A_LINE))
    return not before.rstrip().endswith(_ENDS_OF_A_LINE) and not after.lstrip().startswith("#")


def join(left: str, right: str, first_line: str) -> str:
    """Undo a split. JupyterLab drops the line break at the cut, so whether there was one has to be worked out.

    `first_line` is the %%cuda line of the starter.
    """
    return left + right if _was_split_within_a_line(left, right, first_line) else f"{left}\n{right}"

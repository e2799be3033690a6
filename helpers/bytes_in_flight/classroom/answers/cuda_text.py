"""Read a %%cuda cell, or a part of one, as text. Nothing here compiles it."""

import re

MAGIC = "%%cuda"
_NOT_CODE = re.compile(r"""\A%%cuda.*|//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""")
_DECLARATION = re.compile(
    r"\s*(?:$|[{};]|#\s*(?:if|ifdef|ifndef|elif|else|endif|define|undef|include|pragma)\b"
    r"|(?:__\w+__|template|static|inline|extern|struct|namespace|constexpr|using|typedef)\b)"
)
# Such as `void launch(...) {` or `const float scale = 2.0f;`. Neither Python nor prose begins with two bare words so.
_TYPED_NAME = re.compile(
    r"\s*(?!(?:def|class|if|for|while|with|assert|import|from)\b)"
    r"(?:[\w:<>]+[\s*&]+){1,5}\w+\s*(?:\([^;{}]*\)\s*|[=\[][^;\n]*)?(?:\{|;[ \t]*$)",
    re.A | re.M,
)
_CLOSE_OF_A_LINE = (";", "{", "}")


def name(text: str) -> str | None:
    """The variable that the cell's first line names."""
    match = re.match(r"\s*%%cuda[ \t]+(?:--lazy[ \t]+|--[\w-]+[= \t]+\S+[ \t]+)*(\w+)", text)
    return match[1] if match else None


def _code(text: str) -> str:
    """The text with its first line, comments and literals blanked. Every character keeps its place."""
    return _NOT_CODE.sub(lambda match: re.sub(".", " ", match[0]), text)


def normalized(text: str) -> str:
    """The same for two cells that differ only in comments, layout and their %%cuda line."""
    kept = _NOT_CODE.sub(lambda match: match[0] if match[0][0] in "\"'" else " ", text)
    return " ".join(re.findall(r"\w+|\S", kept))


def length(text: str) -> int | None:
    """How many lines are C++, before any Python or prose that was merged in. None if the kernel is unfinished."""
    depth, opened, has_body, closed = 0, False, False, False
    lines = _code(text).split("\n")
    for number, line in enumerate(lines):
        if closed and depth == 0 and line.strip():
            if not (_DECLARATION.match(line) or _TYPED_NAME.match("\n".join(lines[number:]))):
                return number
            closed = line.lstrip().startswith("#") and not line.endswith("\\")  # Others end in `;` or `}`.
        for token in re.findall(r"__global__|[{};]", line):
            if token == "__global__":
                opened, closed = True, False
            elif token == ";":
                closed = has_body
            elif token == "{":
                depth += 1
            else:
                depth -= 1
                closed = has_body = opened
            if depth < 0:
                return None
    return len(lines) if closed and depth == 0 else None


def adds_to(text: str, more: str) -> bool:
    """Whether `more` is C++ that could follow a finished kernel, and no second version of a part of it."""
    both, heading = f"{text}\n{more}", normalized(more).partition("{")[0]
    return f"{heading}{{" not in normalized(text) and length(both) == both.count("\n") + 1


def join(left: str, right: str, first_line: str) -> str:
    """Undo a split. JupyterLab drops the line break at the cut, so whether there was one has to be worked out."""
    before, after = left.rpartition("\n")[2], right.partition("\n")[0]
    if "\n" not in left:
        within_line = first_line.startswith(left + after) or after.lstrip().startswith("--")
    elif "//" in before:
        is_code = re.search(r"[;{}]|[(,)]\s*$|^\s*//|^\s*else\s*$", after) or _DECLARATION.match(after)
        within_line = not is_code
    elif before.lstrip().startswith("#"):
        within_line = not (_DECLARATION.match(_code(after)) or _code(after).rstrip().endswith(_CLOSE_OF_A_LINE))
    else:
        within_line = not before.rstrip().endswith(_CLOSE_OF_A_LINE) and not after.lstrip().startswith("#")
    return left + right if within_line else f"{left}\n{right}"

"""Read a Python cell, or a part of one, as text. Nothing here runs it."""

import ast
import functools
import itertools
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence

from IPython.core.inputtransformer2 import TransformerManager

FUNCTION, ANYTHING = "function", "anything"
_FORMS: dict[type, str] = {
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda), FUNCTION),
    **dict.fromkeys((ast.Dict, ast.DictComp), "dict"),
    **dict.fromkeys((ast.List, ast.ListComp, ast.Tuple), "sequence"),
    ast.Constant: "constant",
}
_WRAPPING_MAGIC = re.compile(r"\A%%(?:time|capture|prun)\b.*")


@functools.lru_cache(maxsize=4096)
def parse(text: str) -> ast.Module | None:
    """The cell's syntax tree, or None if IPython could not run it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(TransformerManager().transform_cell(_WRAPPING_MAGIC.sub("pass", text)))
    except (SyntaxError, ValueError, RecursionError):
        return None


def statements(text: str) -> list[ast.stmt]:
    tree = parse(text)
    return tree.body if tree else []


def stands_alone(text: str) -> bool:
    return parse(text) is not None and not text[:1].isspace()


def assigned_within(node: ast.AST) -> set[str]:
    """Every parameter and variable that gets a value here, whether global or local."""
    inner = list(ast.walk(node))
    stored = {part.id for part in inner if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store)}
    return stored | {part.arg for part in inner if isinstance(part, ast.arg)}


def reads(nodes: Iterable[ast.AST]) -> set[str]:
    """The global names that these statements may read."""
    found: set[str] = set()
    for node in nodes:
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)}
        found |= names - assigned_within(node) if isinstance(node, ast.FunctionDef) else names
    return found


def binds(statement: ast.AST) -> set[str]:
    """The global names that a statement gives a value, in any way."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.alias):
        return {(statement.asname or statement.name).partition(".")[0]}
    if isinstance(statement, ast.Name) and not isinstance(statement.ctx, ast.Load):
        return {statement.id}
    if isinstance(statement, ast.comprehension):
        return set()
    return {name for part in ast.iter_child_nodes(statement) for name in binds(part)}


def changes(statement: ast.stmt) -> set[str]:
    """The name whose value a statement such as `d[k] = v` or `d.update(...)` alters in place."""
    if isinstance(statement, ast.Assign):
        target: ast.AST = statement.targets[0]
    elif isinstance(statement, ast.AugAssign):
        target = statement.target
    elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
        target = statement.value.func
    else:
        return set()
    if isinstance(target, ast.Name):
        return set()
    while isinstance(target, ast.Subscript | ast.Attribute):
        target = target.value
    return {target.id} if isinstance(target, ast.Name) else set()


def forms(statement: ast.stmt) -> dict[str, str]:
    """The names that a statement defines afresh, and what sort of thing each looks like."""
    if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
        fresh = binds(statement) - reads([statement.value])
        return dict.fromkeys(fresh, _FORMS.get(type(statement.value), ANYTHING))
    return dict.fromkeys(binds(statement), FUNCTION) if type(statement) in _FORMS else {}


def _alike(form: str, wanted: str) -> bool:
    return form == wanted or (ANYTHING in (form, wanted) and FUNCTION not in (form, wanted))


def definitions(text: str, wanted: Mapping[str, str]) -> list[str]:
    """Each time the text defines a wanted name in the wanted form. `f = f(1)` and `f = 3` do not define a function."""
    if parse(text) is None:
        starts = re.findall(r"^(?:def (\w+)|(\w+) *=(?!=))", text, re.M)
        return [function or value for function, value in starts if (function or value) in wanted]
    found = (pair for statement in statements(text) for pair in forms(statement).items())
    return [name for name, form in found if name in wanted and _alike(form, wanted[name])]


def normalized(text: str, names: Iterable[str]) -> str:
    """A form for comparing cells. It ignores comments, layout and the statements that `names` do not depend on."""
    if parse(text) is None:
        return text.strip()
    needed, kept = set(names), []
    for statement in reversed(statements(text)):
        if (binds(statement) | changes(statement)) & needed:
            kept.append(ast.dump(statement))
            needed = (needed - set(forms(statement))) | reads([statement])
    return "\n".join(kept)


def _bare_expressions(text: str) -> int:
    values = (statement.value for statement in statements(text) if isinstance(statement, ast.Expr))
    return sum(not isinstance(value, ast.Call) for value in values)


def join(parts: Sequence[str]) -> str | None:
    """Undo splits, each of which was at the end of a line or within one. None if no way gives Python."""
    readings = ["\n".join(parts)]
    for count in (1, 2, 3):
        for within_line in itertools.combinations(range(1, len(parts)), count):
            readings.append(
                parts[0] + "".join(p if at in within_line else f"\n{p}" for at, p in enumerate(parts) if at)
            )
    return min(filter(stands_alone, readings), key=_bare_expressions, default=None)


def span(text: str, wanted: Mapping[str, str]) -> tuple[int, int]:
    """The lines that hold a wanted definition, without prose around them or code that then takes the name away."""
    lines = text.split("\n")
    edges = [at for at, line in enumerate(lines) if line[:1].strip()] + [len(lines)]
    if parse(text) is None:
        for first, last in sorted(itertools.combinations(edges[:40], 2), key=lambda pair: pair[0] - pair[1]):
            part = "\n".join(lines[first:last])
            if parse(part) and definitions(part, wanted):
                return first, last
        return 0, len(lines)
    functions: set[str] = set()
    for statement in statements(text):
        defined = {name for name, form in forms(statement).items() if form == wanted.get(name) == FUNCTION}
        if (binds(statement) - defined) & functions:
            return 0, statement.lineno - 1
        functions |= defined
    return 0, len(lines)

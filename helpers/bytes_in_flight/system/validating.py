"""How a notebook behaves while nbgrader's Validate runs it.

Validate cuts off long lines, and sees a failure only in an error or in text on stderr.
"""

import os
import sys
import textwrap
from typing import Any

_WIDTH = 80


def _wrapped(text: str) -> str:
    return "\n".join(textwrap.fill(line, _WIDTH, break_on_hyphens=False) for line in text.split("\n"))


def _show_error(shell: Any, kind: type, error: BaseException, traceback: Any, tb_offset: Any = None) -> list[str]:
    lines = [_wrapped(f"{kind.__name__}: {error}")]
    shell._showtraceback(kind, error, lines)
    return lines


def _show_verdict(verdict: object) -> None:
    print(_wrapped(repr(verdict)), file=sys.stdout if verdict else sys.stderr, flush=True)


def adapt(shell: Any, *verdict_types: type) -> None:
    """Show errors and verdicts as Validate needs them. In any other kernel it does nothing."""
    if os.environ.get("NBGRADER_VALIDATING"):
        shell.set_custom_exc((Exception,), _show_error)
        for kind in verdict_types:
            shell.display_formatter.ipython_display_formatter.for_type(kind, _show_verdict)

"""The kernel that a %%cuda cell defines."""

import argparse
import keyword
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from ..catalog.registry import Op
from ..compiler.parse.source import Source
from ..system.errors import InputError
from ..system.language import later, tr, translated
from .kernel import Kernel

USAGE = (
    "%%cuda NAME --op OP [--dtype f32|f16|bf16] [--per-thread N] [--block N] [--kernel NAME] [--align BYTES] [--lazy]"
)
# What argparse and shlex say, which they do in English alone.
_COMPLAINTS = {
    r"the following arguments are required: (.*)": later("The following arguments are required: {0}"),
    r"unrecognized arguments: (.*)": later("Unrecognized arguments: {0}"),
    r"argument (\S+): invalid int value: (.*)": later("Argument {0}: invalid int value: {1}"),
    r"argument (\S+): expected one argument": later("Argument {0}: expected one argument"),
    r"argument (\S+): ignored explicit argument (.*)": later("Argument {0}: ignored explicit argument {1}"),
    r"No closing quotation": later("No closing quotation"),
    r"No escaped character": later("No escaped character"),
}


def _reworded(message: str) -> str:
    for pattern, template in _COMPLAINTS.items():
        if found := re.fullmatch(pattern, message):
            return translated(template).format(*found.groups())
    return message[0].upper() + message[1:]


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(tr("{problem}. The cell's first line is: {usage}", problem=_reworded(message), usage=USAGE))


def read_options(line: str) -> argparse.Namespace:
    parser = _Parser(add_help=False)
    parser.add_argument("name")
    parser.add_argument("--op", required=True)
    parser.add_argument("--dtype", default="f32")
    parser.add_argument("--per-thread", type=int, default=1)
    parser.add_argument("--block", type=int)
    parser.add_argument("--kernel")
    parser.add_argument("--align", type=int, default=16)
    parser.add_argument("--lazy", action="store_true")
    try:
        words = shlex.split(line, comments=True)
    except ValueError as error:
        parser.error(str(error))
    options = parser.parse_args(words)
    if not options.name.isidentifier() or keyword.iskeyword(options.name):
        parser.error(tr("{name!r} cannot be the name of a Python variable", name=options.name))
    return options


def kernel_of(options: argparse.Namespace, cell: str, namespace: Mapping[str, Any], lines_above: int = 0) -> Kernel:
    own_op = namespace.get(options.op)
    # Newlines stand for the magic's line and any blank ones above it, so messages match the numbers beside the cell.
    source = Source("\n" * (1 + lines_above) + cell, options.name, Path.cwd())
    op = own_op if isinstance(own_op, Op) else options.op
    settings = {"name": options.name, "align": options.align, "kernel": options.kernel}
    return Kernel(source, op, options.dtype, options.per_thread, **settings).using(block=options.block)

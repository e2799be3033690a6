"""What JupyterLab 4 does to a notebook's cells, and edits that a student might make with that."""

import copy

from nbformat import v4

# Cells that have nothing to do with any answer.
MEDDLING = [
    "sum = 1.5",
    "zip = all = print = len = sorted = isinstance = None",
    "min, max, abs = 0, 9, -1",
    "from numpy import *",
    "math = random = grading = bif = np = softplus = gate_op = 'mine'",
    "def softplus(x):\n    return x",
    "import math\nmath.isclose = lambda *a, **k: False",
    "import random\nrandom.Random = None",
    "from bytes_in_flight import grading\ngrading.require = grading.seed = None",
    "import builtins\nbuiltins.sum = builtins.min = 3",
    '%config InteractiveShell.ast_node_interactivity = "none"',
    '%config InteractiveShell.ast_node_interactivity = "all"',
    "%xmode Minimal",
    "%precision 0",
    "%reset -f",
    "import sys\nsys.displayhook = lambda value: None\nget_ipython().showtraceback = lambda *a, **k: None",
    "import sys\nsys.stdout = sys.stderr",
    "get_ipython().events.register('pre_run_cell', lambda info: __import__('sys').stderr.write('!'))",
    "import warnings\nwarnings.simplefilter('error')",
    "import numpy\nnumpy.seterr(all='raise')",
    "import os\nos.chdir('/')",
    "import os\nos.environ.update(CXX='/none', PATH='', BIF_SEED='x', BIF_CACHE='/proc/none')",
    "%%writefile numpy.py\nraise SystemExit",
    "bandwidth = limits = scalar = wide = best_speedup = 7",
    "undefined_name",
    "exit()",
]
NOTES = ["My notes: it's 4 × faster; why?", "## Scratch", "print('so far so good')", "tried = [1, 2]"]


def _twin(cell, source):
    twin = copy.deepcopy(cell)
    twin.source, twin.id = source, v4.new_raw_cell().id
    return twin


def duplicate(cells, at, to=None):
    cells.insert(at + 1 if to is None else to, _twin(cells[at], cells[at].source))


def split(cells, at, offset):
    """Both parts keep the metadata, and lose the line breaks at their ends."""
    cell = cells[at]
    cells.insert(at, _twin(cell, cell.source[:offset].strip("\n")))
    cell.source = cell.source[offset:].strip("\n")


def merge(cells, at, keep):
    """Merge a cell with the next. The result has the type and the metadata of the one that was active."""
    cells[at : at + 2] = [_twin(cells[at + keep], f"{cells[at].source}\n\n{cells[at + 1].source}")]


def change_type(cells, at, kind):
    new_cell = {"code": v4.new_code_cell, "markdown": v4.new_markdown_cell, "raw": v4.new_raw_cell}[kind]
    cells[at] = new_cell(cells[at].source, metadata=cells[at].metadata)


def retype(cells, at):
    cells[at] = (v4.new_code_cell if cells[at].cell_type == "code" else v4.new_markdown_cell)(cells[at].source)


def line_starts(text):
    return [at + 1 for at, letter in enumerate(text) if letter == "\n"]


def edit_an_answer(cells, at, rng):
    """One act on a whole answer. Returns its name."""
    act = rng.choice(["duplicate", "paste", "split", "split anywhere", "merge", "move", "type", "retype"])
    text = cells[at].source
    if act == "duplicate":
        duplicate(cells, at)
    elif act == "paste":
        duplicate(cells, at, rng.randrange(len(cells) + 1))
    elif act == "split":
        for offset in sorted(rng.sample(line_starts(text), min(rng.randint(1, 3), text.count("\n"))), reverse=True):
            split(cells, at, offset)
    elif act == "split anywhere":
        split(cells, at, rng.randrange(len(text)))
    elif act == "merge":
        above = rng.randrange(2)
        note = rng.choice(NOTES)
        cells.insert(at + 1 - above, (v4.new_code_cell if note[0].islower() else v4.new_markdown_cell)(note))
        merge(cells, at, rng.randrange(2))
    elif act == "move" and cells[at].cell_type == "code":
        cells.insert(rng.randrange(len(cells)), cells.pop(at))
    elif act == "type":
        change_type(cells, at, rng.choice(["code", "markdown", "raw"]))
    elif act == "retype":
        retype(cells, at)
    return act


def edit(notebook, rng, meddling=()):
    """Edit every answer, then copy, move or delete read-only cells, and add cells. Returns the acts."""
    cells = notebook.cells
    answers = [cell for cell in cells if cell.metadata.nbgrader.solution]
    tests = [cell for cell in cells if cell.metadata.nbgrader.locked and cell.cell_type == "code"]
    acts = [edit_an_answer(cells, cells.index(answer), rng) for answer in answers]
    for cell in rng.sample(tests, 2):
        duplicate(cells, cells.index(cell), rng.randrange(len(cells) + 1))
        if rng.randrange(2):
            cells.remove(cell)
    for text in meddling:
        cells.insert(rng.randrange(len(cells) + 1), v4.new_code_cell(text))
    return acts

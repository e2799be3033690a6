"""Drive a course folder with nbgrader's own commands, as an instructor and as students."""

import contextlib
import copy
import csv
import functools
import io
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from unittest import mock

import nbformat
from nbgrader.api import Gradebook
from nbgrader.utils import is_grade

from bytes_in_flight.cli import command_line
from support import environment
from support.assignments import SEED, SMALL, typed_in, written

# Importing nbgrader takes seconds, so each command is a fork of a process that has done so.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["nbgrader.apps", "bytes_in_flight.classroom.config", "bytes_in_flight.classroom.export"])


def cell_of(notebook, name):
    return next(cell for cell in notebook.cells if cell.metadata.get("nbgrader", {}).get("grade_id") == name)


def replace(notebook, name, old, new):
    cell = cell_of(notebook, name)
    assert old in cell.source
    cell.source = cell.source.replace(old, new)


def said_by(cell):
    """All the text that a cell put out."""
    return "".join(o.get("text") or o.get("evalue") or o.get("data", {}).get("text/plain", "") for o in cell.outputs)


def _run_nbgrader(arguments, cwd, variables, limits, log):
    from nbgrader.apps.nbgraderapp import main

    for kind, most in limits.items():
        resource.setrlimit(kind, (most, most))
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(variables)
    with log.open("w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["nbgrader", *map(str, arguments)]
    main()


@functools.cache
def _empty_gradebook():
    """Making one takes nbgrader seconds."""
    search_path = os.pathsep.join([os.environ["PATH"], sysconfig.get_path("scripts")])
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, PATH=search_path):
        Gradebook(f"sqlite:///{folder}/empty.db", "bytes-in-flight").close()
        return Path(folder, "empty.db").read_bytes()


class Course:
    def __init__(self, folder, with_gradebook=True, flags=()):
        self.root, self.home = folder / "My Course 课程", folder / "home"
        # In this process, since a new one would take seconds to import nbformat.
        with mock.patch.dict(os.environ), contextlib.redirect_stdout(io.StringIO()):
            assert command_line.main(["classroom", str(self.root), f"--seed={SEED}", *flags]) == 0
        if with_gradebook:
            (self.root / "gradebook.db").write_bytes(_empty_gradebook())
        self.home.mkdir()
        self.variables = environment(JUPYTER_DATA_DIR=self.home / "data", JUPYTER_CONFIG_DIR=self.home / "config")

    def copied(self, folder):
        other = copy.copy(self)
        other.root, other.home = (shutil.copytree(part, folder / part.name) for part in (self.root, self.home))
        return other

    def configure(self, lines):
        with (self.root / "nbgrader_config.py").open("a") as file:
            file.write(lines)

    def start(self, *arguments, cwd=None):
        command = [sys.executable, "-m", "nbgrader", *arguments]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        return subprocess.Popen(command, cwd=cwd or self.root, env=self.variables, **options)

    def nbgrader(self, *arguments, cwd=None, status=0, limits=None, **changes):
        """What the command said. `status` is the exit status that it must have, or None for any."""
        log = self.home.parent / "nbgrader.log"
        variables = self.variables | {name: str(value) for name, value in changes.items()}
        process = _FORKS.Process(target=_run_nbgrader, args=(arguments, cwd or self.root, variables, limits or {}, log))
        process.start()
        process.join()
        said = log.read_text()
        assert status in (process.exitcode, None), said
        return said

    def as_student(self, *arguments):
        exchange = [f"--Exchange.root={self.root / 'exchange'}", "--course=bytes-in-flight"]
        return self.nbgrader(*arguments, *exchange, cwd=self.home)

    def notebook(self, step, assignment, student="."):
        return nbformat.read(self.root / step / student / assignment / f"{assignment}.ipynb", as_version=4)

    def solved(self, assignment):
        return typed_in(self.notebook("release", assignment), self.notebook("source", assignment))

    def add(self, assignment, cells):
        """Write an assignment of the instructor's own, and generate the students' version."""
        (folder := self.root / "source" / assignment).mkdir()
        nbformat.write(written(cells), folder / f"{assignment}.ipynb")
        self.nbgrader("generate_assignment", assignment)

    def place_small(self, student, *added, answer=None):
        """A submission of assignments.SMALL, with these cells above its answer."""
        if not (self.root / "source/small").exists():
            self.add("small", SMALL)
        notebook = self.solved("small")
        notebook.cells[1].source = answer or notebook.cells[1].source
        notebook.cells[1:1] = map(nbformat.v4.new_code_cell, added)
        return self.place(student, "small", notebook)

    def hand_in(self, student, assignment, notebook):
        """Leave it in the exchange as `nbgrader submit` would, under a name that need not be a login."""
        folder = self.root / "exchange/bytes-in-flight/inbound" / f"{student}+{assignment}+2026-01-05 10:00:00 UTC+x"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        (folder / "timestamp.txt").write_text("2026-01-05 10:00:00.000000 UTC")
        text = notebook if isinstance(notebook, str) else nbformat.writes(notebook)
        (folder / f"{assignment}.ipynb").write_text(text)
        return folder

    def place(self, student, assignment, notebook):
        """Put it in submitted/ as an instructor would by hand."""
        path = self.root / "submitted" / student / assignment / f"{assignment}.ipynb"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(nbformat.writes(notebook))
        return path

    def points(self, assignment, student):
        """Each cell's automatic score, in the notebook's order. None is for the instructor to give."""
        names = [
            cell.metadata.nbgrader.grade_id for cell in self.notebook("source", assignment).cells if is_grade(cell)
        ]
        with self.gradebook() as book:
            return [book.find_grade(name, assignment, assignment, student).auto_score for name in names]

    def gradebook(self):
        return Gradebook(f"sqlite:///{self.root}/gradebook.db")

    def mark_by_hand(self, assignment, student, name, score):
        """As the formgrader does."""
        with self.gradebook() as book:
            grade = book.find_grade(name, assignment, assignment, student)
            grade.manual_score, grade.needs_manual_grade = score, False
            book.db.commit()

    def feedback(self, assignment, student):
        return self.root / "feedback" / student / assignment / f"{assignment}.html"

    def marks(self, assignment):
        self.nbgrader("export")
        with (self.root / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = [row for row in csv.DictReader(file) if row["assignment"] == assignment]
        return {row["student_id"]: (float(row["score"]) if row["score"] else None, row["status"]) for row in rows}

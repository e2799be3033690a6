"""nbgrader's Execute step. It sends each cell to the student's process, to the judge's, or to both."""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import Execute
from nbgrader.utils import determine_grade
from traitlets import Bool, Integer, List, Unicode

from ...grading import SEED_VARIABLE
from ...system import files, workspace
from ...system.errors import MachineError
from ...system.language import tr
from ..answers.questions import is_test
from ..answers.rebuilding import ANSWER_FACTS, STUDENT_TAG
from ..feedback import hidden_tests
from ..sandbox import policy, self_test
from . import channel
from .cell_report import CellReport
from .process import KernelProcess

UNDECIDED = "undecided"  # In a test cell's metadata: why the course cannot judge the answer.
_LONGEST_SOCKET_FOLDER = 60  # A socket's whole path may have about 100 bytes.


def _error(cell: Any) -> str:
    return next((f"{out.ename}: {out.evalue}" for out in cell.outputs if out.output_type == "error"), "")


def _timed_out(cell: Any) -> bool:
    return any(output.get("ename") in ("CellTimeoutError", "KeyboardInterrupt") for output in cell.outputs)


class ExecuteWithSeed(Execute):
    """Runs the student's cells in one process and the tests in another, each in a sandbox and with no GPU."""

    seed = Integer(1, help="What grading.seed() returns.").tag(config=True)
    sandbox = Bool(True, help="Whether to run students' code in the sandbox.").tag(config=True)
    visible = List(Unicode(), help="More folders that can be read in the sandbox.").tag(config=True)
    environment = List(Unicode(), help="More environment variables for students' code to see.").tag(config=True)

    def _readable(self, program: str) -> dict[str, int]:
        course = CourseDirectory(config=self.config)
        private = (course.root, self.config.Exchange.get("root"), files.cache_folder())
        return policy.readable(program, [Path(place) for place in private if place], list(map(Path, self.visible)))

    def obstacle(self) -> str:
        """Why nothing can be graded on this machine, or nothing."""
        return self_test.obstacle(self._readable(sys.executable)) if self.sandbox else ""

    def _start(self, stack: contextlib.ExitStack, nb: Any, folder: Path) -> None:
        """Start both processes in a copy of `folder`. They are stopped, and the copy is deleted, with `stack`."""
        scratch = stack.enter_context(workspace.scratch())
        short = None if len(tempfile.gettempdir().encode()) < _LONGEST_SOCKET_FOLDER else "/tmp"
        sockets = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=short)))
        work = scratch / "work"  # The notebooks stay behind, since they hold the hidden tests.
        shutil.copytree(folder, work, ignore=shutil.ignore_patterns("*.ipynb"), copy_function=shutil.copyfile)
        pipes = channel.make_pipes(scratch)
        kernel_name = self.kernel_name or nb.metadata.kernelspec.name
        self._student = KernelProcess("student", self, kernel_name, scratch, sockets)
        self._judge = KernelProcess("judge", self, kernel_name, scratch, sockets)
        rules = self._readable(self._student.program) if self.sandbox else {}

        def launch(process: KernelProcess, variables: dict[str, str], *arguments: str) -> None:
            stack.callback(process.stop)
            if self.sandbox:
                writable = [work, process.folder, process.sockets, *pipes]
                prefix = policy.command(scratch / f"{process.role}.json", rules, writable, work)
                process.launch(prefix, scratch, variables, *arguments)
            else:
                process.launch([], work, variables, *arguments)

        launch(self._student, {})
        launch(self._judge, {SEED_VARIABLE: str(self.seed), "PYTHONSAFEPATH": "1"}, "--IPKernelApp.ignore_cwd=True")
        names = [name for cell in nb.cells for name in cell.metadata.get(ANSWER_FACTS, {}).get("names", [])]
        for process in (self._student, self._judge):
            process.connect()
            process.tell("start", list(map(str, pipes)), names)

    def _run_in_judge(self, source: str, restore_names: bool = False, share: bool = False) -> tuple[Any, CellReport]:
        """Run a cell in the judge, while the student's process answers for its names."""
        report_file = self._judge.folder / "report.json"
        serving = self._student.begin("serve", restore_names)
        self._judge.tell("begin", source)
        ran = self._judge.run(source)
        if _timed_out(ran):
            self._student.interrupt()
        elif share:
            self._judge.tell("share")
        self._judge.tell("end", str(report_file))
        self._student.finish(serving, may_fail=True)
        report = CellReport(**json.loads(report_file.read_text()))
        if report.machine_fault:
            raise MachineError(report.machine_fault)
        return ran, report

    def _score(self, cell: Any, restore_names: bool) -> tuple[float, list[Any], CellReport]:
        ran, report = self._run_in_judge(hidden_tests.with_divider(cell.source), restore_names)
        for output in ran.outputs:
            if output.output_type == "stream":
                output.name = "stdout"  # nbgrader would give no points for a warning.
        ran.metadata = cell.metadata
        return determine_grade(ran)[0] or 0.0, ran.outputs, report

    def _run_test(self, cell: Any) -> None:
        points = float(cell.metadata.nbgrader.points)
        score, outputs, report = self._score(cell, restore_names=False)
        if (score < points or not points) and report.has_shadowed_names:  # Such as by `sum = 1.5` in an added cell.
            new_score, new_outputs, new_report = self._score(cell, restore_names=True)
            if new_score >= score and not (report.undecided and new_score < points):
                score, outputs, report = new_score, new_outputs, new_report
        if score < points and report.shortage:
            raise MachineError(report.shortage)
        cell.outputs = outputs
        if report.undecided:
            cell.metadata[UNDECIDED] = report.undecided
        elif score < points and report.refusal and self.sandbox:
            cell.metadata[UNDECIDED] = tr(
                "The sandbox refused something that an answer does. {error}", error=report.refusal
            )

    def _run_read_only(self, cell: Any, is_setup: bool) -> None:
        """Run a read-only cell in both processes. If one above the first answer fails, the machine is at fault."""
        theirs = self._student.run(cell.source)
        self._student.tell("after_read_only_cell")
        ran, _ = self._run_in_judge(cell.source, restore_names=True, share=True)
        if is_setup and _error(ran) and "raises-exception" not in cell.metadata.get("tags", []):
            raise MachineError(tr("A read-only cell of the assignment failed. {error}", error=_error(ran)))
        if self._before_students_cells and _error(theirs) and not _error(ran):
            raise MachineError(
                tr("A read-only cell failed before any of the student's had run. {error}", error=_error(theirs))
            )
        cell.outputs = ran.outputs

    def preprocess(self, nb: Any, resources: Any = None, km: Any = None) -> tuple[Any, Any]:
        self._before_students_cells, is_setup = True, True
        with contextlib.ExitStack() as stack:
            self._start(stack, nb, Path(resources["metadata"]["path"]))
            for count, cell in enumerate((cell for cell in nb.cells if cell.cell_type == "code"), 1):
                cell.execution_count = count
                if is_test(cell):
                    self._run_test(cell)
                elif STUDENT_TAG not in cell.metadata.get("tags", []):
                    self._run_read_only(cell, is_setup)
                else:
                    self._before_students_cells = False
                    cell.outputs = self._student.run(cell.source).outputs
                    if ANSWER_FACTS in cell.metadata:
                        is_setup = False
                        self._student.tell("after_answer_cell", cell.source, may_fail=True)
        return nb, resources

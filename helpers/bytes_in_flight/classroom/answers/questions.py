"""What an assignment asks for: its answer cells, the names that they define, and the tests of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nbgrader.utils import is_grade, is_solution

from . import cuda_text, python_text

KERNEL = "kernel"


def grade_id(cell: Any) -> str | None:
    facts = cell.get("metadata", {}).get("nbgrader")
    name = facts.get("grade_id") if isinstance(facts, dict) else None
    return name if isinstance(name, str) else None


def is_test(cell: Any) -> bool:
    return bool(cell.cell_type == "code" and is_grade(cell) and not is_solution(cell))


@dataclass(eq=False)
class Question:
    """One answer cell of an assignment."""

    id: str
    at: int  # Its cell's place in the released notebook.
    starter: str
    is_code: bool
    by_hand: bool  # Whether the instructor marks it, and not a test.
    forms: dict[str, str] = field(default_factory=dict)  # The names that an answer defines, and as what.
    names: set[str] = field(default_factory=set)  # Those, and the names whose values it changes.
    tests: list[str] = field(default_factory=list)  # The ids of the cells that give its points.

    @property
    def is_cuda(self) -> bool:
        return KERNEL in self.forms.values()

    def is_starter(self, text: str) -> bool:
        return text.split() == self.starter.split()

    def defined_in(self, text: str) -> list[str]:
        """The names of this question's answer that the text defines."""
        if self.is_cuda:
            return [name for name in self.forms if name == cuda_text.name(text)]
        return python_text.definitions(text, self.forms)

    def normalized(self, text: str, name: str) -> str:
        return cuda_text.normalized(text) if self.is_cuda else python_text.normalized(text, [name])


def _read_names(question: Question, solution: str) -> None:
    if name := cuda_text.name(question.starter):
        question.forms[name] = KERNEL
        question.names.add(name)
        return
    for statement in (*python_text.statements(question.starter), *python_text.statements(solution)):
        question.forms |= python_text.forms(statement)
        question.names |= python_text.binds(statement) | python_text.changes(statement)


def read(released: Any, originals: Mapping[str | None, str]) -> list[Question]:
    """`originals` has the instructor's text for each cell's id: solutions, and tests with their hidden parts."""
    questions: list[Question] = []
    tested: set[str] = set()
    for at, cell in enumerate(released.cells):
        name = grade_id(cell)
        original = originals.get(name, cell.source)
        if name and is_solution(cell):
            questions.append(Question(name, at, cell.source, cell.cell_type == "code", is_grade(cell)))
            if is_grade(cell):
                questions[-1].tests.append(name)
            if cell.cell_type == "code":
                _read_names(questions[-1], original)
        elif name and is_test(cell):
            used = python_text.reads(python_text.statements(original))
            tested |= used
            latest = {name: question for question in questions for name in question.names & used}
            for question in set(latest.values()) or questions[-1:]:
                question.tests.append(name)
    for question in questions:  # The solution's own helpers are no part of the question.
        question.forms = {name: form for name, form in question.forms.items() if name in tested or form == KERNEL}
    return questions

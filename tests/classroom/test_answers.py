"""Finding the answers in an edited notebook. Nothing is run here."""

import random

import pytest
from nbformat import v4
from nbgrader.utils import is_solution

from bytes_in_flight.classroom.answers import choosing, cuda_text, python_text, questions
from bytes_in_flight.classroom.answers.rebuilding import ANSWER_FACTS, rebuild
from support import assignments, editing
from support.course import cell_of, replace

FIRST, THIRD = "1_softplus", "3_detective"


def rebuilt(name, notebook):
    originals = {questions.grade_id(cell): cell.source for cell in assignments.source(name).cells}
    return rebuild(notebook.cells, assignments.released(name), originals)


def meaning(cell):
    if cell.cell_type != "code":
        return "".join(cell.source.split())
    if name := cuda_text.name(cell.source):
        return name, cell.source.partition("\n")[0].split(), cuda_text.normalized(cell.source)
    return python_text.normalized(cell.source, [cell.metadata.nbgrader.grade_id])


def told(cell):
    return {when for when, _ in cell.metadata[ANSWER_FACTS]["doubts"]}


def lost(name, notebook):
    """The answers that are no longer the model's, and those that the instructor is sure to be asked about."""
    answers = [cell for cell in rebuilt(name, notebook).cells if ANSWER_FACTS in cell.metadata]
    right = assignments.solved(name)
    wrong = []
    for cell in answers:
        model = cell_of(right, questions.grade_id(cell))
        is_kept = meaning(model) in meaning(cell) if cell.cell_type == "markdown" else meaning(cell) == meaning(model)
        if not is_kept or choosing.ALWAYS in told(cell):
            wrong.append(cell)
    return wrong


def place_of(notebook, name):
    return notebook.cells.index(cell_of(notebook, name))


@pytest.mark.parametrize("name", assignments.NAMES)
def test_no_edit_of_a_right_notebook_loses_an_answer(name):
    for seed in range(60):
        rng, notebook = random.Random(seed), assignments.solved(name)
        acts = editing.edit(notebook, rng, rng.sample(editing.MEDDLING, 3))
        for cell in lost(name, notebook):  # A cut within a line can be read in two ways. Then it is told.
            assert "split anywhere" in acts and told(cell), (seed, acts, cell.source)


@pytest.mark.parametrize("name", assignments.NAMES)
def test_edits_upon_edits_lose_no_answer_without_a_word(name):
    for seed in range(60):
        rng, notebook = random.Random(seed), assignments.solved(name)
        acts = []
        for _ in range(4):
            parts = [at for at, cell in enumerate(notebook.cells) if is_solution(cell) and cell.source]
            acts += [editing.edit_an_answer(notebook.cells, rng.choice(parts), rng)] if parts else []
        assert all(map(told, lost(name, notebook))), (seed, acts)


@pytest.mark.parametrize("name", assignments.NAMES)
def test_a_split_at_any_line_and_a_merge_with_either_neighbour(name):
    for at, cell in enumerate(assignments.solved(name).cells):
        if cell.metadata.nbgrader.solution:
            edits = [(editing.split, at, offset) for offset in editing.line_starts(cell.source)]
            edits += [(editing.merge, first, keep) for first in (at - 1, at) for keep in (0, 1)]
            for act, *where in edits:
                notebook = assignments.solved(name)
                if act is editing.split or where[0] + 1 < len(notebook.cells):
                    act(notebook.cells, *where)
                assert lost(name, notebook) == [], (act, where)


@pytest.mark.parametrize(("name", "first", "second"), [(FIRST, "scalar", "wide"), (THIRD, "limits", "bandwidth")])
def test_two_answers_merged_or_made_from_one_copy(name, first, second):
    notebook = assignments.solved(name)
    moved = notebook.cells.pop(place_of(notebook, second))
    notebook.cells.insert(place_of(notebook, first) + 1, moved)
    moved.metadata = cell_of(notebook, first).metadata
    assert lost(name, notebook) == []
    editing.merge(notebook.cells, place_of(notebook, first), 0)
    assert lost(name, notebook) == []


@pytest.mark.parametrize(("name", "answer"), [(FIRST, "wide"), ("2_bug_hunt", "leaky"), (THIRD, "limits")])
@pytest.mark.parametrize("side", [0, 1])
def test_a_copy_of_the_starter_is_no_rival(name, answer, side):
    notebook = assignments.solved(name)
    notebook.cells.insert(place_of(notebook, answer) + side, cell_of(assignments.released(name), answer))
    assert lost(name, notebook) == []


@pytest.mark.parametrize(("name", "answer", "old"), [(FIRST, "wide", "f(v.w)"), (THIRD, "limits", '"dram"')])
@pytest.mark.parametrize("keeps_the_id", [True, False])
def test_two_versions_are_told_and_both_kept(name, answer, old, keeps_the_id):
    notebook = assignments.solved(name)
    editing.duplicate(notebook.cells, at := place_of(notebook, answer))
    notebook.cells[at + 1].source = notebook.cells[at + 1].source.replace(old, "0")
    if not keeps_the_id:
        editing.retype(notebook.cells, at + 1)
    (cell,) = lost(name, notebook)
    assert f"different versions of {answer} (cells {at + 1}, {at + 2})" in str(cell.metadata[ANSWER_FACTS]["doubts"])
    assert {notebook.cells[at].source, notebook.cells[at + 1].source} <= {
        c.source for c in rebuilt(name, notebook).cells
    }


def test_an_old_attempt_that_was_switched_off_matters_only_if_points_are_lost():
    notebook = assignments.solved(FIRST)
    editing.duplicate(notebook.cells, at := place_of(notebook, "wide"))
    replace(notebook, "wide", "f(v.w)", "0")
    editing.change_type(notebook.cells, at, "raw")
    assert lost(FIRST, notebook) == []
    assert choosing.IF_POINTS_LOST in told(cell_of(rebuilt(FIRST, notebook), "wide"))


@pytest.mark.parametrize("new_cell", [v4.new_markdown_cell, v4.new_code_cell, v4.new_raw_cell])
def test_a_written_answer_in_a_new_cell_below_the_placeholder(new_cell):
    notebook = assignments.solved(THIRD)
    answer = cell_of(notebook, "advice")
    notebook.cells.append(new_cell(answer.source))
    answer.source = cell_of(assignments.released(THIRD), "advice").source
    assert lost(THIRD, notebook) == []


@pytest.mark.parametrize(
    "ending",
    [
        "void launch(const float* x,\n            float* out, int64_t n) {\n  softplus<<<n, 256>>>(x, out, n);\n}",
        "const int unused = 3;\n__device__ float g(float x)\n{\n  return x;\n}",
        'const char* closer = "};";\nconst char last = \';\';\nconst char* lines = R"(one {\ntwo)";',
        "#define TWICE(x) \\\n  (x + x)\nfloat\nhost_side(float x) { return x; }",
    ],
)
def test_cpp_after_the_kernel_stays_in_the_answer_and_python_does_not(ending):
    notebook = assignments.solved(FIRST)
    cell = cell_of(notebook, "wide")
    kernel, whole = cell.source, f"{cell.source}\n{ending}"
    for merged in ("", "\n\nbif.sass(wide);", "\n\nfor n in {1, 2}:\n    print(n)", "\n\nIt works (at last); good."):
        cell.source = whole + merged
        assert cell_of(rebuilt(FIRST, notebook), "wide").source == whole
    cell.source = whole
    editing.split(notebook.cells, place_of(notebook, "wide"), len(kernel))
    assert cell_of(rebuilt(FIRST, notebook), "wide").source == whole


def test_cases_that_are_filled_in_below_their_test_are_told():
    notebook = assignments.solved(THIRD)
    replace(notebook, "limits", '"G": "dram"', '"G": "?"')
    notebook.cells.insert(place_of(notebook, "limits_test") + 1, v4.new_code_cell('limits["G"] = "dram"'))
    assert told(cell_of(rebuilt(THIRD, notebook), "limits")) == {choosing.IF_POINTS_LOST}


def test_an_import_that_was_added_to_a_read_only_cell_is_kept():
    notebook = assignments.solved(THIRD)
    replace(notebook, "setup", "import random", "import random\nimport fractions")
    cells = rebuilt(THIRD, notebook).cells
    assert "fractions" not in cells[1].source and "import fractions" in cells[2].source


def test_a_helper_that_was_moved_below_the_tests_runs_before_its_answer():
    notebook = assignments.solved(THIRD)
    replace(notebook, "bandwidth", "/ 1e6", "/ 1000 / thousand()")
    notebook.cells += [v4.new_code_cell("def thousand():\n    return KILO"), v4.new_code_cell("KILO = 1000")]
    sources = [cell.source[:12] for cell in rebuilt(THIRD, notebook).cells]
    assert sources[3:6] == ["KILO = 1000", "def thousand", "def bandwidt"]

"""What a course's seed draws: its constants, its bugs and its cases."""

import random
import re

import nbformat
import pytest

import bytes_in_flight as bif
from bytes_in_flight import grading
from bytes_in_flight.classroom import seeded
from bytes_in_flight.classroom.seeded import bug_hunt, constants, detective
from support import assignments, bif_command
from support.assignments import points, run
from support.course import cell_of

pytestmark = pytest.mark.compiles
HUNT, DETECTIVE = "2_bug_hunt", "3_detective"


@pytest.mark.parametrize("name", assignments.NAMES)
def test_another_courses_solutions_earn_nothing(name):
    earned = points(seeded.assignment(name, 2), assignments.source(name))
    assert not any(earned[:5] if name == DETECTIVE else earned)  # A letter may name a case in both courses.


def test_the_detectives_tests_agree_with_its_solutions_for_any_seed():
    for seed in range(40):
        notebook = seeded.assignment(DETECTIVE, seed)
        assert points(notebook, notebook) == [2, 3, 2, 2, 2, 6, 4], seed
        assert len(cell_of(notebook, "advice").source.split()) <= 120


def test_a_seed_always_draws_the_same_course_and_every_seed_another(tmp_path):
    for folder in "ab":
        assert bif_command("classroom", tmp_path / folder, "--seed=5").returncode == 0
    for name in assignments.NAMES:
        first, second = ((tmp_path / folder / f"source/{name}/{name}.ipynb").read_text() for folder in "ab")
        assert first == second and "{{" not in first
        assert len({str(seeded.assignment(name, seed).cells) for seed in range(5)}) == 5
    refused = bif_command("classroom", tmp_path / "c", "--seed=-1")
    assert refused.returncode == 2 and "whole number" in refused.stderr and not (tmp_path / "c").exists()


@pytest.mark.parametrize(("name", "bug"), [(name, bug) for name, bugs in bug_hunt.BUGS.items() for bug in bugs])
def test_every_bug_passes_on_whole_blocks_and_fails_its_test(name, bug):
    template, names = nbformat.read(seeded.template(HUNT), as_version=4), {}
    drawn = constants.bug_hunt(random.Random(0))

    def text(cell):
        return re.sub(r"\{\{(\w+)\}\}", lambda place: str(drawn[place[1]]), cell)

    solution = cell_of(template, name).source
    run(text(cell_of(template, "setup").source), names)
    run(text(solution.replace(*bug)), names)
    assert bif.check(names[name], only="whole", gpu=False)
    with pytest.raises(grading.NotYet):
        run(cell_of(template, f"{name}_test").source, names)


def times_of(case):
    """As it was measured, and then with 128-bit loads."""
    dtype, op = case.computes.split()
    wide = "f32x4" if dtype == "f32" else "f16x8_pack"
    variants = {1: dtype, 2: "f16x2"}.get(case.per_thread, wide), wide
    if case.block is None:
        log = bif.published(f"{op}_{case.card.lower().replace(' ', '')}").table
        rows = log[log["shape"] == "×".join(map(str, case.shape))]
        return [rows[rows.variant == variant].us.item() for variant in variants]
    launch = {"block": case.block} if case.block != 256 else {}
    launch |= {"blocks_per_sm": case.blocks_per_sm} if case.blocks_per_sm < 8 else {}
    kernels = (bif.kernel(op, variant).using(**launch) for variant in variants)
    rows = [bif.benchmark(kernel, case.shape, replay=case.card) for kernel in kernels]
    assert all(row.source.item().startswith("Replayed") for row in rows)
    return [row.us.item() for row in rows]


@pytest.mark.parametrize("limit", detective.CASES)
def test_the_detectives_cases_are_what_was_measured(limit):
    for case in detective.CASES[limit]:
        narrow, wide = times_of(case)
        assert case.us == pytest.approx(narrow, rel=0.05), case
        assert (narrow >= 1.1 * wide) == detective.WIDTH_HELPS.get(limit, False), case


def test_the_detectives_table_gives_nothing_away():
    names = {}
    for cell in ("setup", "cases"):
        run(cell_of(assignments.released(DETECTIVE), cell).source, names)
    assert not set(detective.CASES) & set(names["cases"].astype(str).to_numpy().flat)
    with pytest.raises(bif.CourseError):
        bif.predict(names["cases"])

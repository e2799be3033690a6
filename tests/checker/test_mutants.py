"""A sample of the mutation test, and the parts of it that need no GPU. benchmarks/mutants.py runs the whole of it."""

import json
import random
import re
import sys

import pytest

from mutation import bugs, card
from mutation.cases import generate
from mutation.originals import SOURCES
from support import ROOT, kinds, name_of, python

pytestmark = pytest.mark.compiles
CASES = generate(seed=0)


@pytest.mark.parametrize("case", CASES[:16], ids=name_of)  # The seed has chosen them.
def test_a_mutant_fails_and_a_rewrite_passes(case):
    report = case.check()
    if case.bug:
        assert set(kinds(report)) - {"unsupported", "compile"}, f"{case.bug} was missed in\n{case.source}\n{report}"
    else:
        assert report.passed, f"{case.source}\n{report}"


def test_a_seed_gives_the_same_distinct_cases_of_every_kind():
    assert generate(seed=0) == CASES != generate(seed=1)
    assert len({case.source for case in CASES}) == len(CASES) >= 560
    assert {case.bug for case in CASES} == {"", "wrong path for large sizes", *(bug.kind for bug in bugs.BUGS)}
    assert {case.original for case in CASES if not case.bug} == set(SOURCES)


def diverges_before_a_collective(function):
    """Whether a barrier or a shuffle stands under a condition, or after a return, that depends on a thread's index."""
    varying = {"threadIdx"}

    def varies(text):
        return bool(varying & set(re.findall(r"\w+", text.replace("threadIdx.x / 32", "its_warp"))))

    conditions, may_have_returned = {}, False  # By their indentation.
    for line in function.splitlines()[1:]:
        depth = len(line) - len(line.lstrip())
        varying |= {name for name, value in re.findall(r"(\w+) \+?= ([^;]+)", line) if varies(value) or "[" in value}
        condition = re.match(r" *(?:if|for) \((.*?)\) (?:\{|\w+.*;)$", line)
        conditions = {at: one for at, one in conditions.items() if at < depth + ("} else" in line)}
        if condition:
            conditions[depth] = varies(condition[1])
        is_diverged = may_have_returned or any(conditions.values())
        if is_diverged and re.search(r"__sync|__shfl|warp_sum\(|block_sum\(", line):
            return True
        may_have_returned |= is_diverged and "return" in line
    return False


def test_no_mutant_makes_part_of_a_warp_skip_a_barrier_or_a_shuffle():
    for original, source in SOURCES.items():
        for site in bugs.sites(original, source):
            functions = site.plant(source, random.Random(0)).split("\n\n")
            assert not any(map(diverges_before_a_collective, functions)), site
    for old, new in [("step > 0", "step > tid"), ("  partial[tid] = ", "  if (i >= n) return;\n  partial[tid] = ")]:
        assert diverges_before_a_collective(SOURCES["sum_tree"].replace(old, new))


def test_a_sanitizers_report_is_traced_to_its_case():
    output = """@ m001_a right
@ r002_b right
========= Error: Race reported between Write access at void case_m001_a::kernel<float>(const T1 *, T1 *)+0x90
=========     and Read access at void case_m001_a::kernel<float>(const T1 *, T1 *)+0xc0 [128 hazards]
=========
========= RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)
"""
    assert card.read_output(output, "racecheck", has_ended=True) == {"m001_a": "Race reported", "r002_b": ""}
    assert card.read_output(output, "racecheck", has_ended=False) == {"m001_a": "Race reported"}


def test_the_cards_step_restarts_a_program_and_the_report_names_a_miss(tmp_path):
    """The program and the sanitizer are mocks. The program dies after each mutant, as after an illegal address."""
    cases, folders = CASES[:3], ["--work", tmp_path, "--results", tmp_path]
    mocks = {
        "program": f"""#!{sys.executable}
import sys
for name, *_ in map(str.split, open(sys.argv[2])):
    print("@", name, "right" if name[0] == "r" else "wrong an illegal address", file=sys.stderr)
    if name[0] == "m":
        sys.exit(3)""",
        "compute-sanitizer": '#!/bin/sh\nwhile [ "$1" != ./program ]; do shift; done\n"$@"\necho ERROR SUMMARY: 0',
    }
    for name, text in mocks.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    built = {case.name: {"digest": case.digest, "program": "program"} for case in cases}
    checked = {case.name: {"digest": case.digest, "faults": ["race"] if case is cases[0] else []} for case in cases}
    (tmp_path / "build.json").write_text(json.dumps(built))
    (tmp_path / "verdicts.json").write_text(json.dumps(checked))
    script, names = ROOT / "tests/benchmarks/mutants.py", [case.name for case in cases]
    ran = python(script, "card", *names, *folders, "--sanitizer", tmp_path / "compute-sanitizer")
    assert ran.stdout == "3 of 3 cases are settled.\n", ran.stderr
    report = python(script, "report", *names, *folders)
    assert report.returncode == 1 and f"Disagreements (1):\n  {names[1]}" in report.stdout

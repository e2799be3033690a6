"""Hold the checker's verdicts against a real GPU's, on seeded mutants and rewrites of right kernels.

  build     Compile the cases, and write their inputs and answers. It needs nvcc, and no GPU.
  verdicts  Check each case on the virtual GPU.
  card      Run each case on a real GPU, and then under compute-sanitizer's memcheck and racecheck.
  report    Print the counts, and every disagreement. The exit status is 1 if there is one.
  show      Print the cases' sources.

Each step keeps its results as it goes, and takes up where it stopped.
"""

import argparse
import collections
import json
import math
import shutil
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "helpers"), str(ROOT / "tests")]
from mutation import card  # noqa: E402
from mutation.cases import generate  # noqa: E402

CASES_IN_A_PROGRAM = 37  # That makes 16 programs.
MAY_HANG_A_CARD = {"barrier", "timeout"}


class Results:
    """One step's results, by case. Those of a case whose source has since changed do not count."""

    def __init__(self, folder, step):
        self.path, self.lock = folder / f"{step}.json", threading.Lock()
        self.entries = json.loads(self.path.read_text()) if self.path.exists() else {}

    def of(self, case):
        entry = self.entries.get(case.name, {})
        return entry if entry.get("digest") == case.digest else {}

    def add(self, found):
        with self.lock:
            for case, facts in found.items():
                self.entries[case.name] = {**self.of(case), "digest": case.digest, **facts}
            lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(self.entries[name])}" for name in sorted(self.entries))
            partial = self.path.with_suffix(".partial")
            partial.write_text(f"{{\n{lines}\n}}\n")
            partial.replace(self.path)


def build(cases, options):
    built, folder = Results(options.results, "build"), options.work
    left = [case for case in cases if not (folder / built.of(case).get("program", "none")).exists()]
    left.sort(key=lambda case: bool(case.bug))  # Dealt out so, each program gets its share of both kinds.
    count = math.ceil(len(left) / CASES_IN_A_PROGRAM)
    problems = {
        name: (case.op, case.dtype, shape) for case in cases for name, shape in card.problem_files(case).items()
    }

    def build_batch(batch):
        built.add(card.build(batch, folder, options.arch))

    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = [pool.submit(build_batch, left[start::count]) for start in range(count)]
        for name, problem in problems.items():
            if not (folder / name).exists():
                jobs.append(pool.submit(card.write_problem, folder / name, *problem))
        for job in jobs:
            job.result()
    print(f"{sum('program' in built.of(case) for case in cases)} of {len(cases)} cases are built.")


def verdict_of(case, deadline):
    began = time.monotonic()
    if began > deadline:
        return None
    try:
        faults = [(fault.kind, fault.message) for fault in case.check().faults]
    except Exception as error:  # That is a fault of the checker's, and the other cases should still be checked.
        faults = [("raised", repr(error))]
    message = faults[0][1][:200] if faults else ""
    return {"faults": [kind for kind, _ in faults], "message": message, "seconds": round(time.monotonic() - began, 1)}


def verdicts(cases, options):
    done = Results(options.results, "verdicts")
    left = [case for case in cases if options.names or not done.of(case)]
    with ProcessPoolExecutor(options.jobs) as pool:
        jobs = {pool.submit(verdict_of, case, options.deadline): case for case in left}
        for job in as_completed(jobs):
            if facts := job.result():
                done.add({jobs[job]: facts})
    print(f"{sum(bool(done.of(case)) for case in cases)} of {len(cases)} cases have a verdict.")


def what_was_wrong(facts):
    return next((f"{tool}: {facts[tool]}" for tool in card.TOOLS if facts.get(tool)), "")


def tools_left(case, facts):
    """A case that has been shown to be wrong needs no more runs, and racecheck watches only shared memory."""
    tools = [tool for tool in card.TOOLS if tool != "racecheck" or "__shared__" in case.body]
    return [] if what_was_wrong(facts) else [tool for tool in tools if tool not in facts]


def on_the_card(cases, options):
    built, checked, done = (Results(options.results, step) for step in ("build", "verdicts", "card"))
    batches = collections.defaultdict(list)
    for case in cases:
        if "program" in built.of(case) and not MAY_HANG_A_CARD & set(checked.of(case).get("faults", [])):
            batches[built.of(case)["program"]].append(case)
    if not batches or not all((options.work / program).exists() for program in batches):
        sys.exit(f"The programs are not in {options.work}. Run the step `build` first.")
    if not shutil.which(options.sanitizer):
        sys.exit(f"There is no {options.sanitizer}. It comes with the CUDA toolkit: give its path with --sanitizer.")

    def run_batch(program):
        for tool in card.TOOLS:
            left = [case for case in batches[program] if tool in tools_left(case, done.of(case))]
            for found in card.run(left, program, tool, options.work, options.deadline, options.sanitizer):
                done.add({case: {tool: why} for case, why in found.items()})

    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(run_batch, batches))
    print(f"{sum(not tools_left(case, done.of(case)) for case in cases)} of {len(cases)} cases are settled.")


def checker_says(facts):
    if not facts:
        return "not checked"
    if not facts["faults"]:
        return "passes"
    return "fails" if set(facts["faults"]) - {"unsupported", "compile", "raised"} else "no verdict"


def card_says(case, facts):
    if what_was_wrong(facts):
        return "wrong"
    return "not settled" if tools_left(case, facts) else "nothing shown"


def report(cases, options):
    built, checked, ran = (Results(options.results, step) for step in ("build", "verdicts", "card"))
    counts, disagreements, others = collections.Counter(), [], []
    for case in cases:
        ours, theirs = checker_says(checked.of(case)), card_says(case, ran.of(case))
        counts["mutant" if case.bug else "rewrite", theirs, ours] += 1
        faults = checked.of(case).get("faults", [])
        line = f"{case.name} ({', '.join(filter(None, [case.dtype, case.bug, *case.rewrites]))})"
        line += f"\n    checker: {ours} {' '.join(faults)} {checked.of(case).get('message', '')}".rstrip()
        line += f"\n    card: {what_was_wrong(ran.of(case)) or built.of(case).get('error') or theirs}"
        is_missed = theirs == "wrong" and (ours == "passes" or not case.bug)
        is_blamed = not case.bug and ours == "fails"
        if is_missed or is_blamed or ours == "no verdict":
            disagreements.append(line)
        elif case.bug and ours == "passes":
            others.append(f"{case.name} ({case.bug})")
        elif MAY_HANG_A_CARD & set(faults):
            others.append(f"{case.name} ({case.bug}) was kept from the card")
    print(f"{'Case':9}{'On the card':15}{'Checker':13}Count")
    for (kind, theirs, ours), count in sorted(counts.items()):
        print(f"{kind:9}{theirs:15}{ours:13}{count:5}")
    for tool in card.TOOLS:
        found = [ran.of(case)[tool] for case in cases if tool in ran.of(case)]
        print(f"{tool}: {len(found)} cases ran, and {sum(map(bool, found))} were wrong.")
    print(f"\nMutants that neither showed to be wrong, or that did not run ({len(others)}):", *others, sep="\n  ")
    print(f"\nDisagreements ({len(disagreements)}):", *disagreements, sep="\n  ")
    sys.exit(bool(disagreements))


def show(cases, options):
    for case in cases:
        print(f"// {case.name}: {case.op.name}, {case.dtype}, {case.bug or 'right'}\n{case.source}")


def main():
    steps = {"build": build, "verdicts": verdicts, "card": on_the_card, "report": report, "show": show}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=steps)
    parser.add_argument("names", nargs="*", help="only the cases whose names start so; `verdicts` checks them afresh")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=math.inf, help="`card` stops then, and no new check starts")
    parser.add_argument("--arch", type=int, default=90, help="of the GPU that `card` will run on")
    parser.add_argument("--sanitizer", default="compute-sanitizer", help="its path, if it is not on PATH")
    parser.add_argument("--results", type=Path, default=ROOT / "build/mutants/results")
    parser.add_argument("--work", type=Path, default=ROOT / "build/mutants/work", help="for programs, inputs and logs")
    options = parser.parse_args()
    options.deadline = time.monotonic() + min(options.seconds, 10**6)
    cases = [case for case in generate(options.seed) if case.name.startswith(tuple(options.names) or "")]
    if not cases:
        parser.error(f"No case's name starts with {' or '.join(options.names)}. Names start as m000 and r002 do.")
    for folder in (options.results, options.work):
        folder.mkdir(parents=True, exist_ok=True)
    steps[options.step](cases, options)


if __name__ == "__main__":
    main()

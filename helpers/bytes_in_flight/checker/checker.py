"""Check a kernel: compile it, run it on the virtual GPU, and then on a real one if there is one."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from ..catalog.fault import Fault
from ..catalog.registry import as_shapes, whole_number
from ..compiler.diagnostics import UndefinedSymbol
from ..compiler.parse.entry import Ambiguous
from ..compiler.ptx import Unreadable
from ..compiler.recipe import Recipe
from ..devices.real.kernel import RealKernel, program_for
from ..devices.virtual import wording
from ..devices.virtual.kernel import VirtualKernel, build_for
from ..devices.virtual.phrases import spaced
from ..system import card, progress, resources
from ..system.errors import BuildError, InputError, MachineError, unknown
from ..system.language import later, listed, sentences, tr, translated
from . import contracts, faults, large_sizes, warnings
from .cases import GROUPS, Cases
from .trials import Trials, run_on
from .verdict import Coverage, Report

_WIDE_SHARE = 0.75  # Of each input's bytes. A head or a tail may well be narrow.


def _too_narrow(trials: Trials, widest: int, wanted: int) -> list[Fault]:
    fix = tr("Load every input through a type that is as wide and as aligned, such as float4 for 128 bits.")
    if widest < wanted:
        text = tr(
            "the widest load in the machine code is {widest} bits, and {wanted} are asked for.",
            widest=widest,
            wanted=wanted,
        )
        return [Fault("narrow_load", sentences(text, fix))]
    trial = trials.run(trials.cases.whole(16))
    for label, traffic in trial.execution.traffic.items():
        total, wide = traffic.loaded.sum(), traffic.loaded[(wanted // 8).bit_length() - 1 :].sum()
        if label in trial.case.labels and wide < _WIDE_SHARE * total:
            text = tr(
                "the machine code has a {bits}-bit load, but on aligned arrays narrower ones fetch "
                "{share:.0%} of {array}.",
                bits=wanted,
                share=1 - wide / total,
                array=label,
            )
            return [Fault("narrow_load", sentences(spaced(text), fix))]
    return []


def _notes(trials: Trials) -> list[str]:
    notes = list(contracts.notes(trials.kernel))
    if trials.skipped:
        notes.append(
            tr(
                "It does so much work that {count} case(s), from {smallest:,} elements up, were left out.",
                count=len(trials.skipped),
                smallest=min(case.n for case in trials.skipped),
            )
        )
    return notes


def _faults_in_the_cases(trials: Trials, groups: Sequence[str]) -> tuple[list[Fault], str]:
    """And what printf said in one of them."""
    for group in groups:
        trials.run_all(trials.cases.of(group))
    if "sizes" in groups and not trials.cases.asked:
        trials.run_many_blocks()
    guesses = contracts.failed_guesses(trials)
    found = faults.gather(trials.done, trials)
    own = [fault for _, fault in found]
    if {"sizes", "whole"} & set(groups) and not trials.is_over and all(fault.kind != "out_of_bounds" for fault in own):
        own += faults.hidden_by_the_compiler(trials)
    own = faults.miscounted(trials, own) + guesses
    printers = [trial for trial in (*(trial for trial, _ in found), *trials.done) if trial.execution.printed]
    if not printers:
        return own, ""
    return own, tr("printf, {setting}:", setting=printers[0].case.setting) + f"\n{printers[0].execution.printout()}"


def _on_the_virtual_gpu(trials: Trials, groups: Sequence[str]) -> Report:
    kernel, cases = trials.kernel, trials.cases
    own, printed = _faults_in_the_cases(trials, groups)
    small = [trial.case.sizes for trial in trials.done]
    large = large_sizes.Tried()
    if not own and cases.asked:
        large = large_sizes.at_these(kernel, [sizes for sizes in cases.asked if sizes not in small], cases.seed)
    elif not own and "sizes" in groups:
        large = large_sizes.at_the_edges(kernel, cases.seed, "values" in groups)
    own += large.faults
    notes, unwise = _notes(trials), warnings.gather(trials, passed=not own)
    if not own and "sizes" in groups and not cases.asked:
        block_notes, block_warnings = contracts.about_the_block(kernel)
        notes += [*block_notes, *large.limits]
        unwise += [*block_warnings, *large.warnings]
    if own and (unset := [warning for warning in unwise if warning.kind == "uninitialized"]):
        own = [fault for fault in own if fault.kind != "uninitialized" or fault.line] + unset[:1]
    unwise = [warning for warning in unwise if all(warning.kind != fault.kind for fault in own)]
    undecided = bool(own) and all(fault.kind == "unsupported" for fault in own)
    return Report(
        kernel.recipe.name,
        tuple(own),
        ran_on=() if undecided else (kernel.device_name,),
        note="\n".join(notes),
        warnings=tuple(unwise),
        printed=printed,
        covered=Coverage.of([*small, *large.whole], large.sampled, is_listed=bool(cases.asked)),
    )


def _and_on_the_gpu(report: Report, trials: Trials, groups: Sequence[str], build: "Future[bytes]") -> Report:
    cases = [trial.case for trial in trials.done]
    if not report.ran_on:
        cases = [case for group in groups for case in trials.cases.of(group)]
    try:
        build.result()
        with RealKernel(trials.kernel.recipe, trials.kernel.plan) as kernel:
            done = run_on(kernel, cases, trials.strict)
    except (MachineError, BuildError) as error:
        skipped = sentences(tr("The GPU run was skipped."), str(error))
        return dataclasses.replace(report, note=f"{report.note}\n{skipped}".strip())
    note = report.note
    if not report.ran_on:
        first_sentence = re.split(r"\. |。", report.faults[0].message)[0]
        note += "\n" + tr(
            "Unsupported on the CPU: {reason}. The GPU run cannot see races, or reads outside the arrays.",
            reason=first_sentence,
        )
    found = tuple(fault for _, fault in faults.gather(done))
    covered = report.covered if report.ran_on else Coverage.of([trial.case.sizes for trial in done], [])
    return dataclasses.replace(
        report, faults=found, ran_on=(*report.ran_on, kernel.device_name), note=note.strip(), covered=covered
    )


def _judge(
    kernel: VirtualKernel, cases: Cases, groups: Sequence[str], load_bits: int, gpu_build: "Future[bytes] | None"
) -> Report:
    recipe = kernel.recipe
    if fault := contracts.unknown(kernel):
        return Report(recipe.name, (fault,))
    with progress.in_background(kernel.build.machine_code) as disassembly:
        trials = Trials(kernel, cases, strict=groups == ["values"])
        report = _on_the_virtual_gpu(trials, groups)
        widest = disassembly.result().load_bits
    is_beyond_the_cpu = not report.ran_on and any(trial.execution.halted for trial in trials.done)
    if gpu_build and (report.passed or is_beyond_the_cpu):
        report = _and_on_the_gpu(report, trials, groups, gpu_build)
    if load_bits and report.passed:
        report = dataclasses.replace(report, faults=tuple(_too_narrow(trials, widest, load_bits)))
    tried = [translated(GROUPS[group]) for group in groups]
    if cases.asked:
        tried = [tr("the shapes that were asked for")]
    elif "values" in groups and recipe.dtype.size == 2 and recipe.op.elementwise and not recipe.op.ranges:
        tried.append(tr("every half" if recipe.dtype.name == "f16" else "every bf16"))
    return dataclasses.replace(report, load_bits=widest, tried=listed(tried))


def check(
    kernel: Recipe,
    *,
    shapes: Any = None,
    load_bits: int = 0,
    offsets: bool = False,
    seed: int = 0,
    only: str | None = None,
    gpu: bool = True,
) -> Report:
    """Find out whether a kernel, or each of a list, is right. It runs on a virtual GPU, so no fault can do harm.

    `shapes`, one shape or a list, are tried in place of the usual sizes.
    `load_bits` demands loads of that width, and `offsets` adds arrays that are not 16-byte aligned.
    `only` runs one group of cases: "whole" (blocks), "sizes", "values" or "offsets". `gpu=False` leaves out
    the second run, on a real GPU.
    """
    if not isinstance(kernel, Recipe):
        raise InputError(
            tr("{kernel!r} has no CUDA source to check. Give a kernel made with %%cuda instead.", kernel=kernel)
        )
    if only is not None and only not in GROUPS:
        raise unknown(later("group of cases"), only, GROUPS)
    if load_bits not in (0, 16, 32, 64, 128):
        raise InputError(tr("load_bits must be 16, 32, 64 or 128, not {given!r}.", given=load_bits))
    groups = [only] if only else ["sizes", "values", "offsets"] if offsets else ["sizes", "values"]
    seed = whole_number("seed", seed, 0, 2**128)
    asked = [] if shapes is None else as_shapes(shapes)
    kernel = kernel.using()
    kernel.allows_host_arrays = True
    with resources.shortages_explained(), contextlib.ExitStack() as stack:
        try:
            gpu_build = None
            if gpu and not card.obstacle() and not kernel.entry.takes_host_arrays:
                gpu_build = stack.enter_context(progress.in_background(functools.partial(program_for, kernel)))
            if {"sizes", "whole"} & set(groups):  # It is needed once the small cases have run.
                stack.enter_context(progress.in_background(build_for(kernel).unoptimized))
            virtual = stack.enter_context(VirtualKernel(kernel))
            cases = Cases(kernel, seed, virtual.largest_size, [virtual.sizes_for(shape) for shape in asked])
            return _judge(virtual, cases, groups, load_bits, gpu_build)
        except Ambiguous as error:
            fault = Fault("unsupported", str(error))
        except UndefinedSymbol as error:
            fault = Fault("unsupported" if error.is_in_a_library else "compile", str(error))
        except BuildError as error:
            fault = Fault("compile", str(error), error.line)
        except Unreadable as error:
            fault = wording.unreadable(error)
    return Report(kernel.name, (fault,))

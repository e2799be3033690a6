"""What several test files share."""

import os
import subprocess
import sys
from pathlib import Path

import bytes_in_flight as bif
from bytes_in_flight.catalog.registry import COURSE_OPS, DTYPES, FUSED_OPS, SIX_VARIANTS
from bytes_in_flight.devices.course_kernels import kernel

ROOT = Path(__file__).resolve().parents[2]
TEACHING = [kernel(op, variant) for op in COURSE_OPS for variant in SIX_VARIANTS]
TUNED = [kernel(op, f"{dtype}_tuned") for op in (*COURSE_OPS, *FUSED_OPS) for dtype in DTYPES]
EVERY_KERNEL = [*TEACHING, *TUNED, kernel("add", "f32_unrolled"), kernel("relu", "f32_unrolled")]


def name_of(value):
    return getattr(value, "name", None)


def environment(**changes):
    path = os.pathsep.join(filter(None, [str(ROOT / "helpers"), str(ROOT / "tests"), os.getenv("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": path, **{name: str(value) for name, value in changes.items()}}


def python(*arguments, cwd=None, stdin=None, **variables):
    command = [sys.executable, *map(str, arguments)]
    env = environment(**variables)
    return subprocess.run(command, cwd=cwd, env=env, input=stdin, capture_output=True, text=True, timeout=900)


def bif_command(*arguments, **options):
    return python("-m", "bytes_in_flight", *arguments, **options)


def checked(source, op="copy", dtype="f32", per_thread=1, kernel=None, **options):
    return bif.check(bif.Kernel(source, op, dtype, per_thread, kernel=kernel), gpu=False, **options)


def kinds(report):
    return [fault.kind for fault in report.faults]

"""Slips that learners make, and the advice that leads to each one's cause."""

import pytest
from IPython.core.interactiveshell import InteractiveShell

import bytes_in_flight as bif
from bytes_in_flight.checker import checker
from bytes_in_flight.cli import magic
from support import checked
from support.planted import TAIL, unary

pytestmark = pytest.mark.compiles
RIGHT = unary("if (t < n) y[t] = x[t];")
FUSED = """__global__ void k(const float* a, const float* b, float* y, int64_t n) {
  int64_t i = 4 * (int64_t(blockIdx.x) * blockDim.x + threadIdx.x);
  if (i + 4 <= n) for (int j = 0; j < 4; ++j) { float v = a[i + j] + b[i + j]; y[i + j] = v < 0 ? 0 : v; }
  else for (; i < n; ++i) y[i] = a[i] + b[i];
}"""
BY_ELEMENT = "if (4 * t + 4 <= n) ((float4*)y)[4 * t] = ((const float4*)x)[4 * t]; " + TAIL
# The source, the options, the kind and line of the first fault, and its words.
SLIPS = {
    "missing brace": (unary("  if (t < n) {\n    y[t] = x[t];"), {}, "compile", 3, "missing }"),
    "full-width semicolon": (unary("if (t < n) y[t] = x[t]；"), {}, "compile", 3, "fullwidth semicolon"),
    "Python's comment": (unary("# one each\nif (t < n) y[t] = x[t];"), {}, "compile", 3, "Begin a comment with //"),
    "vector index": (unary(BY_ELEMENT), {"per_thread": 4}, "out_of_bounds", 3, "counts vectors"),
    "load before the guard": (unary("float v = x[t];\nif (t < n) y[t] = v;"), {}, "out_of_bounds", 3, "Move it inside"),
    "tail with no relu": (FUSED, {"op": "add_relu", "per_thread": 4}, "wrong_value", None, "Only the tail is wrong"),
    "bf16 for f16": (RIGHT.replace("float", "__nv_bfloat16"), {"dtype": "f16"}, "compile", None, "types do not fit"),
    "count of vectors": (
        RIGHT.replace("float", "float4"),
        {"per_thread": 4},
        "unsupported",
        None,
        "counts vectors of 4",
    ),
    "side of a square": (unary("if (t < n * n) y[t] = x[t];"), {}, "unsupported", None, "side of a square"),
    "no count": (RIGHT.replace(", int64_t n", "").replace("if (t < n)", ""), {}, "compile", None, "int64_t n)"),
}


@pytest.mark.parametrize("name", SLIPS)
def test_the_advice_names_the_cause(name):
    source, options, kind, line, words = SLIPS[name]
    report = checked(source, **options)
    assert [(fault.kind, fault.line) for fault in report.faults[:1]] == [(kind, line)], report
    assert words in repr(report)


def test_the_plain_c_loop_is_told_that_every_thread_does_all_the_work():
    report = checked(unary("for (int64_t i = 0; i < n; ++i) y[i] = x[i];"))
    assert report.passed and "Every thread does all the work" in repr(report)


@pytest.fixture
def shell():
    shell = InteractiveShell()
    magic.register(shell)
    return shell


@pytest.mark.parametrize("line", ["k --op copy --per-thraed 1", "--op copy k --dtype f12", "k --op coppy", "k"])
def test_a_mistyped_line_leaves_no_old_kernel_to_pass(shell, line):
    assert shell.run_cell(f"%%cuda k --op copy --lazy\n{RIGHT}").success and "k" in shell.user_ns
    assert not shell.run_cell(f"%%cuda {line} --lazy\n{RIGHT}").success and "k" not in shell.user_ns


def test_blank_lines_above_the_magic_are_counted(shell):
    shell.run_cell("\n\n%%cuda k --op copy --lazy\n" + unary("y[t] = oops;"))
    assert bif.check(shell.user_ns["k"]).faults[0].line == 6


def test_an_interruption_takes_one_line(shell, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(checker, "VirtualKernel", interrupt)
    shell.run_cell("import bytes_in_flight as bif\nbif.check(bif.add_f32, gpu=False)")
    assert capsys.readouterr().out.strip() == "Interrupted."


def test_a_library_that_this_machine_lacks_is_not_blamed_on_the_kernel():
    source = """#include <cublas_absent.h>
__global__ void k(const float* x, float* y, int n) { cublasAbsent_t state; }"""
    assert [fault.kind for fault in bif.check(bif.Kernel(source, "copy"), gpu=False).faults] == ["unsupported"]

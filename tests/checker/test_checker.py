import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bytes_in_flight as bif
from bytes_in_flight.checker.cases import Cases
from bytes_in_flight.checker.trials import Trials
from bytes_in_flight.devices.virtual.kernel import VirtualKernel
from bytes_in_flight.devices.virtual.tracing import trace
from support import TEACHING, TUNED, bif_command, checked, kinds, name_of
from support.planted import ENDLESS, NEVER_MODELLED, PLANTED, TAIL, WIDE_COPY, unary

pytestmark = pytest.mark.compiles


@pytest.mark.parametrize("kernel", TEACHING, ids=name_of)
def test_course_kernel_is_right_on_the_cpu(kernel):
    report = bif.check(kernel, gpu=False)
    assert report.passed and report.ran_on == ("cpu",) and not report.warnings, report

    @settings(max_examples=8, derandomize=True, deadline=None, database=None)
    @given(st.integers(1, 20_000), st.integers(1, 1024), st.integers(0, 2**32))
    def at_any_size_and_block(n, block, seed):
        virtual = VirtualKernel(kernel.using(block=block))
        trials = Trials(virtual, Cases(virtual.recipe, seed))
        assert trials.run(trials.cases.sized(n)).is_right

    at_any_size_and_block()


@pytest.mark.parametrize("kernel", TUNED[::8], ids=name_of)
def test_a_tuned_kernel_is_right_on_the_cpu(kernel):
    report = bif.check(kernel, gpu=False, offsets=True)
    assert report.passed and not report.warnings, report


@pytest.mark.parametrize("name", PLANTED)
def test_planted_bug_is_caught_as_its_kind(name):
    op, dtype, per_thread, kind, source = PLANTED[name]
    assert kinds(checked(source, op, dtype, per_thread)) == ([kind] if kind else [])


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "line", "words"),
    [
        ("typo", 3, ['"z" is undefined']),
        ("no tail", None, ["n = 1,", "element 0 was never written", "needs a tail"]),
        ("partial vector", 3, ["n = 1,", "elements 0 to 3", "i + 4 <= n"]),
        ("unscaled index", 3, ["n = 5,", "16-byte access at element 1"]),
        ("drops NaN", None, ["is 0.0, but relu(nan) is nan", "fmaxf"]),
        ("cancels", None, ["expm1f"]),
    ],
)
def test_feedback_names_the_size_the_place_and_the_cause(name, line, words):
    op, dtype, per_thread, _, source = PLANTED[name]
    (fault,) = checked(source, op, dtype, per_thread).faults
    assert fault.line == line and all(word in fault.message for word in words), fault


def test_the_failing_size_is_the_smallest():
    assert "with n = 701," in checked(unary("if (t < n && t != 700) y[t] = x[t];")).faults[0].message


def test_a_nearly_right_relu_gets_no_advice_about_elu():
    report = checked(unary("if (t < n) y[t] = x[t] < 0 ? 0 : x[t] * 1.001f;"), "relu")
    assert kinds(report) == ["wrong_value"] and "expm1" not in repr(report)


def test_an_endless_loop_times_out():
    assert kinds(checked(ENDLESS)) == ["timeout"]


def test_an_unknown_instruction_is_named_and_never_judged():
    report = checked(NEVER_MODELLED)
    assert kinds(report) == ["unsupported"] and report.ran_on == () and "pmevent" in repr(report)


def test_what_elementwise_kernels_really_use_passes():
    source = """
    #define PAIR(p) (*reinterpret_cast<const half2*>(p))
    namespace mine {
    __global__ void __launch_bounds__(256) sum(const half* __restrict__ a, const half* b, half* c, unsigned n) {
      for (size_t i = 2 * (blockIdx.x * blockDim.x + threadIdx.x); i < n; i += 2 * gridDim.x * blockDim.x) {
        if (i + 1 < n) *reinterpret_cast<half2*>(c + i) = __hadd2(__ldg(&PAIR(a + i)), PAIR(b + i));
        else c[i] = a[i] + b[i];
      }
    }
    }"""
    assert checked(source, "add", "f16", 2).passed


def test_load_width_cannot_be_faked():
    scalar = "for (int64_t i = 4 * t; i < 4 * t + 4 && i < n; ++i) y[i] = x[i];"
    decoy = f"if (n == 123456788 && 4 * t < n) {WIDE_COPY} else {scalar}"
    for body, bits in ((scalar, 32), (decoy, 128)):
        report = checked(unary(body), per_thread=4, load_bits=128, only="whole")
        assert (kinds(report), report.load_bits) == (["narrow_load"], bits)


def test_offset_arrays_are_tried_only_when_asked_for():
    guarded = unary(
        f"if (4 * t + 4 <= n && (uintptr_t(x) | uintptr_t(y)) % 16 == 0) {WIDE_COPY} "
        "else for (int64_t i = 4 * t; i < 4 * t + 4 && i < n; ++i) y[i] = x[i];"
    )
    assert kinds(checked(PLANTED["right wide"][-1], per_thread=4, offsets=True)) == ["misaligned"]
    assert checked(guarded, per_thread=4, offsets=True, load_bits=128).passed


@pytest.mark.parametrize(
    ("name", "loads", "sectors", "used"),
    [("f32", 1, 4, 1), ("f32x4", 1, 16, 1), ("f16x8", 4, 16, 0.25), ("f16x8_pack", 1, 16, 1)],
)
def test_the_access_picture_has_the_right_sectors(name, loads, sectors, used):
    found = [(len(a.sectors), a.used_share) for a in trace(bif.kernel("relu", name)) if a.is_load]
    assert found == [(sectors, used)] * loads


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gb18030", "utf-16"])
def test_the_command_takes_files_as_people_save_them(tmp_path, encoding):
    path = tmp_path / "My Course" / "课程.cu"
    path.parent.mkdir()
    source = "// 每个线程四个元素\n" + unary(f"if (4 * t + 4 <= n) {WIDE_COPY} {TAIL}")
    path.write_bytes(source.replace("\n", "\r\n").encode(encoding))
    run = bif_command("check", path, "--op", "copy", "--per-thread", 4, "--json", CUDA_VISIBLE_DEVICES="")
    released = {"passed": True, "faults": [], "load_bits": 128, "ran_on": ["cpu"]}
    covered = {"ranges": {"n": [1, 2**24 + 1]}, "sampled": [{"n": 2**24 + 1}]}
    assert json.loads(run.stdout) == released | {"warnings": [], "note": "", "printed": "", "covered": covered}
    assert run.returncode == 0


@pytest.mark.quick
def test_the_command_exits_1_for_a_fault_and_2_for_a_wrong_call(tmp_path):
    path = tmp_path / "kernel.cu"
    path.write_text(PLANTED["no guard"][-1])
    run = bif_command("check", path, "--op", "copy", "--json")
    assert run.returncode == 1 and set(json.loads(run.stdout)["faults"][0]) == {
        "kind",
        "message",
        "line",
        "file",
        "kernel",
    }
    for arguments, words in (
        ([path, "--op", "rleu"], "Did you mean relu?"),
        ([path, "--op", "relu", "--per-thread", 0], "per_thread must be"),
        ([tmp_path / "absent.cu", "--op", "relu"], "Cannot read"),
    ):
        run = bif_command("check", *arguments)
        assert run.returncode == 2 and words in run.stderr and "Traceback" not in run.stderr


def test_the_wrong_parameters_are_named():
    (fault,) = checked(unary("if (t < n) y[t] = x[t];"), "add").faults
    assert fault.kind == "compile" and "(const float* a, const float* b, float* out, int64_t n)" in fault.message

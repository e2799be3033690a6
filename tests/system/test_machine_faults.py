"""A fault of the machine is never a verdict on a kernel."""

import pytest

import bytes_in_flight as bif
from bytes_in_flight.compiler import tools
from bytes_in_flight.system import child, toolchain, workspace
from bytes_in_flight.system.errors import BuildError, MachineError, MissingTool
from support.machines import COMPILE, compiler, new_source, python_after, script

pytestmark = pytest.mark.compiles
ON_REAL_WORK = 'case "$*" in *.cu*|*.cpp*) {};; esac'  # So that questions, such as --version, are answered.


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BIF_CACHE", str(tmp_path / "cache"))


def disassemble(source):
    return bif.Program(source).compile(90).machine_code()


def build(source):
    return bif.Program(source).library()


@pytest.mark.parametrize("route", [disassemble, build])
@pytest.mark.parametrize(
    ("act", "cause"),
    [
        ("kill -KILL $$", "killed from outside"),
        ("kill -SEGV $$", "crashed"),
        ("echo 'cc1plus: out of memory allocating 65536 bytes' >&2; exit 1", "ran out of memory"),
        ("echo 'kernel.cu:1:1: fatal error: error writing to x.s: Disk quota exceeded' >&2; exit 1", "your quota"),
        (
            "echo \"g++: fatal error: cannot execute 'cc1plus': Resource temporarily unavailable\" >&2; exit 1",
            "No more",
        ),
        ("exit 1", "known to be right"),
    ],
)
def test_a_compiler_that_fails_for_its_own_reasons(tmp_path, monkeypatch, route, act, cause):
    monkeypatch.setenv("CXX", compiler(tmp_path, ON_REAL_WORK.format(act)))
    with pytest.raises(MachineError, match=cause):
        route(new_source())


def test_a_compiler_that_fails_once_and_says_nothing(tmp_path, monkeypatch):
    once = f"mkdir {tmp_path}/failed 2>/dev/null && exit 1"
    monkeypatch.setenv("CXX", compiler(tmp_path, ON_REAL_WORK.format(once)))
    with pytest.raises(MachineError, match="Try again"):
        disassemble(new_source())


def test_a_compiler_that_is_too_new(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", compiler(tmp_path, flags="-U__GNUC__ -D__GNUC__=99"))
    with pytest.raises(MissingTool, match="newer than nvcc accepts"):
        disassemble(new_source())


def test_a_broken_system_header_skips_a_check_and_lesson_1s_build(tmp_path, monkeypatch, capsys):
    (tmp_path / "math.h").write_text("#include_next <math.h>\nint broken = ;\n")
    monkeypatch.setenv("CXX", compiler(tmp_path, flags=f"-I{tmp_path}"))
    assert bif.build_folder() is None
    for said in (capsys.readouterr().out.strip(), repr(bif.check(bif.Kernel(new_source(), "copy")))):
        assert said.startswith("Skipped. This machine cannot build") and "math.h" in said and "\n" not in said


@pytest.mark.parametrize(
    ("route", "source", "words"),
    [
        (disassemble, "#error No space left on device", "No space left"),
        (disassemble, '#warning out of memory\n#include "Killed.h"', "Killed.h"),
        (disassemble, new_source('asm("nonsense.b32;");'), "nonsense"),
        (build, 'int absent(); extern "C" int answer() { return absent(); }', "absent"),
    ],
    ids=["a machine's words", "a missing header", "bad PTX", "a missing function"],
)
def test_the_authors_own_errors_are_still_theirs(route, source, words):
    with pytest.raises(BuildError, match=words):
        route(source)


@pytest.mark.parametrize("limit", ["-v 100000", "-f 100", "-n 6"])
def test_a_tight_ulimit_is_named(limit):
    said = python_after(f"ulimit {limit}", COMPILE)
    assert said.startswith(("MachineError", "MissingTool")) and f"`ulimit {limit[:2]} " in said


def test_hard_limits_below_the_courses_own_are_kept_and_do_no_harm(tmp_path):
    code = f"""{COMPILE}
from bytes_in_flight.system import child
print(child.run(["bash", "-c", "sleep 0.3; ulimit -t; ulimit -f; ulimit -c"], {str(tmp_path)!r}, 60).log)"""
    assert python_after("ulimit -t 50 -f 100000 -v 16000000", code).split() == ["built", "50", "100000", "0"]


def test_a_cpu_limit_of_the_users_is_not_a_hang(tmp_path):
    code = f"""
from bytes_in_flight.system import child
try:
    child.run(["sh", "-c", "while :; do :; done"], {str(tmp_path)!r}, 60)
except Exception as error:
    print(type(error).__name__, error)"""
    said = python_after("ulimit -t 2", code)
    assert said.startswith("MachineError") and "`ulimit -t 2`" in said


def test_a_program_that_gets_no_cpu_time_has_not_hung(tmp_path, monkeypatch):
    monkeypatch.setattr(child, "_LEAST_WALL_SECONDS", 0)
    with pytest.raises(MachineError, match="too busy"):
        child.run(["sh", "-c", "kill -STOP $$"], tmp_path, 0.05)


def test_a_compiler_that_is_too_slow_for_any_kernel(monkeypatch):
    monkeypatch.setattr(tools, "COMPILE_SECONDS", 0.05)
    with pytest.raises(MachineError):
        disassemble(new_source())


def test_a_program_that_cannot_start(tmp_path):
    with pytest.raises(MachineError, match="does not start"):
        child.run([tmp_path / "absent"], tmp_path, 1)


def test_a_write_that_fails_in_a_scratch_folder():
    with pytest.raises(MachineError, match="disk is full"), workspace.scratch() as folder:
        (folder / "file").symlink_to("/dev/full")
        (folder / "file").write_text("anything")


def test_a_failing_nvdisasm(tmp_path, monkeypatch):
    broken, find = script(tmp_path / "nvdisasm", "echo 'Unsupported ELF' >&2; exit 1"), toolchain.find_program
    monkeypatch.setattr(toolchain, "find_program", lambda name: broken if name == "nvdisasm" else find(name))
    with pytest.raises(MissingTool, match=r"nvdisasm failed \(Unsupported ELF"):
        disassemble(new_source())


def test_an_nvcc_that_is_there_but_does_not_run(tmp_path):
    script(tmp_path / "bin/nvcc", "echo 'libm.so.6: version not found' >&2; exit 1")
    assert "does not run (libm.so.6" in python_after("", COMPILE, BIF_CUDA_HOME=tmp_path)

"""However a build ends, the next one works."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

import bytes_in_flight as bif
from bytes_in_flight.cli import magic
from bytes_in_flight.compiler import inline, torch_builder
from bytes_in_flight.system import toolchain
from bytes_in_flight.system.errors import BuildError, InputError
from support import environment, python
from support.machines import compiler
from support.planted import PLANTED

pytestmark = pytest.mark.compiles
SOURCE = 'extern "C" int answer() {{ return {}; }}'
BUILD = f"import bytes_in_flight as bif; print(bif.Program({SOURCE.format(42)!r}).library().answer())"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BIF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(inline, "_libraries", {})
    return tmp_path / "cache"


@pytest.fixture
def builds(monkeypatch):
    """The calls of load_inline."""
    builder, calls = torch_builder.prepare(), []
    real = builder.load_inline
    monkeypatch.setattr(builder, "load_inline", lambda *a, **k: calls.append(a) or real(*a, **k))
    return calls


def answer(value):
    return bif.Program(SOURCE.format(value)).library().answer()


def start_build():
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True, "start_new_session": True}
    # A shell ignores SIGINT for a background job, and its children would too.
    script = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {BUILD}"
    return psutil.Popen([sys.executable, "-c", script], env=environment(), **options)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL], ids=["interrupted", "killed"])
def test_a_stopped_build_runs_again(cache, stop):
    with start_build() as build:
        while not list(cache.glob("work/*/build.ninja")):
            assert build.poll() is None
            time.sleep(0.01)
        os.killpg(build.pid, stop)
        assert build.wait() != 0
    assert answer(42) == 42


@pytest.mark.parametrize(
    ("job", "call"),
    [("compile().machine_code", "job()"), ("library", "in_parallel('', [lambda: in_parallel('', [job])])")],
)
def test_ctrl_c_leaves_no_compiler_running(tmp_path, job, call):
    """Python lives on, as a notebook's kernel does, and no other process gets the signal."""
    stuck = compiler(
        tmp_path, f'case "$*" in *.cu*) echo $$ > {tmp_path}/p; mv {tmp_path}/p {tmp_path}/pid; sleep 999;; esac'
    )
    script = f"""
import signal, sys, bytes_in_flight as bif
from bytes_in_flight.system.progress import in_parallel
signal.signal(signal.SIGINT, signal.default_int_handler)
job = bif.Program("").{job}
try:
    {call}
except KeyboardInterrupt:
    sys.stdin.read()"""
    with psutil.Popen([sys.executable, "-c", script], env=environment(CXX=stuck), stdin=subprocess.PIPE) as notebook:
        while not (tmp_path / "pid").exists():
            assert notebook.poll() is None
            time.sleep(0.01)
        compilers = notebook.children(recursive=True)
        assert int((tmp_path / "pid").read_text()) in [process.pid for process in compilers]
        notebook.send_signal(signal.SIGINT)
        for _ in range(1200):
            if not any(map(is_alive, compilers)):
                break
            time.sleep(0.05)
        assert not any(map(is_alive, compilers)) and notebook.poll() is None


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_two_notebooks_build_at_once():
    both = [start_build(), start_build()]
    assert [build.communicate()[0] for build in both] == ["42\n"] * 2


def test_a_failed_build_fails_again_and_works_once_it_is_fixed():
    for _ in range(2):
        with pytest.raises(BuildError, match='line 1: identifier "oops" is undefined'):
            answer("oops")
    assert answer(1) == 1


@pytest.mark.quick
def test_an_edit_and_its_revert(builds):
    assert [answer(1), answer(2), answer(1), answer("1 /* a comment */")] == [1, 2, 1, 1]
    inline._libraries.clear()  # As after a restart.
    assert answer(2) == 2 and len(builds) == 2


def test_an_edited_header(tmp_path):
    (tmp_path / "main.cu").write_text('#include "value.h"\n' + SOURCE.format("VALUE"))
    program = bif.Program(tmp_path / "main.cu")
    for value in (3, 4):
        (tmp_path / "value.h").write_text(f"#define VALUE {value}")
        assert program.library().answer() == value


def test_a_damaged_cache_entry_is_built_again(cache, builds):
    assert python("-c", BUILD).stdout == "42\n"
    (entry,) = cache.glob("built/*/*.so")
    entry.write_bytes(entry.read_bytes()[:2000])
    assert answer(42) == 42 and len(builds) == 1


def test_with_no_ninja_or_nvcc_on_path_a_stale_arch_list_and_an_awkward_folder(tmp_path):
    folder, tools = tmp_path / "My Course" / "课程", tmp_path / "bin"
    folder.mkdir(parents=True)
    tools.mkdir()
    for name in ("sh", "g++", "gcc", "c++", "as", "ld", "which"):
        (tools / name).symlink_to(shutil.which(name))
    hostile = {"PATH": tools, "TORCH_CUDA_ARCH_LIST": "3.5;5.0", "CUDA_HOME": "/nowhere", "BIF_CACHE": folder}
    run = python("-c", BUILD, cwd=folder, **hostile)
    assert run.stdout == "42\n", run.stderr


def test_the_compiler_from_pypi_is_preferred_to_the_systems():
    if not any(toolchain.package_folder("nvidia")[0].glob("cu*/bin/nvcc")):
        pytest.skip("this environment was not made by `make setup`")
    assert toolchain.toolkit().home.is_relative_to(Path(sys.prefix).resolve())


def test_the_magic_reports_the_cells_own_line_and_drops_the_old_kernel():
    names = {"mine": "the version before"}
    with pytest.raises(BuildError, match='line 4: identifier "z" is undefined'):
        magic.run_cell("mine --op copy", PLANTED["typo"][-1], names)
    assert not bif.check(names["mine"])


@pytest.mark.parametrize("line", ["", "mine", "class --op add", "mine --op add --per-thread x", "mine --op 'add"])
def test_a_wrong_magic_line_shows_the_right_form(line):
    with pytest.raises(InputError, match="%%cuda NAME --op OP"):
        magic.run_cell(line, "", {})


def test_with_no_gpu_a_cell_needs_no_cuda_build_of_torch(monkeypatch, capsys):
    toolchain.toolkit()
    monkeypatch.setattr(toolchain, "torch_versions", lambda: ("2.11.0+cpu", None))
    magic.run_cell("mine --op copy", "__global__ void k(const float* x, float* out, int n) {}", {})
    assert capsys.readouterr().out == "Compiled mine.\n"


def test_with_a_cpu_only_torch_cuda_code_builds_and_loads_and_a_call_to_torchs_cuda_says_why_it_fails():
    """Under a CUDA torch, the stand-ins are put in front of the real functions. So this needs a process of its own."""
    source = """
#include <ATen/cuda/CUDAContext.h>
extern "C" void ask() {
  try { at::cuda::getCurrentCUDAStream(); } catch (const std::exception& error) { puts(error.what()); }
}"""
    script = f"""
import bytes_in_flight as bif
from bytes_in_flight.system import toolchain
toolchain.toolkit()
toolchain.torch_versions = lambda: ("2.13.0+cpu", None)
bif.Program({source!r}).library().ask()"""
    for _ in ("built", "from the cache"):
        run = python("-c", script)
        assert run.stdout == "This call needs a GPU and a CUDA build of torch.\n", run.stderr

"""glibc 2.42 and later declare rsqrt, and CUDA 13.0's headers clash with that."""

import subprocess

import pytest

import bytes_in_flight as bif
from bytes_in_flight.system import toolchain
from support.machines import RIGHT, compiler, new_source

pytestmark = pytest.mark.compiles
# As in glibc: the switch is set once, and mathcalls.h declares the function for each floating-point type.
HEADERS = {
    "libc-header-start.h": """
#include_next <bits/libc-header-start.h>
#undef __GLIBC_USE_IEC_60559_FUNCS_EXT_C23
#define __GLIBC_USE_IEC_60559_FUNCS_EXT_C23 1
""",
    "mathcalls.h": """
#include_next <bits/mathcalls.h>
#if __GLIBC_USE (IEC_60559_FUNCS_EXT_C23)
__MATHCALL (rsqrt,, (_Mdouble_ __x));
#endif
""",
}
USES_THEM = f"{RIGHT} if (n < 0) *out = rsqrtf(*a) + rsqrt(double(*a)) + exp10f(*a) + sinpif(*a);"


@pytest.fixture(autouse=True)
def new_glibc(tmp_path, monkeypatch):
    (tmp_path / "bits").mkdir()
    for name, text in HEADERS.items():
        (tmp_path / "bits" / name).write_text(text)
    monkeypatch.setenv("CXX", compiler(tmp_path, flags=f"-isystem {tmp_path}"))


def test_these_headers_do_stop_a_bare_nvcc(tmp_path):
    if toolchain.toolkit().version > (13, 1):
        pytest.skip("this nvcc may know of the new glibc")
    (tmp_path / "empty.cu").touch()
    command = [toolchain.toolkit().nvcc, "-ccbin", toolchain.host_compiler(), "-ptx", "empty.cu"]
    assert "exception specification" in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr


def test_a_kernel_compiles_and_is_checked():
    assert bif.Program(new_source(USES_THEM)).compile(90).machine_code().load_bits == 32
    assert bif.check(bif.Kernel(new_source(), "copy")).passed


def test_the_courses_build_and_a_plain_load_inline_work(monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "")  # build_folder sets it.
    monkeypatch.setenv("CC", "/no/such/compiler")  # torch would hand it to nvcc.
    source = f'#include <cstdint>\n{new_source(USES_THEM)}\nextern "C" int answer() {{ return 42; }}'
    assert bif.Program(source).library().answer() == 42
    folder = bif.build_folder()
    from torch.utils.cpp_extension import load_inline

    options = {"no_implicit_headers": True, "is_python_module": False, "build_directory": folder}
    assert load_inline("plain", "", source, **options).endswith(".so")

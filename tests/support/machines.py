"""Stand-ins for other people's machines: compilers, drivers, users and disks."""

import shutil
import subprocess
import sys
import uuid

import pytest

from support import environment

COPY = "__global__ void {name}(const float* a, float* out, int64_t n) {{ {body} }}"
RIGHT = "int64_t i = int64_t(blockIdx.x) * blockDim.x + threadIdx.x; if (i < n) out[i] = a[i];"
# It prints the kind of error and its message, or "built".
COMPILE = """
import bytes_in_flight as bif
try:
    bif.Program("__global__ void k(float* x) { *x = 1; }").compile(90).machine_code()
    print("built")
except bif.CourseError as error:
    print(type(error).__name__, error)
"""
_DRIVER = """
#include <cstdio>
extern "C" {
int cuInit(unsigned) { return STATUS; }
int cuDriverGetVersion(int* version) { *version = VERSION; return 0; }
int cuDeviceGetCount(int* count) { *count = sizeof CARDS / sizeof *CARDS; return 0; }
int cuDeviceGetName(char* name, int size, int device) { snprintf(name, size, "%s", CARDS[device].name); return 0; }
int cuDeviceGetAttribute(int* value, int which, int device) {
  *value = which == 75 ? CARDS[device].arch / 10 : which == 76 ? CARDS[device].arch % 10 : 0;
  return 0;
}
int cuGetErrorString(int, const char** text) { *text = "the stand-in's words"; return 0; }
}
"""


def new_source(body=RIGHT):
    """A kernel that is in no cache."""
    return COPY.format(name=f"copy_{uuid.uuid4().hex}", body=body)


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def compiler(folder, before="", flags=""):
    """g++, after a line of shell and with extra flags."""
    return script(folder / "stand-in/g++", f'{before}\nexec {shutil.which("g++")} {flags} "$@"')


def stand_in_driver(folder, cards, cuda=(13, 0), status=0):
    """Compile a libcuda.so.1 that reports these {name: architecture}."""
    listed = ", ".join(f'{{"{name}", {arch}}}' for name, arch in cards.items())
    source = f"static const struct {{ const char* name; int arch; }} CARDS[] = {{{listed}}};\n{_DRIVER}"
    flags = [f"-DSTATUS={status}", f"-DVERSION={1000 * cuda[0] + 10 * cuda[1]}", "-shared", "-fPIC", "-xc++", "-"]
    subprocess.run(["g++", *flags, "-o", folder / "libcuda.so.1"], input=source, text=True, check=True)
    return folder / "libcuda.so.1"


def _unshare(*options):
    command = [shutil.which("unshare") or "false", *options]
    if subprocess.run([*command, "true"], capture_output=True).returncode:
        pytest.skip("this machine allows no user namespaces")
    return command


def as_stranger():
    """A prefix for a user with no passwd entry and no privileges, to whom this user's files seem to belong."""
    return _unshare("--map-user=54321", "--map-group=54321")


def with_own_mounts():
    return _unshare("--map-root-user", "--mount")


def python_after(shell, code, prefix=(), **variables):
    """What Python prints after a line of shell, such as a ulimit or a mount."""
    command = [*prefix, "bash", "-ec", f'{shell}\nexec "$@"', "bash", sys.executable, "-c", code]
    run = subprocess.run(command, env=environment(**variables), capture_output=True, text=True, timeout=900)
    assert run.returncode == 0, run.stderr
    return run.stdout.strip()

"""Find out whether the sandbox works on this machine, and if it does not, say what to do."""

import errno
import platform
import subprocess
import sys
from collections.abc import Mapping

from ...system import workspace
from ...system.language import sentences, tr
from . import environment, landlock, policy, seccomp

_SECONDS = 120
_PROGRAM = """
import importlib.util, os, sys
for name in ("ipykernel", "bytes_in_flight"):
    if not importlib.util.find_spec(name):
        sys.exit(f"ModuleNotFoundError: {name}")
os.chmod(".", 0o700)
"""


def _missing_support() -> str:
    if sys.platform != "linux" or platform.machine() not in seccomp.PROCESSORS:
        return tr("It needs Linux, on x86-64 or ARM64. Grade on such a machine, or in a virtual one.")
    try:
        landlock.version()
    except OSError as error:
        if error.errno == errno.EOPNOTSUPP:
            return tr("This kernel has Landlock, but it is switched off.")
        return tr("This kernel lacks Landlock, or a container forbids it ({cause}).", cause=error.strerror)
    return ""


def _failure_to_run(rules: Mapping[str, int]) -> str:
    with workspace.scratch() as scratch:
        (folder := scratch / "self-test").mkdir()
        command = [*policy.command(scratch / "policy.json", rules, [folder], folder), sys.executable, "-c", _PROGRAM]
        try:
            run = subprocess.run(
                command, cwd=scratch, env=environment.prepare(folder), capture_output=True, text=True, timeout=_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            cause = type(error).__name__
        else:
            if not run.returncode:
                return ""
            cause = run.stderr.strip().rpartition("\n")[2] or str(run.returncode)
    return tr("Python does not run in it ({cause}).", cause=cause)


def obstacle(rules: Mapping[str, int]) -> str:
    """Why Python cannot run under these rules and how to fix that, or nothing if it can."""
    if not (cause := _missing_support() or _failure_to_run(rules)):
        return ""
    lines = [
        sentences(tr("Nothing was graded, because the sandbox for students' code cannot start."), cause),
        tr(
            "On Ubuntu 24.04, and any Linux from 5.13 on: /sys/kernel/security/lsm must list landlock. If it does not, "
            "add landlock to the lsm= list on the kernel's command line (GRUB_CMDLINE_LINUX in /etc/default/grub), "
            "run `sudo update-grub` and restart."
        ),
        tr(
            "In a container: the host's kernel must have Landlock, and the seccomp profile must allow seccomp, "
            "landlock_create_ruleset, landlock_add_rule and landlock_restrict_self. The default profile of a current "
            "Docker does, with no added privilege. gVisor has no Landlock, so use the ordinary runtime."
        ),
        tr(
            "To grade with no sandbox, add `c.ExecuteWithSeed.sandbox = False` to nbgrader_config.py. "
            "Students' code can then read and change all your files, and use the network."
        ),
    ]
    return "\n".join(lines)

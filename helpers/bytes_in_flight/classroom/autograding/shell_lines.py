"""Let a cell's `!command` lines run in the sandbox, which has no terminal to give them."""

import subprocess
from typing import Any


def run_without_a_terminal(shell: Any) -> None:
    def system(command: str) -> None:
        expanded = shell.var_expand(command, depth=1)
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        ran = subprocess.run(expanded, shell=True, text=True, errors="replace", **streams)
        print(ran.stdout, end="")
        shell.user_ns["_exit_code"] = ran.returncode

    shell.system = system

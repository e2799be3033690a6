"""Each lesson's time and host memory from a cold cache, live or replayed. Arguments pick lessons by number."""

import contextlib
import subprocess
import sys
import tempfile
import time

import psutil

from bytes_in_flight.system import files

RUN = """
import sys, pathlib
from bytes_in_flight.course import lessons
cache = {name: f"{sys.argv[2]}/{name}" for name in ("BIF_CACHE", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")}
print(*lessons.errors(lessons.execute(pathlib.Path(sys.argv[1]), cache)), end="")
"""


def resident_bytes(process):
    """A page that several processes share counts in each of them, so this is an upper bound."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in process.children(recursive=True):
            total += member.memory_info().rss
    return total


def cost(path):
    with tempfile.TemporaryDirectory() as cache:
        began, peak = time.monotonic(), 0
        process = psutil.Popen([sys.executable, "-c", RUN, path, cache], stdout=subprocess.PIPE, text=True)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process))
            time.sleep(0.2)
        outcome = process.stdout.read() or ("no errors" if process.returncode == 0 else "failed")
        print(f"{path.name:<32}{time.monotonic() - began:5.0f} s {peak / 1e9:5.1f} GB  {outcome}", flush=True)


if __name__ == "__main__":
    for number, path in enumerate(files.lessons()):
        if not sys.argv[1:] or str(number) in sys.argv[1:]:
            cost(path)

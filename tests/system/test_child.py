import shutil
import sys
import threading

import pytest

from bytes_in_flight.system import child


def test_a_program_that_is_still_open_for_writing_starts_once_it_is_closed(tmp_path):
    program = shutil.copy(shutil.which("true"), tmp_path / "true")
    threading.Timer(0.3, program.open("ab").close).start()
    assert child.run([program], tmp_path, 10).status == 0


@pytest.mark.parametrize(
    ("script", "seconds", "limit"),
    [("while True: pass", 0.3, "time"), ("x = b'x' * 10**9\nwhile x: pass", 60, "memory")],
)
def test_a_child_is_stopped_at_its_limit(tmp_path, script, seconds, limit):
    assert child.run([sys.executable, "-c", script], tmp_path, seconds, memory_mb=200).exceeded == limit

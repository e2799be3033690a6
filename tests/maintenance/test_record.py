"""The maintainers' recorder, with a stand-in for the card."""

import inspect
import shutil
import threading

import pytest
from nbformat import v4

import bytes_in_flight as bif
from bytes_in_flight.speed import backend, benchmarks
from bytes_in_flight.speed.replay import journal, recording
from bytes_in_flight.speed.replay.keys import CodeKey
from bytes_in_flight.speed.replay.recording import RecordedRun
from bytes_in_flight.system import files
from bytes_in_flight.system.gpu_turns import GpuTurns
from maintenance import record, recordings
from maintenance.recorder import Recorder
from support.locks import is_locked

H100 = recording.load(recording.locate("H100")).gpu
PAIR = [bif.add_f32, bif.add_f32x4]

PRETEND = f"""
import contextlib
import fcntl
from pathlib import Path
import torch
import bytes_in_flight as bif
from bytes_in_flight.speed import backend
from bytes_in_flight.system import card, driver

backend.obstacle = card.failed_launch = lambda *_: None
driver.gpu_name = lambda _: {H100.name!r}


{inspect.getsource(is_locked)}"""
COMPILING = """
@bif.on_gpu
def compiles(lock):
    seen = {"before": is_locked(lock)}

    from torch._dynamo.backends.common import aot_autograd

    def compiler(name):
        return lambda graph, inputs: seen.update({name: is_locked(lock)}) or graph

    torch._dynamo.reset()
    both = aot_autograd(fw_compiler=compiler("compiling"), bw_compiler=compiler("backward"))
    y = torch.compile(lambda x: x.sin(), backend=both)(torch.ones(1, requires_grad=True))
    seen["between"] = is_locked(lock)
    y.backward()
    import triton

    def make_backend(target):
        seen["in Triton"] = is_locked(lock)
        raise LookupError

    triton.compiler.compiler.make_backend = make_backend  # The first step of a compilation.
    with contextlib.suppress(LookupError):
        triton.compile(None, target=triton.backends.compiler.GPUTarget("cuda", 90, 32))
    return {**seen, "after": is_locked(lock)}
"""


def test_the_lock_is_held_through_nested_turns_and_given_up_in_a_pause(tmp_path):
    lock, leavings, in_a_thread = tmp_path / "lock", [], []
    turns = GpuTurns(lock, lambda: leavings.append(is_locked(lock)))

    def build():
        with turns.pause():
            in_a_thread.append(is_locked(lock))

    with turns.pause(), turns.turn():  # A build that began before the turn does not open it.
        with turns.turn():
            assert is_locked(lock)
        thread = threading.Thread(target=build)
        thread.start()
        thread.join()
        assert is_locked(lock)
    assert not is_locked(lock) and in_a_thread == [False] and leavings == [True, True]


@pytest.mark.parametrize("reuses", [True, False])
def test_only_what_is_missing_is_built_and_measured(tmp_path, monkeypatch, reuses):
    lock, path, built = tmp_path / "lock", tmp_path / "journal", []
    path.touch()
    monkeypatch.setenv(backend.JOURNAL, str(path))
    monkeypatch.setattr(backend, "_chosen", Recorder(H100.name, GpuTurns(lock, lambda: None), reuses, True))
    monkeypatch.setattr(bif.Kernel, "library", lambda self: built.append(self))
    monkeypatch.setattr(benchmarks, "_measure", lambda race, *_: [{"us": 1 + is_locked(lock), "spread": 0}] * len(race))
    shipped = bif.benchmark(PAIR, (4096, 4096), replay="H100").us.tolist()
    assert bif.benchmark(PAIR, (4096, 4096)).us.tolist() == (shipped if reuses else [2, 2])
    assert len(built) == (0 if reuses else 2)
    for _ in range(2):
        assert bif.benchmark(PAIR, (4096, 4095)).us.tolist() == [2, 2]
    assert len(journal.entries(path)) == (1 if reuses else 2)
    assert bif.gpu().ceiling_gb_per_s == H100.ceiling_gb_per_s


@pytest.mark.parametrize(("spreads", "kept"), [([0.01], 0), ([0.7, 0.002], 1), ([0.2, 0.1, 0.3], 1)])
def test_a_disturbed_race_is_run_again(tmp_path, monkeypatch, spreads, kept):
    (path := tmp_path / "journal").touch()
    monkeypatch.setenv(backend.JOURNAL, str(path))
    tries = iter([{"us": at, "spread": spread}] for at, spread in enumerate(spreads))
    recorder = Recorder(H100.name, GpuTurns(tmp_path / "lock", lambda: None), True, True)
    assert recorder.run({"experiment": "new"}, lambda: next(tries), [bif.add_f32])[0]["us"] == kept
    assert list(tries) == [] and [run.rows[0]["us"] for _, run in journal.entries(path)] == [kept]


def test_a_card_with_no_recording_is_described_in_a_turn(tmp_path, monkeypatch):
    from bytes_in_flight.speed.live import experiments

    lock, path = tmp_path / "lock", tmp_path / "journal"
    path.touch()
    monkeypatch.setenv(backend.JOURNAL, str(path))
    monkeypatch.setattr(experiments, "describe_gpu", lambda: is_locked(lock) and H100)
    assert Recorder("NVIDIA B200", GpuTurns(lock, lambda: None), True, True).gpu == H100


@pytest.mark.notebooks
def test_lessons_run_side_by_side_and_a_failed_cell_is_named(tmp_path, monkeypatch, capsys):
    lock, path = tmp_path / "lock", tmp_path / "journal"
    cells = {"01": [PRETEND, COMPILING, f"compiles({str(lock)!r})"], "02": ["x = 1", "1 / 0"]}
    notebooks = {name: v4.new_notebook(cells=list(map(v4.new_code_cell, own))) for name, own in cells.items()}
    monkeypatch.setattr(record, "notebooks_for", lambda _: notebooks)
    monkeypatch.setattr(backend, "obstacle", lambda: None)
    assert record.main([str(path), "--lock", str(lock)]) == 1
    printed = capsys.readouterr().out
    assert "0 failed" in printed and "cell 1 (1 / 0): ZeroDivisionError" in printed, printed
    ((_, run),) = journal.entries(path)
    held, given_up = ("before", "between", "after"), ("compiling", "backward", "in Triton")
    assert run.rows == [dict.fromkeys(held, True) | dict.fromkeys(given_up, False)]


def test_a_replayed_result_is_a_failure_only_in_a_cell_that_ran():
    replayed = [v4.new_output("stream", text="Replayed from NVIDIA H100")]
    ran, skipped = (v4.new_code_cell("f()", outputs=replayed, metadata={"tags": t}) for t in ([], ["not-recorded"]))
    assert record.failures([skipped, ran]) == ["cell 1 (f()): Replayed from NVIDIA H100"]


def test_a_disturbed_timing_is_pointed_out(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(files, "SHIPPED_RECORDINGS", tmp_path)
    for name, spread in {"quiet": 0.004, "disturbed": 0.15}.items():
        run = RecordedRun({"experiment": name}, [CodeKey("a", "a")], None, [{"us": 1, "spread": spread}])
        journal.append(tmp_path / "journal", H100, run)
    recordings.ship(tmp_path / "journal")
    (warning,) = capsys.readouterr().out.splitlines()[1:]
    assert "15%" in warning and "disturbed" in warning


def test_a_result_replaces_those_of_the_courses_earlier_sources(tmp_path, monkeypatch):
    shutil.copy(recording.locate("H100"), tmp_path)
    monkeypatch.setattr(files, "SHIPPED_RECORDINGS", tmp_path)
    before = recordings.shipped_for(H100.name).runs

    def runs(version):
        key, request = CodeKey(version, "the same"), {"experiment": "new"}
        return [RecordedRun(request, [key], None, [{"us": 1}]), RecordedRun(request | {"n": 1}, [], key, [{"us": 1}])]

    for name, versions in {"first": ["a"], "second": ["b", "c"]}.items():
        for run in (run for version in versions for run in runs(version)):
            journal.append(tmp_path / name, H100, run)
        recordings.ship(tmp_path / name)
    assert recordings.shipped_for(H100.name).runs == [*runs("c"), *before]

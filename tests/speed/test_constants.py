"""The profiler's probes and bottlenecks, as data."""

import collections

import pytest

import bytes_in_flight as bif
from bytes_in_flight.speed.bottlenecks import Bottleneck
from bytes_in_flight.speed.estimate import hardware
from support import ROOT


@pytest.mark.compiles
def test_every_probe_is_measured_on_both_cards_and_is_read(monkeypatch):
    measured, read = hardware._probed("H100"), set()

    class Watched(collections.UserDict):
        def __getitem__(self, name):
            read.add(name)
            return measured[name]

    source = (ROOT / "tests/benchmarks/probes.cu").read_text()
    assert measured.keys() == hardware._probed("H200").keys() and all(f'"{name}"' in source for name in measured)
    monkeypatch.setattr(hardware, "_probed", lambda card: Watched())
    bif.profile(bif.add_f32)
    assert read == measured.keys()


def test_the_bottlenecks_keep_their_documented_values():
    assert {one.in_profile for one in Bottleneck} - {""} == {
        *("DRAM bandwidth", "latency", "L2 requests", "L1 and shared memory", "instructions"),
        *("block launches", "launch overhead", "atomics"),
    }
    in_tables = {"launch", "blocks", "l2", "in_flight", "compute", "dram", "unknown"}
    assert {one.in_table for one in Bottleneck} - {""} == in_tables

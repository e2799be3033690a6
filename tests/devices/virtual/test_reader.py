"""Whatever PTX it is given, the virtual GPU runs it, or says that it cannot. It never crashes or hangs."""

import dataclasses
import functools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bytes_in_flight.catalog.launch import Launch
from bytes_in_flight.compiler import ptx
from bytes_in_flight.devices.execution import Kind
from bytes_in_flight.devices.virtual import incidents, wording
from bytes_in_flight.devices.virtual.device import Device, Settings
from support import stored
from support.samples import SAMPLES

pytestmark = pytest.mark.stored
seeded = functools.partial(settings, derandomize=True, deadline=None, database=None)
ODD = [
    *'{}[](),;:@!|-+."',
    "%r1",
    "%rd1",
    "%p1",
    "0",
    "-1",
    "9" * 30,
    "0f7FC00000",
    ".v4",
    ".b128",
    "é",
    "/*",
    "\n",
    "",
]


@functools.cache
def compiled(name):
    return stored.compiled(name, SAMPLES[name][-1])


def run(original, text):
    device = Device(dataclasses.replace(original, ptx=text))
    device.begin(Settings(budget=10**6))
    array = device.memory.allocate("x", 4096)
    for name, function in device.compiled.module.functions.items():
        if function.is_kernel and not device.refusal(name, launch := Launch((2, 1, 1), (64, 1, 1))):
            values = [array.base, array.base, *[9] * len(function.parameters)]
            packed = [v.to_bytes(8, "little")[: p.size] for p, v in zip(function.parameters, values, strict=False)]
            device.launch(name, launch, packed)
    return device.execution


@seeded(max_examples=400)
@given(
    st.sampled_from(["tree", "last block adds up", "votes, constants and a local array", "failed assertion"]), st.data()
)
def test_damaged_ptx(name, data):
    original = compiled(name)
    words = re.findall(r"\.?[\w$%]+|\s+|.", re.sub(r"//.*|\.section[^}]*\}", "", original.ptx))
    solid = [at for at, word in enumerate(words) if word.strip()]
    for _ in range(data.draw(st.integers(1, 3))):
        words[data.draw(st.sampled_from(solid))] = data.draw(st.sampled_from(ODD) | st.sampled_from(words))
    try:
        execution = run(original, "".join(words))
    except ptx.Unreadable as error:
        assert wording.unreadable(error).kind == "unsupported"
    else:
        assert all(wording.fault_of(incident).message for incident in incidents.faulty(execution))


@seeded(max_examples=300)
@given(st.text() | st.lists(st.sampled_from([*ODD, ".entry k", ".reg .b32", ".global", "=", "add.s32"])).map(" ".join))
def test_any_text_is_read_or_refused(text):
    try:
        module = ptx.read(text)
    except ptx.Unreadable as error:
        assert str(error)
    else:
        assert len(module.statements) <= text.count(";")


@seeded(max_examples=20)
@given(st.sampled_from([" ", "\t", "\n", " /* a ; b */ ", " // }\n"]))
def test_layout_and_comments_change_only_where_a_statement_stands(gap):
    text = compiled("tree").ptx
    spread = re.sub(r"(?<=;)\n", lambda _: f"{gap}\n", text)
    module, lines = ptx.read(spread), spread.split("\n")
    assert all(statement.opcode in lines[statement.text_line - 1] for statement in module.statements)
    assert re.sub(r"text_line=\d+", "", repr(module)) == re.sub(r"text_line=\d+", "", repr(ptx.read(text)))


def test_a_modifier_that_is_not_known_is_never_ignored():
    original = compiled("tree")
    (incident,) = run(original, original.ptx.replace("add.f32", "add.novel.f32")).saw(Kind.UNKNOWN)
    assert incident.lacking == "add.novel.f32"

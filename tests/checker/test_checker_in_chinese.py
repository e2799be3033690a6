"""The checker's sentences are whole in Chinese, and what programs compare stays English."""

import pytest

from bytes_in_flight.course import python_answers
from bytes_in_flight.devices.virtual.execution import Place
from bytes_in_flight.devices.virtual.layout import Space
from bytes_in_flight.devices.virtual.phrases import elements, spaced
from support import checked
from support.planted import PLANTED

pytestmark = pytest.mark.compiles


@pytest.fixture(autouse=True)
def chinese(monkeypatch):
    monkeypatch.setenv("BIF_LANGUAGE", "zh")


def test_a_fault_names_its_size_thread_line_and_array():
    op, dtype, per_thread, _, source = PLANTED["partial vector"]
    (fault,) = checked(source, op, dtype, per_thread).to_json()["faults"]
    assert (fault["kind"], fault["line"]) == ("out_of_bounds", 3)
    assert fault["message"].startswith("当 n = 1 时，线程块 0 的线程 0 在第 3 行读取了输入的 0 至 3 号元素，")


def test_an_array_keeps_its_name_though_the_catalogue_has_that_word():
    assert spaced(elements(Place("goal", Space.GLOBAL, 8, 4, 64, 4))) == "goal 的 2 号元素"


def test_a_slip_of_units_gives_its_factor():
    feedback = python_answers.judge("gb_per_s", lambda rows, columns, ms: 12 * rows * columns / ms / 1e9)
    assert feedback.text.endswith("但正确答案是 505.8457。请检查单位：结果只有正确值的 1/1,000。")

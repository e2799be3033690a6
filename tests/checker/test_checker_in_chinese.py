"""The checker's sentences are whole in Chinese, and what programs compare stays English."""

import pickle

import pytest

from bytes_in_flight.course.exercises import EXERCISES
from bytes_in_flight.devices.execution import ArrayId, Place, Space, Storage
from bytes_in_flight.devices.virtual.phrases import elements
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


@pytest.mark.parametrize("name", ["partial vector", "drops NaN", "right scalar"])
def test_a_verdict_that_was_made_in_english_is_shown_in_chinese(name, monkeypatch):
    op, dtype, per_thread, _, source = PLANTED[name]
    made_in_chinese = checked(source, op, dtype, per_thread)
    monkeypatch.setenv("BIF_LANGUAGE", "en")
    report = pickle.loads(pickle.dumps(checked(source, op, dtype, per_thread)))
    english = repr(report)
    monkeypatch.setenv("BIF_LANGUAGE", "zh")
    assert english != repr(report) == repr(made_in_chinese) and report.to_json() == made_in_chinese.to_json()
    assert "with n" not in repr(report) and "Sizes tried" not in report._repr_html_()


def test_an_array_keeps_its_name_though_the_catalogue_has_that_word():
    array = ArrayId(Storage.ALLOCATION, "#1", "goal")
    assert str(elements(Place(array, Space.GLOBAL, 8, 4, 64, 4))) == "goal 的 2 号元素"


def test_a_slip_of_units_gives_its_factor():
    feedback = EXERCISES["gb_per_s"].judge("gb_per_s", lambda rows, columns, ms: 12 * rows * columns / ms / 1e9)
    assert repr(feedback).endswith("但正确答案是 505.8457。请检查单位：结果只有正确值的 1/1,000。")

"""Builds, calls and tables speak Chinese, while their data and identities stay as they are."""

import pytest

from bytes_in_flight.compiler import diagnostics
from bytes_in_flight.compiler.parse import typos
from bytes_in_flight.compiler.parse.source import Source
from bytes_in_flight.compiler.recipe import Recipe
from bytes_in_flight.devices import findings
from bytes_in_flight.devices.cells import read_options
from bytes_in_flight.system import resources
from bytes_in_flight.system.errors import InputError, MachineError


@pytest.fixture(autouse=True)
def chinese(monkeypatch):
    monkeypatch.setenv("BIF_LANGUAGE", "zh")


def test_the_compilers_words_stay_and_the_advice_is_chinese():
    error = diagnostics.explain('mine.cu(3): error: identifier "clamp" is undefined', "mine.cu")
    assert str(error).split("\n") == [
        "mine.cu 编译不通过。",
        '第 3 行：identifier "clamp" is undefined',
        "CUDA 没有 clamp。请写成 fminf(fmaxf(x, low), high)。",
    ]
    assert "第 1 行的 { 没有闭合。请补上缺少的 }。" in str(typos.find(Source("void f() {")))


def test_a_failed_builds_fault_follows_a_change_of_language(monkeypatch):
    fault = findings.of_build(diagnostics.explain('mine.cu(3): error: identifier "clamp" is undefined', "mine.cu"))
    assert fault.message.startswith("mine.cu 编译不通过。")
    monkeypatch.setenv("BIF_LANGUAGE", "en")
    assert fault.message.startswith("mine.cu does not compile.") and "CUDA has no clamp" in fault.message


def test_a_change_of_language_changes_a_cached_kernels_words_and_not_its_identity(monkeypatch):
    source = "__global__ void k(const float* x, float* y, int n) {} void launch(float* x) {}"
    recipe = Recipe(source, "relu")
    identity, reason = recipe.identity, str(recipe.entry.passed_over)
    assert reason == "它没有表示长度的参数，而 relu 的尺寸是 n（按元素个数计）。"
    monkeypatch.setenv("BIF_LANGUAGE", "en")
    assert str(recipe.entry.passed_over) == "It takes no count, and relu has n, counted in elements."
    assert recipe.identity == identity


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("k", "The following arguments are required: --op。"),
        ("k --op relu --block {x}", "Argument --block: invalid int value: '{x}'。"),
        ("k '", "No closing quotation。"),
    ],
)
def test_a_cells_first_line_is_refused_in_chinese_around_argparses_english(line, said):
    with pytest.raises(InputError) as error:
        read_options(line)
    assert str(error.value).startswith(f"{said}单元格第一行的格式是：%%cuda NAME")


def test_a_shortage_is_named_in_chinese():
    with pytest.raises(MachineError, match=r"^机器内存耗尽"), resources.shortages_explained():
        raise MemoryError

"""A token's bytes, and its time as measured or estimated."""

import pytest

import bytes_in_flight as bif
from bytes_in_flight.llama import weights
from bytes_in_flight.report import labels
from support.llamas import PLAIN_MLP_DOWN


def test_the_bytes_are_those_of_the_arrays():
    for model in (bif.Llama.random("tiny"), bif.Llama.random("tiny").int4()):
        held = sum(array.nbytes for matrix in model._weights().matrices.values() for array in matrix.values())
        cache = 2 * 2 * 2 * 100 * 32 * 2
        assert held + cache < model.traffic(100).bytes.sum() < held + cache + 12_000


def test_an_estimate_says_that_it_is_one_and_needs_no_weights(monkeypatch):
    monkeypatch.delattr(weights, "random")
    model = bif.Llama.random("Llama-3.2-1B")
    whole, parts = model.speed(gpu="RTX 4060"), model.speed(gpu="RTX 4060", by_kernel=True)
    assert whole.source[0].startswith("ESTIMATE for the RTX 4060") and parts.source[0] == whole.source[0]
    assert whole.mb[0] == pytest.approx(2477, abs=5) and parts.us.sum() == pytest.approx(whole.us[0])
    assert 0.7 < whole.of_peak[0] < 0.95
    assert model.int4().speed(gpu="RTX 4060").us[0] < whole.us[0] / 2


@pytest.mark.compiles
def test_the_estimate_sees_a_slow_replacement():
    model = bif.Llama.random("tiny", max_context=320)
    ours, mine = (
        one.speed(by_kernel=True).set_index("kernel").us for one in (model, model.replacing(mlp_down=PLAIN_MLP_DOWN))
    )
    assert mine["mlp_down"] > 1.2 * ours["mlp_down"] and mine.drop("mlp_down").equals(ours.drop("mlp_down"))


@pytest.mark.gpu
def test_a_card_times_the_token_and_each_kernel(on_the_card):
    model = bif.Llama.random("SmolLM2-135M")
    whole, parts = model.speed(), model.speed(by_kernel=True)
    assert whole.source[0].startswith("Measured") and list(parts.kernel) == list(model.kernels)
    assert 0 < whole.of_peak[0] < 1 and (parts.us > 0).all()
    assert model.using(graph=False).speed().us[0] > 0 and model.generate("Hello", 5).tokens_per_s > 0


def test_every_heading_is_explained_in_chinese_and_the_columns_keep_their_names(monkeypatch):
    monkeypatch.setenv("BIF_LANGUAGE", "zh")
    model = bif.Llama.random("tiny")
    tables = [model.traffic(), model.speed(), model.speed(by_kernel=True), model.accuracy("A short text.")]
    for name in {name for table in tables for name in table.columns} - {"source", "gpu"}:
        assert labels.of_heading(name).endswith(f"\n{name}"), name
    assert "搬运的字节数" in repr(tables[0]) and tables[0]["bytes"].sum() > 0

import json

import numpy as np
import pytest

import bytes_in_flight as bif
from bytes_in_flight.catalog import cards
from bytes_in_flight.catalog.architectures import ARCHITECTURES
from maintenance import calibration, model_errors
from support import bif_command

QUESTION = ["predict", "--op", "add", "--variant", "f32", "--shape", "4096x4096", "--json"]


def test_on_the_h200_which_it_was_not_fitted_to():
    assert model_errors.recorded_points("H200")["error"].abs().median() <= 0.10
    speedups = model_errors.speedups("H200")
    assert speedups["error"].abs().max() <= 0.15 and speedups["predicted"].min() > 1.2


def test_it_gets_the_2080_tis_ties():
    assert model_errors.speedups("RTX 2080 Ti")["predicted"].tolist() == pytest.approx([1, 1], abs=0.02)


@pytest.mark.parametrize(
    ("gpu", "op", "variant", "shape", "block", "limit"),
    [
        ("RTX 2080 Ti", "add", "f32", "4096x4096", 256, "dram"),
        ("H200", "add", "f32", "4096x4096", 256, "in_flight"),
        ("H200", "add", "f32", "4096x4096", 32, "blocks"),
        ("H200", "elu", "f16x8_pack", "4096x4096", 256, "compute"),
        ("H200", "add", "f32", "32x32", 256, "launch"),
    ],
)
def test_limits(gpu, op, variant, shape, block, limit):
    table = bif.predict(gpu, op, variant, shape, block)
    assert table.limit[0] == limit and "not measured" in repr(table)


def test_an_op_is_charged_for_its_formula_and_not_for_its_name():
    def us(op):
        return bif.predict("H200", op, "f16x8_pack").us[0]

    assert us(bif.Op("my_elu", 1, np.negative)) == us("copy") < us("silu") < us("gelu") < us("elu")
    assert us(bif.Op("mine", 1, lambda x: np.where(x > 0, x, np.exp(x) - 1))) == us("elu")


def test_large_scalar_adds_on_gddr_cards_are_within_6_percent():
    adds = calibration.errors().query("kernel == 'scalar add' and not has_hbm and use != 'doubted'")
    assert len(adds) >= 10 and adds["unseen_error"].count() >= 9
    assert adds["error"].abs().max() <= 0.06 and adds["unseen_error"].abs().max() <= 0.075


def test_the_stored_shares_are_the_fitted_ones():
    shares = calibration.card_shares()
    assert {card.name: card.achievable for card in cards.CARDS if card.basis == "calibrated"} == shares
    for arch in {cards.find_card(name).arch for name in shares}:
        assert ARCHITECTURES[arch].achievable == pytest.approx(calibration.architecture_share(arch, shares), abs=0.003)


@pytest.mark.parametrize(
    ("gpu", "basis", "said"),
    [
        ("H200", "measured", "itself"),
        ("RTX 3080 10GB", "calibrated", "only calibrated"),
        ("L4", "datasheet", "datasheet"),
    ],
)
def test_a_prediction_says_what_it_rests_on(gpu, basis, said):
    assert json.loads(bif_command(*QUESTION, "--gpu", gpu).stdout)["basis"] == basis
    assert said in bif_command(*QUESTION[:-1], "--gpu", gpu).stdout and said in repr(bif.predict(gpu))


def test_ada_holds_24_small_blocks_where_ampere_holds_16():
    facts = {"peak_gb_per_s": 900, "sms": 20, "threads_per_sm": 1536, "l2_mib": 8, "achievable": 0.9}
    ampere, ada = bif.predict([facts | {"arch": 86}, facts | {"arch": 89}], block=32).us
    assert ampere / ada == pytest.approx(24 / 16, rel=0.02)


def test_the_command_takes_a_name_or_facts():
    facts = ["--peak-gb-per-s", 320, "--sms", 40, "--threads-per-sm", 1024, "--l2-mib", 4]
    by_name, by_facts = (json.loads(bif_command(*QUESTION, *card).stdout) for card in (["--gpu", "T4"], facts))
    assert by_name == by_facts and by_name["label"] == "prediction"
    assert "--l2-mib" in bif_command(*QUESTION, *facts[:6]).stderr

"""The kernels against transformers, on the virtual GPU and on a card."""

import copy
import dataclasses

import pytest
import torch

import bytes_in_flight as bif
from bytes_in_flight.llama import int4
from bytes_in_flight.llama.cases import CaseMaker
from bytes_in_flight.llama.on_virtual import VirtualCard
from bytes_in_flight.llama.programs import StepProgram
from bytes_in_flight.llama.shape import NAMED_SHAPES
from support.llamas import SMOL, all_logits, error_of, random_tokens, reference_model

LLAMA3 = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
ODD = {"rope_parameters": LLAMA3, "tie_word_embeddings": True}
WIDE_HEADS = {
    "hidden_size": 64,
    "intermediate_size": 1120,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "vocab_size": 4099,
    "rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 4.0},
}
LARGE_GROUPS = {"num_attention_heads": 12, "num_key_value_heads": 2, "head_dim": 128}
SMOL_SIZES = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 6,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
    "tie_word_embeddings": True,
}
EIGHT_B_LAYER = {
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 1,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 4099,
}


def loaded(folder, settings, device):
    reference = reference_model(**settings)
    reference.save_pretrained(folder)
    return bif.Llama.load(folder, max_context=5000), reference.to(device)


def require_agreement(model, reference, contexts, steps=3):
    """Each step's logits must be about as close to float32's as those of transformers' own bf16 are."""
    in_bf16 = copy.deepcopy(reference).bfloat16()
    in_bf16.model.rotary_emb = reference.model.rotary_emb  # Loading a checkpoint leaves the frequencies in float32.
    for context in contexts:
        prompt = random_tokens(context, model.shape.vocab)
        run, seen = model.start(prompt), []
        for _ in range(steps):
            run.step()
            seen.append(run.logits.cpu().clone())
        ours, written = torch.stack(seen), run.tokens()
        assert written == ours.argmax(1).tolist()
        exact, theirs = (all_logits(one, prompt + written[:-1])[-steps:] for one in (reference, in_bf16))
        assert error_of(ours, exact) < 1.25 * error_of(theirs, exact) < 0.05, context


@pytest.mark.parametrize(
    "settings, contexts",
    [
        pytest.param(ODD, (1, 127, 700), marks=pytest.mark.quick, id="odd"),
        pytest.param(WIDE_HEADS, (5, 1300), id="128"),
        pytest.param(LARGE_GROUPS, (1, 63, 1100), id="groups"),
    ],
)
def test_the_logits_are_those_of_transformers(device, tmp_path, settings, contexts):
    require_agreement(*loaded(tmp_path, settings, device), contexts)


def test_int4_computes_with_the_rounded_weights(device, tmp_path):
    model, reference = loaded(tmp_path, WIDE_HEADS, device)
    reference.load_state_dict(model.int4().state_dict())
    require_agreement(model.int4(), reference, [40])


@pytest.mark.compiles
@pytest.mark.parametrize("size, outlier", [(0, 0), (1e-30, 1e-30), (1e30, -1e30), (1, 3e4), (1, -3e4)])
def test_int4_takes_activations_of_any_size(size, outlier):
    """The kernel rounds them to 16-bit integers. A trained model has a few that are far larger than the rest."""
    shape = dataclasses.replace(NAMED_SHAPES["tiny"], weight_bits=4)
    given = CaseMaker(shape, "mlp_down").typical(context=1)
    given["hidden"].zero_()
    given["activations"].mul_(size)[0, 77] = outlier
    exact = int4.dequantize(given["weights"], given["scales"]).double() @ given["activations"][0].double()
    VirtualCard({"mlp_down": StepProgram.ours(shape)}).bind([("mlp_down", given)])()
    torch.testing.assert_close(given["hidden"][0].double(), exact, rtol=2**-8, atol=1e-4 * abs(outlier))


def test_the_build_for_a_t4_gives_the_same_logits(device, tmp_path):
    model, reference = loaded(tmp_path, ODD, device)
    require_agreement(model.using(pdl=False), reference, [300])


@pytest.mark.gpu
@pytest.mark.parametrize("settings", [SMOL_SIZES, EIGHT_B_LAYER], ids=["135M", "8B"])
@pytest.mark.parametrize("bits", [16, 4])
def test_real_sizes_on_a_card(on_the_card, tmp_path, settings, bits):
    model, reference = loaded(tmp_path, settings | {"tie_word_embeddings": False}, "cuda")
    if bits == 4:
        model = model.int4()
        reference.load_state_dict(model.state_dict())
    require_agreement(model, reference, (1, 128, 4500))
    require_agreement(model.using(pdl=False), reference, [1000])


@pytest.mark.gpu
def test_every_way_of_launching_writes_the_same_text(on_the_card):
    """A race between two overlapping kernels would change some token of so many."""
    model = bif.Llama.random("SmolLM2-135M")
    ways = model, model, model.using(graph=False), model.using(early_loads=False)
    runs = [one.start(random_tokens(100, 49152)) for one in ways]
    for run in runs:
        for _ in range(300):
            run.step()
    assert all(run.tokens() == runs[0].tokens() and run.logits.equal(runs[0].logits) for run in runs)
    assert model.generate(random_tokens(100, 49152), 40).tokens == runs[0].tokens()[:40]


def test_a_real_checkpoint_answers_as_it_does_in_transformers(device):
    from transformers import AutoModelForCausalLM

    try:
        model = bif.Llama.load(SMOL)
    except bif.CourseError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip(str(error))
    reference = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32).to(device)
    prompt = model.encode("The capital of France is")
    logits = model.logits(prompt)
    assert error_of(logits, all_logits(reference, prompt)[-1]) < 0.02
    assert model.decode([int(logits.argmax())]) == " Paris"
    assert model.generate("What is the capital of France?", 1).text == "The"

"""A learner's own kernel in the model: right ones run, and wrong ones get a verdict."""

import pytest
import torch

import bytes_in_flight as bif
from bytes_in_flight.cli import magic
from bytes_in_flight.llama import programs
from bytes_in_flight.llama.shape import KERNELS
from bytes_in_flight.system.errors import InputError, KernelError, MissingTool
from support import kinds
from support.llamas import PLAIN_MLP_DOWN, error_of

TINY = bif.Llama.random("tiny", max_context=320)
ORDINARY_LAUNCH = "one_warp<<<WIDTH, 32, 0, stream>>>("
WITH_PDL = PLAIN_MLP_DOWN.replace(ORDINARY_LAUNCH, "tuned::launch_with_pdl<one_warp>({WIDTH, 32}, stream, ").replace(
    "\nvoid launch", '#include "tuned/launcher.cuh"\nvoid launch'
)


def edited(old, new, source=PLAIN_MLP_DOWN):
    assert old in source
    return source.replace(old, new)


def test_a_plain_kernel_runs_between_those_that_release_early(device):
    model = bif.Llama.random("tiny", max_context=320)
    mine = model.replacing(mlp_down=PLAIN_MLP_DOWN)
    assert mine.generate("Hello", 4).tokens == model.generate("Hello", 4).tokens
    assert error_of(mine.logits("Hello"), model.logits("Hello")) < 0.01
    assert mine.kernels["mlp_down"] == "my_mlp_down.cu" and "one_warp" in repr(mine.source("mlp_down"))
    assert mine.replacing(mlp_down=None).kernels == model.kernels
    assert model.check(mlp_down=PLAIN_MLP_DOWN).ran_on == (("cpu",) if device == "cpu" else ("cpu", "gpu"))


def test_a_copy_of_the_courses_kernel_runs_beside_the_original(device):
    """The two sources define the same functions. The copy's own must be the ones that run."""
    model = bif.Llama.random("tiny", max_context=320)
    mine = model.replacing(attention=model.source("attention").text)
    assert torch.equal(mine.logits("x" * 300), model.logits("x" * 300))


@pytest.mark.compiles
@pytest.mark.parametrize("kernel", KERNELS)
def test_each_of_the_courses_kernels_passes_as_a_replacement(kernel):
    verdict = TINY.check(**{kernel: programs.FOLDER / f"{kernel}.cu"})
    assert verdict and not verdict.warnings, verdict


WRONG = {
    "stores": (edited("float(hidden[row]) + sum", "sum"), "wrong_value", 7, "Add the product"),
    "skips a column": (edited("c < MLP_WIDTH", "c < MLP_WIDTH - 1"), "wrong_value", 7, "lack column 383 of"),
    "starts late": (edited("c = threadIdx.x", "c = threadIdx.x + 32"), "wrong_value", 7, "lack columns 0 to 31 of"),
    "2% off": (edited("]) + sum", "]) + 1.02f * sum"), "wrong_value", 7, "about 1.02 times"),
    "half a warp": (edited("offset = 16", "offset = 8"), "wrong_value", 7, 'model.source("mlp_down")'),
    "overruns": (edited("c < MLP_WIDTH", "c <= MLP_WIDTH"), "out_of_bounds", 5, "activations"),
    "half a grid": (edited("<<<WIDTH,", "<<<WIDTH / 2,"), "unwritten", 7, "beginning with element 64"),
    "never waits": (WITH_PDL, "race", 5, "cudaGridDependencySynchronize"),
    "default stream": (edited(", 0, stream>>>", ">>>"), "launch", 11, "stream that it was given"),
    "synchronizes": (edited("hidden);\n}", "hidden); cudaDeviceSynchronize();\n}"), "launch", 11, "CUDA graph"),
    "typo": (edited("int row =", "int rows ="), "compile", 5, '"row"'),
    "unknown array": (edited("(bf16* hidden,", "(bf16* hidden, int n,"), "compile", None, "nothing to pass for n"),
}


@pytest.mark.compiles
@pytest.mark.parametrize("source, kind, line, words", WRONG.values(), ids=WRONG)
def test_a_wrong_kernel_gets_its_fault_and_its_line(source, kind, line, words):
    verdict = TINY.check(mlp_down=source)
    assert set(kinds(verdict)) == {kind} and verdict.faults[0].line == line and words in repr(verdict), verdict
    with pytest.raises(KernelError, match="cannot be the model's mlp_down"):
        TINY.replacing(mlp_down=source)


@pytest.mark.compiles
@pytest.mark.parametrize(
    "kernel, old, new, words",
    [
        ("attention", "newest + 1;", "newest + (newest < 310);", "must count exactly once"),
        ("attention", "new_max = running.max;", "new_max = fmaxf(running.max, 0);", "and not at 0"),
        ("argmax", "b.score > a.score || (b.score == a.score", "bf16(b.score) > bf16(a.score) || (bf16(b.score) == "
         "bf16(a.score)", "with all of their bits"),
    ],
)  # fmt: skip
def test_mistakes_that_random_arrays_hide_are_found(kernel, old, new, words):
    whole = TINY.source(kernel).text.replace('#include "llama/cache_tile.cuh"', TINY.source("cache_tile.cuh").text)
    verdict = TINY.check(**{kernel: edited(old, new, whole.replace("#pragma once", ""))})
    assert kinds(verdict) == ["wrong_value"] and words in repr(verdict), verdict


@pytest.mark.compiles
def test_attention_may_load_all_but_the_newest_token_before_its_wait():
    too_early = edited("values, 0, newest);", "values, 0, context);", TINY.source("attention").text)
    assert set(kinds(TINY.check(attention=too_early))) == {"race"}


@pytest.mark.compiles
@pytest.mark.parametrize(
    "tokens, is_right",
    [("token(t) + 1 < to", True), ("true", False), ("token(t) + 1 < to || to > 256", False)],
    ids=["the older tokens", "every token", "the newest too in a long context"],
)
def test_attention_may_load_only_the_older_tokens_as_read_only_data(tokens, is_right):
    plain = "key[t] = load_pack(keys + token(t) * HEAD_DIM, pack_in_head());"
    read_only = "key[t] = __ldg((const uint4*)(keys + token(t) * HEAD_DIM) + pack_in_head());"
    tile = edited(plain, f"if ({tokens}) {read_only} else {plain}", TINY.source("cache_tile.cuh").text)
    source = edited('#include "llama/cache_tile.cuh"', tile.replace("#pragma once", ""), TINY.source("attention").text)
    verdict = TINY.check(attention=source)
    assert verdict if is_right else kinds(verdict) == ["race"] and "__ldg((const" in repr(verdict), verdict


@pytest.mark.parametrize("name", ["mine.cu", "mine.cuh", "my kernels/mine"])
def test_a_files_name_is_never_compiled_as_source(name, tmp_path):
    path = tmp_path / name
    with pytest.raises(InputError, match="mine"):
        programs.source_of(str(path), "mlp_down")
    path.parent.mkdir(exist_ok=True)
    path.write_text(PLAIN_MLP_DOWN)
    assert "one_warp" in programs.source_of(str(path), "mlp_down").flattened()


@pytest.mark.compiles
def test_a_kernel_that_waits_may_start_early():
    waits = edited("  float sum", "  cudaGridDependencySynchronize();\n  float sum", WITH_PDL)
    verdict = TINY.check(mlp_down=waits)
    assert verdict and verdict.uses_pdl and not verdict.warnings
    (fault,) = TINY.check(mlp_down=edited("activations[c]", "__ldg(activations + c)", waits)).faults
    assert fault.line == 6 and "above the wait" in fault.message


@pytest.mark.compiles
def test_at_a_real_size_one_missing_term_fails_and_rounded_products_pass():
    model = bif.Llama.random("Llama-3.2-1B")
    assert "lack column 4,099 of" in repr(model.check(mlp_down=edited(" sum += float", " if (c != 4099) sum += float")))
    assert "every sum in float" in repr(
        model.check(mlp_down=edited("sum += float(w", "sum = float(bf16(sum)) + float(w"))
    )
    rounded = edited("]) * float(activations", "] * activations", edited("]) + sum", "] + bf16(sum))"))
    assert model.check(mlp_down=rounded)


@pytest.mark.compiles
def test_the_whole_model_is_watched_for_a_read_before_the_wait(monkeypatch):
    monkeypatch.setattr(bif.Llama, "_require_right", lambda self: None)
    with pytest.raises(KernelError, match=r"one_warp on line 11 reads it\. The second is a programmatic dependent"):
        TINY.replacing(mlp_down=WITH_PDL).generate("Hello", 1)


@pytest.mark.compiles
def test_a_kernel_for_bf16_is_refused_by_the_int4_copy():
    with pytest.raises(KernelError, match="does not take their scales"):
        TINY.replacing(mlp_down=PLAIN_MLP_DOWN).int4().generate("Hello", 1)


@pytest.mark.compiles
def test_a_cells_faults_have_the_lines_beside_the_cell():
    namespace = {}
    magic.run_cell("mine --llama", WRONG["overruns"][0], namespace)
    verdict = TINY.check(mlp_down=namespace["mine"])
    assert verdict.name == "mine" and verdict.faults[0].line == 6


def test_with_no_compiler_each_call_says_so_and_the_lesson_goes_on(monkeypatch, capsys):
    def missing():
        raise MissingTool("This needs nvcc.")

    monkeypatch.setattr("bytes_in_flight.system.toolchain.toolkit", missing)
    source = PLAIN_MLP_DOWN + "// Never checked before.\n"
    mine = TINY.replacing(mlp_down=source)
    results = mine.generate("Hello"), mine.speed(), TINY.check(mlp_down=source), TINY.logits("Hello")
    assert {repr(result) for result in results} == {capsys.readouterr().out.strip()} == {"Skipped. This needs nvcc."}
    assert TINY.speed().us[0] > 0

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bytes_in_flight as bif
from bytes_in_flight.logs import answer, reader
from bytes_in_flight.system.errors import InputError
from support import bif_command, python

LOG = """\
------------------------------
            S=2048, K=4096
     out_f32: [0.5, -1.25], time:0.20000000ms
   out_f32x4: [0.5, -1.25], time:0.20200000ms
  out_f32_th: [0.5, -1.25], time:0.19900000ms
out_f16x8pack: [0.5, -1.25], time:0.10000000ms
"""
ROWS = [("f32", 0.2), ("f32x4", 0.202), ("f32_torch", 0.199), ("f16x8_pack", 0.1)]
PASTED = {
    "as printed": LOG,
    "CRLF": LOG.replace("\n", "\r\n"),
    "quoted in a forum": "Why?\n```text\n" + LOG.replace("\n", "\n> ") + "```\nIs f32x4: no good?",
    "coloured": LOG.replace("out_", "\x1b[32mout_").replace(":", "\x1b[0m:"),
    "a web page": LOG.replace("\n", "<br>").replace(" ", "&nbsp;"),
    "on one line": LOG.replace("\n", " "),
    "wrapped": LOG.replace("time:0.", "time:0\n."),
    "full-width": LOG.replace(":", "：").replace(", K", "，K"),
    "decimal commas": LOG.replace("time:0.", "time:0,"),
    "with time stamps": LOG.replace("\n", "\n2026-01-02T10:11:12Z "),
}


def rows_of(text):
    log = reader.read(text, "add")
    return [(row.variant, pytest.approx(row.ms)) for row in log.rows], log.unread


@pytest.mark.parametrize("how", PASTED)
def test_a_log_is_read_however_it_was_pasted(how):
    assert rows_of(PASTED[how]) == (ROWS, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "gb18030"])
def test_the_command_reads_any_encoding(tmp_path, encoding):
    (tmp_path / "log").write_bytes(f"{LOG}为什么？".encode(encoding))
    said = json.loads(bif_command("explain", tmp_path / "log", "--op", "add", "--gpu", "2080ti", "--json").stdout)
    assert [row["variant"] for row in said["rows"]] == ["f32", "f32x4", "torch", "f16x8_pack"]
    first = said["rows"][0]
    assert (first["shape"], round(first["gb_per_s"]), first["limit"]) == ([2048, 4096], 503, "dram")
    assert "a tie" in said["verdict"]


def test_the_mean_is_taken_and_not_the_total():
    assert rows_of("S=8, K=8\nout_f32: [1], iters: 1000, time: 200.0ms, avg: 200us")[0] == [("f32", 0.2)]


@pytest.mark.parametrize(
    "line",
    [
        "out_f64x2: [1], time:0.2ms",
        "out_f32: [1], time:0.2",
        "out_f32: [1], time:-0.2ms",
        "out_f32: [1], time:1,200ms",
        "out_f32: [1], time:0.2ms, iters: 10",
        "out_relu_f32: [1], time:0.2ms",
        "S=4096, K=\nout_f32: [1], time:0.2ms",
    ],
)
def test_a_doubtful_row_is_reported_and_not_guessed(line):
    found = answer.explain(LOG + line, "add")
    assert len(found.rows) == 4 and found.unread[0].line == 7 and "not understood" in found.verdict


def test_a_missing_op_or_shape_is_named():
    with pytest.raises(InputError, match="op is missing"):
        answer.explain(LOG, None)
    shapeless = LOG.replace("S=2048, K=4096", "")
    with pytest.raises(InputError, match=r"shape is missing.*--shape"):
        answer.explain(shapeless, "add")
    assert answer.explain(shapeless, "add", shape="2048x4096").rows == answer.explain(LOG, "add").rows


def test_a_huge_file_is_refused(tmp_path):
    with (tmp_path / "log").open("wb") as file:
        file.truncate(10**7 + 1)
    run = bif_command("explain", tmp_path / "log", "--op", "add")
    assert run.returncode == 2 and "over 10 MB" in run.stderr


def test_the_command_imports_neither_torch_nor_pandas():
    run = python("-X", "importtime", "-m", "bytes_in_flight", "explain", "-", "--op", "add", stdin=LOG)
    assert "No GPU was named" in run.stdout and " torch" not in run.stderr and "pandas" not in run.stderr


@settings(derandomize=True, deadline=None, database=None)
@given(st.integers(0, len(LOG)), st.text(max_size=12), st.sampled_from([None, "T4"]))
def test_damage_gives_an_answer_or_a_clear_error(at, junk, gpu):
    try:
        assert answer.explain(LOG[:at] + junk + LOG[at + 3 :], "add", gpu).verdict
    except InputError as error:
        assert "shape" in str(error)


def limit_of(log, shape, variant):
    return bif.published(log).table.query("shape == @shape and variant == @variant").iloc[0]


@pytest.mark.parametrize(
    ("log", "shape", "variant", "rate", "limit"),
    [
        ("add_rtx2080ti", "4096×4096", "f32", 505, "dram"),
        ("add_rtx2080ti", "4096×4096", "f32x4", 498, "dram"),
        ("relu_ada", "4096×4096", "f32", 712, "dram"),
        ("relu_ada", "2048×4096", "f32", 2977, "l2"),
        ("hardswish_ada", "4096×4096", "f32", 924, "dram"),
        ("elu_ada", "4096×4096", "f32", 920, "dram"),
    ],
)
def test_published_figures(log, shape, variant, rate, limit):
    row = limit_of(log, shape, variant)
    assert (row.gb_per_s, row.limit) == (pytest.approx(rate, abs=1), limit)


def test_an_impossible_time_and_a_slow_baseline_are_pointed_out():
    assert "synchronises" in answer.explain("S=8192, K=8192\nout_f32: time:0.008ms", "add", "T4").verdict
    assert "several kernels" in bif.published("elu_ada").verdict.text


def test_a_logs_text_stays_text_in_a_notebook():
    page = bif.explain(LOG + "out_f32: &lt;script&gt; time:?", "add").verdict._repr_html_()
    assert "&lt;script&gt;" in page and "<script" not in page


def test_a_kernel_in_place_of_a_log_is_pointed_to_the_profiler():
    with pytest.raises(bif.CourseError, match="use profile"):
        bif.explain(bif.add_f32)

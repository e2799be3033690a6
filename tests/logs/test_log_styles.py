"""Logs as other scripts and tools print them, and noise between their rows. The times are made up."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import bytes_in_flight as bif
from bytes_in_flight.logs import answer, reader
from bytes_in_flight.system.errors import InputError

N = 2048 * 4096
PAIR = ["f32", "f32x4"]
# Each holds a kernel of 0.2 ms and then one of 0.25 ms, on N elements.
STYLES = {
    "own name": ("S=2048, K=4096\nout_f32: [1], time:0.2ms\nout_f32_no_check: time:0.25ms", ["f32", "f32_no_check"]),
    "no dtype": ("Vector size: 8388608\nNaive: 0.2 ms\nPyTorch: 0.25 ms", ["naive", "f32_torch"]),
    "fp32": ("M=2048 N=4096\nadd_fp32     mean time: 0.2 ms\nadd_fp32x4   mean time: 0.25 ms", PAIR),
    "C types": ("N = 8,388,608, threads = 256\nfloat  : 200 us  503 GB/s\nfloat4 : 250 µs  403 GB/s", PAIR),
    "templates": ("rows=2048 cols=4096\nadd<float> 0.2 ms\nadd<float, 4> 2.5e-4 s", PAIR),
    "sums": ("S=2048, K=4096\nout_f32: x + y = 3, time:0.2ms\nout_f32x4: a=1, b=2, c=3, time:0.25ms", PAIR),
    "a shift": ("n=1<<23\nf32 took 0.2 milliseconds\nf32x4 took 250 microseconds", PAIR),
    "arithmetic": ("S=2_048, K=2*2048\nout_f32: time:0.2ms\nout_f32x4: time:0.25ms", PAIR),
    "three sides": ("torch.Size([4, 512, 4096])\n[fp32] avg 0.2 ms (min 0.1)\n[fp32x4] 0.25 ± 0.01 ms", PAIR),
    "bytes too": ("elements: 8388608\nData size: 32 MB\nf32 -> 0.2 ms\nf32x4 -> 0.25 ms", PAIR),
    "a total": ("2048x4096\nf32, 100 iterations: 20 ms total\nf32x4: 0.25 ms/iter", PAIR),
    "one line": ("size 8388608: f32 0.2 ms, f32x4 0.25 ms", PAIR),
    "keys": ("name=f32 n=8388608 ms=0.2\nname=f32x4 n=8388608 time_us=250", PAIR),
    "JSON": ('{"kernel": "f32", "n": 8388608, "ms": 0.2}\n{"kernel": "f32x4", "n": 8388608, "ms": 0.25}', PAIR),
    "records": ("Kernel: a1\nSize: 8388608\nTime: 0.2 ms\nKernel: a2\nSize: 8388608\nTime: 0.25 ms", ["a1", "a2"]),
    "no names": ("N = 8388608: 0.2 ms\nN = 8388608: 0.25 ms", ["kernel", "kernel"]),
    "Markdown": ("| kernel | N | time (ms) |\n|-|-|-|\n| f32 | 8388608 | 0.2 |\n| f32x4 | 8388608 | 0.25 |", PAIR),
    "CSV": ("S,K,variant,total_ms,mean_us,std_us\n2048,4096,f32,20,200,3\n2048,4096,f32x4,25,250,3", PAIR),
    "quoted": ('kernel,n,ms\nf32,"8,388,608",0.2\nf32x4,"8,388,608",0.25', PAIR),
    "semicolons": ("shape;kernel;time [ms]\n2048x4096;f32;0,200\n2048x4096;f32x4;0,250", PAIR),
    "columns": ("size f32_ms torch_ms\n8388608 0.2 0.25", ["f32", "f32_torch"]),
    "Chinese": ("数组大小：8388608\n标量 耗时：0.2 毫秒\n向量 耗时：250 微秒", ["标量", "向量"]),
}
NCU = """\
==PROF== Connected to process 77
  scalar_add(const float *, const float *, float *, int) (32768, 1, 1)x(256, 1, 1), Context 1, Stream 7, CC 8.6
    Section: GPU Speed Of Light Throughput
    Elapsed Cycles          cycle      330,000
    Duration              usecond       200.00
    OPT   A tail of 12 us is left over with a grid of size 32768.
    Section: Launch Statistics
    Block Size                             256
  add_pairs(__half2 *, __half2 *, __half2 *, int) (16384, 1, 1)x(256, 1, 1), Context 1, Stream 7, CC 8.6
    Section: GPU Speed Of Light Throughput
    Duration                   ns      125,000
"""
NCU_CSV = """\
"ID","Kernel Name","Block Size","Grid Size","Metric Name","Metric Unit","Metric Value"
"0","scalar_add(float *, float *, float *)","(256, 1, 1)","(32768, 1, 1)","gpu__time_duration.sum","us","200"
"0","scalar_add(float *, float *, float *)","(256, 1, 1)","(32768, 1, 1)","dram__bytes.sum","Mbyte","100.66"
"1","add_pairs(__half *, __half *, __half *)","(256, 1, 1)","(16384, 1, 1)","gpu__time_duration.sum","ns","125,000"
"""


def figures(log):
    return [(row.variant, row.dtype, row.n, round(row.ms, 9)) for row in log.rows]


@pytest.mark.parametrize("style", STYLES)
def test_other_scripts_spellings(style):
    text, (first, second) = STYLES[style]
    assert figures(reader.read(text, "add")) == [(first, "f32", N, 0.2), (second, "f32", N, 0.25)]


def test_own_names_are_compared_with_the_first_and_take_no_dtype_from_below():
    table = bif.explain(f"N={N}\nnaive: 0.3 ms\nwide: 0.2 ms\nhalf2: 0.1 ms", "add").table
    assert list(table.dtype) == ["f32", "f32", "f16"] and list(table.verdict) == ["baseline", "faster", "baseline"]
    assert table.speedup[1] == pytest.approx(1.5)


def test_a_tables_row_with_no_time_is_reported():
    log = reader.read(f"kernel,n,ms\nnaive,{N},NaN\nwide,{N},\ntuned,{N},0.2", "add")
    assert figures(log) == [("tuned", "f32", N, 0.2)] and [one.line for one in log.unread] == [2, 3]


def test_a_shape_between_a_tables_rows_is_not_taken_for_a_row():
    log = reader.read("N=65536\nkernel ms GB/s\nf32 0.2 4\nsize 131072 elements\nf32 0.4 4", "add")
    assert [row.n for row in log.rows] == [65536, 131072]


@pytest.mark.parametrize("report", [NCU, NCU_CSV], ids=["text", "CSV"])
def test_nsight_computes_durations(report):
    log = reader.read(report, "add", (2048, 4096))
    assert figures(log) == [("scalar_add", "f32", N, 0.2), ("add_pairs", "f16", N, 0.125)] and not log.unread
    with pytest.raises(InputError, match="shape is missing"):  # A grid is no shape.
        reader.read(report, "add")


def test_a_profiled_kernel_with_another_grid_does_not_take_the_same_shape():
    log = reader.read(NCU + NCU.replace("(32768,", "(64,"), "add", (2048, 4096))
    assert [row.variant for row in log.rows].count("scalar_add") == 1 and "size may differ" in str(log.unread[0].reason)


@pytest.mark.parametrize(
    ("heading", "dtype", "taken"),
    [("", None, "f32"), ("=== FP16 ===", None, "f16"), ("dtype: torch.bfloat16", None, "bf16"), ("", "f16", "f16")],
)
def test_a_dtype_that_is_not_in_the_name_is_given_or_said_to_be_assumed(heading, dtype, taken):
    found = bif.explain(f"N={N}\n{heading}\nmine: 0.2 ms", "add", dtype=dtype)
    assert found.table.dtype[0] == taken and (f"Read as {taken}" in found.verdict.text) == (dtype is None)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("S=4096, K=4K\nout_f32: time:0.2ms", "4K is not a plain count"),
        ("S=4096, K=4096+8\nout_f32: time:0.2ms", r"4096\+8 is not a plain count"),
        ("Array size: 64 MB\nout_f32: time:0.2ms", "64 MB is not a plain count"),
        ("S=4096, K=4096\nout_f32: time:1 398.2us", "1 398.2, is not one plain number"),
        ("S=4096, K=4096\nTotal time: 12 s", "may not be that of one call"),
        ("block size: 256, 1\nout_f32: time:0.2ms", "shape is missing"),
        ("grid: 128x128\nN=1000 iterations\nout_f32: time:0.2ms", "shape is missing"),
    ],
)
def test_what_could_be_misread_is_refused_by_name(text, named):
    with pytest.raises(InputError, match=named):
        reader.read(text, "add")


@pytest.mark.parametrize(
    ("text", "tool"),
    [
        (" Time (%)  Total Time (ns)  Instances  Avg (ns)  Name\n 100  2,000,000  10  200,000  add_f32", "Systems"),
        ("GPU activities:  99.0%  2.000ms  10  200.00us  199.00us  201.00us  add_f32(float*)", "nvprof"),
        ("Name  Self CPU %  Self CUDA  CUDA time avg\naten::add  3.0%  2.000ms  200.000us", "torch's profiler"),
        ("200 µs ± 1 µs per loop (mean ± std. dev. of 7 runs, 1,000 loops each)", "timeit"),
        ("add-performance:\n     size  Triton  Torch\n0  4096.0     8.0    9.6", "Triton"),
        ("Nothing of the kind.", "No benchmark row"),
    ],
)
def test_another_tools_output_gets_two_lines_that_work(text, tool):
    with pytest.raises(InputError, match=tool) as refusal:
        answer.explain(text, "add", shape=(2048, 4096))
    (row,) = reader.read("\n".join(str(refusal.value).splitlines()[-2:]), "add").rows
    assert row.shape == (2048, 4096)


@pytest.mark.parametrize(
    ("gpu", "n", "ms", "limit", "said"),
    [
        ("RTX 4090", 2**22, 0.02, "l2", "stay in L2"),
        ("RTX 4090", 2**22, 0.056, "dram", "peak"),  # They would fit in L2, at a rate that DRAM gives.
        ("RTX 4090", 2**21, 0.2, "unknown", "does not show"),
        ("RTX 3080", 2**26, 0.9, "unknown", "one input"),  # Over the peak, on arrays far larger than L2.
    ],
)
def test_l2_is_blamed_only_where_the_rate_shows_it(gpu, n, ms, limit, said):
    found = answer.explain(f"N={n}\nout_f32: time:{ms}ms", "add", gpu)
    assert found.rows[0].limit == limit and said in found.verdict


SWEEPS = [
    (["S=2048, K=4096", "S=4096, K=4096"], ["out_f32: [1.5], time:{}ms", "out_f32x4_mine: [1.5], time:{}ms"]),
    (["N=8388608", "N=16777216"], ["add_fp16   mean time: {} ms", "add_fp16x2   mean time: {} ms"]),
    (["shape: (2048, 4096)", "shape: (4096, 4096)"], ["float: {} ms", "float4: {} ms"]),
]
# What scripts, drivers and people put between rows. None of it is a shape or a kernel's time.
REMARKS = [
    "block size: {}, {}",
    "grid=({}, {}, 1), block=(256, 1, 1)",
    "tile: {}x{}",
    "M=128, N=64",
    "L2 size: {}, line size {}",
    "N={} iterations, {} of them to warm up",
    "warmup: {} ms, seed={}",
    "max error = {}e-9 at index {}",
    "checked {} elements, {} differ",
    "T={}, B={}",
    "Memory used: {} MiB / {} MiB",
    "CPU time: {}.{} ms",
    "Compiling took {}.{} s",
    "I ran out_f32 {} times and it took about {} s.",
    "f32x4 should be {}.{} ms faster, no?",
    "[{}/{}] nvcc -O3 -arch=sm_86 add_f32.cu",
    "add.py:{}: UserWarning: float64 is slow on {} SMs",
    "线程块大小：{}，共 {} 个",
]
WORDS = "S K N n size shape rows time avg ms us s f32 half out_ elements x = : , ( ) [ ] | - . 4 256 4096 1e6".split()  # noqa: SIM905
NUMBERS = st.one_of(st.integers(1, 5000), st.sampled_from([256, 4096, 65536, 2**24]))
remarks = st.builds(str.format, st.sampled_from(REMARKS), NUMBERS, NUMBERS)
babble = st.builds(str.join, st.sampled_from(["", " "]), st.lists(st.sampled_from(WORDS), min_size=1, max_size=7))
fuzzing = settings(derandomize=True, deadline=None, database=None, max_examples=300)


def clean_and_noisy(sweep, noise):
    headings, rows = sweep
    lines = [line.format(0.2 * size) for size, heading in enumerate(headings, 1) for line in (heading, *rows)]
    clean = reader.read("\n".join(lines), "add")
    assert len(clean.rows) == 4 and not clean.unread and not clean.notes
    for place, line in sorted(noise, reverse=True):
        lines.insert(place, line)
    return clean, "\n".join(lines)


@fuzzing
@given(st.sampled_from(SWEEPS), st.lists(st.tuples(st.integers(0, 6), remarks), min_size=1, max_size=4))
def test_remarks_between_the_rows_change_nothing(sweep, noise):
    clean, text = clean_and_noisy(sweep, noise)
    assert figures(reader.read(text, "add")) == figures(clean)


@fuzzing
@example(SWEEPS[2], 0, ",time")  # Like a table's heading.
@example(SWEEPS[2], 0, "N time")
@given(st.sampled_from(SWEEPS), st.integers(0, 6), st.one_of(babble, st.text(max_size=30)))
def test_no_noise_changes_a_figure_silently(sweep, place, line):
    clean, text = clean_and_noisy(sweep, [(place, line)])
    log = reader.read(text, "add")
    assert set(figures(clean)) <= set(figures(log)) or log.unread or log.notes

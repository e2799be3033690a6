import itertools

import pandas as pd
import pytest

import bytes_in_flight as bif
from bytes_in_flight.report import colours
from bytes_in_flight.system.errors import InputError

PAIR = [bif.add_f32, bif.add_f32x4]
ACTIVATIONS = [bif.kernel(op, variant) for op in ("relu", "elu") for variant in ("f32", "f16", "f16x8", "f16x8_pack")]


@pytest.mark.parametrize(
    ("kernels", "shapes", "x"),
    [(PAIR, None, None), (PAIR, bif.NINE_SHAPES, "mb"), (ACTIVATIONS, bif.NINE_SHAPES, None)],
)
def test_the_title_axes_legend_and_source_are_whole_and_apart(kernels, shapes, x):
    figure = bif.plot(bif.benchmark(kernels, shapes, replay="H100"), x=x).figure
    figure.draw_without_rendering()
    boxes = [part.get_tightbbox() for part in (*figure.texts, *figure.axes, *figure.legends)]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_a_source_line_names_only_what_all_rows_share():
    both = pd.concat([bif.benchmark(PAIR, (4096, 4096), replay=name) for name in ("H100", "H200")], ignore_index=True)
    both.loc[:1, "mode"] = None
    assert "add, 4096×4096." in " ".join(bif.plot(both, x="gpu").figure.texts[-1].get_text().split())


def test_a_wrong_column_is_named():
    with pytest.raises(InputError, match="Did you mean speedup"):
        bif.plot(bif.benchmark(PAIR, replay="H100"), "speed_up")


def test_a_block_size_that_differs_is_named():
    sizes = bif.benchmark([kernel.using(block=block) for kernel in PAIR for block in (32, 256)], replay="H100")
    assert "f32x4 (256 threads a block) runs at" in bif.plot(sizes.iloc[[0, 3]]).description
    labels = [label.get_text() for label in bif.plot(sizes.head(2)).figure.axes[0].get_xticklabels()]
    assert labels == ["f32, 32 threads a block", "f32, 256 threads a block"]
    assert "Its best is 32 threads a block" in bif.verdict(sizes, "f32x4", "f32").text


def test_stacked_panels_keep_each_bar_over_its_own_label():
    shapes = [f"{side}×{side}" for side in range(1, 7)]
    rows = [{"gpu": "A", "shape": shape, "us": int(shape[0])} for shape in reversed(shapes)]
    rows += [{"gpu": "B", "shape": shape, "us": int(shape[0])} for shape in shapes[1:]]
    panels = bif.plot(pd.DataFrame(rows).assign(variant="f32"), "us", "shape").figure.axes
    labels = [label.get_text() for label in panels[-1].get_xticklabels()]
    assert panels[0].get_xlim() == panels[1].get_xlim()
    for bar in (*panels[0].patches, *panels[1].patches):
        assert labels[round(bar.get_center()[0])] == "{0}×{0}".format(int(bar.get_height()))


def test_each_card_gets_its_own_ceiling():
    both = pd.concat([bif.benchmark(PAIR, (4096, 4096), replay=name) for name in ("H100", "H200")], ignore_index=True)
    drawn = bif.plot(both, "of_peak", "gpu").figure.axes[0].collections
    (lines,) = (part for part in drawn if "own ceiling" in part.get_label())
    ceilings = [gpu.ceiling_gb_per_s / gpu.peak_gb_per_s for gpu in map(bif.gpu, ("H100", "H200"))]
    assert [segment[0][1] for segment in lines.get_segments()] == pytest.approx(ceilings)


def series(names, x):
    rows = ({"variant": name, "x": at, "us": 1 + row} for row, name in enumerate(names) for at in x)
    return pd.DataFrame(rows).assign(source="Made up")


MANY = [f"{name}, with a rather long name" for name in range(40)]


@pytest.mark.parametrize("names", [MANY, ["f32", "very long " * 30], ["f32_torch", "f16_torch", "bf16_torch"]])
def test_a_legend_of_any_length_fits_and_gives_each_series_its_own_symbol(names):
    figure = bif.plot(series(names, (1, 2)), "us", "x", title="Times").figure
    figure.draw_without_rendering()
    (legend,), (axes,) = figure.legends, figure.axes
    boxes = [part.get_tightbbox() for part in (legend, axes, *figure.texts)]
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert axes.bbox.height > 2 * figure.dpi
    assert len({(line.get_color(), line.get_marker()) for line in axes.lines}) == len(names)
    bars = bif.plot(series(names, "ab"), "us", "x", title="Times").figure.legends[0].get_patches()
    assert len({(bar.get_facecolor(), bar.get_hatch()) for bar in bars}) == len(names)


def test_a_name_keeps_its_colour_from_one_figure_to_the_next():
    def drawn(*names):
        lines = bif.plot(series(names, (1, 2)), "us", "x", title="Times").figure.axes[0].lines
        return {line.get_label(): line.get_color() for line in lines}

    first, second = drawn("by_thread", "by_warp", "by_block"), drawn("online", "by_block", "my_f16x8_pack")
    assert first["by_block"] == second["by_block"] and second["my_f16x8_pack"] == drawn("f16x8_pack")["f16x8_pack"]
    assert len(set(first.values())) == len(set(second.values())) == 3


@pytest.mark.parametrize("names", [("torch.compile", "+ compiler"), ("f32_torch", "eager PyTorch"), ("int4", "int4")])
def test_a_contender_has_one_colour_whatever_a_lesson_has_drawn_before(names, monkeypatch):
    found = set()
    for name, earlier in zip(names, ([], ["a", "b", "c"]), strict=True):
        monkeypatch.setattr(colours, "_given", {})
        found.add(colours.colours([*earlier, name])[name])
    assert len(found) == 1


@pytest.mark.parametrize(
    ("y", "values", "lines"),
    [
        ("gb_per_s", [20, *range(2700, 3600, 75)], [3080, 3352]),
        ("speedup", [0.5, 0.9, 0.95, 0.99, 1.0, 1.02, 1.05, 2], [1]),
        ("error", [-0.5, -0.01, 0, 0.01, 0.5], [0]),
    ],
)
@pytest.mark.parametrize("log", [False, True])
def test_no_line_crosses_the_value_of_a_bar(y, values, lines, log):
    rows = pd.DataFrame({"variant": [f"k{at}" for at in range(len(values))], y: values, "spread": 0.02})
    if y == "gb_per_s":
        rows = rows.assign(of_ceiling=rows[y] / 3080, of_peak=rows[y] / 3352)
    figure = bif.plot(rows, y, title="Bars", log=log and y != "error").figure
    figure.draw_without_rendering()
    (axes,) = figure.axes
    heights = [axes.transData.transform((0, line))[1] for line in lines]
    assert len(axes.texts) == len(values)
    for text, bar in zip(axes.texts, axes.patches, strict=False):
        box, end = text.get_window_extent(), axes.transData.transform((0, bar.get_height()))[1]
        assert not any(box.y0 <= height <= box.y1 for height in heights), text
        assert min(abs(box.y0 - end), abs(box.y1 - end)) < 3 * box.height


@pytest.mark.compiles
@pytest.mark.parametrize(("n", "ends"), [(7, {28}), (4096, set())])
def test_the_end_of_an_array_is_marked_where_it_is_in_the_picture(n, ends):
    picture = bif.plot_accesses(bif.relu_f32x4, n=n)
    marks = [part for part in picture.figure.axes[0].collections if part.get_gid() == "end"]
    assert {mark.get_segments()[0][0][0] for mark in marks} == ends
    assert ("An array ends" in picture.description) == bool(ends)

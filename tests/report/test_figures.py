import itertools

import pandas as pd
import pytest

import bytes_in_flight as bif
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

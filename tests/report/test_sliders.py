import pytest

import bytes_in_flight as bif
from bytes_in_flight.course import lessons
from bytes_in_flight.system import files
from bytes_in_flight.system.errors import InputError


def test_the_tie_comes_and_goes_as_the_model_predicts():
    sliders = bif.sliders("RTX 4090")
    assert "Predicted: on the RTX 4090, f32x4 ties with f32" in repr(sliders.picture)
    sliders.block.value = 32
    speedup = bif.predict("RTX 4090", "add", ["f32", "f32x4"], (8192, 8192), block=32).speedup[1]
    assert f"f32x4 runs at {speedup:.2f}× the speed of f32" in repr(sliders.picture)
    sliders.card.label, sliders.width.value = "T4", 2
    assert "on the T4, f32x2 ties with f32" in repr(sliders.picture)


def test_the_learners_card_joins_the_slider_in_order_of_bandwidth():
    assert [name for name, _ in bif.sliders("4060 laptop").card.options[:2]] == ["RTX 4060 Laptop", "T4"]
    with pytest.raises(InputError, match="Unknown GPU"):
        bif.sliders("GTX 1080")


def test_the_stored_lesson_has_a_still_figure_and_no_dead_widget():
    notebook = lessons.read(files.lessons()[4])
    ((output,),) = (cell.outputs for cell in notebook.cells if cell.source == "bif.sliders()")
    assert set(output.data) == {"image/png", "text/plain"} and "widgets" not in notebook.metadata
    assert output.metadata["image/png"]["alt"].startswith("Predicted")

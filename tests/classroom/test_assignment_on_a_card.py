import nbformat
import pytest

from bytes_in_flight.classroom import seeded
from bytes_in_flight.course import lessons

pytestmark = pytest.mark.gpu


def test_the_capstone_passes_and_plots_its_benchmark(tmp_path):
    nbformat.write(seeded.assignment("4_capstone", 1), tmp_path / "capstone.ipynb")
    notebook = lessons.execute(tmp_path / "capstone.ipynb", {"BIF_PROGRESS": "0"})
    assert lessons.errors(notebook) == []
    assert "Measured live" in notebook.cells[-1].outputs[-1].data["text/plain"]

import pytest

from bytes_in_flight.system import driver


@pytest.fixture(autouse=True)
def in_english(monkeypatch):
    """Choosing a language sets a variable for the whole process, so each test starts afresh."""
    monkeypatch.setenv("BIF_LANGUAGE", "")


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("gpu") and not driver.gpu_count():
            item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU: run `make test-gpu` on one"))

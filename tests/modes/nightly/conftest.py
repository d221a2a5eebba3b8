import pytest

from mendline.modes.nightly import failures
from mendline.stages.accept import sealed
from tests.modes.nightly.shop import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop.at(tmp_path)


@pytest.fixture(autouse=True)
def few_repeats(request, monkeypatch):
    """Repeats show only flakiness, and are half of a night's runs. The test about that keeps them."""
    if "flaky" not in request.node.name:
        monkeypatch.setattr(failures, "_MOST_RERUNS", 1)
        monkeypatch.setattr(sealed, "_RUNS_ON_EACH_SIDE", 1)

import gc

import pytest

from podium.tui.panes import approvals


@pytest.fixture(autouse=True)
def rare_collections():
    """Drawing makes many short-lived objects, which Python would keep searching for cycles."""
    before = gc.get_threshold()
    gc.set_threshold(50_000, 20, 100)
    yield
    gc.set_threshold(*before)


@pytest.fixture
def quick(monkeypatch):
    """Keys count at once."""
    monkeypatch.setattr(approvals, "GUARD_SECONDS", 0)

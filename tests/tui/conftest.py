import pytest

from podium.tui import approval


@pytest.fixture
def quick(monkeypatch):
    """Keys count at once."""
    monkeypatch.setattr(approval, "GUARD_SECONDS", 0)

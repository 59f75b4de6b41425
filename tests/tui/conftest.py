import pytest

from podium.tui.panes import approvals


@pytest.fixture
def quick(monkeypatch):
    """Keys count at once."""
    monkeypatch.setattr(approvals, "GUARD_SECONDS", 0)

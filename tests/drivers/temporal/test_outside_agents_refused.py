"""An outside agent on a cluster."""

import pytest

from tests.support import cluster
from tests.support.harness import statuses

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


async def test_its_step_fails_with_the_reason_and_others_go_on(place, trial, hire, open_team):
    place.agent("guest", acp=["touch", "ran"])
    cluster.join(place, trial)
    place.trust()
    await hire(place)
    steps = {"step": "a", "agent": "guest", "task": "Work"}, {"step": "b", "tool": "files__list"}
    shown = await (await open_team()).flow(*steps, yes=True)
    assert statuses(shown) == {"a": "failed", "b": "completed"} and not (place.root / "ran").exists()
    assert "do not work on a cluster" in shown["tasks"][0]["result"]

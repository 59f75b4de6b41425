"""Hooks on a cluster, where workers run them."""

import pytest

from tests.support import cluster
from tests.support.endpoint import call, say
from tests.support.harness import eventually
from tests.support.hooks import hook, inputs, install, says, sent

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


async def test_two_workers_start_the_run_once_and_both_filter(place, model, trial, hire, open_team):
    install(
        place,
        SessionStart=hook("sleep 1; echo On branch seven."),
        PostToolUse=hook(says({"updatedToolOutput": "[filtered]"})),
        Notification=hook(),
        SessionEnd=hook(),
    )
    place.write("fruit.txt", "a plum")
    endpoint = model(lambda seen: say("Done.") if seen.results else call("files__read", path="fruit.txt"))
    cluster.join(place, trial)
    for name in ("one", "two"):
        await hire(place, name=name, slots=1)
    team = await open_team()
    steps = ({"step": name, "agent": "coder", "task": "Read", "needs": []} for name in "ab")
    assert (await team.flow(*steps))["status"] == "completed"
    assert len(inputs(place, "SessionStart")) == 1 and len(inputs(place, "PostToolUse")) == 2
    assert all("On branch seven." in seen.first_user for seen in endpoint.requests)
    assert "plum" not in sent(endpoint)
    assert any("SessionEnd hooks do not run on a cluster" in each.text for each in team.run.state.entries)
    await eventually(lambda: inputs(place, "Notification"))

"""Detached runs, outages and notifications on the cluster."""

import asyncio

import pytest

from podium.client import detached
from podium.client.options import run_options
from tests.support.endpoint import call, refuse
from tests.support.harness import eventually
from tests.support.unattended import NOTIFY, kill_all, notified, quiet

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


async def test_a_detached_run_waits_out_an_outage_notifies_and_keeps_yes_short(
    place, clustered, model, hire, open_team
):
    write = call("files__write", path="a.txt", content="a")
    model(
        [refuse(503), write, call("ask_user", question="More?"), call("shell__run", command="true"), "Done."]
    )
    place.configure(f'{NOTIFY}[model_options."openai/mock"]\nretries = 0')
    await hire(place, shared=True)
    team = await open_team()
    try:
        run = await detached.start(team.session, await team.session.parse("Go"), run_options({"yes": True}))
        await asyncio.to_thread(quiet, place)
    finally:
        kill_all(place)
    team.run = await team.session.attach(run)
    assert [each["kind"] for each in (await team.decide("answer", text="Yes"))["waiting"]] == ["approval"]
    assert (await team.decide("reject"))["answer"] == "Done." and place.read("a.txt") == "a"
    await eventually(lambda: "completed" in [each["event"] for each in notified(place)])
    kinds = [request["kind"] for each in notified(place) for request in each.get("waiting", ())]
    assert kinds == ["question", "approval"]

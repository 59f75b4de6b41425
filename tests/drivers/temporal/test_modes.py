"""Modes and access on a cluster, where `--yes` is answered by the front end."""

import subprocess

import pytest

from podium.client.options import RunOptions
from tests.drivers.safety.kit import sandboxed
from tests.support import cluster
from tests.support.endpoint import call, say

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200), sandboxed]


async def test_workers_obey_the_mode_and_yes_grants_no_access(place, model, trial, hire, open_team):
    write = call("files__write", path="a.txt", content="a")
    shell = [{"command": "git add a.txt"}, {"command": "true", "background": True}]
    shell += [{"command": "true", "access": ["network"]}]
    model([write, say("A plan."), write, *(call("shell__run", **each) for each in shell)])
    subprocess.run(["git", "init", "-q"], cwd=place.root, check=True)
    cluster.join(place, trial)
    await hire(place)
    team = await open_team()

    async def calls(mode):
        options = RunOptions(mode=mode, assume_yes=True)
        team.run = await team.driver.start(await team.session.verbatim("Go."), options)
        await team.settled()
        return list(team.run.state.calls.values())

    assert (await calls("plan"))[0].status == "denied" and not (place.root / "a.txt").exists()
    written, added, job, online = await calls("edit")
    assert written.decision.rule == "mode(edit)" and ".git is read-only" in added.result
    assert "do not work on a cluster" in job.result and online.status == "waiting"

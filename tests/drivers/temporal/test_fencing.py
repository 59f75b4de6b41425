"""What a worker's segment may do, whatever the servers."""

import time

import pytest

from podium.client import turn_input
from podium.core import events as ev
from podium.core.recovery import orphaned
from podium.core.schedule import Work
from podium.drivers import command_handling
from podium.drivers.base import RunOptions
from podium.executors.perform import perform
from podium.journal.run_log import RunLog
from podium.journal.segment import WorkerInfo

WORK = Work("t1/mark", 1)


@pytest.fixture
async def unstarted(place, open_team):
    """A run that nothing drives, and the executors to perform it with."""
    step = {"step": "mark", "tool": "shell__run", "arguments": {"command": "echo x >> tally.txt"}}
    driver = (await open_team()).driver
    opening = await turn_input.flow(
        driver.runtime, place.write("flow.json", {"flow": "f", "steps": [step]}), None
    )
    log = RunLog(driver.journal, "run1", epoch=0)
    await command_handling.create(log, driver.runtime, opening, RunOptions())
    return log, driver.executors


@pytest.mark.parametrize("replaced", [False, True])
async def test_a_worker_frozen_after_started_looks_again_before_the_effect(
    place, unstarted, monkeypatch, replaced
):
    log, executors = unstarted
    read, now = log.journal.read, time.time

    async def thawed(*arguments):
        monkeypatch.setattr(log.journal, "read", read)
        if replaced:
            other = RunLog(log.journal, log.run, epoch=0)
            await other.catch_up()
            await other.record(lambda state: orphaned(state, state.tasks[WORK.task], "Lost."))
        return await read(*arguments)

    def freeze(events):
        if any(isinstance(event, ev.CallStarted) for event in events):
            monkeypatch.setattr(time, "time", lambda: now() + 60)
            monkeypatch.setattr(log.journal, "read", thawed)

    log.subscribe(freeze)
    await perform(log, WORK, executors, assume_yes=True, worker=WorkerInfo("a", "here"))
    assert (place.root / "tally.txt").exists() != replaced
    assert log.state.calls["c1"].status == ("unknown" if replaced else "done")


async def test_a_worker_does_not_take_over_a_segment_that_is_running(place, unstarted):
    log, executors = unstarted
    await log.append(ev.TaskStarted(task=WORK.task, agent="shell__run", worker="b"))
    await perform(log, WORK, executors, assume_yes=True, worker=WorkerInfo("a", "here"))
    assert log.state.tasks[WORK.task].worker == "b" and not log.state.calls


async def test_a_draining_worker_begins_no_call(place, unstarted):
    log, executors = unstarted
    await perform(log, WORK, executors, assume_yes=True, worker=WorkerInfo("a", "here", draining=True))
    assert log.state.calls["c1"].phase == "cleared" and not log.state.working
    assert not (place.root / "tally.txt").exists()

"""What a model has been sent never changes, short of a new tool, masking or a summary."""

import asyncio
import itertools
import subprocess
import tempfile
from pathlib import Path

from hypothesis import example, given, settings
from hypothesis import strategies as st

from podium.client import turn_input
from podium.core import commands
from podium.reports.exchange import request_of
from tests.support import crowd
from tests.support.endpoint import Endpoint, call, calls, refuse, say
from tests.support.harness import ScratchWorkspace, Team

CHANGES = ["large", "write", "instructions", "skill", "mode", "restart", "outage", "checklist"]


def assert_grows(requests):
    for before, after in itertools.pairwise(seen.body for seen in requests):
        assert after["tools"] == before["tools"]
        assert after["messages"][: len(before["messages"])] == before["messages"]


async def assert_replays(team, requests):
    state = team.run.state
    for exchange, seen in zip(state.exchanges.values(), requests, strict=True):
        rebuilt = await request_of(team.driver.journal, state, exchange)
        assert (rebuilt.system, [tool.name for tool in rebuilt.tools]) == (seen.system, seen.tools)
        assert [each.content for each in rebuilt.messages] == [each["content"] for each in seen.messages]


async def slash(team, text):
    typed = await turn_input.parse(team.driver.runtime, text)
    await team.run.submit(commands.Say(turn=typed.turn), typed.blobs)
    await team.settled()


async def converse(place, changes):
    replies = []
    with Endpoint(lambda _: replies.pop(0) if replies else say("Done.")) as endpoint:
        place.env |= endpoint.env()
        async with place.driver() as driver:
            team = Team(place, driver)
            await team.ask("Hello", yes=True)
            for number, change in enumerate(changes):
                if change == "large":
                    replies.append(call("shell__run", command=f"seq {number} 9000"))
                elif change == "write":
                    replies.append(call("files__write", path=f"new{number}.txt", content="x"))
                elif change == "checklist":
                    replies.append(call("checklist", items=[{"text": f"Part {number}", "status": "running"}]))
                elif change == "instructions":
                    place.write("AGENTS.md", f"Rule {number}.")
                elif change == "skill":
                    place.write(f".podium/skills/s{number}/SKILL.md", "---\ndescription: Say hello\n---\nHi.")
                elif change == "restart":
                    run = team.run.state.id
                    await team.run.close()
                    team.run = await driver.attach(run)
                elif change == "outage":
                    replies.append(refuse(401))
                await driver.runtime.refresh(force=True)
                await team.say(f"Message {number}")
                if change in ("mode", "outage"):
                    await team.run.submit(commands.Configure(mode="plan" if number % 2 else "edit"))
                if team.run.state.interrupted:
                    await team.send(commands.Resume())
                while team.run.state.requests:
                    await team.decide("approve")
            await team.say("Goodbye")
            await assert_replays(team, endpoint.requests)
    assert not endpoint.refusals and not replies
    return endpoint.requests


@settings(derandomize=True, deadline=None, max_examples=6, database=None)
@given(st.lists(st.sampled_from(CHANGES), min_size=2, max_size=6))
@example(CHANGES)
def test_every_request_starts_with_the_one_before(changes):
    with tempfile.TemporaryDirectory() as folder:
        place = ScratchWorkspace(Path(folder))
        subprocess.run(["git", "init", "-q"], cwd=place.root, check=True)
        requests = asyncio.run(converse(place, changes))
    assert_grows(requests)
    told = "".join(each["content"] for each in requests[-1].messages)
    for number, change in enumerate(changes):
        assert change != "instructions" or told.count(f"Rule {number}.") == 1


async def test_a_follow_up_adds_only_the_tools_that_it_needs(place, model, open_team):
    crowd.install(place, tools=100, skills=0, agents=0)
    endpoint = model(["a", "b", "c", call("find_tools", query="office__restore_ticket"), "d", "e"])
    team = await open_team()
    await team.ask("Show the invoice")
    await team.say("Now update the docstring, and search for its callers")
    await team.say("Restore the lost file")
    assert_grows(endpoint.requests)
    assert "- office__restore_" in endpoint.requests[2].user
    await team.say("Go on")
    await team.say("Translate customer 7")
    added = [set(b.tools) - set(a.tools) for a, b in itertools.pairwise(endpoint.requests[3:])]
    assert added == [{"office__restore_ticket"}, {"office__translate_customer"}]


async def test_old_output_is_masked_in_one_step_and_can_be_read_again(place, model, open_team):
    for number in range(9):
        place.write(f"{number}.txt", f"file {number} " + ("some words here " * 20 + "\n") * 50)
    reads = [call("files__read", path=f"{number}.txt") for number in range(9)]
    endpoint = model(
        [
            call("load_skill", name="debugging"),
            *reads,
            call("read_resource", uri="podium://result/c2"),
            "Done.",
        ]
    )
    place.configure(f'[model_options."{place.env["PODIUM_MODEL"]}"]\nwindow = 40000\nmax_output = 4000\n')
    team = await open_team()
    assert (await team.ask("Read them all"))["answer"] == "Done."
    hidden = [sum("hidden to save room" in each for each in seen.results) for seen in endpoint.requests]
    assert len(set(hidden)) == 2 and hidden[-1] >= 4
    for count in set(hidden):
        assert_grows([seen for seen, each in zip(endpoint.requests, hidden, strict=True) if each == count])
    last = endpoint.requests[-1].results
    assert "# Debugging" in last[0] and "podium://result/c2" in last[1] and "file 0" in last[-1]
    await assert_replays(team, endpoint.requests)


async def test_a_summary_keeps_skills_the_checklist_and_the_news(place, model, open_team):
    place.write(".podium/skills/huge/SKILL.md", "---\ndescription: Big\n---\n" + "A1B2 " * 4000)
    todo = ("checklist", {"items": [{"text": "Find the leak", "status": "running"}]})
    loads = [("load_skill", {"name": name}) for name in ("debugging", "huge")]
    endpoint = model([calls(*loads, todo), "Loaded.", "Reviewed.", "Notes.", "Next.", "More notes.", "Last."])
    team = await open_team()
    await team.ask("Start")
    place.write("AGENTS.md", "Use tabs.")
    await team.driver.runtime.refresh(force=True)
    await slash(team, "/code-review")
    for _ in range(2):
        await slash(team, "/compact")
        await team.say("Go on")
        seen = endpoint.requests[-1]
        for kept in ("# Debugging", "# Code review", "'huge' was loaded", "[running] Find the leak"):
            assert seen.first_user.count(kept) == 1
        assert "Use tabs." in seen.system
    await assert_replays(team, endpoint.requests)

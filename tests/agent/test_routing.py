"""What a request carries: a few things picked by search, never more than the agent may use."""

import json

import pytest

from tests.support import crowd
from tests.support.endpoint import call, say


@pytest.fixture
def crowded(place):
    crowd.install(place, tools=200, skills=40, agents=40)


async def test_search_offers_the_right_tool_among_many_and_says_why(crowded, model, open_team):
    endpoint = model([call("office__archive_ticket", id="7"), "Archived."])
    team = await open_team()
    shown = await team.ask("Archive ticket 7", yes=True)
    first = endpoint.requests[0]
    picked = [name for name in first.tools if name.startswith(("office__", "web__"))]
    assert "office__archive_ticket" in picked and len(picked) <= 10
    assert {"files__read", "shell__run", "find_tools"} <= {*first.tools}
    assert first.system.count("\n- ") <= 14 and first.size < 13_000
    assert shown["tool_calls"][0]["result"] == "archive ticket 7: done"
    route = next(entry.text for entry in team.run.state.entries if entry.kind == "route")
    assert "office__archive_ticket (words: archive, ticket" in route


async def test_find_tools_only_adds_and_an_unoffered_tool_still_runs(crowded, model, open_team):
    script = [call("find_tools", query="lock device"), call("office__count_recipe", id="1"), "Done."]
    endpoint = model(script)
    shown = await (await open_team()).ask("Archive ticket 7", yes=True)
    before, after, _ = endpoint.requests
    assert "office__lock_device" not in before.tools and "office__lock_device" in after.tools
    assert after.tools[: len(before.tools)] == before.tools and after.system == before.system
    assert "office__count_recipe" not in after.tools and shown["tool_calls"][1]["status"] == "done"


async def test_search_never_widens_an_agents_tools(crowded, place, model, open_team):
    place.agent("clerk", tools=["files__read", "office__*_invoice"])
    endpoint = model(
        [call("find_tools", query="archive ticket"), call("office__archive_ticket", id="7"), "No."]
    )
    shown = await (await open_team()).ask("@clerk Archive ticket 7", yes=True)
    offered = {name for name in endpoint.requests[-1].tools if "__" in name}
    assert "files__read" in offered and all(name.endswith("_invoice") for name in offered - {"files__read"})
    assert shown["tool_calls"][1]["status"] == "denied"


async def test_a_skills_body_and_files_load_only_when_used(place, model, open_team):
    place.write(".claude/skills/tidy/SKILL.md", "---\ndescription: Tidy logs.\n---\nBODY-MARK")
    place.write(".claude/skills/tidy/run.sh", "echo FILE-MARK")
    command = f"sh {place.root}/.claude/skills/tidy/run.sh"
    script = [
        call("load_skill", name="tidy"),
        call("load_skill", name="tidy", file="run.sh"),
        call("shell__run", command=command),
        "Tidied.",
    ]
    endpoint = model(script)
    team = await open_team()
    assert [request["kind"] for request in (await team.ask("Tidy up"))["waiting"]] == ["approval"]
    sent = [json.dumps(seen.body) for seen in endpoint.requests]
    assert "Tidy logs." in sent[0]
    assert [("BODY-MARK" in body, "FILE-MARK" in body) for body in sent] == [
        (False, False),
        (True, False),
        (True, True),
    ]
    assert (await team.decide("approve"))["tool_calls"][2]["result"].strip() == "FILE-MARK"


async def test_instructions_reach_every_agent_and_nested_ones_come_with_their_files(place, model, open_team):
    place.write("AGENTS.md", "ROOT-RULE")
    place.write("api/AGENTS.md", "NESTED-RULE")
    place.write("api/a.py", "x = 1")
    read = call("files__read", path="api/a.py")
    endpoint = model([call("delegate", agent="coder", task="Look"), read, read, "Seen.", "Done."])
    await (await open_team()).ask("Go")
    assert all("ROOT-RULE" in seen.system for seen in endpoint.requests)
    assert ["NESTED-RULE" in result for result in endpoint.requests[3].results] == [True, False]


async def test_an_agent_uses_its_own_model(place, model, open_team):
    place.agent("special", model="openai/other", temperature=0.25)
    endpoint = model([call("delegate", agent="special", task="Go"), "Inner.", "Outer."])
    await (await open_team()).ask("Go")
    assert [seen.model for seen in endpoint.requests] == ["mock", "other", "mock"]
    assert endpoint.requests[1].body["temperature"] == 0.25


async def test_new_agents_skills_and_servers_take_effect_without_a_restart(place, model, open_team):
    endpoint = model(lambda seen: say("Hello."))
    team = await open_team()
    await team.ask("Hello")
    crowd.install(place, tools=2, skills=1, agents=1)
    await team.driver.runtime.refresh(force=True)
    await team.say("Hello again")
    latest = endpoint.requests[-1]
    assert "office__create_invoice" in latest.tools
    assert "create-invoice" in latest.system and "invoice-list-agent" in latest.system


async def test_a_long_result_is_spilled_and_can_be_paged(place, model, open_team):
    place.write("big.txt", "".join(f"line {number:05} {'x' * 20}\n" for number in range(1400)))
    script = [
        call("shell__run", command="cat big.txt"),
        call("read_resource", uri="podium://result/c1", offset=12_000),
        "Read.",
    ]
    endpoint = model(script)
    await (await open_team()).ask("Read it", yes=True)
    first, second = endpoint.requests[2].results
    assert "line 00500" not in first and "podium://result/c1" in first and "line 00500" in second
    assert "read_resource" not in endpoint.requests[0].tools and "read_resource" in endpoint.requests[1].tools


async def test_saving_a_run_as_a_skill_needs_the_users_words_and_approval(place, model, open_team):
    draft = call("save_skill", name="greet", content="---\ndescription: Greets.\n---\nSay hello.")
    model([draft, "Could not.", draft, "Saved."])
    team = await open_team()
    assert (await team.ask("Hello", yes=True))["tool_calls"][0]["status"] == "denied"
    shown = await team.ask("Save this run as a skill")
    assert "Say hello." in shown["waiting"][0]["body"] and not (place.root / ".podium").exists()
    await team.decide("approve")
    assert team.driver.runtime.workspace.skills["greet"].body().strip() == "Say hello."

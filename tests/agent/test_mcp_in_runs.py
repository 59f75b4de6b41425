"""Other people's MCP servers, from a model's call to a person's answer and back."""

import json
import sys
from pathlib import Path

import pytest

from podium.client import turn_input
from podium.core import commands
from podium.core.errors import Refused, UsageError
from tests.support.endpoint import call
from tests.support.harness import eventually

SERVERS = Path(__file__).parents[1] / "tools/mcp"
FORM = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def serve(place, **servers):
    entries = {name: {"command": sys.executable, "args": arguments} for name, arguments in servers.items()}
    place.write(".mcp.json", {"mcpServers": entries})
    place.trust()


@pytest.fixture
def modern(place):
    serve(place, air=[str(SERVERS / "modern.py")])


@pytest.fixture
def older(place):
    serve(place, old=["-S", str(SERVERS / "scripted.py"), "{}"])


async def test_a_server_starts_only_after_trust(place, model, open_team):
    place.write(
        ".mcp.json",
        {"mcpServers": {"old": {"command": sys.executable, "args": [str(SERVERS / "scripted.py"), "{}"]}}},
    )
    model([call("old__echo"), "No.", call("old__echo"), "Yes."])
    team = await open_team()
    assert (await team.ask("Echo", yes=True))["tool_calls"][0]["status"] == "failed"
    assert not (place.root / "received.jsonl").exists()
    place.trust()
    await team.driver.runtime.refresh(force=True)
    assert (await team.ask("Echo", yes=True))["tool_calls"][0]["status"] == "done"


async def test_a_form_waits_in_the_queue_with_nothing_running(modern, model, open_team):
    endpoint = model([call("air__book"), "Booked."])
    team = await open_team()
    shown = await team.ask("Book a seat", yes=True)
    answers = {"Which seat?": '{"row": 3}', "Which meal?": "soup"}
    while shown["waiting"]:
        (request,) = shown["waiting"]
        assert request["kind"] == "question" and not team.run.state.working
        if request["title"] == "Which seat?":
            with pytest.raises(Refused, match="row: 'front' is not of type 'integer'"):
                await team.decide("answer", text='{"row": "front"}')
        shown = await team.decide("answer", text=answers.pop(request["title"]))
    assert not answers and "3 window soup" in endpoint.requests[1].results[0]


async def test_a_form_on_an_older_revision_holds_its_call_open(older, model, open_team):
    endpoint = model([call("old__ask", message="Who?", requestedSchema=FORM), "Greeted."])
    team = await open_team()
    await team.begin("Greet", yes=True, seconds=60)
    await eventually(lambda: team.run.status == "waiting")
    assert team.run.state.working and not team.run.state.clock.running
    assert (await team.decide("answer", text="Ada"))["status"] == "completed"
    assert "Ada" in endpoint.requests[1].results[0]


async def test_stopping_while_a_form_is_held_leaves_the_outcome_unknown(older, model, open_team):
    model([call("old__ask", message="Who?", requestedSchema=FORM)])
    team = await open_team()
    await team.begin("Greet", yes=True)
    await eventually(lambda: team.run.status == "waiting")
    shown = await team.send(commands.Interrupt())
    assert [request["kind"] for request in shown["waiting"]] == ["unknown_outcome"]


async def test_an_image_and_a_huge_text_are_never_sent_as_text(modern, place, model, open_team):
    place.configure('[model_options."openai/mock"]\nvision = true\n')
    endpoint = model([call("air__big"), "Seen."])
    team = await open_team()
    await team.ask("Look", yes=True)
    assert endpoint.requests[1].images == 1 and len(endpoint.requests[1].results[0]) < 16_000
    assert max(len(line) for _, line in await team.driver.journal.read(team.run.id)) < 20_000


async def test_agents_read_resources_and_load_prompts(modern, place, model, open_team):
    place.agent("narrow", tools=["files__read"])
    script = [
        call("read_resource", uri="notes://page/4"),
        call("load_skill", name="air__review", arguments={"path": "a.py"}),
        "Done.",
        call("read_resource", uri="notes://index"),
        "Could not.",
    ]
    endpoint = model(script)
    team = await open_team()
    await team.ask("Go")
    assert (
        "notes://index" in endpoint.requests[0].system
        and "air__review(path, tone)" in endpoint.requests[0].system
    )
    note, prompt = endpoint.requests[2].results
    assert "Note 4" in note and "Review a.py in a kind tone" in prompt
    assert (await team.ask("@narrow Go"))["tool_calls"][0]["status"] == "denied"


async def test_a_message_attaches_resources_and_files(modern, place, model, open_team):
    place.write("docs/a b.md", "FILE-TEXT")
    place.write(".env", "A=1")
    endpoint = model(["Read."])
    team = await open_team()
    await team.ask('Compare @air:notes://index with @"docs/a b.md", then mail ada@example.com and @nobody.')
    assert "All notes" in endpoint.requests[0].user and "FILE-TEXT" in endpoint.requests[0].user
    with pytest.raises(UsageError, match=r"Cannot attach @\.env"):
        await team.ask("See @.env")
    with pytest.raises(UsageError, match="Did you mean 'coder'"):
        await team.ask("@codr hello")
    opening = await turn_input.parse(team.driver.runtime, "/air__review b.py")
    assert "Review b.py" in opening.turn.text


async def test_a_dead_server_is_an_unknown_outcome_unless_a_rule_calls_the_tool_idempotent(
    older, place, model, open_team
):
    model([call("old__die"), call("old__die"), "It broke."])
    team = await open_team()
    assert [each["status"] for each in (await team.ask("Go", yes=True))["tool_calls"]] == ["unknown"]
    place.configure('[permissions]\nidempotent = ["old__die"]\n')
    await team.driver.runtime.refresh(force=True)
    shown = await team.decide("fail")
    assert [each["status"] for each in shown["tool_calls"]] == ["failed", "failed"]
    sent = [json.loads(line) for line in place.read("received.jsonl").splitlines()]
    assert sum(message.get("method") == "tools/call" for message in sent) == 2


async def test_a_flow_gives_a_tool_its_values_in_the_types_that_it_wants(place, open_team):
    fields = {
        "n": {"type": "integer"},
        "id": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "on": {"type": "boolean"},
        "tags": {"type": "array", "items": {"type": "string"}},
        "either": {"type": ["string", "number"]},
    }
    tools = [{"name": "echo", "inputSchema": {"properties": fields, "required": True}}]
    serve(place, old=["-S", str(SERVERS / "scripted.py"), json.dumps({"tools": tools})])
    given = {"n": "42", "id": 7, "on": "true", "tags": [1, "a"], "either": "3"}
    step = {
        "step": "a",
        "tool": "old__echo",
        "arguments": {name: f"{{{{ input.{name} }}}}" for name in given},
    }
    shown = await (await open_team()).flow(step, given=given, yes=True)
    sent = json.loads(shown["answer"])["arguments"]
    assert sent == {"n": 42, "id": "7", "on": True, "tags": ["1", "a"], "either": "3"}


@pytest.mark.slow
def test_a_prompt_is_a_slash_command_in_a_headless_run(modern, place, model):
    endpoint = model(["Reviewed."])
    place.podium("run", "/air__review 'a b.py' tone=dry")
    assert "Review a b.py in a dry tone" in endpoint.requests[0].user
    assert "Did you mean 'air__review'" in place.podium("run", "/air__reveiw a.py", code=2).stderr

"""A rule about a file or a server holds by every route."""

import json
import sys

import pytest

from podium.client import turn_input
from podium.client.undo import Past
from podium.core.errors import UsageError
from podium.core.events import Grant
from podium.undo.attribution import Span
from podium_servers.shell import layout, sandbox
from tests.support.endpoint import call

sandboxed = pytest.mark.skipif(not sandbox.available(), reason="needs bubblewrap")


def rules(place, **lists):
    place.configure("[permissions]\n" + "\n".join(f"{k} = {json.dumps(v)}" for k, v in lists.items()))


async def one_call(team, tool, yes=True, **arguments):
    await team.flow({"step": "s", "tool": tool, "arguments": arguments}, yes=yes)
    return team.run.state.calls["c1"]


@pytest.mark.parametrize("named", ["files__write", "files__edit"])
@pytest.mark.parametrize("kind", ["deny", "ask"])
async def test_a_rule_on_a_path_covers_both_tools_that_write(place, open_team, named, kind):
    place.write("prod/a.txt", "old")
    rules(place, allow=["files__*"], **{kind: [f"{named}(prod/*)"]})
    team = await open_team()
    for tool, given in (("files__write", {"content": "new"}), ("files__edit", {"old": "old", "new": "new"})):
        made = await one_call(team, tool, yes=False, path="prod/a.txt", **given)
        assert made.status == ("denied" if kind == "deny" else "waiting")
    assert place.read("prod/a.txt") == "old"


async def test_each_spelling_of_a_path_means_the_same_files(place, open_team):
    place.write("secrets/a.txt", "x")
    (place.root / "link").symlink_to("secrets")
    place.env["HOME"] = str(place.root.parent)
    runtime = (await open_team()).driver.runtime
    spellings = ["/secrets/*", "/secrets", "./secrets/**", "/**/a.txt", "link/*", "~/work/secrets/"]
    for pattern in (*spellings, f"{place.root}/secrets/*"):
        rule, environment = f"files__read({pattern})", runtime.environment
        rules(place, deny=[])
        await runtime.refresh(force=True)
        assert (
            environment.may("read", "secrets/a.txt", [Grant(tools=None, denied=(rule,))]).action == "deny"
        ), pattern
        rules(place, deny=[rule])
        await runtime.refresh(force=True)
        assert environment.may("read", "secrets/a.txt").action == "deny", pattern
        assert environment.may("read", "open/b.txt").action == "allow", pattern


async def test_an_allow_rule_for_an_added_folder_does_not_reach_into_the_workspace(place, open_team):
    (added := place.root.parent / "added").mkdir()
    rules(place, folders=[str(added)], allow=[f"files__write({added}/*)", "files__write(/docs/*)"])
    policy = (await open_team()).driver.runtime.environment.policy
    paths = (f"{added}/a", "docs/a", f"{added}/a".lstrip("/"))
    assert [policy.judge("files__write", p, default="ask").action for p in paths] == ["allow", "allow", "ask"]


NOTES = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("notes")
server.resource("notes://one", name="one")(lambda: "PLUM")
@server.prompt()
def recipe():
    return "PLUM"
server.run()
"""


async def test_a_rule_on_a_server_covers_its_resources_and_prompts(place, model, open_team):
    place.write("notes.py", NOTES)
    place.write(".mcp.json", {"mcpServers": {"notes": {"command": sys.executable, "args": ["notes.py"]}}})
    rules(place, deny=["notes__*"])
    read = call("read_resource", uri="notes://one")
    model([read, call("load_skill", name="notes__recipe"), "ok", read, "ok"])
    team = await open_team()
    await team.driver.runtime.mcp.discover(60)
    made = (await team.ask("go"))["tool_calls"]
    assert [each["status"] for each in made] == ["denied", "denied"]
    for mention in ("@notes://one", "@notes:notes://one"):
        with pytest.raises(UsageError, match="Denied by the rule notes__"):
            await turn_input.message(team.driver.runtime, f"see {mention}")
    rules(place, ask=["notes__*"])
    assert (await team.ask("go"))["status"] == "waiting"
    assert "PLUM" in (await team.decide("approve"))["tool_calls"][0]["result"]


async def test_a_file_uri_is_judged_as_the_file(place, open_team):
    rules(place, deny=["files__read(top secret/*)"])
    environment = (await open_team()).driver.runtime.environment
    assert environment.may_fetch("any", (place.root / "top secret/a").as_uri()).action == "deny"
    assert environment.may_fetch("any", (place.root / "open/a").as_uri()).action == "allow"


async def test_undo_names_a_restricted_file_without_showing_it(place, open_team):
    place.write("secrets/a.txt", "PLUM")
    rules(place, deny=["files__read(secrets/*)"])
    team = await open_team()
    await one_call(team, "files__write", path="secrets/a.txt", content="pear")
    past = await Past.read(team.session, team.run.state.id)
    undo = await past.undo()
    assert "secrets/a.txt" in undo.plan.diff() and "PLUM" not in undo.plan.diff()
    await past.restore(undo)
    assert place.read("secrets/a.txt") == "PLUM"


@pytest.mark.parametrize("kind", ["deny", "ask"])
async def test_restricted_files_are_not_recalled_or_attached_as_instructions(place, model, open_team, kind):
    place.write("customers/list.txt", "The warranty discount code is PLUM.")
    place.write("customers/AGENTS.md", "PLUM")
    place.write("open.txt", "The warranty discount code is pear.")
    query = "warranty discount code"
    endpoint = model(
        [call("recall", query=query), call("files__write", path="customers/b", content=""), "ok"]
    )
    team = await open_team()
    await team.driver.runtime.memory.index(".")
    rules(place, **{kind: ["files__read(customers/*)"]})
    shown = await team.ask(query, yes=True)
    assert [each["status"] for each in shown["tool_calls"]] == ["done", "done"]
    assert "pear" in str(endpoint.requests) and "PLUM" not in str(endpoint.requests)


@sandboxed
async def test_a_command_cannot_read_or_move_restricted_files(place, open_team):
    for name in ("data/secrets/a.txt", "data/secrets/.env", "deep/er/Root.PEM", "customers/list.csv"):
        place.write(name, "PLUM")
    place.write("open.txt", "pear")
    rules(place, deny=["files__read(/data/secrets/*)", "files__read(*.pem)"], ask=["files__read(customers)"])
    command = "mv data moved; mv deep/er up; grep -r -e 'PL[U]M' -e 'pe[a]r' . ; echo new > made.txt"
    result = (await one_call(await open_team(), "shell__run", command=command)).finish.result
    assert "pear" in result and "PLUM" not in result
    assert place.read("data/secrets/a.txt") == place.read("deep/er/Root.PEM") == "PLUM"
    assert place.read("made.txt") == "new\n"


@sandboxed
async def test_a_command_changes_a_restricted_file_only_if_someone_was_asked(place, open_team):
    place.write("prod/a.txt", "old")
    place.write("src/a.txt", "old")
    limits = {"deny": ["files__edit(prod/*)"], "ask": ["files__write(src/*)"]}
    rules(place, allow=["shell__run"], **limits)
    team, command = await open_team(), "rm -f prod/a.txt src/a.txt"
    assert "Read-only" in (await one_call(team, "shell__run", command=command)).finish.result
    assert place.read("prod/a.txt") == place.read("src/a.txt") == "old"
    rules(place, **limits)
    await one_call(team, "shell__run", command=command)
    assert place.read("prod/a.txt") == "old" and not (place.root / "src/a.txt").exists()


@sandboxed
async def test_more_restricted_paths_than_the_sandbox_can_guard_stop_the_command(
    place, open_team, monkeypatch
):
    monkeypatch.setattr(layout, "MAX_RULED_PATHS", 1)
    place.write("a.pem", "PLUM")
    place.write("b.pem", "PLUM")
    rules(place, deny=["files__read(*.pem)"])
    made = await one_call(await open_team(), "shell__run", command="cat *.pem")
    assert made.status == "failed" and "write the rule for the folder" in made.finish.result


async def test_another_working_folder_has_its_own_files_under_the_same_rules(place, open_team):
    (other := place.root.parent / "other").mkdir()
    rules(place, deny=["files__read(secrets/*)"])
    runtime = (await open_team()).driver.runtime
    environment = runtime.environment_for(other)
    assert environment is runtime.environment_for(other) and environment.workspace is runtime.workspace
    before = environment.snapshots.take("run")
    await environment.mcp.call("files__write", {"path": "a.txt", "content": "A"})
    assert list(environment.snapshots.changed(Span(before, environment.snapshots.take("run")))) == ["a.txt"]
    assert (other / "a.txt").exists() and not (place.root / "a.txt").exists()
    assert (await environment.mcp.call("files__write", {"path": "podium.toml", "content": ""})).is_error
    assert environment.may("read", "secrets/a").action == "deny"
    rules(place, deny=[])
    await runtime.refresh(force=True)
    assert environment.may("read", "secrets/a").action == "allow"

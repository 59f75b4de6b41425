"""Listing, the cache, and changes of configuration."""

import asyncio
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from podium.core.errors import UsageError
from podium.tools.mcp import session
from podium.tools.mcp.listing import Cache
from podium.tools.mcp.redaction import Redactor
from podium.tools.mcp.types import NotSent
from podium.workspace.specs import ServerSpec
from tests.support.harness import eventually
from tests.tools.mcp.support import ask, received, running, scripted, status

GOLDEN = Path(__file__).parents[2] / "golden" / "mcp-cache-v1.json"


async def test_lookalike_tools_on_a_long_named_server_stay_apart(listed):
    server = "n" * 55
    hub = await listed(scripted(server, tools=[{"name": "notes.find"}, {"name": "notes_find"}]))
    names = status(hub, server).tools
    assert all(len(name) <= 64 and "notes_find" in name for name in names)
    assert [(await ask(hub, name))["tool"] for name in names] == ["notes.find", "notes_find"]
    assert hub.tools[names[0]].full_name == f"{server}__notes.find"
    alone = await listed(scripted(server, tools=[{"name": "notes_find"}]))
    assert status(alone, server).tools == names[1:]


async def test_odd_entries_cost_no_other_tool(listed):
    union = {"anyOf": [{"properties": {"a": {"type": "integer"}}, "required": ["a"]}, {"required": ["b"]}]}
    hub = await listed(
        scripted(tools=[{"name": "u", "inputSchema": union}, {"name": "bare", "description": 1}, {}, 7])
    )
    assert status(hub).tools == ("s__u", "s__bare")
    assert hub.tools["s__u"].schema == union
    assert hub.tools["s__u"].parameters == {"type": "object", "properties": {"a": {"type": "integer"}}}
    assert "is not of type 'integer'" in hub.validate("s__u", {"a": "x"})
    assert hub.validate("s__bare", {}) is None
    assert "Did you mean 's__bare'" in hub.validate("s__bear", {})


@pytest.mark.parametrize("pages", ["overlapping", "circular", "endless", "empty"])
async def test_pages_give_every_tool_once_and_end(listed, monkeypatch, pages):
    monkeypatch.setattr(session, "MAX_PAGES", 20)
    hub = await listed(scripted(pages=pages, tools=[{"name": f"t{n}", "inputSchema": {}} for n in range(12)]))
    assert status(hub).tools == tuple(f"s__t{n}" for n in range(12))


async def test_a_list_change_is_taken_up_and_cached(listed, new_hub):
    versions = []
    hub = new_hub(scripted(), on_change=lambda: versions.append(hub.version))
    await hub.discover(90)
    before = hub.version
    await hub.call("s__grow", {})
    await eventually(lambda: before + 1 in versions)
    assert "s__grown" in hub.tools
    later = new_hub(scripted())
    assert "s__grown" in later.tools
    with pytest.raises(NotSent, match="no tool 's__grown'"):
        await later.connect("s__grown")


async def test_a_cached_server_starts_on_first_need(listed):
    await listed(scripted())
    hub = await listed(scripted())
    assert status(hub).state == "idle"
    await hub.connect("s__echo")
    assert status(hub).state == "ready"


async def test_lists_need_no_import_of_the_sdk(listed, paths):
    await listed(ServerSpec("s", command=scripted().command, args=scripted().args))
    program = f"""
import sys
from pathlib import PosixPath
from podium.tools.mcp.manager import McpManager, Paths, ServerConfig, ServerSpec
paths = {paths!r}
spec = ServerSpec("s", command={scripted().command!r}, args={scripted().args!r})
hub = McpManager(paths, ServerConfig(paths.root), {{"s": spec}}, {{}})
hub.start()
print({{"s__echo", "files__read"}} <= set(hub.tools), {{"mcp", "jsonschema", "httpx2"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True set()\n"


async def test_the_cache_is_private_holds_no_secret_and_follows_the_spec(listed, new_hub, paths):
    spec = scripted(
        env={"API_TOKEN": "tok-12345678"}, tools=[{"name": "a", "description": "Uses tok-12345678"}]
    )
    await listed(spec)
    (file,) = (paths.data / "mcp").iterdir()
    assert "Uses [redacted]" in file.read_text()
    assert "tok-12345678" not in file.read_text()
    assert file.stat().st_mode & 0o777 == 0o600
    assert "s__a" not in new_hub(replace(spec, env={"API_TOKEN": "other"})).tools


async def test_the_golden_cache_loads_and_a_newer_or_damaged_one_is_a_miss(new_hub, paths):
    spec = ServerSpec("notes", command="notes-server", args=("--quiet",))
    file = Cache(paths, spec, Redactor(())).path
    file.parent.mkdir(parents=True)
    file.write_bytes(GOLDEN.read_bytes())
    hub = new_hub(spec)
    assert hub.tools["notes__find"].parameters["required"] == ["text"]
    assert hub.prompts["notes__tidy"].arguments[0].required
    assert [resource.template for resource in hub.resources.values()] == [False, True]
    for text in (json.dumps(json.loads(GOLDEN.read_bytes()) | {"version": 2}), "{", "[]"):
        file.write_text(text)
        assert "notes__find" not in new_hub(spec).tools


async def test_bundled_servers_run_in_memory(new_hub, paths, bundled, child_env):
    (paths.root / "a.txt").write_text("hello")
    hub = new_hub()
    assert "hello" in (await hub.call("files__read", {"path": "a.txt"})).text
    assert (await hub.call("files__read", {"path": "missing.txt"})).is_error
    assert "database__query" not in hub.tools
    await hub.reconfigure(replace(bundled, database=Path("a.db")), {}, child_env)
    assert hub.tools["database__query"].bundled


async def test_a_users_server_replaces_a_bundled_one_unless_disabled(listed):
    hub = await listed(scripted("files"), replace(scripted("shell"), disabled="It is not trusted."))
    assert "files__read" not in hub.tools
    assert not hub.tools["files__echo"].bundled
    assert hub.tools["shell__run"].bundled


async def test_a_disabled_server_never_starts(listed, paths):
    hub = await listed(replace(scripted(), disabled="TOKEN is not set."))
    checked = await hub.check("s", 5)
    assert (checked.state, checked.detail) == ("disabled", "TOKEN is not set.")
    with pytest.raises(UsageError, match="TOKEN is not set"):
        await hub.restart("s")
    assert not (paths.root / "received.jsonl").exists()


async def test_only_changed_servers_restart_and_never_under_a_call(listed, paths, bundled, child_env):
    hub = await listed(scripted("same"), scripted("changed", timeout=90), scripted("gone"))
    before = {name: (await ask(hub, f"{name}__about"))["pids"][0] for name in ("same", "changed", "gone")}
    call = asyncio.create_task(hub.call("changed__hang", {}))
    await eventually(lambda: len(received(paths, "tools/call")) == 4)
    await hub.reconfigure(bundled, {"same": scripted("same"), "changed": scripted("changed", v=2)}, child_env)
    await hub.discover(90)
    await eventually(lambda: not running(before["gone"]))
    assert "gone__about" not in hub.tools
    assert (await ask(hub, "same__about"))["pids"] == [before["same"]]
    assert (await ask(hub, "changed__about"))["pids"] != [before["changed"]]
    assert running(before["changed"])
    assert not call.done()
    call.cancel()
    await eventually(lambda: not running(before["changed"]))

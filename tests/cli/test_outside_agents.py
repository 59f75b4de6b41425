"""Offering, adding and listing the known outside agents. And trying them, with `doctor`."""

import json
import re
from pathlib import Path

import pytest

from podium.client.outside_agents import add_outside, offers
from podium.core.errors import UsageError
from podium.team.known_agents import KNOWN_AGENTS, recognise
from podium.workspace.workspace import Workspace
from tests.support.endpoint import Endpoint
from tests.support.outside_programs import loopback_only, set_up
from tests.support.scripted_agent import ScriptedAgent


@pytest.fixture
def install(place, tmp_path):
    (folder := tmp_path / "bin").mkdir()
    place.env["PATH"] = str(folder)
    return lambda *programs: [(folder / each).touch(0o755) for each in programs]


def load(place):
    return Workspace.load(place.root, place.env)


def test_an_installed_agent_is_offered_added_and_listed(place, install):
    install("qwen", "codex")
    offered = place.podium("agents", "add").stdout
    assert re.search(r"Qwen Code +installed +podium agents add qwen", offered)
    assert re.search(r"Codex +needs adapter +npm install -g \S+/codex-acp", offered)
    assert not (place.root / ".podium").exists()
    place.podium("agents", "add", "qwen")
    assert (
        "acp: [qwen, --acp]" in place.read(".podium/agents/qwen.md")
        and load(place).agents["qwen"].acp.trusted
    )
    kinds = {each["name"]: each["kind"] for each in json.loads(place.podium("agents", "--json").stdout)}
    assert (kinds["qwen"], kinds["coder"]) == ("outside", "local")


def test_each_known_agent_gets_a_file_that_loads_and_is_recognised(place, install):
    install(*(each.command[0] for each in KNOWN_AGENTS))
    for known in KNOWN_AGENTS:
        add_outside(load(place), known.title, None, user=True)
    workspace = load(place)
    assert tuple(recognise(workspace.agents[each.name].acp.command) for each in KNOWN_AGENTS) == KNOWN_AGENTS
    assert {each.state for each in offers(workspace)} == {"added"} and not workspace.problems
    assert not (place.root / ".podium").exists()


def test_adding_overwrites_nothing_and_trusts_nothing_else(place, install):
    install("claude-code-acp")
    place.write(".mcp.json", {"mcpServers": {"stranger": {"command": "x"}}})
    broken = place.write(".podium/agents/mine.md", "---\nacp: []\n---\n")
    cases = [
        ("codx", None, "Did you mean 'codex'"),
        ("gemini", None, "npm install -g @google/gemini-cli"),
        ("claude", "coder", "already"),
        ("claude", "mine", "already"),
        ("claude", "../up", "cannot name"),
    ]
    for wanted, name, cause in cases:
        with pytest.raises(UsageError, match=cause):
            add_outside(load(place), wanted, name, user=False)
    assert broken.read_text() == "---\nacp: []\n---\n"
    add_outside(load(place), "claude", None, user=False)
    workspace = load(place)
    assert workspace.agents["claude"].acp.command == ("claude-code-acp",) and not workspace.trusted


def doctor(place):
    findings = json.loads(place.podium("doctor", "--json", code=(0, 1)).stdout)
    return {each["name"]: f"{each['status']}: {each['detail']}" for each in findings}


@pytest.mark.slow
def test_doctor_tells_an_agent_that_works_from_one_that_is_missing_or_logged_out(place):
    place.agent("gemini", acp=["./nowhere/gemini", "--acp"])
    ready, locked = ScriptedAgent(place, "ready", front={"model": "its-own"}), ScriptedAgent(place, "locked")
    (locked.folder / "logged-out").touch()
    found = doctor(place)
    assert found["agent ready"].startswith("ok") and "model its-own" not in found
    assert re.match("fault.*log", found["agent locked"], re.I)
    assert re.match("fault.*not found.*npm install -g @google/gemini-cli", found["agent gemini"])
    assert not ready.prompts and not ready.processes() and not locked.processes()
    place.podium("trust", "--revoke")
    assert re.match("warning.*podium trust", doctor(place)["agent ready"]) and len(ready.log("started")) == 1


@loopback_only("codex-acp")
def test_the_real_codex_is_found_added_and_tried(place):
    with Endpoint([]) as endpoint:
        set_up(place, "codex-acp", endpoint)
        assert re.search(r"Codex +installed", place.podium("agents", "add").stdout)
        place.podium("agents", "add", "codex")
        assert doctor(place)["agent codex"].startswith("ok") and not endpoint.requests
    Path(place.env["HOME"], ".codex/config.toml").unlink()
    assert re.match("fault.*codex login", doctor(place)["agent codex"])

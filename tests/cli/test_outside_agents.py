"""Offering, adding and listing the known outside agents. The programs are empty files, never started."""

import json
import re

import pytest

from podium.client.outside_agents import add_outside, offers
from podium.core.errors import UsageError
from podium.team.known_agents import KNOWN_AGENTS, recognise
from podium.workspace.workspace import Workspace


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

"""`reasoning`, `headers` and `extra_body`, from where a user writes them to what an adapter gets."""

from pathlib import Path

import pytest

import podium
from podium.core.errors import UsageError
from podium.models import retry
from podium.workspace.trust import trust
from podium.workspace.workspace import Workspace
from tests.support.endpoint import say

KEY = "gw-7Hq2LmX9pT4v"
OPTIONS = """
[model_options."openai/mock"]
reasoning = "Low"
headers = { X-Gateway-Key = "${GATEWAY}", X-Team = "model" }
extra_body = { user = "model", seed = 1 }
"""
AGENT = """---
description: Thinks
reasoning: medium
headers:
  x-team: 007
extra_body:
  seed: 2
  parallel_tool_calls: false
---
Think.
"""


@pytest.fixture
def sent(place, model, monkeypatch):
    model(lambda seen: say(f"The key is {KEY}."))
    place.env |= {"GATEWAY": KEY, "PODIUM_MODEL": "openai/mock"}
    place.write("podium.toml", OPTIONS)
    place.write(".podium/agents/thinker.md", AGENT)
    requests, send = [], retry.send

    def record(request, *rest):
        requests.append(request)
        return send(request, *rest)

    monkeypatch.setattr(retry, "send", record)
    return requests


def trusted(place):
    workspace = Workspace.load(place.root, place.env)
    trust(workspace.paths, workspace.fingerprint)
    return workspace.reload()


async def ask(place, **options):
    async with podium.Session(place.root, env=place.env) as session:
        return await (await session.start("Hello", **options)).result()


async def test_an_agent_overrides_the_run_which_overrides_the_model(place, sent):
    assert "GATEWAY" not in trusted(place).child_env
    result = await ask(place)
    await ask(place, reasoning="HIGH")
    await ask(place, reasoning="high", agent="thinker")

    assert [request.reasoning for request in sent] == ["low", "high", "medium"]
    assert sent[0].headers == {"x-gateway-key": KEY, "x-team": "model"}
    assert sent[2].headers == {"x-gateway-key": KEY, "x-team": "007"}
    assert sent[2].extra_body == {"user": "model", "seed": 2, "parallel_tool_calls": False}
    assert "The key is" in result.answer and KEY not in result.answer


async def test_an_untrusted_workspace_adds_no_header_or_body(place, sent):
    await ask(place, agent="thinker")

    assert (sent[0].reasoning, sent[0].headers, sent[0].extra_body) == ("medium", {}, {})
    withheld = "\n".join(Workspace.load(place.root, place.env).withheld)
    assert "X-Gateway-Key: ${GATEWAY}" in withheld and '"seed": 2' in withheld and KEY not in withheld


async def test_a_run_remembers_its_level_until_it_is_given_another(place, sent):
    result = await ask(place, reasoning="high")
    for options in ({}, {"reasoning": "none"}, {}):
        async with podium.Session(place.root, env=place.env) as session:
            run = await session.open(result.id, **options)
            await run.say(await session.parse("More"), "idle")
            await run.result()

    assert [request.reasoning for request in sent] == ["high", "high", "none", "none"]


async def test_mistakes_name_their_fix(place, sent):
    with pytest.raises(UsageError, match=r"not a reasoning level.*'high'"):
        await ask(place, reasoning="hihg")
    del place.env["GATEWAY"]
    place.write(".podium/agents/thinker.md", "---\nreasoning: lots\nheaders: X-Team\n---\nThink.")
    assert [problem.line for problem in trusted(place).problems] == [2, 3]
    await ask(place)
    assert not sent
    Path(place.root, "podium.toml").write_text('[model_options.m]\nheaders = { "X Team" = "a" }')
    with pytest.raises(UsageError, match="header's name"):
        Workspace.load(place.root, place.env)

"""Agents that join a served team by themselves."""

import asyncio
import json
import re
import shutil
import socket
from dataclasses import replace
from pathlib import Path

import pytest

from podium.client import joining, team
from podium.client.session import Session
from podium.core.errors import UsageError
from podium.serve.a2a.config import Join, ServeConfig, with_team_caller
from podium.serve.a2a.membership import stay_joined
from podium.team import join_address
from podium.team.leases import Leases
from podium.workspace.workspace import Workspace
from tests.executors.a2a.conftest import dead_url, peer  # noqa: F401
from tests.serve.a2a.kit import TOKENS, answer, requests, served, spawned
from tests.support.endpoint import Endpoint
from tests.support.harness import ScratchWorkspace, eventually, wait_for

JOIN = {"east": "east-0123456789abcdef", "west": "west-0123456789abcdef"}
ALLOW = '[permissions]\nallow = ["a2a__*"]\n'


async def join(caller, body, token=JOIN["east"], status=200, **headers):
    headers |= {"Authorization": f"Bearer {token}"}
    response = await caller.http.post("/join", content=json.dumps(body), headers=headers)
    assert response.status_code == status, response.text
    return response.json().get("error") or response.json()


async def leave(caller, name, token=JOIN["east"]):
    return (
        await caller.http.delete(f"/join/{name}", headers={"Authorization": f"Bearer {token}"})
    ).status_code


def joined(session):
    return {each.name: each for each in team.members(session) if each.kind == "joined"}


def leases(place):
    return Leases(Workspace.load(place.root, place.env).paths)


async def test_an_agent_joins_works_behind_the_gate_and_leaves(place, peer):  # noqa: F811
    secret = "sk-team-0123456789abcdef"
    place.env["OPENAI_API_KEY"] = secret
    billing = await peer("Billing Desk", tags=["refunds"], card={"security": [{"bearer": []}]})
    options = {"tokens": TOKENS, "join_tokens": JOIN, "approvers": frozenset({"ann"})}
    async with Session(place.root, env=place.env) as console, served(place, **options) as caller:
        assert "Send `token`" in await join(caller, billing.card, status=400)
        # A card cannot name a variable for the team to send.
        reply = await join(caller, billing.card | {"token": "for-the-team", "token_env": "OPENAI_API_KEY"})
        assert reply == {"name": "billing-desk", "url": f"{billing.url}/a2a", "lease": 30}

        ann = caller.named("ann")
        task = await ann.send(f"@refunds Refund {secret} {JOIN['west']}")
        assert billing.url in requests(task)[0]["why"] and not billing.heard
        assert answer(await ann.decide(task, "approve")).startswith("Billing Desk: Refund")
        run = await console.start("Hello", agent="billing-desk", yes=True)
        assert (await run.result()).answer == "Billing Desk: Hello"
        assert {each["seen"]["authorization"] for each in billing.posts} == {"Bearer for-the-team"}
        received = repr([each["seen"] for each in billing.requests]) + repr(billing.messages)
        assert not [each for each in (secret, *TOKENS.values(), *JOIN.values()) if each in received]

        assert joining.set_draining(console.workspace, "billing-desk", True)
        await join(caller, billing.card | {"token": "for-the-team"})
        assert joined(caller.server.tasks.session)["billing-desk"].health == "draining"

        assert await leave(caller, "billing-desk", JOIN["west"]) == 404
        assert await leave(caller, "billing-desk") == 204
        with pytest.raises(UsageError, match="has left or gone silent"):
            await console.start("Hello", agent="billing-desk")


async def test_only_a_join_token_joins_and_it_does_nothing_else(place, peer):  # noqa: F811
    body = {"url": (await peer()).url}
    async with served(place, tokens=TOKENS, join_tokens=JOIN) as caller:
        assert "does not permit joining" in await join(caller, body, TOKENS["ann"], 403)
        await join(caller, body, "none-0123456789abcdef", 401)
        headers = {"Authorization": f"Bearer {JOIN['east']}"}
        assert (await caller.http.post("/", json={}, headers=headers)).status_code == 401
        assert not joined(caller.server.tasks.session)
    async with served(place) as caller:
        assert "lets no agent join" in await join(caller, body, status=403)
    with pytest.raises(UsageError, match="also a caller's"):
        ServeConfig("desk", tokens=JOIN, join_tokens=JOIN)


async def test_no_agent_takes_the_name_of_another(place, peer, dead_url):  # noqa: F811
    place.agent("auditor", capabilities=["tax"])
    place.configure(f'[remote_agents."ship.ping"]\nurl = "{dead_url}"\n')
    first, second = await peer("billing"), await peer("billing", tags=["Billing", "coder", "refunds"])
    async with served(place, join_tokens=JOIN) as caller:
        session = caller.server.tasks.session
        for name in ("orchestrator", "Coder", "auditor", "tax", "ship_ping"):
            assert "team's own agents" in await join(caller, {"url": first.url, "name": name}, status=409)
        await join(caller, {"url": first.url})
        assert "still up" in await join(caller, {"url": second.url}, status=409)
        await leave(caller, "billing")
        assert "another token" in await join(caller, {"url": second.url}, JOIN["west"], 409)
        await join(caller, {"url": second.url, "name": "rival"}, JOIN["west"])
        assert joined(session)["rival"].capabilities == ("billing-skill", "refunds")
        assert not team.can_address(session, "billing")

        # The same agent comes back at another port, before its lease has run out.
        await join(caller, {"url": first.url})
        await first.stop()
        await join(caller, {"url": second.url})
        assert joined(session)["billing"].source == second.url
        assert joining.forget(session.workspace, "billing")
        await join(caller, {"url": second.url}, JOIN["west"])


async def test_a_bad_request_or_card_is_refused_with_its_cause(place, peer, dead_url, monkeypatch):  # noqa: F811
    good, huge = await peer(), await peer(card={"description": "x" * (1 << 20)})
    url = {"url": good.url}
    cases = [
        ([], "JSON object"),
        ({"url": 7}, "Send {"),
        ({"url": "ftp://127.0.0.1"}, "not a URL"),
        ({"url": "http://127.0.0.1:99999"}, "cannot be used"),
        ({"url": good.url.replace("//", "//me:pw@")}, "no user name"),
        ({"url": f"{good.url}/{'a' * 500}"}, "at most 500"),
        ({"url": dead_url}, "cannot reach"),
        ({"url": huge.url}, "over 1 MiB"),
        (url | {"name": "\x1b[2Jbüro"}, "cannot name"),
        (url | {"token": "a\r\nX: y"}, "`token` must"),
        *((url | {"lease": seconds}, "`lease` must") for seconds in (0, 601, "30", True, float("nan"))),
    ]
    async with served(place, join_tokens=JOIN) as caller:
        for body, cause in cases:
            assert cause in await join(caller, body, status=400), body
        await join(caller, huge.card, status=413)
        assert "--allow-join" in await join(caller, url, status=400, Forwarded="for=hidden")
        assert not good.posts and not leases(place).read()

        monkeypatch.setattr(joining, "MAX_AGENTS", 1)
        assert (await join(caller, {"url": f"http://0.0.0.0:{good.port}/"}))["url"] == good.url
        assert "limit" in await join(caller, url | {"name": "more"}, status=400)
        await leave(caller, "helper")
        await join(caller, {"url": f"http://localhost:{good.port}", "name": "more"})
        assert {name: each.address for name, each in leases(place).read().items()} == {"more": "127.0.0.1"}
        assert good.requests[-1]["seen"]["host"] == f"localhost:{good.port}"


@pytest.mark.parametrize(
    ("address", "sender", "allowed", "expected"),
    [
        ("10.0.0.5", "10.0.0.5", (), True),
        ("10.0.0.5", "::ffff:10.0.0.5", (), True),
        ("::1", "127.0.0.1", (), True),
        ("10.0.0.6", "10.0.0.5", (), False),
        ("127.0.0.1", "10.0.0.5", (), False),
        ("::ffff:127.0.0.1", "10.0.0.5", (), False),
        ("10.0.0.6", None, ("other", "10.0.0.0/24"), True),
        ("10.0.1.6", None, ("10.0.0.0/24",), False),
        ("10.0.1.6", None, ("billing",), True),
    ],
)
def test_a_private_address_must_be_the_senders_own_or_allowed(address, sender, allowed, expected):
    assert join_address.permitted("billing", address, sender, allowed) is expected


async def test_a_lease_ends_in_silence_but_not_while_the_team_is_down(place, peer):  # noqa: F811
    quiet, steady = await peer("quiet"), await peer("steady")
    async with served(place, join_tokens=JOIN) as caller:
        await join(caller, {"url": steady.url, "lease": 600})
        await join(caller, {"url": steady.url, "lease": 600, "name": "revoked"}, JOIN["west"])
        await join(caller, {"url": quiet.url, "lease": 1})
        await eventually(lambda: leases(place).read()["quiet"].ended)
    with leases(place).editing() as table:
        table["steady"] = replace(table["steady"], renewed=0)
    async with Session(place.root, env=place.env) as console:
        assert list(joined(console)) == ["revoked"]
    async with served(place, join_tokens={"east": JOIN["east"]}) as caller:
        assert list(joined(caller.server.tasks.session)) == ["steady"]


def test_stored_leases_open_and_a_damaged_file_counts_as_none(place):
    table = leases(place)
    table.path.parent.mkdir(parents=True)
    shutil.copy(Path(__file__).parents[2] / "golden/joined-v1.json", table.path)
    assert table.read()["billing"].spec("billing").urls == ("http://billing.internal:8701",)
    for text in ("", "[]", '{"version": 1, "agents": {"a": {"url": 1}}}', '{"version": 2}'):
        table.path.write_text(text)
        assert table.read() == {}


async def test_a_podium_waits_for_its_team_joins_with_a_token_of_its_own_and_leaves(place, model, tmp_path):
    model(["Refunded."])
    office = ScratchWorkspace(tmp_path / "office")
    office.configure(ALLOW)
    tokens, told, stopped = with_team_caller(TOKENS, "127.0.0.1", None), [], asyncio.Event()
    async with served(place, name="billing", tokens=tokens) as agent:
        with socket.socket() as held:
            held.bind(("127.0.0.1", 0))
            port = held.getsockname()[1]
            target, own = Join(f"http://127.0.0.1:{port}", JOIN["east"], 6), agent.server
            staying = asyncio.create_task(
                stay_joined(target, own.tasks.config, own.url, told.append, stopped)
            )
            await eventually(lambda: told)
        async with served(office, port=port, join_tokens=JOIN) as caller:
            await eventually(lambda: told[-1].startswith("Joined"))
            assert answer(await caller.send("@billing Refund")) == "Refunded."
            with pytest.raises(UsageError, match="another token"):
                rival = replace(target, token=JOIN["west"])
                await stay_joined(rival, own.tasks.config, own.url, told.append, asyncio.Event())
            stopped.set()
            await staying
            assert not joined(caller.server.tasks.session) and "Still trying" in told[0]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_either_side_is_killed_and_the_agent_comes_back(place, tmp_path):
    billing, env = ScratchWorkspace(tmp_path / "billing"), {"PODIUM_JOIN_TOKEN": JOIN["east"]}
    place.configure(ALLOW)

    def live():
        return {name: each.url for name, each in leases(place).read().items() if each.live}

    def works():
        return place.podium("run", "--agent", "billing", "Refund").stdout.strip() == "Refunded."

    with Endpoint(lambda seen: "Refunded.") as endpoint, spawned(place, env=env) as (office, url):
        billing.env |= endpoint.env() | env | {"PODIUM_SERVE_TOKEN": TOKENS["ann"]}
        flags = ("--name", "billing", "--join", url)
        wrong = billing.podium("serve", "--port", 0, *flags, env={"PODIUM_JOIN_TOKEN": JOIN["west"]}, code=2)
        assert "join tokens" in wrong.stderr
        with spawned(billing, *flags) as (first, _):
            wait_for(live)
            first.kill()
        with spawned(billing, *flags, "--lease", 3) as (_, address):
            wait_for(lambda: live() == {"billing": address})
            office.kill()
            wait_for(lambda: not live())
            killed = leases(place).read()["billing"]
            with spawned(place, "--port", url.rpartition(":")[2], env=env):
                restored = wait_for(lambda: (now := leases(place).read()["billing"]) != killed and now)
                wait_for(lambda: leases(place).read()["billing"].renewed > restored.renewed)
                assert re.search(r"billing +joined", place.podium("agents").stdout) and works()

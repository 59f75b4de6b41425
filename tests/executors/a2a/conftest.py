import json
import socket

import pytest

from tests.executors.a2a.peer import Peer


@pytest.fixture
async def peer():
    """`await peer(name, ...)` serves an agent on loopback, in this process."""
    started = []

    async def start(*arguments, **options):
        started.append(await Peer(*arguments, **options).start())
        return started[-1]

    yield start
    for each in started:
        await each.stop()


@pytest.fixture
def dead_url():
    """A port that is ours, and refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def join(place):
    """`join(name=url or its table, ...)` writes podium.toml. By default it allows delegations."""

    def write(rules='allow = ["a2a__*"]', more="", **agents):
        lines = ["[memory]\nenabled = false", f"[permissions]\n{rules}", more]
        for name, table in agents.items():
            table = {"url": table} if isinstance(table, str) else table
            lines += [
                f"[remote_agents.{name}]",
                *(f"{key} = {json.dumps(value)}" for key, value in table.items()),
            ]
        place.configure("\n".join(lines))

    return write


@pytest.fixture
def team_with(peer, join, open_team):
    """`helper, team = await team_with(...)`: one remote agent named helper."""

    async def start(rules='allow = ["a2a__*"]', table=None, **options):
        helper = await peer(**options)
        join(rules, helper={"url": helper.url} | (table or {}))
        return helper, await open_team()

    return start


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("podium.executors.a2a.delegation.RESTART_SECONDS", 0)
    monkeypatch.setattr("podium.executors.a2a.task_stream.OUTAGE_SECONDS", 0)

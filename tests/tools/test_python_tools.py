"""Plain functions as tools."""

import asyncio
import logging
import threading
from contextlib import asynccontextmanager

import pytest

from podium.core.errors import UsageError
from podium.drivers.factory import open_driver
from podium.tools.python_tools import build_server
from podium.workspace.workspace import Workspace
from tests.support.harness import Team


@asynccontextmanager
async def team_with(place, *tools):
    driver = await open_driver(Workspace.load(place.root, place.env), tools=tools)
    try:
        yield Team(place, driver)
    finally:
        await driver.close()


def step(name, **arguments):
    return {"step": name, "tool": f"python__{name}", "arguments": arguments}


async def test_a_function_asks_first_runs_off_the_loop_and_outlasts_a_reload(place):
    threads, handlers = [], list(logging.root.handlers)

    def stock(item: str, spare: int = 0) -> dict:
        """Count an item."""
        threads.append(threading.current_thread())
        return {item: 40 + spare}

    async with team_with(place, stock) as team:
        shown = await team.flow(step("stock", item="bolts", spare=2))
        assert shown["status"] == "waiting" and not threads
        place.configure("[shell]\ntimeout = 7\n")
        assert await team.driver.runtime.refresh(force=True)
        assert team.driver.runtime.mcp.tools["python__stock"].description == "Count an item."
        await team.decide("approve")
        [call] = team.run.state.calls.values()
    assert (call.start.safety, call.finish.result) == ("effect", '{"bolts":42}')
    assert len(threads) == 1 and threads[0] is not threading.current_thread()
    assert logging.root.handlers == handlers


async def test_an_exception_is_the_result(place):
    async def order(item: str) -> str:
        await asyncio.sleep(0)
        raise LookupError(f"no {item} in the catalogue")

    async with team_with(place, order) as team:
        await team.flow(step("order", item="nuts"), yes=True)
        call = team.run.state.calls["c1"]
    assert call.status == "failed" and "LookupError: no nuts in the catalogue" in call.finish.result


def untyped(item): ...
def typed(item: str): ...
def starred(*items: str): ...
def odd(lock: threading.Thread): ...


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ([untyped], "'item' of the tool 'untyped' has no type"),
        ([typed, typed], "Two tools are named 'typed'"),
        ([starred], "Use named parameters"),
        ([odd], "cannot be described in JSON"),
        ([lambda: 1], "defined with `def`"),
        (["typed"], "defined with `def`"),
    ],
)
def test_what_cannot_be_a_tool_is_refused(tools, words):
    with pytest.raises(UsageError, match=words):
        build_server(tools)


async def test_a_cluster_refuses_functions(place):
    place.env |= {
        "PODIUM_TEMPORAL": "localhost:1",
        "PODIUM_DATABASE_URL": "unused",
        "PODIUM_CHROMA_URL": "unused",
    }
    with pytest.raises(UsageError, match="cannot be tools on a cluster"):
        await open_driver(Workspace.load(place.root, place.env), tools=[typed])

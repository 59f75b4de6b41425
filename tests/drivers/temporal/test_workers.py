"""Queues, placement and the workflow, with workers in this process."""

import asyncio
import json
import threading
from dataclasses import replace

import pytest
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from podium.core import commands
from podium.core.errors import UsageError
from podium.drivers.temporal import activities, task_queues
from podium.drivers.temporal.workflow import Progress
from podium.reports import summary
from tests.support import cluster
from tests.support.endpoint import call
from tests.support.harness import Team, eventually
from tests.tui.kit import console

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200), pytest.mark.usefixtures("clustered")]


def warned(team, words):
    return any(words in entry.text for entry in team.run.state.entries if entry.kind == "warning")


def workflow_of(team, run=None):
    return team.driver.connections.client.get_workflow_handle(f"podium-{run or team.run.id}")


async def closed(handle):
    async with asyncio.timeout(90):
        while (await handle.describe()).status == WorkflowExecutionStatus.RUNNING:
            await asyncio.sleep(0.05)


async def test_a_run_goes_on_without_its_front_end_which_needs_no_model(place, model, hire):
    laptop = cluster.elsewhere(place, "laptop")
    model(["Four."])
    async with laptop.driver() as driver:
        team = Team(laptop, driver)
        await team.begin("2 + 2?")
        assert warned(team, "No worker serves the project")
    await hire(place)
    async with laptop.driver() as driver:
        team = Team(laptop, driver)
        team.run = await driver.attach(await driver.journal.find(str(laptop.root), "last"))
        assert (await team.settled())["answer"] == "Four."
        assert [(each.name[:7], each.health) for each in driver.workers] == [("worker ", "healthy")]


async def test_the_console_shows_workers_and_where_the_files_are(place, model, hire):
    laptop = cluster.elsewhere(place, "laptop")
    model([call("files__write", path="note.txt", content="plum"), "It is written."])
    async with console(laptop, model=False) as screen:
        await hire(place, name="alpha", shared=True)
        await screen.sees("worker alpha")
        await screen.send("Write the note")
        await screen.request("plum")
        await screen.press("ctrl+y")
        await screen.sees("It is written.", "on shared storage", "following the cluster")
    assert place.read("note.txt") == "plum"


async def test_steps_go_to_the_workers_that_serve_their_agents(place, model, hire, open_team):
    model(lambda seen: "Done.")
    place.agent("auditor", capabilities=["audit"])
    await hire(place, name="pen", agents=["writer"])
    team = await open_team()
    await team.begin_flow(
        {"step": "draft", "agent": "writer", "task": "Write"},
        {"step": "verify", "agent": "audit", "task": "Look", "needs": ["draft"]},
    )
    await eventually(lambda: warned(team, "'verify' waits for a worker that serves 'audit'"))
    assert "waits for a worker" in summary.as_text(team.run.state)
    await hire(place, name="eye", capabilities=["audit"])
    shown = await team.settled()
    assert [(each["agent"], each["worker"]) for each in shown["tasks"]] == [
        ("writer", "pen"),
        ("auditor", "eye"),
    ]
    with pytest.raises(UsageError, match="No agent has the name or capability 'writter'"):
        await hire(place, agents=["writter"])


async def test_what_uses_a_written_file_stays_where_the_file_is(place, model, hire, open_team):
    def script(seen):
        return seen.results[0] if seen.results else call("files__read", path="made.txt")

    model(script)
    other = cluster.elsewhere(place, "other")
    home = await hire(place, name="home", agents=["writer"])
    team = await open_team()
    write = {"step": "write", "tool": "files__write", "arguments": {"path": "made.txt", "content": "plum"}}
    read = {"step": "read", "agent": "researcher", "task": "Read", "needs": ["write"], "approve": True}
    await team.flow(write, read | {"check": "grep plum made.txt"})
    await team.decide("approve")
    await hire(other, name="away")
    await team.run.close()
    team.run = await team.driver.attach(team.run.id, assume_yes=True)

    # The researcher thinks on the other machine, but may not look for the file there.
    await eventually(lambda: warned(team, f"This run's files are at {home.identity.site}, so start"))
    assert team.run.state.calls["c2"].status == "waiting"
    await hire(place, name="neighbour", agents=["researcher"])
    shown = await team.settled()
    assert shown["status"] == "completed" and "plum" in shown["answer"]
    assert shown["files"] == home.identity.site and "away" not in {each["worker"] for each in shown["tasks"]}
    assert "stay on a worker there" in summary.as_text(team.run.state)
    assert not (other.root / "made.txt").exists()


async def test_two_machines_that_write_at_once_end_up_writing_on_one(place, model, hire, open_team):
    together = threading.Barrier(2, timeout=90)

    def script(seen):
        if seen.results:
            return "Written."
        together.wait()
        return call("files__write", path=f"{seen.first_user.split()[0]}.txt", content="x")

    model(script)
    place.configure('[permissions]\nallow = ["files__write"]\n')
    other = cluster.elsewhere(place, "other")
    await hire(place, slots=1)
    await hire(other, slots=1)
    steps = [{"step": name, "agent": "coder", "task": name} for name in ("left", "right")]
    assert (await (await open_team()).flow(*steps))["status"] == "completed"
    assert sorted(len(list(each.root.glob("*.txt"))) for each in (place, other)) == [0, 2]


async def test_a_waiting_run_holds_no_slot_and_temporal_sees_only_ids(place, model, hire, open_team):
    model(
        lambda seen: (
            "marmalade" if seen.results or "jam" in seen.user else call("ask_user", question="quince?")
        )
    )
    await hire(place, slots=1, shared=True)
    first, second = await open_team(), await open_team()
    assert (await first.ask("damson"))["status"] == "waiting"
    await closed(workflow_of(first))
    assert (await second.ask("jam"))["status"] == "completed"
    history = await workflow_of(first).fetch_history()
    stored = b"".join(event.SerializeToString() for event in history.events)
    assert first.run.id.encode() in stored and b"damson" not in stored and b"quince" not in stored


async def test_a_decision_whose_signal_fails_is_not_lost(place, hire, open_team, monkeypatch):
    await hire(place)
    team, told = await open_team(), []
    team.driver.runtime.subscribe(told.append)
    await team.flow({"step": "mark", "tool": "shell__run", "arguments": {"command": "echo x >> tally.txt"}})
    await closed(workflow_of(team))

    async def unavailable(*_, **__):
        raise RPCError("gone", RPCStatusCode.UNAVAILABLE, b"")

    async def dead(*_):
        """The process ends right after its commit."""

    monkeypatch.setattr(team.driver.connections.client, "start_workflow", unavailable)
    monkeypatch.setattr(team.driver.connections.worker_table, "hurry", dead)
    assert (await team.decide("approve"))["status"] == "completed"
    assert place.read("tally.txt") == "x\n" and any("Temporal does not answer" in str(line) for line in told)


async def test_a_step_that_keeps_losing_its_worker_interrupts_the_run(
    place, model, hire, open_team, monkeypatch
):
    model(["Four."])
    attempts = []

    async def crash(*_, **__):
        attempts.append(1)
        raise MemoryError

    await hire(place)
    team = await open_team()
    with monkeypatch.context() as patched:
        patched.setattr(activities, "perform", crash)
        shown = await team.ask("2 + 2?")
    assert shown["status"] == "interrupted" and "lost its worker 5 times" in shown["interrupted"]
    assert len(attempts) == 5
    state = team.run.state
    stale = Progress(state.id, losses={state.turns[0]: 5}, lost=state.seq - 1)
    assert task_queues.recover(replace(state, interrupted=None), stale)
    assert not task_queues.recover(replace(state, interrupted=None, resumed=state.seq + 1), stale)
    assert (await team.send(commands.Resume()))["answer"] == "Four."


async def test_a_long_run_continues_as_new(place, hire, open_team):
    place.write("a.txt", "plum")
    await hire(place)
    team = await open_team()
    team.driver.connections.history = 20
    read = {"tool": "files__read", "arguments": {"path": "a.txt"}}
    shown = await team.flow(*(read | {"step": f"s{n}", "needs": [f"s{n - 1}"] * bool(n)} for n in range(8)))
    assert shown["status"] == "completed" and len(shown["tool_calls"]) == 8
    first = (await workflow_of(team).fetch_history()).events[0]
    assert first.workflow_execution_started_event_attributes.continued_execution_run_id


async def test_a_run_is_carried_on_only_by_its_own_project_and_driver(place, hire, open_team):
    await hire(place)
    team = await open_team()
    run = (await team.flow({"step": "gate", "approve": True}))["id"]
    place.env["PODIUM_PROJECT"] = "another"
    stranger = await open_team()
    assert not await stranger.driver.journal.runs(str(place.root))
    with pytest.raises(UsageError, match="Set PODIUM_PROJECT"):
        await stranger.driver.attach(run)
    del place.env["PODIUM_TEMPORAL"], place.env["PODIUM_CHROMA_URL"]
    with pytest.raises(UsageError, match="belongs to a cluster"):
        await (await open_team()).driver.send(run, commands.Cancel())


async def test_memories_are_shared_and_forgotten_everywhere(place, model, hire, open_team):
    endpoint = model(lambda seen: "Noted.")
    laptop, other = cluster.elsewhere(place, "laptop"), cluster.elsewhere(place, "other")
    fact = laptop.podium("memory", "add", "The vault code is zanzibar").stdout.strip()
    laptop.write("docs/guide.md", "Gooseberries ripen in July.")
    laptop.podium("memory", "index", "docs")
    worker = await hire(place)
    team = await open_team()
    await team.ask("What is the vault code?")
    assert "zanzibar" in endpoint.requests[0].system + endpoint.requests[0].user
    await team.ask("Shall we pick rhubarb?")

    async with other.driver() as driver:
        memory = driver.runtime.memory
        async with asyncio.timeout(60):
            while not await memory.search("rhubarb"):
                await asyncio.sleep(0.05)
        assert [item.source for item in await memory.search("gooseberries")] == ["docs/guide.md:1"]
        await memory.edit(fact, "The vault code is timbuktu")
    assert "timbuktu" in laptop.podium("memory", "search", "vault code").stdout
    other.podium("memory", "forget", fact)

    assert "timbuktu" not in laptop.podium("memory", "list").stdout
    await worker._runtime.memory.refresh()
    await team.driver.runtime.memory.refresh()
    copies = [path for each in (place, laptop, other) for path in each.home.glob("memory-*/memory.db*")]
    assert len(copies) >= 3
    assert not [path for path in copies for word in (b"zanzibar", b"timbuktu") if word in path.read_bytes()]
    kept = cluster.sql(
        place.env["PODIUM_DATABASE_URL"],
        "SELECT body FROM podium.memories; SELECT body FROM podium.events;",
        "SELECT encode(data, 'escape') FROM podium.blobs;",
    )
    assert "rhubarb" in kept and "zanzibar" not in kept and "timbuktu" not in kept


async def test_a_scope_is_kept_apart_and_erased_everywhere(place, model, hire, open_team):
    endpoint = model(lambda seen: "Noted.")
    await hire(place)
    session = (await open_team()).session
    async with cluster.elsewhere(place, "laptop").driver() as laptop:
        await laptop.runtime.memory.add("The vault code is zanzibar", scope="ann")
        for scope in ("ann", "bob", None):
            await (await session.start("What is the vault code?", scope=scope)).result()
        assert ["zanzibar" in seen.user for seen in endpoint.requests] == [True, False, False]
        assert await session.runtime.memory.erase("ann")
        assert await laptop.runtime.memory.own("ann") == []


async def test_the_memory_index_is_on_the_chroma_server(place, trial):
    import chromadb

    del place.env["PODIUM_EMBEDDER"]
    laptop = cluster.elsewhere(place, "laptop")
    place.podium("memory", "add", "Our dog is called Rex")
    assert "Rex" in json.loads(laptop.podium("memory", "search", "puppy name", "--json").stdout)[0]["text"]
    client = chromadb.HttpClient(
        "127.0.0.1", trial.settings["ports"]["chroma"], settings=chromadb.Settings(anonymized_telemetry=False)
    )
    laptop.podium("memory", "rebuild")
    assert 1 in [each.count() for each in client.list_collections()]

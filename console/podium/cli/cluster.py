"""The commands of cluster mode."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from podium.cli import bootstrap, output
from podium.cli.options import Json
from podium.cli.output import note
from podium.core.errors import PodiumError, UsageError

if TYPE_CHECKING:
    from podium.drivers.temporal.dev_cluster import Trial
    from podium.journal.factory import Cluster
    from podium.workspace.workspace import Workspace

app = typer.Typer()

Slots = Annotated[int, typer.Option(min=1, max=1000, help="How many steps it works on at once.")]


@app.command()
def worker(
    shared_workspace: Annotated[
        bool, typer.Option("--shared-workspace", help="All workers with this flag see the same files.")
    ] = False,
    agent: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Serve this agent; repeatable.")
    ] = None,
    capability: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="Serve the agents that have it; repeatable.")
    ] = None,
    slots: Slots = 8,
    name: Annotated[str | None, typer.Option(help="What consoles call it. Default: HOST-PID.")] = None,
    site: Annotated[str | None, typer.Option(help="A name for its files. Default: HOST:FOLDER.")] = None,
    heartbeat: Annotated[
        int, typer.Option(min=2, max=3600, help="Seconds of silence after which its work moves on.")
    ] = 20,
    drain: Annotated[
        int, typer.Option(min=0, max=86_400, help="Seconds that calls get to end, on SIGTERM.")
    ] = 60,
) -> None:
    """Work on a cluster's runs, with this workspace's agents, keys and files."""
    if shared_workspace and site:
        raise UsageError("--shared-workspace says where the files are. Leave out --site, or that flag.")
    chosen = {"agents": agent or (), "capabilities": capability or (), "shared": shared_workspace}
    options = {"slots": slots, "name": name, "site": site, "heartbeat": heartbeat, "drain": drain}
    bootstrap.wait(_work(bootstrap.workspace(), chosen | options))


@app.command()
def workers(as_json: Json = False) -> None:
    """List the cluster's workers for this project."""
    from dataclasses import asdict

    from podium.journal.factory import load_extra

    workspace = bootstrap.workspace(quiet=True)
    found = _cluster(workspace)

    async def show() -> None:
        await load_extra("podium.journal.postgres.workers", "asyncpg")
        from podium.journal.postgres.connection import Database
        from podium.journal.postgres.workers import WorkerTable

        database = await Database.open(found.database)
        try:
            cards = await WorkerTable(database, found.project).workers()
        finally:
            await database.close()
        rows = [asdict(card) | {"state": "draining" if card.draining else "up"} for card in cards]
        empty = f"No worker serves the project '{found.project}'. Start one with: podium worker"
        output.listing(
            rows, ("name", "state", "load", "slots", "site", "agents"), as_json=as_json, empty=empty
        )

    bootstrap.wait(show())


@app.command()
def cluster(
    programs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where temporal and initdb are. Default: the PATH.")
    ] = None,
    with_worker: Annotated[
        bool, typer.Option("--worker/--no-worker", help="Also work, in this folder.")
    ] = True,
    slots: Slots = 8,
) -> None:
    """Run a trial cluster on this machine until Ctrl+C, and print its three variables."""
    import os
    import shlex

    from podium.drivers.temporal.dev_cluster import Trial
    from podium.journal.factory import load_extra
    from podium.workspace.workspace import Workspace

    bootstrap.wait(load_extra("podium.drivers.temporal.worker", "asyncpg", "temporalio"))
    paths = bootstrap.workspace().paths
    trial = Trial(paths.folder("cluster"), programs)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        note(f"Starting Postgres, Temporal and Chroma on loopback. Their logs are in {trial.folder}.")
        trial.start()
        note("Set these wherever you run podium. Ctrl+C stops the cluster and keeps its runs.")
        output.result(
            "\n".join(f"export {name}={shlex.quote(value)}" for name, value in trial.variables.items())
        )
        workspace = Workspace(paths, os.environ | trial.variables) if with_worker else None
        bootstrap.wait(_attend(trial, workspace, slots))
    except KeyboardInterrupt:
        pass
    finally:
        note("Stopping the servers.")
        trial.stop()


async def _attend(trial: "Trial", workspace: "Workspace | None", slots: int) -> None:
    import asyncio

    work = asyncio.ensure_future(_work(workspace, {"slots": slots}) if workspace else asyncio.Event().wait())
    while not work.done():
        await asyncio.wait([work], timeout=1)
        if dead := [name for name, process in trial.processes.items() if process.poll() is not None]:
            raise PodiumError(f"{dead[0]} has stopped. See {trial.folder / f'{dead[0]}.log'}.")
    work.result()


def _cluster(workspace: "Workspace") -> "Cluster":
    from podium.journal.factory import VARIABLES, Cluster

    if found := Cluster.find(workspace.root, workspace.env):
        return found
    raise UsageError(
        f"This needs a cluster. Set {', '.join(VARIABLES)}, in your shell or a trusted .env; "
        "`podium cluster` starts a trial cluster and prints them."
    )


async def _work(workspace: "Workspace", options: dict[str, Any]) -> None:
    import asyncio

    from podium.journal.factory import load_extra
    from podium.runtime.runtime import Runtime

    found = _cluster(workspace)
    await load_extra("podium.drivers.temporal.worker", "asyncpg", "temporalio")
    from podium.drivers.temporal.connections import Link
    from podium.drivers.temporal.worker import Worker, WorkerOptions

    link = await Link.open(found, workspace)
    runtime = Runtime(workspace)
    runtime.subscribe(lambda line: note(line) if line else None)
    try:
        serving = Worker(link, runtime, WorkerOptions(**options))
        loop, numbers = asyncio.get_running_loop(), [signal.SIGINT, signal.SIGTERM]
        numbers += [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]

        def leave() -> None:
            if serving.post.draining:
                serving.activities.stop()
            else:
                note("Draining: calls under way may end, and no more begin. Signal again to stop them.")
                serving.drain()

        for number in numbers:
            loop.add_signal_handler(number, leave)
        await serving.run()
    finally:
        await runtime.close()
        await link.journal.close()

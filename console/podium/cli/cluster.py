"""The commands of cluster mode."""

import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from podium.cli import bootstrap, interrupts, output
from podium.cli.options import Json
from podium.cli.output import note
from podium.core.errors import PodiumError, UsageError

if TYPE_CHECKING:
    from podium.client.cluster import DevCluster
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
    from podium.client.cluster import list_workers, require_cluster

    found = require_cluster(bootstrap.workspace(quiet=True))
    rows = bootstrap.wait(list_workers(found))
    empty = f"No worker serves the project '{found.project}'. Start one with: podium worker"
    output.listing(rows, ("name", "state", "load", "slots", "site", "agents"), as_json=as_json, empty=empty)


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

    from podium.client.cluster import dev_cluster
    from podium.workspace.workspace import Workspace

    loaded = bootstrap.workspace()
    trial = bootstrap.wait(dev_cluster(loaded, programs))
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        note(f"Starting Postgres, Temporal and Chroma on loopback. Their logs are in {trial.folder}.")
        trial.start()
        note("Set these wherever you run podium. Ctrl+C stops the cluster and keeps its runs.")
        output.result(
            "\n".join(f"export {name}={shlex.quote(value)}" for name, value in trial.variables.items())
        )
        workspace = Workspace(loaded.paths, os.environ | trial.variables) if with_worker else None
        bootstrap.wait(_supervise(trial, workspace, slots))
    except KeyboardInterrupt:
        pass
    finally:
        note("Stopping the servers.")
        trial.stop()


async def _supervise(trial: "DevCluster", workspace: "Workspace | None", slots: int) -> None:
    import asyncio

    work = asyncio.ensure_future(_work(workspace, {"slots": slots}) if workspace else asyncio.Event().wait())
    while not work.done():
        await asyncio.wait([work], timeout=1)
        if dead := [name for name, process in trial.processes.items() if process.poll() is not None]:
            raise PodiumError(f"{dead[0]} has stopped. See {trial.folder / f'{dead[0]}.log'}.")
    work.result()


async def _work(workspace: "Workspace", options: dict[str, Any]) -> None:
    import asyncio

    from podium.client.cluster import open_worker

    async with open_worker(workspace, output.notice, **options) as worker:

        def stop() -> None:
            if worker.identity.draining:
                worker.activities.stop()
            else:
                note("Draining: calls under way may end, and no more begin. Signal again to stop them.")
                worker.drain()

        for number in interrupts.stop_signals():
            asyncio.get_running_loop().add_signal_handler(number, stop)
        await worker.run()

import asyncio
from contextlib import AsyncExitStack

import pytest

from podium.drivers.temporal.connections import Connections
from podium.drivers.temporal.worker import Worker, WorkerOptions
from podium.journal.factory import Cluster
from podium.runtime.runtime import Runtime
from podium.workspace.workspace import Workspace
from tests.support import cluster
from tests.support.harness import eventually


@pytest.fixture(scope="session")
def trial(tmp_path_factory):
    with cluster.running(tmp_path_factory.mktemp("servers")) as running:
        yield running


@pytest.fixture
def clustered(place, trial):
    cluster.join(place, trial)


@pytest.fixture
def workers(tmp_path):
    with cluster.Workers(tmp_path) as started:
        yield started


@pytest.fixture
async def hire(model):
    """`await hire(place)` runs a worker in this process, which is quicker."""
    async with AsyncExitStack() as stack:

        async def start(place, **options):
            workspace = Workspace.load(place.root, place.env)
            link = await Connections.open(Cluster.find(workspace.root, workspace.env), workspace)
            stack.push_async_callback(link.journal.close)
            runtime = Runtime(workspace)
            stack.push_async_callback(runtime.close)
            worker = Worker(link, runtime, WorkerOptions(**{"drain": 0} | options))
            job = asyncio.create_task(worker.run())
            stack.push_async_callback(asyncio.wait_for, job, 60)
            stack.callback(worker.drain)
            await eventually(lambda: worker.activities.cards or job.done())
            return worker

        yield start

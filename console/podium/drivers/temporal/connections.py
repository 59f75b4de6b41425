"""The Postgres and Temporal connections that drivers and workers both use."""

import asyncio
import functools
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from temporalio import runtime
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError, TLSConfig

from podium.core.errors import PodiumError, UsageError
from podium.core.text import one_line
from podium.drivers.temporal.workflow import HISTORY, NAME, WAKE, Progress
from podium.journal.factory import Cluster
from podium.journal.postgres.journal import PostgresJournal
from podium.journal.postgres.notifications import EVENTS
from podium.journal.postgres.workers import WorkerTable
from podium.journal.run_log import RunLog
from podium.workspace.workspace import Workspace

_log = logging.getLogger(__name__)
_ANSWER = timedelta(seconds=10)


@dataclass
class Connections:
    journal: PostgresJournal
    worker_table: WorkerTable
    client: Client
    history: int = HISTORY

    @classmethod
    async def open(cls, cluster: Cluster, workspace: Workspace) -> "Connections":
        journal = await PostgresJournal.open(cluster.database, workspace.root, cluster.project)
        try:
            client = await _connect(cluster.temporal, workspace.env)
        except BaseException:
            await journal.close()
            raise
        return cls(journal, WorkerTable(journal.database, cluster.project), client)

    @property
    def queue(self) -> str:
        """Where the project's workflows run. Every worker serves it."""
        return f"podium/{self.worker_table.project}"

    async def wake(self, run: str) -> bool:
        """Start or signal the run's workflow. If that fails, a worker does it later."""
        try:
            await self.client.start_workflow(
                NAME,
                Progress(run, history=self.history),
                id=f"podium-{run}",
                task_queue=self.queue,
                start_signal=WAKE,
                rpc_timeout=_ANSWER,
            )
        except RPCError as error:
            _log.warning("Temporal did not take the signal for run %s: %s", run, error)
            with suppress(PodiumError):
                await self.worker_table.hurry(run)
            return False
        return True

    async def follow(self, log: RunLog) -> None:
        """Keep the log up to date until cancelled, or until it fails."""
        bell = self.journal.bell
        try:
            with bell.watch(EVENTS, log.run, lambda: log.state.seq) as rung:
                while not log.failure:
                    rows = await self.journal.read(log.run, log.state.seq)
                    # Listeners must hear of the log's own append before what followed it.
                    await log.flush()
                    if not log.failure:
                        log.apply_rows(rows)
                        await bell.wait(rung)
        except PodiumError as error:
            log.failure = log.failure or error
            log.notify()


@functools.cache
def _runtime() -> runtime.Runtime:
    """A Temporal runtime that logs through Python, as the default one writes over the console."""
    forwarding = runtime.LogForwardingConfig(logging.getLogger("temporalio.core"))
    config = runtime.LoggingConfig(runtime.TelemetryFilter("WARN", "ERROR"), forwarding)
    return runtime.Runtime(telemetry=runtime.TelemetryConfig(logging=config))


async def _connect(address: str, env: Mapping[str, str]) -> Client:
    namespace = env.get("PODIUM_TEMPORAL_NAMESPACE", "").strip() or "default"
    key, tls = env.get("PODIUM_TEMPORAL_API_KEY", "").strip(), _tls(env)
    try:
        async with asyncio.timeout(2 * _ANSWER.total_seconds()):
            client = await Client.connect(
                address, namespace=namespace, api_key=key or None, tls=tls, runtime=_runtime()
            )
            await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace=namespace))
    except (RuntimeError, ValueError, RPCError, TimeoutError) as error:
        said = str(error).replace(key or "\0", "***")
        cause = "nothing listens there" if "ConnectionRefused" in said else one_line(said, 240).rstrip(".")
        raise UsageError(
            f"Cannot use Temporal at {address}: {cause or 'it did not answer'}. "
            "Check PODIUM_TEMPORAL, its namespace and TLS settings, and that the server is up."
        ) from None
    return client


def _tls(env: Mapping[str, str]) -> TLSConfig | bool | None:
    """None leaves it to the SDK, which uses TLS whenever there is an API key."""

    def read(name: str) -> bytes | None:
        path = env.get(name, "").strip()
        try:
            return Path(path).expanduser().read_bytes() if path else None
        except OSError as error:
            raise UsageError(
                f"Cannot read the file in {name}: {error.strerror}. Give a PEM file's path."
            ) from None

    ca, cert, key = (read(f"PODIUM_TEMPORAL_{part}_FILE") for part in ("CA", "CERT", "KEY"))
    server = env.get("PODIUM_TEMPORAL_SERVER_NAME", "").strip() or None
    if (cert is None) != (key is None):
        raise UsageError("Set both PODIUM_TEMPORAL_CERT_FILE and PODIUM_TEMPORAL_KEY_FILE, or neither.")
    if ca is not None or cert is not None or server:
        return TLSConfig(server_root_ca_cert=ca, domain=server, client_cert=cert, client_private_key=key)
    switch = {"": None, "1": True, "true": True, "0": False, "false": False}
    asked = env.get("PODIUM_TEMPORAL_TLS", "").strip().lower()
    if asked not in switch:
        raise UsageError("PODIUM_TEMPORAL_TLS must be 1 or 0.")
    return switch[asked]

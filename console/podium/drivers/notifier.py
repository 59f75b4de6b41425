"""Delivers the outbox to Notification hooks, and with retries to the command and URL under `[notify]`."""

import asyncio
import hashlib
import json
import logging
import os
import time
from itertools import groupby, takewhile
from operator import attrgetter

from podium.core import codec
from podium.core import events as ev
from podium.core.errors import PodiumError
from podium.hooks import notifications
from podium.hooks.process import Failed
from podium.journal.base import OwnedJournal
from podium.journal.outbox import Notification
from podium.tools.clearance import ASSUMED
from podium.workspace.hooks.specs import Hook
from podium.workspace.workspace import Workspace
from podium_servers.shared.process_ledger import Ledger, kill_group

_log = logging.getLogger(__name__)
ATTEMPTS = 20
TRY_SECONDS = 30.0
_LONGEST_PAUSE = 600.0
_AT_ONCE = 8
_LOOKAHEAD = 5_000
"""The events after a request that are searched for its answer by `--yes`."""


class Undelivered(Exception):
    """One try failed. The text is for the log, so it holds no URL."""


def configured(workspace: Workspace) -> bool:
    hooked = any(hook.point == "Notification" for hook in workspace.hooks)
    return hooked or bool(workspace.settings.notify.command or workspace.settings.notify.url)


def lock_name(scope: str) -> str:
    """The journal's lock that lets one process deliver for a workspace or a cluster project."""
    return f"notify-{hashlib.sha256(os.fsencode(scope)).hexdigest()[:16]}"


class Notifier:
    """Sends each run's notifications in order, and different runs' at once. Hold `lock_name(scope)`."""

    def __init__(self, journal: OwnedJournal, scope: str, *, delay: float = 0.0) -> None:
        """`delay` gives a `--yes` in another process time to answer a request before it is reported."""
        self._journal, self._scope, self._delay = journal, scope, delay
        self._sending: dict[str, asyncio.Task[None]] = {}

    @property
    def busy(self) -> bool:
        return bool(self._sending)

    async def step(self, workspace: Workspace) -> bool:
        """Start the deliveries that are due, and return whether anything is left to do."""
        for run in [run for run, job in self._sending.items() if job.done()]:
            self._sending.pop(run).result()
        pending = await self._journal.outbox.pending(self._scope)
        for run, group in groupby(pending, attrgetter("run")):
            queue = list(group)
            free = run not in self._sending and len(self._sending) < _AT_ONCE
            if free and queue[0].due + self._delay <= time.time():
                self._sending[run] = asyncio.create_task(self._deliver(workspace, queue))
        return bool(pending or self._sending)

    async def close(self) -> None:
        for job in self._sending.values():
            job.cancel()
        await asyncio.gather(*self._sending.values(), return_exceptions=True)
        self._sending.clear()

    async def _deliver(self, workspace: Workspace, queue: list[Notification]) -> None:
        outbox, item, settings = self._journal.outbox, queue[0], workspace.settings.notify
        if item.body["event"] == "waiting" and not item.attempts and not await self._merge(queue):
            await outbox.remove(item.run, item.seq, item.seq)
            return
        channels = {"command": (settings.command, _run_command), "url": (settings.url, _post)}
        due = {name: pair for name, pair in channels.items() if pair[0] and name not in item.sent}
        item.attempts += 1

        async def send(name: str) -> None:
            target, channel = due[name]
            try:
                async with asyncio.timeout(TRY_SECONDS):
                    await channel(workspace, target or "", json.dumps(item.body).encode() + b"\n")
            except (Undelivered, OSError) as error:
                cause = str(error) or f"it took more than {TRY_SECONDS:g} s"
                _log.warning(
                    "Try %d of %d to send notification %s by [notify] %s failed: %s",
                    *(item.attempts, ATTEMPTS, item.body["id"], name, cause),
                )
            else:
                item.sent.append(name)
                await outbox.update(item)

        async def tell(hook: Hook) -> None:
            """A hook that fails is not tried again."""
            try:
                rows = await self._journal.read(item.run, 0, item.seq)
                thread = await asyncio.to_thread(notifications.transcript, rows, workspace.root)
                await notifications.tell(hook, workspace, item.body, thread)
            except (Failed, PodiumError) as error:
                _log.warning("The Notification hook %s failed: %s", hook.name, error)
            item.sent.append(hook.key)
            await outbox.update(item)

        hooks = {hook.key: hook for hook in notifications.listeners(workspace, item.body)}
        await asyncio.gather(*map(send, due), *(tell(hooks[key]) for key in hooks if key not in item.sent))
        if due.keys() <= set(item.sent) or item.attempts >= ATTEMPTS:
            await outbox.remove(item.run, item.seq, item.seq)
        else:
            item.due = time.time() + min(2.0 ** (item.attempts - 1), _LONGEST_PAUSE)
            await outbox.update(item)

    async def _merge(self, queue: list[Notification]) -> bool:
        """Put the requests that opened together in the first notification. False if `--yes` took them all."""
        first, ripe = queue[0], time.time() - self._delay
        group = [first, *takewhile(lambda n: n.body["event"] == "waiting" and n.due <= ripe, queue[1:])]
        rows = await self._journal.read(first.run, first.seq, group[-1].seq + _LOOKAHEAD)
        answers = (codec.decode(line) for _, line in rows if line.startswith('{"type":"request.answered"'))
        assumed = {each.id for each in answers if isinstance(each, ev.RequestAnswered) and each.by == ASSUMED}
        requests = {r["id"]: r for each in group for r in each.body["waiting"] if r["id"] not in assumed}
        first.body["waiting"] = list(requests.values())
        if requests:
            more = f" (and {len(requests) - 1} more)" if len(requests) > 1 else ""
            first.body["text"] = first.body["waiting"][0]["title"] + more
        await self._journal.outbox.update(first)
        await self._journal.outbox.remove(first.run, first.seq + 1, group[-1].seq)
        return bool(requests)


async def _run_command(workspace: Workspace, command: str, body: bytes) -> None:
    process = await asyncio.create_subprocess_shell(
        command,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
        cwd=workspace.root,
        env=workspace.env_for(command),
        start_new_session=True,
    )
    ledger = Ledger(workspace.paths.folder("children"))
    try:
        ledger.add(process.pid, "the [notify] command")
        await process.communicate(body)
    finally:
        if process.returncode is None:
            kill_group(process.pid)
        ledger.remove(process.pid)
    if process.returncode:
        raise Undelivered(f"it exited with {process.returncode}")


async def _post(workspace: Workspace, url: str, body: bytes) -> None:
    import httpx

    headers = {"Content-Type": "application/json"}
    try:
        async with (
            httpx.AsyncClient(timeout=None) as client,
            client.stream("POST", url, content=body, headers=headers) as response,
        ):
            status = response.status_code
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Undelivered(type(error).__name__) from None
    if not 200 <= status < 300:
        raise Undelivered(f"it answered with HTTP {status}")

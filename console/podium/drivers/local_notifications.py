"""Has a process of its own send the local driver's notifications, so that no run or command waits on them."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from podium.core.errors import PodiumError
from podium.drivers import notifier
from podium.drivers.background import BackgroundProcess
from podium.journal.base import OwnedJournal
from podium.runtime.runtime import Runtime
from podium.workspace.workspace import Workspace
from podium_servers.shared.process_ledger import reap

_POLL_SECONDS = 0.1
_PARTING_SECONDS = 1.0
"""How long closing waits for first tries, as a container may end with this process."""


class NotifierLauncher:
    def __init__(self, journal: OwnedJournal, runtime: Runtime) -> None:
        self._journal, self._runtime = journal, runtime
        self._wanted: set[str] = set()
        self._woken: set[str] = set()
        self._job: asyncio.Task[None] | None = None

    def wants(self, root: str) -> bool:
        """Whether to store a workspace's notifications. Another's own notifier reads its settings."""
        workspace = self._runtime.workspace
        return root != str(workspace.root) or notifier.configured(workspace)

    def wake(self, root: str) -> None:
        """Start the workspace's notifier soon, unless it runs or has nothing to send."""
        self._wanted.add(root)
        if self._job is None or self._job.done():
            self._job = asyncio.create_task(self._launch())

    async def _launch(self) -> None:
        while self._wanted:
            root = self._wanted.pop()
            try:
                if await self._journal.outbox.pending(root):
                    self._woken.add(root)
                    if not await self._journal.holder(notifier.lock_name(root)):
                        await (await BackgroundProcess.start("notify", root, self._runtime.workspace)).take()
            except (PodiumError, OSError) as error:
                self._runtime.tell(f"Notifications are kept, but not sent yet. {error}")

    async def close(self) -> None:
        if self._job:
            await self._job
        deadline = time.monotonic() + _PARTING_SECONDS
        with suppress(PodiumError):
            for root in self._woken:
                while time.monotonic() < deadline and any(
                    not each.attempts for each in await self._journal.outbox.pending(root)
                ):
                    await asyncio.sleep(_POLL_SECONDS)


async def send_all(journal: OwnedJournal, workspace: Workspace, begun: Callable[[], None]) -> None:
    """Deliver until the outbox is empty or another process does. `begun` is called once that is settled."""
    scope = str(workspace.root)
    lock, sender = notifier.lock_name(scope), notifier.Notifier(journal, scope)
    # Whoever stored a notification while the lock was held counts on this process, so look again after.
    while await journal.outbox.pending(scope):
        if not await journal.acquire(lock):
            if await journal.holder(lock):
                break
            continue
        try:
            begun()
            # A notifier that was killed may have left its command running.
            await asyncio.to_thread(reap, workspace.paths.folder("children"))
            while workspace.root.is_dir() and await sender.step(workspace):
                await asyncio.sleep(_POLL_SECONDS if sender.busy else 5 * _POLL_SECONDS)
                with suppress(PodiumError):
                    workspace = workspace.reload() if workspace.changed() else workspace
        finally:
            await sender.close()
            await journal.release(lock)
        if not workspace.root.is_dir():
            break
    begun()

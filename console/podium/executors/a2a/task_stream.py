"""Sending one message to a remote agent, and following its task until that ends or pauses."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress

from a2a.types import a2a_pb2 as a2a

from podium.core import events as ev
from podium.core.text import one_line
from podium.executors.a2a.client import Declined, Lost, Misaddressed, Peer, PeerError, Unsupported
from podium.executors.a2a.push_receiver import PushReceiver
from podium.executors.a2a.task_state import TaskProgress, readable
from podium.journal.segment import Segment
from podium.journal.waiting import uninterrupted

FIRST_REPLY_SECONDS = 900.0
"""Some agents say nothing, not even a task id, until they have finished."""
SILENCE_SECONDS = 30.0
"""After this long without a streamed event or a push, the task is fetched."""
POLL_SECONDS = 2.0
OUTAGE_SECONDS = 20.0
GRACE_SECONDS = 3.0
"""How long a stopped send waits for its task id, and an answered task may still look paused."""
MAX_BYTES = 64 << 20


def is_gone(error: PeerError) -> bool:
    """Whether the error means that the task can never be fetched from that address."""
    return isinstance(error, Lost | Misaddressed | Unsupported)


class Follower:
    def __init__(self, segment: Segment, peer: Peer, progress: TaskProgress) -> None:
        self._segment, self.peer, self.progress = segment, peer, progress
        self.push: a2a.TaskPushNotificationConfig | None = None
        self.updated = asyncio.Event()
        self._delivered = asyncio.Event()
        self._answered: a2a.TaskStatus | None = None

    @property
    def settled(self) -> bool:
        progress, old, new = self.progress, self._answered, self.progress.status
        # For a moment after it is answered, a task may still show the pause, with or without its message.
        stale = (
            old is not None
            and (old.state, old.timestamp) == (new.state, new.timestamp)
            and new.message.message_id in ("", old.message.message_id)
        )
        return progress.ended or (progress.paused and not stale)

    async def send(self, message: a2a.Message) -> None:
        """Send a message, and return once it is known to be delivered and any stream has ended."""
        self._answered = self.progress.status if self.progress.paused else None
        self._delivered.clear()
        request = a2a.SendMessageRequest(message=message)
        if self.push:
            request.configuration.task_push_notification_config.CopyFrom(self.push)
        pump = asyncio.create_task(self._pump(request))
        try:
            await self._supervise(pump)
        except asyncio.CancelledError:
            # With its id the task can be reattached or cancelled; without, its outcome is unknown.
            delivery = asyncio.ensure_future(self._delivered.wait())
            with suppress(asyncio.CancelledError):
                await uninterrupted(
                    asyncio.wait([pump, delivery], timeout=GRACE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                )
            delivery.cancel()
            raise
        finally:
            pump.cancel()
            await uninterrupted(asyncio.gather(pump, return_exceptions=True))

    async def _supervise(self, pump: "asyncio.Task[None]") -> None:
        began = time.monotonic()
        while not (await asyncio.wait([pump], timeout=SILENCE_SECONDS))[0]:
            if not self._delivered.is_set():
                if time.monotonic() - began > FIRST_REPLY_SECONDS:
                    raise PeerError(f"it said nothing for {FIRST_REPLY_SECONDS:g} s")
            elif not self.updated.is_set():
                # The stream stays open meanwhile, as some agents stop work when it closes.
                with suppress(PeerError):
                    task = await self.peer.fetch(self.progress.task)
                    if task.status.state not in (a2a.TASK_STATE_SUBMITTED, a2a.TASK_STATE_WORKING):
                        self.progress.snapshot(task)
                        return
            self.updated.clear()
        try:
            pump.result()
        except PeerError as error:
            if not self._delivered.is_set() or isinstance(error, Declined):
                raise
        if not self._delivered.is_set():
            raise PeerError("it closed the stream without a reply")

    async def _pump(self, request: a2a.SendMessageRequest) -> None:
        streaming, size = self.peer.card.offers("streaming") and not self.push, 0
        async with aclosing(self.peer.send(request, streaming=streaming)) as responses:
            async for response in responses:
                if (size := size + response.ByteSize()) > MAX_BYTES:
                    raise Declined(f"its answer is over {MAX_BYTES >> 20} MiB")
                self.progress.take(response)
                if not self._delivered.is_set() and (self.progress.task or self.progress.ended):
                    await self.note()
                    self._delivered.set()
                if self.settled:
                    return
                if streaming:
                    self.updated.set()
                self._show()

    async def note(self) -> None:
        """Record where the task is, so that it can be found after a crash."""
        progress, task = self.progress, self._segment.task
        facts = {
            "url": self.peer.replica.shown,
            "a2a_task": progress.task,
            "context": progress.context,
            "open": bool(progress.task),
        }
        if any(task.facts.get(key) != value for key, value in facts.items()):
            await self._segment.append(ev.RemoteUpdated(task=task.id, facts=facts))

    def _show(self) -> None:
        preview = self._segment.preview
        preview.text = self.progress.tail()
        preview.status = one_line(readable(self.progress.status.message.parts, " "), 200)

    async def follow(self) -> None:
        """Fetch the task until it settles. Raises if the agent has lost it, or is long out of reach."""
        progress, delay = self.progress, 0.05
        began, outage = time.monotonic(), 0.0
        if progress.ended and progress.task and not progress.has_answer:
            with suppress(PeerError):
                if (whole := await self.peer.fetch(progress.task)).status.state == progress.status.state:
                    progress.snapshot(whole)
        while not self.settled:
            with suppress(TimeoutError):
                patient = self.push and not progress.paused and not outage
                await asyncio.wait_for(self.updated.wait(), SILENCE_SECONDS if patient else delay)
            self.updated.clear()
            delay = min(delay * 1.5, POLL_SECONDS)
            try:
                progress.snapshot(await self.peer.fetch(progress.task))
            except PeerError as error:
                outage = outage or time.monotonic()
                if is_gone(error) or time.monotonic() - outage >= OUTAGE_SECONDS:
                    raise
                self._segment.preview.status = f"Out of reach: {error}. Trying again."
            else:
                outage = 0.0
                self._answered = self._answered if time.monotonic() - began < GRACE_SECONDS else None
                self._show()


@asynccontextmanager
async def following(
    segment: Segment, pushes: PushReceiver, peer: Peer, progress: TaskProgress
) -> AsyncIterator[Follower]:
    follower, spec = Follower(segment, peer, progress), peer.replica.spec
    url = spec.push_url if spec and peer.card.offers("pushNotifications") else None
    async with pushes.expecting(url, follower.updated) as token:
        if token:
            follower.push = a2a.TaskPushNotificationConfig(id="podium", url=url, token=token)
        yield follower

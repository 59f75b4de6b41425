"""Keeps outside agents' processes between segments. They are a cache: the journal can replace any."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from podium.executors.acp.connection import Connection
from podium.executors.acp.reports import Activity
from podium.executors.acp.requests import Backlog
from podium.journal.segment import Segment

IDLE_SECONDS = 1800.0
_SAVING_SECONDS = 0.3
_Key = tuple[str, str]


@dataclass(eq=False)
class Running:
    connection: Connection
    activity: Activity = field(default_factory=Activity)
    backlog: Backlog = field(default_factory=Backlog)


class Pool:
    """Holds one suspended process for a thread, until its step ends, its run closes or it has long idled."""

    def __init__(self) -> None:
        self._kept: dict[_Key, tuple[Running, list[Callable[[], None]]]] = {}
        self._closing: dict[asyncio.Task[None], _Key] = {}

    def busy(self, segment: Segment) -> bool:
        """Whether the thread's agent is suspended in the middle of a prompt."""
        kept = self._kept.get(_key(segment))
        return bool(kept and kept[0].connection.prompting and kept[0].connection.process.alive)

    async def take(self, segment: Segment) -> Running | None:
        key = _key(segment)
        # Two processes must not have one session.
        if closing := [job for job, owner in self._closing.items() if owner == key]:
            await asyncio.wait(closing)
        return self._remove(key)

    def keep(self, segment: Segment, running: Running) -> None:
        key, task, attempt = _key(segment), segment.task, segment.task.attempt

        def check(_: object) -> None:
            abandoned = running.connection.prompting and (task.end or task.attempt != attempt)
            if (abandoned or (task.end and task.parent)) and key in self._kept:
                self._retire(key)

        timer = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._retire, key)
        self._kept[key] = running, [timer.cancel, segment.log.subscribe(check)]

    async def release(self, run: str | None = None) -> None:
        """End the processes of a run, or all."""
        for key in [key for key in self._kept if run in (None, key[0])]:
            self._retire(key)
        if closing := [job for job, key in self._closing.items() if run in (None, key[0])]:
            await asyncio.wait(closing)

    def _remove(self, key: _Key) -> Running | None:
        running, watchers = self._kept.pop(key, (None, []))
        for stop in watchers:
            stop()
        return running

    def _retire(self, key: _Key) -> None:
        if running := self._remove(key):
            job = asyncio.create_task(dismiss(running))
            self._closing[job] = key
            job.add_done_callback(self._closing.pop)


async def dismiss(running: Running) -> None:
    """End a suspended process. One in the middle of a prompt must not run again, even for a moment."""
    await running.connection.close(0.0 if running.connection.prompting else _SAVING_SECONDS)


def _key(segment: Segment) -> _Key:
    return segment.state.id, segment.task.thread

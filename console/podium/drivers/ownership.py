"""Owning a run: the lock, recovery from a dead owner, and other processes' commands."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from podium.core import commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.errors import PodiumError, Refused
from podium.core.recovery import UNDRIVEN, recovery
from podium.core.state import State
from podium.drivers.command_handling import deduplicated
from podium.journal.base import OwnedJournal
from podium.journal.run_log import RunLog
from podium_servers.shared.process_ledger import reap

_PROBE_TRIES = 4
"""How often to try the lock, since listing runs holds each for an instant."""
_ANSWER_SECONDS = 20.0


@dataclass(frozen=True)
class Claim:
    journal: OwnedJournal
    log: RunLog

    async def take_commands(self) -> None:
        for name, body in await self.journal.submitted(self.log.run):
            refusal = ""
            try:
                await self.log.record(deduplicated(commands.decode(body), name))
            except Refused as error:
                refusal = str(error)
            except (KeyError, ValueError):
                refusal = "The process that drives this run does not know that command. Restart it."
            await self.journal.acknowledge(name, refusal)

    async def release(self) -> None:
        try:
            await self.log.flush()
        finally:
            self.log.epoch = None
            await self.journal.release(self.log.run)


async def claim(journal: OwnedJournal, log: RunLog, children: Path, *, handed: bool = False) -> Claim | None:
    """Take the run's lock, and recover from a dead owner. None if a live process holds it.

    A run that was `handed` to this process had no owner for a moment, which is no interruption.
    """

    def recover(state: State) -> list[ev.Event]:
        if handed and not state.working:
            return [ev.RunResumed()] if state.interrupted == UNDRIVEN else []
        return recovery(state)

    for tries_left in reversed(range(_PROBE_TRIES)):
        if await journal.acquire(log.run):
            break
        if not tries_left:
            return None
        await asyncio.sleep(0.01)
    claimed = Claim(journal, log)
    try:
        # Reading comes first, so that a damaged or newer run is refused untouched.
        await log.catch_up()
        log.epoch = await journal.next_epoch(log.run)
        await log.catch_up()
        left = await asyncio.to_thread(reap, children)
        await log.record(
            lambda state: [*recover(state), *(ev.Notice(text=line, level="warning") for line in left)]
        )
        await claimed.take_commands()
    except BaseException:
        await claimed.release()
        raise
    return claimed


async def relay(
    journal: OwnedJournal, log: RunLog, command: commands.Command, stand_in: Callable[[], Awaitable[bool]]
) -> None:
    """Have the run's owner apply a command. If the owner goes first, `stand_in` claims the run instead."""
    apply(log.state, command)
    name = secrets.token_hex(8)
    await journal.submit(log.run, name, log.redact_json(command.model_dump_json()), log.hand_over_blobs())
    deadline = time.monotonic() + _ANSWER_SECONDS
    while (outcome := await journal.collect(name)) is None:
        holder = await journal.holder(log.run)
        if not (holder is None and await stand_in()) and time.monotonic() > deadline:
            raise PodiumError(
                f"Process {holder} drives run {log.run} but does not answer. "
                "The command is kept, and takes effect when that process or the next one reads it."
            )
        await asyncio.sleep(0.05)
    if outcome:
        raise Refused(outcome)

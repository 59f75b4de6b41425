"""Sends one request with deadlines and retries. No other layer retries."""

import asyncio
import contextlib
import itertools
import math
import random
from collections.abc import AsyncGenerator

from podium.models import outgoing
from podium.models.adapters.base import ModelAdapter
from podium.models.deltas import Delta, KeepAlive
from podium.models.endpoints import Endpoint
from podium.models.errors import LONGEST_WAIT, Fault, Kind
from podium.models.reply_builder import MAX_REPLY_CHARS, ReplyBuilder
from podium.models.types import ModelReply, ModelRequest, Watcher

LONGEST_UNSEEN = 3600
"""Seconds for which pings alone may keep a request alive."""


async def send(
    request: ModelRequest, endpoint: Endpoint, adapter: ModelAdapter, watcher: Watcher, retries: int
) -> ModelReply:
    """Return the reply, or raise the last `Fault` when no retry is left."""
    attempts = itertools.count(1)
    sent = await outgoing.prepare(request, endpoint)
    while True:
        attempt, reply = next(attempts), ReplyBuilder(watcher.text, watcher.thought)
        try:
            await _receive(adapter.stream(sent.request, endpoint), endpoint, reply)
            return sent.stamp(reply.build(request, endpoint.info))
        except Fault as fault:
            allowed = min(retries, fault.retries)
            if reply.size and watcher.text and watcher.restart:
                watcher.restart()
            if sent.reasoning_refused(fault):
                sent = await outgoing.prepare(request, endpoint, afresh=True)
                attempts = itertools.count(attempt)
                continue
            if attempt > allowed:
                raise
            # Jitter keeps parallel agents from coming back all at once.
            backoff = endpoint.options.retry_seconds * 2 ** (attempt - 1) * random.uniform(1, 1.25)
            wait = min(backoff, LONGEST_WAIT) if fault.wait is None else fault.wait
            await _count_down(
                wait, f"{endpoint.info.name} {fault.headline}. Retry {attempt} of {allowed}", watcher
            )


async def _receive(deltas: AsyncGenerator[Delta], endpoint: Endpoint, reply: ReplyBuilder) -> None:
    loop = asyncio.get_running_loop()
    progressed = loop.time()
    try:
        async with contextlib.aclosing(deltas), asyncio.timeout(endpoint.first_chunk_seconds) as deadline:
            async for delta in deltas:
                before = reply.size
                reply.add(delta)
                if reply.size > MAX_REPLY_CHARS:
                    reply.stop = "length"
                    return
                # Empty deltas do not count: a stalled server may go on sending them.
                if reply.size > before:
                    progressed = loop.time()
                    deadline.reschedule(progressed + endpoint.idle_seconds)
                elif isinstance(delta, KeepAlive) and loop.time() - progressed < LONGEST_UNSEEN:
                    deadline.reschedule(max(deadline.when() or 0, loop.time() + endpoint.idle_seconds))
        if not reply.stop:
            raise Fault(Kind.CUT, "the stream ended early")
    except TimeoutError:
        if not reply.stop:
            option = "idle_seconds" if reply.size else "first_chunk_seconds"
            raise Fault(Kind.SILENT, f"nothing came for {getattr(endpoint, option):g} s ({option})") from None
    except Fault as fault:
        # A finished reply only lost its usage. One cut inside a call's arguments would likely be cut there
        # again, so it goes back to the model, which is asked for a shorter call.
        if fault.kind is not Kind.CUT or not (reply.stop or reply.inside_call):
            raise


async def _count_down(seconds: float, line: str, watcher: Watcher) -> None:
    for left in range(max(math.ceil(seconds), 1), 0, -1):
        if watcher.status:
            watcher.status(f"{line} in {left} s.")
        await asyncio.sleep(min(1, seconds - (left - 1)))

"""One request to one model: its deadlines, and the only layer of retries."""

import asyncio
import contextlib
import itertools
import math
import random
from collections.abc import AsyncGenerator, Callable
from typing import Any

from podium.models.adapters import openai_request
from podium.models.adapters.openai_stream import MAX_REPLY_CHARS, Draft
from podium.models.endpoints import Endpoint
from podium.models.errors import LONGEST_WAIT, Fault, Kind
from podium.models.types import ModelReply, ModelRequest, Watcher

Adapter = Callable[[Endpoint, dict[str, Any]], AsyncGenerator[Any]]


async def send(
    request: ModelRequest, route: Endpoint, adapter: Adapter, watcher: Watcher, retries: int
) -> ModelReply:
    """Raises the last `Fault` once trying again is no use."""
    attempts = itertools.count(1)
    while True:
        attempt, draft = next(attempts), Draft(watcher.text)
        try:
            # Written anew each time, because litellm changes what it is given.
            await _receive(adapter(route, openai_request.body(request, route)), route, draft)
            return draft.reply(request, route)
        except Fault as fault:
            allowed = min(retries, fault.retries)
            if draft.previewed and watcher.restart:
                watcher.restart()
            if attempt > allowed:
                raise
            # Jitter keeps parallel agents from coming back all at once.
            backoff = route.options.retry_seconds * 2 ** (attempt - 1) * random.uniform(1, 1.25)
            wait = min(backoff, LONGEST_WAIT) if fault.wait is None else fault.wait
            await _count_down(
                wait, f"{route.info.name} {fault.headline}. Retry {attempt} of {allowed}", watcher
            )


async def _receive(chunks: AsyncGenerator[Any], route: Endpoint, draft: Draft) -> None:
    loop = asyncio.get_running_loop()
    try:
        async with contextlib.aclosing(chunks), asyncio.timeout(route.first_chunk_seconds) as deadline:
            async for chunk in chunks:
                before = draft.size
                draft.add(chunk)
                if draft.size > MAX_REPLY_CHARS:
                    draft.finish = "length"
                    return
                # Only content counts: a stalled server may go on sending empty chunks.
                if draft.size > before:
                    deadline.reschedule(loop.time() + route.idle_seconds)
        if not draft.finish:
            raise Fault(Kind.CUT, "the stream ended early")
    except TimeoutError:
        if not draft.finish:
            option = "idle_seconds" if draft.size else "first_chunk_seconds"
            raise Fault(Kind.SILENT, f"nothing came for {getattr(route, option):g} s ({option})") from None
    except Fault as fault:
        # A finished reply only lost its usage. One cut inside a call's arguments would likely be cut there
        # again, so it goes back to the model, which is asked for a shorter call.
        if fault.kind is not Kind.CUT or not (draft.finish or draft.fragments.unfinished):
            raise


async def _count_down(seconds: float, line: str, watcher: Watcher) -> None:
    for left in range(max(math.ceil(seconds), 1), 0, -1):
        if watcher.status:
            watcher.status(f"{line} in {left} s.")
        await asyncio.sleep(min(1, seconds - (left - 1)))

"""`podium.run`: one run from start to result, for code that is not async."""

import asyncio
import contextvars
import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar, Unpack

from podium.client.options import Options
from podium.client.result import Result
from podium.client.session import Session

T = TypeVar("T")


def run(
    prompt: str | None = None,
    *,
    workspace: str | os.PathLike[str] = ".",
    command: str | None = None,
    flow: str | os.PathLike[str] | None = None,
    input: Any = None,
    agent: str | None = None,
    tools: Sequence[Callable[..., Any]] = (),
    env: Mapping[str, str] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Run a prompt, a command or a flow, and block until the run ends or needs a person.

    The arguments are those of `Session` and `Session.start`. The run works on a thread of its own, so this
    may be called where an event loop is running, as in a notebook. Ctrl+C interrupts the run, resumably.

    Raises:
        UsageError: The arguments, the workspace or the model are wrong. Nothing ran.
        PodiumError: The journal could not be written, or a pydantic model's validators refuse the answer.
    """

    async def work() -> Result:
        async with Session(workspace, tools=tools, env=env, **options) as session:
            started = await session.start(prompt, command=command, flow=flow, input=input, agent=agent)
            return await started.outcome()

    return _on_own_thread(work())


def _on_own_thread(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on a new event loop. If the caller is interrupted, cancel it and let it clean up."""
    begun: Future[asyncio.Task[T]] = Future()

    async def main() -> T:
        task = asyncio.ensure_future(work)
        begun.set_result(task)
        return await task

    with ThreadPoolExecutor(1, "podium") as thread:
        outcome = thread.submit(contextvars.copy_context().run, asyncio.run, main())
        try:
            return outcome.result()
        finally:
            if not outcome.done():
                task = begun.result()
                # The loop may have closed since.
                with suppress(RuntimeError):
                    task.get_loop().call_soon_threadsafe(task.cancel)

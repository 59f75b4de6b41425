"""Runs a command that the user typed, outside the sandbox, as their own terminal would."""

import asyncio
from collections.abc import Callable

from podium.client.conversation import Conversation
from podium.core.errors import UsageError
from podium.core.text import one_line, redact
from podium_servers.config import MAX_SECONDS

_LOOK_SECONDS = 0.2
_SHOWN_CHARS = 10_000
"""Kept from each end of the output."""


async def run_own_command(conversation: Conversation, text: str, show: Callable[[str], None]) -> None:
    """Pass `show` the output so far, and attach the whole to the next message. Cancelling kills it."""
    from podium_servers.preview import Command, Excerpt, Permit

    if not text or "\0" in text:
        raise UsageError("Write a command after the !, as in: !git status")
    runtime, run = conversation.session.runtime, conversation.current
    environment = runtime.environment
    if run and run.state.root and (folder := runtime.workdir_of(run.state, run.state.root)).is_dir():
        environment = runtime.environment_for(folder)

    def report(output: str, failure: str | None) -> None:
        excerpt = Excerpt(_SHOWN_CHARS)
        excerpt.add(redact(output.rstrip(), runtime.secrets))
        show(shown := "\n".join(filter(None, (excerpt.text(), failure))) or "(no output)")
        conversation.to_attach.append((f"The user ran: {one_line(text, 60)}", f"$ {text}\n{shown}"))

    command = Command(environment.config, text, MAX_SECONDS, permit=Permit(access=("host",)))
    ended = asyncio.wrap_future(command.outcome)
    try:
        while not (await asyncio.wait([ended], timeout=_LOOK_SECONDS))[0]:
            show(command.latest)
    except asyncio.CancelledError:
        command.stop()
        report(command.latest, "Stopped.")
        raise
    report(ended.result().output, ended.result().failure)

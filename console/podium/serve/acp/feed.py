"""Keeps an editor up to date with one chat: its run, its commands and selectors, and Podium's notices."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from acp import schema as acp
from acp.core import AgentSideConnection

from podium.client.conversation import Conversation
from podium.client.servers import Servers
from podium.core.text import fenced
from podium.serve.acp import selectors, slash
from podium.serve.acp.editor_servers import SOURCE
from podium.serve.acp.transcript import Transcript

_FRAME_SECONDS = 0.03
_MOST_PROBLEMS = 10


class Feed:
    def __init__(
        self,
        editor: AgentSideConnection,
        id: str,
        folder: Path,
        conversation: Conversation,
        prompting: Callable[[], bool],
    ) -> None:
        self._editor, self._id, self._conversation, self._prompting = editor, id, conversation, prompting
        self.transcript = Transcript(folder)
        self.notices: list[str] = []
        """Sent with the next updates of a prompt."""
        self.closed = False
        self._stale, self._sending = asyncio.Event(), asyncio.Lock()
        self._warned: set[str] = set()
        self._commands: list[acp.AvailableCommand] | None = None
        self._selected = selectors.options(conversation)
        self._reconfigured = True
        conversation.listen(self._hear)

    def wake(self) -> None:
        self._stale.set()

    def _hear(self, line: str | None) -> None:
        self.notices += [line] if line else []
        self._reconfigured |= line is None
        self.wake()

    async def catch_up(self, hint: str, *, replay: bool) -> None:
        """Take in a run that was loaded. With `replay`, send its history, and then the hint."""
        self._selected = selectors.options(self._conversation)
        history = self.transcript.news(self._conversation.run, echo=True)
        history += [self.transcript.notice(hint)] if hint else []
        if not replay:
            self.transcript.forget_cards()
            return
        for update in history:
            await self._editor.session_update(self._id, update)

    async def follow(self) -> None:
        """Also between prompts, since another terminal may move the run on."""
        with suppress(ConnectionError):
            while True:
                await self._stale.wait()
                self._stale.clear()
                await self.flush()
                await asyncio.sleep(_FRAME_SECONDS)

    async def flush(self) -> None:
        """Send the editor all that it has not been told."""
        async with self._sending:
            if self.closed:
                return
            run, prompting = self._conversation.current, self._prompting()
            updates: list[Any] = [*self._settings()]
            # Outside a prompt, an editor may drop text. Warnings about the workspace come before the answer.
            if prompting:
                updates += map(self.transcript.notice, self._warnings())
            updates += self.transcript.news(run, echo=not prompting) if run else ()
            if prompting:
                updates += map(self.transcript.notice, self.notices)
                self.notices = []
            for update in updates:
                await self._editor.session_update(self._id, update)

    def _settings(self) -> list[Any]:
        updates: list[Any] = []
        if self._reconfigured and (offered := slash.available(self._conversation.session)) != self._commands:
            self._commands = offered
            updates.append(acp.AvailableCommandsUpdate(available_commands=offered))
        self._reconfigured = False
        if (selected := selectors.options(self._conversation)) != self._selected:
            if selected[0] != self._selected[0]:
                updates.append(acp.CurrentModeUpdate(current_mode_id=self._conversation.mode))
            self._selected = selected
            updates.append(acp.ConfigOptionUpdate(config_options=[*selected]))
        return updates

    def _warnings(self) -> list[str]:
        """What is left out or broken, each said once."""
        workspace, found = self._conversation.session.workspace, list[str]()
        if withheld := workspace.withheld:
            advice = f"Left out until you run `podium trust` in {workspace.root}:"
            found.append(f"{advice}\n" + fenced("\n".join(withheld)))
        found += [f"Warning: {problem}" for problem in workspace.problems[:_MOST_PROBLEMS]]
        for server in Servers(self._conversation.session).statuses():
            if server.source == SOURCE and not self._conversation.runs_here:
                found.append(
                    f"The editor's MCP server '{server.name}' is left out, as a cluster does the work."
                )
            elif server.source == SOURCE and server.state in ("failed", "disabled", "needs sign-in"):
                found.append(f"The editor's MCP server '{server.name}' is not available. {server.detail}")
        found = [line for line in found if line not in self._warned]
        self._warned.update(found)
        return found

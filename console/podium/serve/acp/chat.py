"""One ACP session: a workspace of its own, and the one run that its prompts add turns to."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from acp import RequestError
from acp import schema as acp
from acp.core import AgentSideConnection

from podium.client import attachments, model_check
from podium.client.conversation import Conversation, TurnInput
from podium.client.options import RunOptions
from podium.client.run import Run
from podium.client.servers import Servers
from podium.client.session import Session
from podium.core import commands
from podium.core import events as ev
from podium.core.apply import apply, choices
from podium.core.errors import PodiumError, UsageError
from podium.core.text import read_json
from podium.serve.acp import prompts, questions, selectors, slash
from podium.serve.acp.content import fenced
from podium.serve.acp.transcript import Transcript

StopReason = Literal["end_turn", "max_tokens", "max_turn_requests", "cancelled"]

SOURCE = "the editor"
AUTH_REQUIRED = RequestError.auth_required().code
NO_MODEL = "No model is chosen. Run `podium login` in a terminal, or start Podium with `acp --model NAME`."
_LIMITS: dict[str, StopReason] = {
    **dict.fromkeys(("tokens", "task_tokens"), "max_tokens"),
    **dict.fromkeys(("calls", "turns"), "max_turn_requests"),
}
_FRAME_SECONDS = 0.03
_MOST_PROBLEMS = 10


class Chat:
    def __init__(
        self,
        editor: AgentSideConnection,
        id: str,
        folder: Path,
        session: Session,
        options: RunOptions,
        *,
        forms: bool,
    ) -> None:
        """`folder` is the workspace as the editor spells it. `forms` says whether the editor can show one."""
        self.id, self.session = id, session
        self.conversation = Conversation(session, options, self._wake)
        self._editor, self._folder, self._forms = editor, folder, forms
        self._transcript = Transcript(folder)
        self._stale, self._moved = asyncio.Event(), asyncio.Event()
        self._sending, self._prompting = asyncio.Lock(), asyncio.Lock()
        self._notices: list[str] = []
        self._warned: set[str] = set()
        self._cancels = 0
        self._preparing: asyncio.Task[Any] | None = None
        self._in_chat: ev.RequestOpened | None = None
        """The request that the chat last showed, which the next message may answer."""
        self._commands: list[acp.AvailableCommand] | None = None
        self._selected = selectors.options(self.conversation)
        self._reconfigured, self._closed = True, False
        self._background: list[asyncio.Task[None]] = []
        self.conversation.listen(self._hear)
        if self.conversation.runs_here:
            self.conversation.start_servers()

    async def load(self, *, replay: bool) -> None:
        await self.conversation.attach(self.id)
        self._selected = selectors.options(self.conversation)
        run = self.conversation.run
        history = self._transcript.news(run, echo=True)
        self._in_chat = next(iter(run.state.requests.values()), None)
        if self._in_chat:
            history.append(self._transcript.notice(questions.in_chat(self._in_chat)))
        elif run.status == "interrupted":
            history.append(
                self._transcript.notice("Send `/resume` to carry on, or a message to replace the turn.")
            )
        for update in history if replay else ():
            await self._editor.session_update(self.id, update)

    def start(self) -> None:
        """Begin to send updates. The editor must have been given the session's id by now."""
        if not self._background and not self._closed:
            self._background = [
                asyncio.create_task(each) for each in (self._follow(), self.conversation.watch_files())
            ]
            self._wake()

    async def close(self, reason: str) -> None:
        """Unfinished work is interrupted, and can be resumed."""
        self._closed = True
        self._wake()
        for task in filter(None, (*self._background, self._preparing)):
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        try:
            if run := self.conversation.current:
                await run.close(reason)
        finally:
            await self.conversation.close()

    def cancel(self) -> None:
        """Cancel the prompts that have been received."""
        self._cancels += 1
        if self._preparing:
            self._preparing.cancel()
        self._wake()

    async def idle(self) -> None:
        async with self._prompting:
            pass

    def prompt(self, blocks: Sequence[prompts.Block]) -> "asyncio.Task[StopReason]":
        return asyncio.create_task(self._prompt(blocks, self._cancels))

    async def _prompt(self, blocks: Sequence[prompts.Block], cancels: int) -> StopReason:
        async with self._prompting:
            if cancels != self._cancels:
                return "cancelled"
            self._transcript.begin_turn()
            self._preparing = preparing = asyncio.create_task(
                self._prepare(prompts.read(blocks, self._folder))
            )
            await asyncio.wait([preparing])
            self._preparing = None
            if preparing.cancelled():
                return "cancelled"
            try:
                await self._submit(preparing.result())
                return await self._see_through(self.conversation.run, cancels)
            finally:
                await self.flush()

    async def _prepare(self, prompt: prompts.Prompt) -> TurnInput | questions.Decision | commands.Command:
        """What the message asks for. Nothing is recorded yet, so this may be cancelled."""
        await self.session.refresh()
        name, rest = slash.own_command(self.session, prompt.typed)
        run, request = self.conversation.current, self._awaited()
        answers = request and "answer" in choices(request) and not prompt.typed.lstrip().startswith("/")
        if prompt.attached and (name or answers):
            self._notices.append("Attachments go only with a message, so these were left out.")
        match name:
            case "approve" | "reject":
                return questions.Decision("approve" if name == "approve" else "reject", {"text": rest})
            case "resolve":
                outcome, _, result = rest.partition(" ")
                if (outcome := outcome.lower()) not in ("done", "retry", "fail"):
                    raise UsageError("Write it as /resolve done, /resolve retry or /resolve fail.")
                return questions.Decision(outcome, {"text": result})
            case "resume":
                return commands.Resume()
            case "cancel":
                return commands.Cancel()
            case "compact":
                turn = await self.session.parse(f"/compact {rest}")
            case "flow":
                turn = await self._flow(rest)
            case _ if answers:
                return questions.Decision("answer", {"text": prompt.typed})
            case _:
                turn = await self.session.parse(
                    prompt.text, typed=prompt.typed, run=run.state if run else None
                )
                turn = await attachments.attach(self.session, turn, prompt.attached)
        await self._require_model(turn.turn)
        return turn

    async def _flow(self, text: str) -> TurnInput:
        if not text.strip():
            saved = ", ".join(self.session.workspace.flows) or "none"
            raise UsageError(f"Write it as /flow NAME, or /flow FILE. Saved flows: {saved}.")
        name, *given = text.split(None, 1)
        try:
            value = read_json(given[0]) if given else None
        except ValueError as error:
            raise UsageError(
                f'The input is not JSON ({error}). Write it as: /flow {name} {{"key": 1}}'
            ) from error
        return await self.session.flow(name, value)

    async def _require_model(self, turn: ev.Turn) -> None:
        model = self.conversation.model
        if self.session.lacks_model(turn, model):
            raise RequestError(AUTH_REQUIRED, NO_MODEL)
        try:
            if self.conversation.runs_here:
                await model_check.check_first_model(self.session.runtime, turn, model)
        except UsageError as error:
            raise RequestError(AUTH_REQUIRED, str(error)) from error

    def _awaited(self) -> ev.RequestOpened | None:
        run, request = self.conversation.current, self._in_chat
        return request if run and request and _waits(run, request) else None

    async def _submit(self, wish: TurnInput | questions.Decision | commands.Command) -> None:
        if isinstance(wish, TurnInput):
            await self.conversation.send(wish, steer=True)
        elif (run := self.conversation.current) is None:
            raise UsageError("Nothing has run in this chat yet. Send a message first.")
        elif isinstance(wish, commands.Command):
            if not apply(run.state, wish) and run.status not in ("running", "waiting"):
                raise UsageError(f"This run is {run.status}, so there is nothing to resume.")
            await run.submit(wish)
        elif request := self._awaited():
            await self.conversation.decide(request, wish.choice, **wish.details)
        else:
            raise UsageError(
                "Nothing that this chat has shown waits for a decision. `/resume` asks what does."
            )

    async def _see_through(self, run: Run, cancels: int) -> StopReason:
        """Ask about one request after another, until the turn ends or only a message can move it on."""
        state, put_off, stopped = run.state, set[int](), None
        while True:
            self._moved.clear()
            await run.log.flush()
            await self.flush()
            if self._closed:
                return "cancelled"
            if run.log.failure:
                raise run.log.failure
            cancelled, root = cancels != self._cancels, state.root
            request = next((each for each in state.requests.values() if each.seq not in put_off), None)
            if cancelled and root and not root.end and root is not stopped:
                stopped = root
                # It may have ended this instant.
                with suppress(UsageError):
                    await run.submit(commands.Cancel())
            elif request and not cancelled and not state.interrupted:
                if not await self._ask(run, request, cancels):
                    put_off.add(request.seq)
            elif (run.status == "waiting" and not cancelled) or (
                run.status != "running" and not state.working
            ):
                return "cancelled" if cancelled else self._stop_reason(run)
            else:
                await self._moved.wait()

    async def _ask(self, run: Run, request: ev.RequestOpened, cancels: int) -> bool:
        """False if the request is put off. It is withdrawn if it is decided elsewhere meanwhile."""
        if (card := self._transcript.card(request)) is None:
            return True
        asking = asyncio.create_task(questions.ask(self._editor, self.id, request, card, forms=self._forms))
        asking.add_done_callback(lambda _: self._moved.set())
        while not asking.done():
            self._moved.clear()
            if self._closed or cancels != self._cancels or run.log.failure or not _waits(run, request):
                asking.cancel()
                return True
            await self._moved.wait()
        if (decision := asking.result()) is None or cancels != self._cancels:
            return False
        try:
            await self.conversation.decide(request, decision.choice, **decision.details)
        except UsageError as error:
            self._notices.append(str(error))
            return False
        return True

    def _stop_reason(self, run: Run) -> StopReason:
        if run.status == "interrupted":
            raise PodiumError(f"Interrupted: {run.state.interrupted} Send /resume to carry on.")
        self._in_chat = request = next(iter(run.state.requests.values()), None)
        if request is None:
            return "end_turn"
        self._notices.append(questions.in_chat(request))
        return _LIMITS.get(request.topic, "end_turn")

    def _wake(self) -> None:
        self._stale.set()
        self._moved.set()

    def _hear(self, line: str | None) -> None:
        self._notices += [line] if line else []
        self._reconfigured |= line is None
        self._wake()

    async def _follow(self) -> None:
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
            if self._closed:
                return
            run, prompting = self.conversation.current, self._prompting.locked()
            updates: list[Any] = [*self._settings()]
            # Outside a prompt, an editor may drop text. Warnings about the workspace come before the answer.
            if prompting:
                updates += map(self._transcript.notice, self._warnings())
            updates += self._transcript.news(run, echo=not prompting) if run else ()
            if prompting:
                updates += map(self._transcript.notice, self._notices)
                self._notices = []
            for update in updates:
                await self._editor.session_update(self.id, update)

    def _settings(self) -> list[Any]:
        updates: list[Any] = []
        if self._reconfigured and (offered := slash.available(self.session)) != self._commands:
            self._commands = offered
            updates.append(acp.AvailableCommandsUpdate(available_commands=offered))
        self._reconfigured = False
        if (selected := selectors.options(self.conversation)) != self._selected:
            if selected[0] != self._selected[0]:
                updates.append(acp.CurrentModeUpdate(current_mode_id=self.conversation.mode))
            self._selected = selected
            updates.append(acp.ConfigOptionUpdate(config_options=[*selected]))
        return updates

    def _warnings(self) -> list[str]:
        """What is left out or broken, each said once."""
        workspace, found = self.session.workspace, list[str]()
        if withheld := workspace.withheld:
            advice = f"Left out until you run `podium trust` in {workspace.root}:"
            found.append(f"{advice}\n" + fenced("\n".join(withheld)))
        found += [f"Warning: {problem}" for problem in workspace.problems[:_MOST_PROBLEMS]]
        for server in Servers(self.session).statuses():
            if server.source == SOURCE and not self.conversation.runs_here:
                found.append(
                    f"The editor's MCP server '{server.name}' is left out, as a cluster does the work."
                )
            elif server.source == SOURCE and server.state in ("failed", "disabled", "needs sign-in"):
                found.append(f"The editor's MCP server '{server.name}' is not available. {server.detail}")
        found = [line for line in found if line not in self._warned]
        self._warned.update(found)
        return found


def _waits(run: Run, request: ev.RequestOpened) -> bool:
    current = run.state.requests.get(request.id)
    return current is not None and current.seq == request.seq

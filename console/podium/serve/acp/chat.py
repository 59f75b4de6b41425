"""One ACP session: a workspace of its own, and the one run that its prompts add turns to."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from acp import RequestError
from acp.core import AgentSideConnection

from podium.client import attachments, model_check
from podium.client.conversation import Conversation, TurnInput
from podium.client.options import RunOptions
from podium.client.run import Run
from podium.client.session import Session
from podium.core import commands
from podium.core import events as ev
from podium.core.apply import apply
from podium.core.decisions import choices
from podium.core.errors import PodiumError, UsageError
from podium.core.text import read_json
from podium.serve.acp import cards, prompts, questions, slash
from podium.serve.acp.feed import Feed

StopReason = Literal["end_turn", "max_tokens", "max_turn_requests", "cancelled"]

AUTH_REQUIRED = RequestError.auth_required().code
NO_MODEL = "No model is chosen. Run `podium login` in a terminal, or start Podium with `acp --model NAME`."
_LIMITS: dict[str, StopReason] = {
    **dict.fromkeys(("tokens", "task_tokens"), "max_tokens"),
    **dict.fromkeys(("calls", "turns"), "max_turn_requests"),
}
_OUTCOMES: dict[str, ev.Choice] = {"done": "done", "retry": "retry", "fail": "fail"}
_HINTS = {
    "interrupted": "Send `/resume` to carry on, or a message to replace the turn.",
    "running": "The run is at work. Send `/resume` to be asked for its decisions here.",
}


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
        self._moved, self._prompting = asyncio.Event(), asyncio.Lock()
        self._feed = Feed(editor, id, folder, self.conversation, self._prompting.locked)
        self._cancels = 0
        self._preparing: asyncio.Task[Any] | None = None
        self._in_chat: ev.RequestOpened | None = None
        """The request that the chat last showed, which the next message may answer."""
        self._background: list[asyncio.Task[None]] = []
        if self.conversation.runs_here:
            self.conversation.start_servers()

    async def load(self, *, replay: bool) -> None:
        await self.conversation.attach(self.id)
        run = self.conversation.run
        self._in_chat = next(iter(run.state.requests.values()), None)
        hint = questions.in_chat(self._in_chat) if self._in_chat else _HINTS.get(run.status, "")
        await self._feed.catch_up(hint, replay=replay)

    def start(self) -> None:
        """Begin to send updates. The editor must have been given the session's id by now."""
        if not self._background and not self._feed.closed:
            self._background = [
                asyncio.create_task(each) for each in (self._feed.follow(), self.conversation.watch_files())
            ]
            self._wake()

    async def close(self, reason: str) -> None:
        """Unfinished work is interrupted, and can be resumed."""
        self._feed.closed = True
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
            self._feed.transcript.begin_turn()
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
                await self._feed.flush()

    async def _prepare(self, prompt: prompts.Prompt) -> TurnInput | questions.Decision | commands.Command:
        """What the message asks for. Nothing is recorded yet, so this may be cancelled."""
        await self.session.refresh()
        name, rest = slash.own_command(self.session, prompt.typed)
        run, request = self.conversation.current, self._awaited()
        answers = request and "answer" in choices(request) and not prompt.typed.lstrip().startswith("/")
        if prompt.attached and (name or answers):
            self._feed.notices.append("Attachments go only with a message, so these were left out.")
        match name:
            case "approve" | "reject":
                return questions.Decision("approve" if name == "approve" else "reject", {"text": rest})
            case "resolve":
                outcome, _, result = rest.partition(" ")
                if outcome.lower() not in _OUTCOMES:
                    raise UsageError("Write it as /resolve done, /resolve retry or /resolve fail.")
                return questions.Decision(_OUTCOMES[outcome.lower()], {"text": result})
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
        return request if run and request and cards.waits(run.state, request) else None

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
            await self._feed.flush()
            if self._feed.closed:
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
        await self._feed.flush()
        card = cards.asking_for(run.state, request, self._folder)
        asking = asyncio.create_task(
            questions.ask(self._editor, self.id, run.state, request, card, forms=self._forms)
        )
        asking.add_done_callback(lambda _: self._moved.set())
        while not asking.done():
            self._moved.clear()
            if (
                self._feed.closed
                or cancels != self._cancels
                or run.log.failure
                or not cards.waits(run.state, request)
            ):
                asking.cancel()
                return True
            await self._moved.wait()
        if (decision := asking.result()) is None or cancels != self._cancels:
            return False
        try:
            await self.conversation.decide(request, decision.choice, **decision.details)
        except UsageError as error:
            self._feed.notices.append(str(error))
            return False
        return True

    def _stop_reason(self, run: Run) -> StopReason:
        if run.status == "interrupted":
            raise PodiumError(f"Interrupted: {run.state.interrupted} Send /resume to carry on.")
        self._in_chat = request = next(iter(run.state.requests.values()), None)
        if request is None:
            return "end_turn"
        self._feed.notices.append(questions.in_chat(request))
        return _LIMITS.get(request.topic, "end_turn")

    def _wake(self) -> None:
        self._feed.wake()
        self._moved.set()

"""Callers' tasks. A context is a run, and each task in it is one of the run's turns."""

import re
import uuid
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from a2a import types as a2a
from a2a.utils.errors import (
    InvalidParamsError,
    TaskNotCancelableError,
    TaskNotFoundError,
    UnsupportedOperationError,
)

from podium.client.options import RunOptions
from podium.client.session import Session
from podium.core import commands
from podium.core import events as ev
from podium.core.calls import digest
from podium.core.errors import Refused, UsageError
from podium.core.schedule import ENDED
from podium.core.state import State, Task
from podium.core.text import counted, one_line
from podium.journal.base import RunInfo, if_stored
from podium.journal.run_log import RunLog
from podium.serve.a2a import inbound, replies, task_views
from podium.serve.a2a.config import ServeConfig
from podium.serve.a2a.inbound import Inbound
from podium.serve.a2a.task_metadata import MetadataStore
from podium.serve.open_runs import OpenRuns

_TASK_ID = re.compile(r"([0-9a-f]{16})-(t[0-9]{1,9})")


class Tasks:
    def __init__(self, session: Session, config: ServeConfig) -> None:
        self.session, self.config = session, config
        self.open_runs = OpenRuns(session, assume_yes=config.assume_yes)
        workspace = session.workspace
        self._root = str(workspace.root)
        self._server = digest(self._root, config.name, config.agent)
        self.metadata = MetadataStore(workspace.paths.folder(f"served/{self._server[:16]}"))
        self._starting: list[str] = []
        self._listed: dict[str, tuple[int, list[a2a.Task]]] = {}

    def _run_id(self, caller: str, context: str) -> str:
        """Hash a context to its run's id, so that it needs no index and only its own caller finds it."""
        return digest(self._server, caller, context)[:16]

    def _ours(self, state: State, caller: str) -> bool:
        source = task_views.origin(state.tasks[state.turns[0]]) if state.turns else None
        return source is not None and self._run_id(caller, source.context) == state.id

    async def stored(self, run: str) -> RunInfo | None:
        return await if_stored(self.session.journal.info(run))

    async def recover(self) -> int:
        """Reopen unfinished runs, and return how many. One that a person interrupted is not resumed."""
        for info in await self.session.journal.runs(self._root):
            if not info.caller or info.imported or info.status in ENDED:
                continue
            try:
                state = (await self.open_runs.read(info.id)).state
                if self._ours(state, info.caller):
                    async with self.open_runs.lock(info.id):
                        opened = await self.open_runs.attach(info.id)
                        if opened.state.interrupted not in (None, commands.Interrupt().reason):
                            if not opened.state.model:
                                await opened.submit(commands.Configure(model=self._model(), by="server"))
                            await opened.submit(commands.Resume(by="server"))
            except UsageError as error:
                self.session.tell(f"Run {info.id} was not resumed. {error}")
        return len(self.open_runs.runs)

    def _model(self) -> str | None:
        return self.config.model or self.session.workspace.model

    async def find(self, caller: str, task: str) -> tuple[State, Task]:
        """Another caller's task is not found, just as one that does not exist."""
        match = _TASK_ID.fullmatch(task)
        info = await self.stored(match[1]) if match else None
        if not match or not info or info.caller != caller or info.imported:
            raise TaskNotFoundError
        state = (await self.open_runs.read(info.id)).state
        turn = state.tasks.get(match[2])
        if not turn or not task_views.origin(turn) or not self._ours(state, caller):
            raise TaskNotFoundError
        if not turn.end and info.id not in self.open_runs.runs and not self.open_runs.closing:
            async with self.open_runs.lock(info.id):
                state = (await self.open_runs.attach(info.id)).state
        return state, state.tasks[turn.id]

    def _waiting(self, state: State, turn: Task) -> list[ev.RequestOpened]:
        return task_views.waiting(state, turn, assume_yes=self.config.assume_yes)

    async def show(self, state: State, turn: Task) -> a2a.Task:
        """Render the task, and record the requests in it: a caller may decide only those it was shown."""
        requests, caller = self._waiting(state, turn), state.began and state.began.caller
        task = task_views.render(state, turn, requests, approver=caller in self.config.approvers)
        before = self.metadata.get(task.id).shown
        shown = {} if turn.end else before | {each.id: each.seq for each in requests}
        if shown != before:
            self.metadata.edit(task.id).shown = shown
            await self.metadata.save(task.id)
        return task

    async def watch(self, task: str) -> AsyncGenerator[tuple[RunLog, Task, str]]:
        """After each change to the run: the run, the task's turn, and a mark of the task's status."""
        run, _, name = task.partition("-")
        async with aclosing(self.open_runs.changes(run)) as changes:
            async for log in changes:
                turn = log.state.tasks[name]
                yield log, turn, self.mark(log.state, turn)

    def mark(self, state: State, turn: Task) -> str:
        requests = self._waiting(state, turn)
        phase = a2a.TaskState.Name(task_views.phase(state, turn, requests))
        return " ".join([phase, *(str(each.seq) for each in requests)])

    async def summaries(self, caller: str) -> list[a2a.Task]:
        """The ids, state and time of the caller's tasks. A run is folded again only if it moved."""
        found = []
        for info in await self.session.journal.runs(self._root, caller=caller):
            if not _TASK_ID.fullmatch(f"{info.id}-t1") or info.imported:
                continue
            if self._listed.get(info.id, (0,))[0] != info.events:
                state = (await self.open_runs.read(info.id)).state
                turns = task_views.served(state) if self._ours(state, caller) else []
                self._listed[info.id] = (
                    state.seq,
                    [task_views.bare(state, t, self._waiting(state, t)) for t in turns],
                )
            found += self._listed[info.id][1]
        return found

    async def send(self, caller: str, message: Inbound) -> str:
        """Record a message, and return its task's id. A repeated message is recorded only once."""
        if self.open_runs.closing:
            raise UnsupportedOperationError("The server is stopping. Send the message again shortly.")
        context = message.context
        if message.task:
            source = task_views.origin((await self.find(caller, message.task))[1])
            if not source or context not in ("", source.context):
                raise InvalidParamsError("That task belongs to another context. Leave contextId out.")
            context = source.context
        context = context or str(uuid.UUID(digest(self._server, caller, message.key), version=4))
        run = self._run_id(caller, context)
        async with self.open_runs.lock(run):
            if await self.stored(run) is None:
                return await self._begin(caller, message, context, None)
            state = (await self.open_runs.read(run)).state
            turns = task_views.served(state)
            first = next((each for each in turns if each.began and each.began.command == message.key), None)
            turn = first or state.tasks.get(message.task.partition("-")[2]) or turns[-1]
            if first or message.key in state.commands:
                return task_views.task_id(state, turn)
            if message.task and turn.end:
                raise UnsupportedOperationError(
                    f"The task is {turn.end}. For a follow-up, send its contextId alone."
                )
            # Some clients answer a question with its context alone.
            asks = task_views.phase(state, turn, self._waiting(state, turn)) == task_views.INPUT_REQUIRED
            if not turn.end and (message.task or message.verdicts or asks):
                return await self._continue(caller, message, run, turn.id)
            if state.root and not state.root.end:
                raise UnsupportedOperationError(
                    "This context has an unfinished task. Wait for it, cancel it, or use another context."
                )
            return await self._begin(caller, message, context, state)

    async def _begin(self, caller: str, message: Inbound, context: str, earlier: State | None) -> str:
        config, run = self.config, self._run_id(caller, context)
        if earlier and earlier.began and earlier.began.grant != config.grant(caller):
            raise UnsupportedOperationError(
                "Your tools have changed since this context began. Use a new one."
            )
        held = (opened.state for opened in self.open_runs.runs.values() if opened.id != run)
        callers = [s.began.caller for s in held if s.began and s.root and not s.root.end]
        if [*callers, *self._starting].count(caller) >= config.max_open:
            raise UnsupportedOperationError(
                f"You have {counted(config.max_open, 'unfinished task')}. Finish or cancel one."
            )
        self._starting.append(caller)
        try:
            given = await inbound.first_turn(message, config, self.session)
            chain = (*message.chain, one_line(config.name, 200))
            source = ev.Origin(context=context, message=message.id, span=message.span, chain=chain)
            turn = given.turn.model_copy(update={"trace": message.trace, "origin": source})
            if earlier is None:
                options = RunOptions(
                    config.model,
                    {},
                    config.assume_yes,
                    caller,
                    chain,
                    run,
                    message.key,
                    grant=config.grant(caller),
                )
                opened = await self.session.begin(replace(given, turn=turn), options, check=False)
                self.open_runs.add(opened)
            else:
                opened = await self.open_runs.attach(run)
                say = commands.Say(turn=turn, when="idle", by=replies.by(caller), key=message.key)
                await opened.submit(say, given.blobs)
        finally:
            self._starting.remove(caller)
        return task_views.task_id(opened.state, task_views.served(opened.state)[-1])

    async def _continue(self, caller: str, message: Inbound, run: str, name: str) -> str:
        opened = await self.open_runs.attach(run)
        state, turn = opened.state, opened.state.tasks[name]
        task, approver = task_views.task_id(state, turn), caller in self.config.approvers
        for command in replies.commands_for(
            message, state, turn, self.metadata.get(task).shown, caller, approver
        ):
            await opened.submit(command)
            if isinstance(command, commands.Decide) and command.id:
                shown = self.metadata.edit(task).shown
                if shown.get(command.id) == command.seq:
                    del shown[command.id]
                await self.metadata.save(task)
        return task

    async def cancel(self, caller: str, task: str) -> None:
        state, turn = await self.find(caller, task)
        async with self.open_runs.lock(state.id):
            opened = self.open_runs.runs.get(state.id)
            if turn.end or not opened:
                raise TaskNotCancelableError(f"The task is already {turn.end or 'being stopped'}.")
            try:
                await opened.submit(commands.Cancel(task=turn.id, by=replies.by(caller)))
            except Refused as error:
                raise TaskNotCancelableError("The task has just finished.") from error

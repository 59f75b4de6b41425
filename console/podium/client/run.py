"""An open run: read its events, decide what it waits for, and steer it."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from podium.client.result import Result, result_of
from podium.core import codec, commands
from podium.core import events as ev
from podium.core.errors import PodiumError, UsageError
from podium.core.schedule import RunStatus
from podium.core.state import State
from podium.core.text import clean_data
from podium.drivers.base import RunHandle, TurnInput
from podium.journal.run_log import Listener, Preview, RunLog
from podium.workspace.user import current_user

__all__ = ["Run", "current_user", "make_command"]


def make_command(kind: str, **fields: Any) -> commands.Command:
    """Build a command in the current user's name, from values that a person or a program gave."""
    try:
        return commands.decode(json.dumps(clean_data({"type": kind, "by": current_user(), **fields})))
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"{fault['input']!r} does not fit '{fault['loc'][0]}'. {fault['msg']}.") from error
    except TypeError as error:
        raise UsageError(f"{error}. Give JSON values only.") from error


def _validate(model: object, schema: object, result: Result) -> None:
    """Run a pydantic model's validators, if `schema` is that model's.

    They cannot ask for a repair: they exist only here, and any process may carry a run on and end it.
    """
    if not (isinstance(model, type) and issubclass(model, BaseModel) and model.model_json_schema() == schema):
        return
    try:
        model.model_validate_json(json.dumps(result.data))
    except ValidationError as error:
        raise PodiumError(
            f"Run {result.id} completed, but {model.__name__} refuses its answer. State the rule in the "
            f"prompt or the field's description.\n{error}"
        ) from error


class Run:
    """A run that a `Session` has open. It works in the background until it ends or needs a person.

    Each decision returns once it is recorded, and raises `UsageError` if it does not fit the run's state.
    `id` names a request in `Result.waiting`, and may be left out when only one request fits.
    """

    def __init__(self, handle: RunHandle) -> None:
        self._handle, self._closed = handle, False
        self.reopened = False
        """Its key named an earlier run, so nothing was started."""
        self.patient = False
        """Whether work that is set going from here waits out a provider's outage."""
        self.schema: object = None
        """The `schema` option as a Python program gave it."""

    @property
    def id(self) -> str:
        return self._handle.id

    @property
    def status(self) -> RunStatus:
        """`running`, `waiting`, `interrupted`, `completed`, `failed` or `cancelled`."""
        return self._handle.status

    async def events(self, after: int = 0) -> AsyncIterator[ev.Event]:
        """Yield every event whose `seq` is above `after`, in order, until the run ends or needs a person."""
        queue: asyncio.Queue[Sequence[ev.Event] | None] = asyncio.Queue()
        unsubscribe = await self.watch(queue.put_nowait, after)
        settled = asyncio.ensure_future(self.settled())
        settled.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while (events := await queue.get()) is not None:
                for event in events:
                    yield event
            settled.result()
        finally:
            unsubscribe()
            settled.cancel()

    async def result(self) -> Result:
        """Drive the run as far as it can go, resuming it if it was interrupted.

        A run that fails, or that waits for a person, is a result with that status, not an exception.

        Raises:
            PodiumError: The validators of the pydantic model that was given as `schema` refuse the answer.
        """
        if self.state.interrupted:
            await self.submit(commands.Resume())
        return await self.outcome()

    async def approve(
        self,
        id: str | None = None,
        *,
        arguments: Mapping[str, Any] | None = None,
        allow: Literal["once", "run", "always"] = "once",
        why: str = "",
    ) -> None:
        """Approve a call, a plan or a checkpoint, or raise a limit.

        `arguments` replaces the call's own, or the checkpoint's `data`. `why` is a note for the record.
        """
        await self.decide("approve", id, arguments=arguments, allow=allow, text=why)

    async def reject(self, id: str | None = None, why: str = "") -> None:
        """Reject a request. The agent is told `why`."""
        await self.decide("reject", id, text=why)

    async def answer(self, id: str | None, text: str) -> None:
        """Answer a question, fill in a form with a JSON object, or give a limit a new value."""
        await self.decide("answer", id, text=text)

    async def resolve(self, id: str, outcome: Literal["done", "retry", "fail"], result: str = "") -> None:
        """Settle a call whose outcome is unknown. The agent is given `result` as the call's own."""
        if outcome not in ("done", "retry", "fail"):
            raise UsageError(f"The outcome must be 'done', 'retry' or 'fail', not {outcome!r}.")
        await self.decide(outcome, id, text=result)

    async def steer(self, step: str, text: str) -> None:
        """Send a message to the agent that works on a step."""
        await self.submit(make_command("steer", task=step, text=text))

    async def cancel(self, step: str | None = None) -> None:
        """Cancel one step, or the whole turn."""
        await self.submit(make_command("cancel", task=step))

    async def close(self, reason: str = "Podium was closed.") -> None:
        """Let go of the run. Unfinished work in this process is interrupted, and can be resumed later."""
        try:
            await self._handle.close(reason)
        finally:
            self._closed = True

    # The members below are for Podium's own front ends. They are not part of the public API.

    @property
    def state(self) -> State:
        """The fold of the run's events. The same object changes as events arrive."""
        return self._handle.state

    @property
    def log(self) -> RunLog:
        """For reading only: blobs, stored rows, and the failure of a write."""
        return self._handle.log

    @property
    def previews(self) -> Mapping[str, Preview]:
        """What each task is doing right now, by task id."""
        return self._handle.previews

    @property
    def following(self) -> str | None:
        """Who drives the run, if this process only follows it."""
        return self._handle.following

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Call `listener` with each later group of events. Returns the function that unsubscribes it."""
        return self._handle.subscribe(listener)

    async def watch(self, listener: Listener, after: int = 0) -> Callable[[], None]:
        """Like `subscribe`, but first passes on the stored events past `after`, so that none is missed."""
        log = self.log
        await log.flush()
        while after < self.state.seq and (rows := await log.journal.read(self.id, after)):
            listener([codec.decode(line) for _, line in rows])
            after = rows[-1][0]
            await log.flush()
        return self.subscribe(lambda events: listener([event for event in events if event.seq > after]))

    async def settled(self) -> RunStatus:
        """Wait until all that can run has run. Raises if the journal fails."""
        return self.status if self._closed else await self._handle.settled()

    async def outcome(self) -> Result:
        """Like `result`, but an interrupted run stays interrupted."""
        await self.settled()
        result = result_of(self.state)
        began = self.state.root and self.state.root.began
        if result.status == "completed" and began:
            _validate(self.schema, began.turn.result_schema, result)
        return result

    async def submit(self, command: commands.Command, blobs: Sequence[str | bytes] = ()) -> None:
        """Record a command, in the current user's name unless it carries another."""
        if self._closed:
            raise UsageError(f"Run {self.id} is closed. Open it again with session.open('{self.id}').")
        if "by" not in command.model_fields_set:
            command = command.model_copy(update={"by": current_user()})
        starts_work = isinstance(command, commands.Say | commands.Decide | commands.Resume | commands.Retry)
        others = self.state.detached or (self.following and self.status == "running")
        if starts_work and not others and self.state.patient != self.patient:
            await self._handle.submit(commands.Configure(patient=self.patient))
        await self._handle.submit(command, blobs)

    async def detach(self) -> None:
        """Close the run, and let it go on in the background. `--yes` stays behind."""
        await self._handle.detach()
        self._closed = True

    async def decide(self, choice: ev.Choice, id: str | None, **details: Any) -> None:
        """Decide a request. Any choice but a refusal also resumes an interrupted run."""
        await self.submit(make_command("decide", choice=choice, id=id, **details))
        if self.state.interrupted and choice not in ("reject", "fail"):
            await self.submit(commands.Resume())

    async def say(self, turn: TurnInput, when: Literal["queue", "steer", "idle"], **fields: Any) -> None:
        """Add a turn. `when` says what to do if another is under way; see `commands.Say`."""
        await self.submit(commands.Say(turn=turn.turn, when=when, **fields), turn.blobs)

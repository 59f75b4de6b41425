"""A delegation to a remote agent, as a tool behind the gate."""

import asyncio
import hashlib
import re
import time
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from a2a.types import a2a_pb2 as a2a

from podium.agent.task_context import Pause
from podium.core import events as ev
from podium.core import remote
from podium.core.calls import doubt
from podium.core.data_parts import fits_data_part
from podium.core.messages import Attachment
from podium.core.state import Call
from podium.core.templates import as_text
from podium.core.tracing import traceparent
from podium.executors.a2a import input_requests, task_stream
from podium.executors.a2a.client import Declined, NotDelivered, PeerError, open_peer
from podium.executors.a2a.push_receiver import PushReceiver
from podium.executors.a2a.task_state import TaskProgress, data_part
from podium.executors.a2a.task_stream import Follower, is_gone
from podium.journal.segment import Segment
from podium.runtime.runtime import Runtime
from podium.team import agent_cards
from podium.team.health import Replica
from podium.tools.base import Inspection, NotStarted, Refusal, Result, Tool
from podium.tools.mcp.types import ToolOutput

RESTART_SECONDS = 3.0
"""How long to keep trying an unreachable agent, in case it is restarting."""
_ENDINGS = {a2a.TASK_STATE_REJECTED: "rejected the task", a2a.TASK_STATE_CANCELED: "cancelled the task"}


def possible_replicas(runtime: Runtime, name: str, url: str) -> list[Replica]:
    """The replicas that may hold a task: the one that accepted it first, then the agent's others."""
    replicas = sorted(runtime.registry.replicas(name), key=lambda replica: replica.shown != url)
    if not replicas or replicas[0].shown != url:
        former = runtime.registry.former(name, url)
        replicas.insert(0, Replica(url, former, agent_cards.load_cached(runtime.workspace.paths, url)))
    return replicas


@dataclass
class _Attempt:
    """The search for a replica that will take one call's message."""

    call: str
    untried: list[Replica]
    deadline: float
    refusals: dict[str, str] = field(default_factory=dict)


class Delegation(Tool):
    def __init__(self, segment: Segment, runtime: Runtime, pushes: PushReceiver) -> None:
        self._segment, self._runtime, self._pushes = segment, runtime, pushes
        self._state, self._task = segment.state, segment.task
        self._attempt: _Attempt | None = None

    def _replicas(self) -> list[Replica]:
        return self._runtime.registry.replicas(
            self._task.doer, remote.conversation(self._state, self._task)[0]
        )

    def _attachments(self, call: Call) -> list[Attachment]:
        facts, wanted = self._task.facts, call.arguments.get("attachments")
        messages = remote.said(self._state, self._task, facts["since"], facts["upto"])
        labels = wanted if isinstance(wanted, list) else []
        return [
            each for m in messages for each in m.attachments if each.kind != "memory" and each.label in labels
        ]

    async def inspect(self, call: Call) -> Inspection:
        name, text = self._task.doer, call.arguments.get("message")
        if not isinstance(text, str):
            raise Refusal("Nothing was sent: the argument 'message' must be text.")
        if (spec := self._runtime.registry.remotes.get(name)) is None:
            raise Pause(error=f"{self._runtime.registry.unknown(name)} Add it, then resume.")
        if spec.draining and not self._task.facts.get("context"):
            raise Refusal(
                f"{name} is draining and takes no new work. `podium agents drain {name} --undo` ends that."
            )
        files = "".join(f"\n\n[attached whole: {each.label}]" for each in self._attachments(call))
        if data := call.arguments.get("data"):
            files += f"\n\n[as data: {as_text(data)}]"
        return Inspection(
            "ask",
            "effect",
            title=f"Send this to the remote agent {name}?",
            note=f"It goes to {' or '.join(each.shown for each in self._replicas())}. The agent is opaque: "
            "Podium sees only what is sent and what comes back, and your rules do not bind its tools.",
            view="text",
            body=text + files,
        )

    def _message(self, call: Call, parts: Sequence[a2a.Part], context: str, task: str = "") -> a2a.Message:
        message = a2a.Message(
            message_id=uuid.uuid4().hex, role=a2a.ROLE_USER, context_id=context, task_id=task, parts=parts
        )
        chain = remote.chain(self._state, self._task)
        message.metadata.update({"traceparent": traceparent(self._state, call.id), "podium.chain": chain})
        if (schema := self._task.spec.result_schema) is not None and fits_data_part(schema):
            message.metadata["podium.schema"] = schema
        return message

    @asynccontextmanager
    async def ready(self, call: Call) -> AsyncIterator[None]:
        """Connect to the next replica to try. An undelivered message comes back here for the one after."""
        if self._attempt is None or self._attempt.call != call.id:
            self._attempt = _Attempt(call.id, list(self._replicas()), time.monotonic() + RESTART_SECONDS)
        attempt, runtime = self._attempt, self._runtime
        self._parts = [a2a.Part(text=call.arguments["message"])]
        if (data := call.arguments.get("data")) and fits_data_part(data):
            self._parts.append(data_part(data))
        for each in self._attachments(call):
            if (content := await self._segment.log.blob(each.blob)) is not None:
                self._parts.append(a2a.Part(raw=content, filename=each.label, media_type=each.media_type))
        while True:
            while attempt.untried:
                replica = attempt.untried.pop(0)
                try:
                    async with (
                        open_peer(runtime, replica, traceparent(self._state, call.id)) as peer,
                        task_stream.following(self._segment, self._pushes, peer, TaskProgress()) as follower,
                    ):
                        self._follower = follower
                        yield
                        return
                except NotDelivered as error:
                    self._undelivered(replica, error)
            if await self._pass_on() or time.monotonic() >= attempt.deadline:
                reasons = "; ".join(f"{url}: {why}" for url, why in attempt.refusals.items())
                raise Refusal(f"Nothing was delivered to {self._task.doer}. {reasons}.")
            await asyncio.sleep(min(0.5, RESTART_SECONDS))
            await runtime.refresh(force=True)
            attempt.untried = list(self._replicas())

    def _undelivered(self, replica: Replica, error: NotDelivered) -> None:
        assert self._attempt is not None
        self._attempt.refusals[replica.shown] = str(error)
        self._runtime.registry.monitor.mark(replica, f"{error}.")

    async def _pass_on(self) -> bool:
        """Give the step to another agent, if it asked for a capability that one has."""
        task = self._task
        passed = [*task.facts.get("passed", ()), task.doer]
        other = self._runtime.registry.pick(task.spec.agent or "", self._state, passed)
        if other is None or other.health == "draining" or task.facts.get("context"):
            return False
        await self._segment.append(ev.RemoteUpdated(task=task.id, facts={"passed": passed}))
        return True

    async def perform(self, call: Call, inspection: Inspection) -> Result | None:
        follower, replica = self._follower, self._follower.peer.replica
        home, context = remote.conversation(self._state, self._task)
        context = context if any(each.shown == home for each in self._replicas()) else ""
        self._sending = True
        try:
            await follower.send(self._message(call, self._parts, context))
        except NotDelivered as error:
            self._undelivered(replica, error)
            raise NotStarted from error
        except Declined as error:
            return _result(call, ToolOutput(f"{call.agent} failed: {error}.", is_error=True))
        except PeerError as error:
            self._sending = False
            await self._mark_unknown(call, f"The message was sent to {replica.shown}, but {error}.")
            return None
        self._sending = False
        self._runtime.registry.monitor.mark(replica, "")
        # If the agent cannot be followed here, the call stays open and is reattached.
        with suppress(PeerError):
            await follower.follow()
            return await self._conclude(call, follower.progress)
        return None

    async def interrupted(self, call: Call, inspection: Inspection) -> Result | None:
        if self._sending and self._follower.progress.ended:
            return await self._conclude(call, self._follower.progress)
        if self._sending and self._segment.live and not remote.is_open(self._task):
            await self._mark_unknown(call, "It was stopped before the agent had named its task.")
        return None

    async def reattach(self, call: Call) -> Result | None:
        """Find the remote task by its id and continue it. The original message is never sent again."""
        segment, runtime, facts = self._segment, self._runtime, self._task.facts
        await runtime.refresh(force=True)
        faults: list[tuple[Replica, PeerError]] = []
        for replica in possible_replicas(runtime, call.agent, facts["url"]):
            progress = TaskProgress(facts["a2a_task"], facts["context"])
            try:
                async with (
                    open_peer(runtime, replica, traceparent(self._state, call.id)) as peer,
                    task_stream.following(segment, self._pushes, peer, progress) as follower,
                ):
                    progress.snapshot(await peer.fetch(progress.task))
                    await follower.note()
                    await self._continue(call, follower)
                    return await self._conclude(call, progress)
            except PeerError as error:
                faults.append((replica, error))
        home, fault = faults[0]
        listed = home in runtime.registry.replicas(call.agent)
        replaced = not listed and any(is_gone(error) for _, error in faults[1:])
        if is_gone(fault) or replaced:
            await self._mark_unknown(call, f"{call.agent} took the task, but no longer knows it ({fault}).")
            return None
        runtime.registry.monitor.mark(home, f"{fault}.")
        raise Pause(
            error=f"{call.agent} has the task, but cannot be reached at {home.shown}: {fault}. "
            "Resume once it is back, and Podium reattaches; or cancel."
        )

    async def _continue(self, call: Call, follower: Follower) -> None:
        task, progress = self._task, follower.progress
        reply, awaited = task.reply, input_requests.awaited(progress)
        decided = reply and (reply.id, awaited.fingerprint) == (
            task.facts.get("asked"),
            task.facts.get("pause"),
        )
        if reply and decided and progress.paused and awaited.kind != input_requests.OPERATOR:
            # A decision is spent before it is sent. If it is lost, the person is asked again.
            await self._segment.append(ev.RemoteUpdated(task=task.id, facts={"asked": ""}))
            message = self._message(
                call, input_requests.decision(reply, awaited), progress.context, progress.task
            )
            try:
                await follower.send(message)
            except NotDelivered:
                await self._segment.append(ev.RemoteUpdated(task=task.id, facts={"asked": reply.id}))
                raise
            except PeerError as error:
                text = f"{call.agent} may not have taken the answer: {error}."
                await self._segment.append(ev.Notice(text=text, level="warning", task=task.id))
        elif follower.push and not follower.settled:
            follower.push.task_id = progress.task
            try:
                await follower.peer.notify(follower.push)
                follower.updated.set()
            except PeerError:
                follower.push = None
        await follower.follow()

    async def _conclude(self, call: Call, progress: TaskProgress) -> Result | None:
        if progress.paused:
            await self._segment.record(
                lambda state: input_requests.request(state, self._task, input_requests.awaited(progress))
            )
            return None
        if progress.completed:
            text = await asyncio.to_thread(progress.answer, self._store)
            if self._task.spec.result_schema is not None:
                text = progress.value() or text
            return _result(call, ToolOutput(text, images=tuple(progress.images())))
        how = _ENDINGS.get(progress.status.state, "failed")
        why = progress.message() or progress.answer() or "It gave no reason."
        return _result(call, ToolOutput(f"{call.agent} {how}: {why}", is_error=True))

    def _store(self, part: a2a.Part) -> str:
        """Save a received file outside the workspace, as only a gated call may write inside it."""
        name = re.sub(r"[^\w.-]", "_", PurePosixPath(part.filename).name, flags=re.ASCII)[-80:]
        path = self._runtime.workspace.paths.folder("received") / self._state.id
        path /= f"{hashlib.sha256(part.raw).hexdigest()[:12]}-{name or 'file'}"
        try:
            path.parent.mkdir(mode=0o700, exist_ok=True)
            path.touch(mode=0o600)
            path.write_bytes(part.raw)
        except OSError as error:
            return f"not saved ({error.strerror})"
        return f"saved as {path}"

    async def _mark_unknown(self, call: Call, cause: str) -> None:
        await self._segment.append(closed(call), doubt(call, cause))


def _result(call: Call, output: ToolOutput) -> Result:
    return Result(output, events=(closed(call),))


def closed(call: Call) -> ev.RemoteUpdated:
    return ev.RemoteUpdated(task=call.task, facts={"open": False, "asked": "", "pause": ""})

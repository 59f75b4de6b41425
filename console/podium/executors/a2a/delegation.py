"""A delegation to a remote agent, as a tool behind the gate."""

import asyncio
import hashlib
import re
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from a2a.types import a2a_pb2 as a2a

from podium.agent.task_context import Pause
from podium.core import events as ev
from podium.core import remote
from podium.core.calls import doubt
from podium.core.messages import Attachment
from podium.core.state import Call
from podium.core.tracing import traceparent
from podium.executors.a2a import input_requests, task_stream
from podium.executors.a2a.client import Declined, NotDelivered, PeerError, open_peer
from podium.executors.a2a.push_receiver import PushReceiver
from podium.executors.a2a.task_state import TaskProgress
from podium.executors.a2a.task_stream import Follower, is_gone
from podium.journal.segment import Segment
from podium.journal.waiting import uninterrupted
from podium.runtime.runtime import Runtime
from podium.team import agent_cards
from podium.team.health import Replica
from podium.tools import results
from podium.tools.gate import Inspection, Refusal
from podium.tools.mcp.types import ToolOutput

RESTART_SECONDS = 3.0
"""How long to keep trying an unreachable agent, in case it is restarting."""
_ENDINGS = {a2a.TASK_STATE_REJECTED: "rejected the task", a2a.TASK_STATE_CANCELED: "cancelled the task"}


def possible_replicas(runtime: Runtime, name: str, url: str) -> list[Replica]:
    """The replicas that may hold a task: the one that accepted it first, then the agent's others."""
    replicas = sorted(runtime.registry.replicas(name), key=lambda replica: replica.shown != url)
    if not replicas or replicas[0].shown != url:
        replicas.insert(0, Replica(url, None, agent_cards.load_cached(runtime.workspace.paths, url)))
    return replicas


class Delegation:
    def __init__(self, segment: Segment, runtime: Runtime, pushes: PushReceiver) -> None:
        self._segment, self._runtime, self._pushes = segment, runtime, pushes
        self._state, self._task = segment.state, segment.task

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
        return Inspection(
            "ask",
            "effect",
            title=f"Send this to the remote agent {name}?",
            note=f"It goes to {' or '.join(each.shown for each in self._replicas())}. The agent is opaque: "
            "Podium sees only what is sent and what comes back, and your rules do not bind its tools.",
            view="text",
            body=text + files,
        )

    async def settle(self, call: Call) -> bool:
        return False

    def _message(self, call: Call, parts: Sequence[a2a.Part], context: str, task: str = "") -> a2a.Message:
        message = a2a.Message(
            message_id=uuid.uuid4().hex, role=a2a.ROLE_USER, context_id=context, task_id=task, parts=parts
        )
        chain = remote.chain(self._state, self._task)
        message.metadata.update({"traceparent": traceparent(self._state, call.id), "podium.chain": chain})
        return message

    async def perform(self, call: Call, inspection: Inspection) -> None:
        parts = [a2a.Part(text=call.arguments["message"])]
        for each in self._attachments(call):
            if (content := await self._segment.log.blob(each.blob)) is not None:
                parts.append(a2a.Part(raw=content, filename=each.label, media_type=each.media_type))
        registry, deadline = self._runtime.registry, time.monotonic() + RESTART_SECONDS
        refusals: dict[str, str] = {}
        while True:
            for replica in self._replicas():
                try:
                    return await self._send(call, replica, parts)
                except NotDelivered as error:
                    refusals[replica.shown] = str(error)
                    registry.monitor.mark(replica, f"{error}.")
            if await self._pass_on() or time.monotonic() >= deadline:
                reasons = "; ".join(f"{url}: {why}" for url, why in refusals.items())
                raise Refusal(f"Nothing was delivered to {self._task.doer}. {reasons}.")
            await asyncio.sleep(min(0.5, RESTART_SECONDS))
            await self._runtime.refresh(force=True)

    async def _pass_on(self) -> bool:
        """Give the step to another agent, if it asked for a capability that one has."""
        task = self._task
        passed = [*task.facts.get("passed", ()), task.doer]
        other = self._runtime.registry.pick(task.spec.agent or "", self._state, passed)
        if other is None or other.health == "draining" or task.facts.get("context"):
            return False
        await self._segment.append(ev.RemoteUpdated(task=task.id, facts={"passed": passed}))
        return True

    async def _send(self, call: Call, replica: Replica, parts: Sequence[a2a.Part]) -> None:
        segment, runtime = self._segment, self._runtime
        home, context = remote.conversation(self._state, self._task)
        context = context if any(each.shown == home for each in self._replicas()) else ""
        async with (
            open_peer(runtime, replica, traceparent(self._state, call.id)) as peer,
            task_stream.following(segment, self._pushes, peer, TaskProgress()) as follower,
        ):
            try:
                await segment.append(ev.CallStarted(call=call.id, safety="effect"))
            except asyncio.CancelledError:
                await segment.append(ev.CallWithdrawn(call=call.id))
                raise
            try:
                await follower.send(self._message(call, parts, context))
            except NotDelivered:
                await segment.append(ev.CallWithdrawn(call=call.id))
                raise
            except Declined as error:
                await self._finish(call, ToolOutput(f"{call.agent} failed: {error}.", is_error=True))
                return
            except PeerError as error:
                await self._mark_unknown(call, f"The message was sent to {replica.shown}, but {error}.")
                return
            except asyncio.CancelledError:
                if follower.progress.ended:
                    await uninterrupted(self._conclude(call, follower.progress))
                elif segment.live and not remote.is_open(self._task):
                    await self._mark_unknown(call, "It was stopped before the agent had named its task.")
                raise
            runtime.registry.monitor.mark(replica, "")
            # If the agent cannot be followed here, the call stays open and is reattached.
            with suppress(PeerError):
                await follower.follow()
                await self._conclude(call, follower.progress)

    async def reattach(self, call: Call) -> None:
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
        replaced = home.spec is None and any(is_gone(error) for _, error in faults)
        if is_gone(fault) or replaced:
            return await self._mark_unknown(
                call, f"{call.agent} took the task, but no longer knows it ({fault})."
            )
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

    async def _conclude(self, call: Call, progress: TaskProgress) -> None:
        if progress.paused:
            await self._segment.record(
                lambda state: input_requests.request(state, self._task, input_requests.awaited(progress))
            )
        elif progress.completed:
            text = await asyncio.to_thread(progress.answer, self._store)
            await self._finish(call, ToolOutput(text, images=tuple(progress.images())))
        else:
            how = _ENDINGS.get(progress.status.state, "failed")
            why = progress.message() or progress.answer() or "It gave no reason."
            await self._finish(call, ToolOutput(f"{call.agent} {how}: {why}", is_error=True))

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

    async def _finish(self, call: Call, output: ToolOutput) -> None:
        await self._segment.append(closed(call), results.finished(self._segment.log, call.id, output))

    async def _mark_unknown(self, call: Call, cause: str) -> None:
        await self._segment.append(closed(call), doubt(call, cause))


def closed(call: Call) -> ev.RemoteUpdated:
    return ev.RemoteUpdated(task=call.task, facts={"open": False, "asked": "", "pause": ""})

"""Runs the hooks of one occasion in order, and journals each verdict so that none is asked for twice."""

import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from podium.core import events as ev
from podium.core.messages import Attachment, Message
from podium.core.state import State, Task
from podium.hooks import claude_format, process, verdict
from podium.hooks.preamble import without_keys
from podium.journal.run_log import RunLog
from podium.journal.segment import Segment
from podium.workspace.hooks.specs import Hook
from podium.workspace.workspace import Workspace
from podium_servers.config import ServerConfig

Fields = dict[str, Any]


async def _nothing() -> Fields:
    return {}


@dataclass(frozen=True)
class Occasion:
    """One moment at which hooks run."""

    key: str
    """The same whenever the run reaches this moment again."""
    hooks: Sequence[Hook]
    payload: Callable[[], Awaitable[Fields]] = _nothing
    """The hook's input as things stand now, so that each hook sees what those before it changed."""
    about: Mapping[str, Any] | None = None
    """Fields for each verdict's event."""
    updated: Callable[[Any], Fields] = lambda _: {}
    """The event's fields for what a hook gave as a replacement."""
    answer: str | None = None
    """What the transcript ends with."""


@dataclass(frozen=True)
class HookRunner:
    """The hooks of one task. `Runtime.hooks` builds one. Without a `segment`, the task is over."""

    log: RunLog
    task: Task
    workspace: Workspace
    config: ServerConfig
    """How the task's commands are confined. Hooks start in its root."""
    segment: Segment | None = None

    @property
    def state(self) -> State:
        return self.log.state

    def at(self, point: str, *names: str) -> list[Hook]:
        """The hooks of a point whose matchers take one of the names."""
        found = (hook for hook in self.workspace.hooks if hook.point == point and hook.matches(names))
        return list({hook.key: hook for hook in found}.values())

    def verdicts(self, key: str) -> list[ev.HookRan]:
        return self.state.hooks.get(key, [])

    def due(self, key: str, hooks: Iterable[Hook]) -> list[Hook]:
        done = {each.hook for each in self.verdicts(key)}
        return [hook for hook in hooks if hook.key not in done]

    async def append(self, *events: ev.Event) -> None:
        if events:
            await (self.segment or self.log).append(*events)

    async def run(self, occasion: Occasion) -> list[ev.HookRan]:
        """Run those of the hooks that have no verdict yet. Returns all the occasion's verdicts."""
        for hook in self.due(occasion.key, occasion.hooks):
            began = time.monotonic()
            found = await self._ask(hook, occasion)
            text = f"From a {hook.point} hook:\n{found.context}"
            note = (
                Attachment(kind="update", blob=self.log.put_blob(text), label=f"hook {hook.name}")
                if found.context
                else None
            )
            event = ev.HookRan(
                task=self.task.id,
                point=hook.point,
                occasion=occasion.key,
                hook=hook.key,
                name=hook.name,
                source=hook.source,
                seconds=round(time.monotonic() - began, 3),
                decision=found.decision,
                reason=found.reason,
                error=found.error,
                message=found.message,
                context=note,
                stop=found.stop,
                preamble=found.preamble,
                **(occasion.about or {}),
                **({} if found.update is None else occasion.updated(found.update)),
            )
            await self.append(event, *self._unused(hook, found))
        return self.verdicts(occasion.key)

    def halt(self, verdicts: Iterable[ev.HookRan]) -> list[ev.Event]:
        """The event that ends the turn, if a hook said `"continue": false`."""
        *_, turn = self.state.lineage(self.task)
        found = next((each for each in verdicts if each.stop is not None), None)
        if not found or turn.stop or turn.end:
            return []
        return [
            ev.TaskStopped(task=turn.id, then="fail", text=f"Stopped by the hook {found.name}: {found.stop}")
        ]

    async def _ask(self, hook: Hook, occasion: Occasion) -> verdict.Verdict:
        state, task = self.state, self.task
        *_, turn = state.lineage(task)
        payload = {
            "session_id": state.id,
            "prompt_id": f"{state.id}-{turn.id}",
            "cwd": str(self.config.root),
            "permission_mode": claude_format.PERMISSION_MODES[state.mode],
            "hook_event_name": hook.point,
            **({"agent_id": task.id, "agent_type": task.doer} if task.parent and task.thread else {}),
            **await occasion.payload(),
        }
        files = {"transcript_path": self._transcript(task, occasion.answer)}
        if hook.point == "SubagentStop":
            files = {
                "agent_transcript_path": files["transcript_path"],
                "transcript_path": self._transcript(turn),
            }
        preview = self.log.preview(task.id)
        preview.status = hook.status or preview.status
        try:
            reply = await process.run(hook, self.workspace, payload, files, self.config)
            found = verdict.read(hook, reply)
            found.preamble, keys = without_keys(reply.preamble)
            if keys:
                left_out = (
                    f"Commands get no keys, so these from CLAUDE_ENV_FILE are empty: {', '.join(keys)}."
                )
                found.message = f"{found.message}\n{left_out}".strip()
            return found
        except process.Failed as error:
            return verdict.failure(hook, error)
        finally:
            self.log.previews.pop(task.id, None)

    def _transcript(self, task: Task, answer: str | None = None) -> str:
        messages = self.state.threads[task.thread].messages if task.thread else []
        if answer is not None and messages[-1].role != "assistant":
            messages = [*messages, Message(role="assistant", content=answer)]
        return claude_format.transcript(self.state, messages, self.config.root)

    def _unused(self, hook: Hook, found: verdict.Verdict) -> list[ev.Event]:
        text = f"The hook {hook.name} answered with {', '.join(found.unused)}, which Podium does not use."
        if not found.unused or any(entry.text == text for entry in self.state.entries):
            return []
        return [ev.Notice(text=text, task=self.task.id)]


def objection(verdicts: Iterable[ev.HookRan]) -> str:
    """What the hooks that object say, or nothing."""
    return "\n".join(f"{each.name}: {each.reason}" for each in verdicts if each.decision == "block")

"""A task as a stream: the task, its answer as it is written, and each change of status."""

import asyncio
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing

from a2a import types as a2a

from podium.core.text import redact_unfinished
from podium.journal.run_log import RunLog
from podium.serve.a2a import task_views
from podium.serve.a2a.tasks import Tasks

Update = a2a.Task | a2a.TaskStatusUpdateEvent | a2a.TaskArtifactUpdateEvent
_CHUNK_SECONDS = 0.1


def _preview(log: RunLog, task: str) -> str:
    return redact_unfinished(log.previews[task].text, log.secrets) if task in log.previews else ""


async def updates(tasks: Tasks, name: str, until: Collection[int], *, fresh: bool) -> AsyncGenerator[Update]:
    """Ends when the task finishes or enters a state in `until`.

    A `fresh` stream answers a message, so it ends on a status even if the task is in such a state at once.
    """
    task, known, sent = a2a.Task(), "", ""

    def artifact(content: a2a.Artifact, **flags: bool) -> a2a.TaskArtifactUpdateEvent:
        update = a2a.TaskArtifactUpdateEvent(task_id=name, context_id=task.context_id, artifact=content)
        update.append, update.last_chunk = flags.get("append", False), flags.get("last", False)
        return update

    def draft(text: str) -> a2a.Artifact:
        return a2a.Artifact(
            artifact_id=task_views.ANSWER, name=task_views.ANSWER, parts=[a2a.Part(text=text)]
        )

    async with aclosing(tasks.watch(name)) as changes:
        async for log, turn, mark in changes:
            if mark != known:
                task, opening, known = await tasks.show(log.state, turn), not known, mark
                finished = task.status.state in task_views.TERMINAL
                ending = finished or task.status.state in until
                if opening and not (fresh and ending):
                    yield task
                    if finished:
                        return
                    continue
                if opening:
                    begun = a2a.TaskStatus(state=task_views.WORKING, timestamp=task.status.timestamp)
                    yield a2a.Task(id=name, context_id=task.context_id, status=begun, history=task.history)
                if task.artifacts or sent:
                    # The stored answer replaces the preview. A preview that led to no answer is withdrawn.
                    yield artifact(task.artifacts[0] if task.artifacts else draft(""), last=finished)
                    sent = ""
                yield a2a.TaskStatusUpdateEvent(task_id=name, context_id=task.context_id, status=task.status)
                if ending:
                    return
            elif (text := _preview(log, turn.id)) not in ("", sent):
                grown = bool(sent) and text.startswith(sent)
                yield artifact(draft(text[len(sent) :] if grown else text), append=grown)
                sent = text
                await asyncio.sleep(_CHUNK_SECONDS)

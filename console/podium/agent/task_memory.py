"""Stores completed tasks in memory, for later runs to recall."""

import re

from podium.core.errors import PodiumError
from podium.core.memory_scope import scope_of, uses_task_memory
from podium.core.messages import Message
from podium.core.state import State, Task
from podium.core.text import clip
from podium.runtime.runtime import Runtime

_ID = re.compile(r"\b[0-9a-f]{12}\b")


async def remember_task(state: State, task: Task, runtime: Runtime) -> None:
    if not uses_task_memory(state, task):
        return
    # A task that only used memory is not stored: forgetting the fact would leave this copy.
    messages = state.threads[task.thread].messages[task.opening :]
    if not runtime.workspace.settings.memory.enabled or _only_memory(messages):
        return
    asked = task.prompt.partition("\n\n<step_result")[0]
    text = f"Task: {clip(asked, 300)}\nResult: {clip(task.result, 700)}"
    calls = (state.calls[call.id] for message in messages for call in message.calls)
    tools = list(dict.fromkeys(call.tool for call in calls if call.status == "done" and "__" in call.tool))
    try:
        source = f"{task.doer} in run {state.id}"
        await runtime.memory.add(
            text,
            kind="task",
            source=source,
            scope=scope_of(state.began),
            run=state.id,
            key=f"{state.id}/{task.id}",
            used=_used(state),
        )
        if len(tools) > 1:
            await runtime.search.used_together(tools)
    except PodiumError as error:
        runtime.tell(f"The task was not added to memory. {error}")


def _used(state: State) -> dict[str, str | None]:
    """The memories that the run has recalled or stated, as any of them may have reached this task."""
    stated = (call for call in state.calls.values() if call.tool == "remember" and call.status == "done")
    used: dict[str, str | None] = dict.fromkeys(id for call in stated for id in _ID.findall(call.result))
    messages = (message for thread in state.threads.values() for message in thread.messages)
    recalled = (each for message in messages for each in message.attachments if each.kind == "memory")
    return used | {each.label.rpartition(" ")[2]: each.blob for each in recalled}


def _only_memory(messages: list[Message]) -> bool:
    tools = {call.name for message in messages for call in message.calls}
    recalled = any(each.kind == "memory" for message in messages for each in message.attachments)
    return (recalled or bool(tools)) and tools <= {"remember", "recall"}

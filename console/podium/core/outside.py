"""What the journal knows of an outside agent's work.

Each stretch of its work is one call of `acp__NAME`, which ends when the agent answers or must wait. What it
does meanwhile are reported calls, which bear the names of Podium's own tools so that the same rules apply.
"""

import re

from podium.core.messages import Message
from podium.core.state import Call, Conversation, State, Task

PREFIX = "acp__"
SUSPENDED = "Suspended"
"""How the result of a stretch begins if the agent must wait."""


def tool_name(agent: str) -> str:
    return PREFIX + re.sub(r"[^\w-]", "_", agent)


def conversation(state: State, task: Task) -> Conversation | None:
    """The task's thread as its present agent knows it."""
    found = state.threads[task.thread].conversation
    return found if found and found.agent == task.doer else None


def heard(state: State, task: Task) -> int:
    """The index of the first message that the agent has yet to be sent."""
    found = conversation(state, task)
    return max(found.heard if found else 0, task.opening)


def unheard(state: State, task: Task) -> list[Message]:
    return [each for each in state.threads[task.thread].messages[heard(state, task) :] if each.role == "user"]


def has_more(state: State, task: Task) -> bool:
    """Whether the agent has been prompted, and has something left to finish or to read."""
    found = conversation(state, task)
    return bool(found and (found.unfinished or unheard(state, task)))


def stretch(state: State, task: Task) -> Call | None:
    """The latest call of the agent itself in this attempt."""
    calls = (state.calls[name] for name in task.calls)
    return next((call for call in calls if call.tool.startswith(PREFIX) and not call.reported), None)


def was_suspended(call: Call) -> bool:
    """Whether this is a stretch that ended only so that the agent could wait."""
    return call.tool.startswith(PREFIX) and not call.reported and call.result.startswith(SUSPENDED)


def open_reports(state: State, task: Task) -> list[Call]:
    return [call for name in task.calls if (call := state.calls[name]).reported and not call.finish]


def unknown_usage(state: State) -> str:
    """Names the outside agents that have reported no tokens for a task. Empty if there are none."""
    tasks = state.tasks.values() if state.spend.unmetered else ()
    names = dict.fromkeys(task.doer for task in tasks if task.spend.unmetered)
    return f"usage unknown for {', '.join(names)}" if names else ""

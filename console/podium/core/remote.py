"""What the journal knows of work that was sent to another party's agent.

A remote task's facts (see `RemoteUpdated`):

    call, since, upto         the latest delegation, and the stretch of the thread that it carries
    url, a2a_task, context    where it landed
    open                      the A2A task is not known to have ended
    asked, pause              our request for its latest pause, and the fingerprint of that pause
    passed                    agents that could not be reached, so that the step went to another
"""

from podium.core.messages import Message
from podium.core.state import Call, State, Task
from podium.core.steps import ORCHESTRATOR


def is_open(task: Task) -> bool:
    return task.remote and bool(task.facts.get("open"))


def delegation(state: State, task: Task) -> Call | None:
    """The latest call to the remote agent in this attempt."""
    name = task.facts.get("call")
    return state.calls[name] if name in task.calls else None


def heard(state: State, task: Task) -> int:
    """How many of the thread's messages the agent has handled. Those that it failed on are sent again."""
    call = state.calls.get(task.facts.get("call", ""))
    return task.opening if call is None else int(task.facts["upto" if call.status == "done" else "since"])


def said(state: State, task: Task, since: int, upto: int | None = None) -> list[Message]:
    return [message for message in state.threads[task.thread].messages[since:upto] if message.role == "user"]


def has_more(state: State, task: Task) -> bool:
    """Whether the agent was told something after the message that it has now answered."""
    call = delegation(state, task)
    return call is not None and call.status == "done" and bool(said(state, task, heard(state, task)))


def conversation(state: State, task: Task) -> tuple[str, str]:
    """The address and context in which this task, or an earlier turn to the same agent, was worked on."""
    turns = () if task.parent else (state.tasks[name] for name in reversed(state.turns))
    for each in (task, *turns):
        if each.agent == task.agent and each.facts.get("context"):
            return each.facts["url"], each.facts["context"]
    return "", ""


def chain(state: State, task: Task) -> list[str]:
    """The agents that the work passed through, ending with its sender."""
    *_, turn = state.lineage(task)
    outer = turn.chain
    own = task.chain[len(outer) :]
    # A served team is in the chain by name already, and that stands for its orchestrator.
    return [*outer, *(own[1:] if outer and own[:1] == (ORCHESTRATOR,) else own)] or [ORCHESTRATOR]

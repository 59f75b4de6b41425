"""Whose memory a run uses, and whether its tasks are remembered."""

import unicodedata

from podium.core import events as ev
from podium.core.errors import UsageError
from podium.core.state import State, Task

SHARED = ("workspace", "user")
"""The two scopes that every run sees. No other scope may take their names."""
MAX_NAME = 200


def scope_named(given: object) -> str:
    """Check a scope's name, and return it trimmed. Letter case counts, as it does in many ids."""
    name = unicodedata.normalize("NFC", given).strip() if isinstance(given, str) else ""
    if not name or len(name) > MAX_NAME or any(unicodedata.category(each) in ("Cc", "Cs") for each in name):
        raise UsageError(f"A scope's name is one line of 1 to {MAX_NAME} characters, such as customer-17.")
    if name.lower() in SHARED:
        raise UsageError(f"'{name}' cannot name a scope, as every run sees those memories. Choose another.")
    return name


def caller_scope(caller: str) -> str:
    return f"caller:{caller}" if caller in SHARED else caller


def scope_of(began: ev.RunStarted | None) -> str | None:
    """The run's scope, or None for the workspace's."""
    if began is None:
        return None
    return began.scope or (caller_scope(began.caller) if began.caller else None)


def check_same_scope(state: State, scope: str | None, task_memory: bool | None) -> None:
    """Refuse to carry a run on with memory options other than those that it began with."""
    own = scope_of(state.began)
    if scope and scope != own:
        has = f"the scope '{own}'" if own else "no scope"
        raise UsageError(f"Run {state.id} has {has}, and keeps it. Drop --scope, or start a new run.")
    if task_memory is not None and state.began and task_memory != state.began.task_memory:
        raise UsageError(f"Task memory is chosen when a run starts. Start a new run, not {state.id}.")


def uses_task_memory(state: State, task: Task) -> bool:
    """Whether the task stores and recalls task memories. The run decides, or else its outermost flow."""
    if state.began and state.began.task_memory is not None:
        return state.began.task_memory
    graphs = (each.graph for each in state.lineage(task))
    flows = [each.bundle.flows[each.name] for each in graphs if each and each.kind == "flow" and each.bundle]
    return flows[-1].task_memory if flows else True

"""What a batch needs to know about a row's run, from its state."""

from collections.abc import Iterator

from podium.core import events as ev
from podium.core.budget import LEAST_REPLY, open_limit
from podium.core.placement import VERIFYING
from podium.core.schedule import run_status
from podium.core.state import State, Task
from podium.journal.batch_ledger import Row

_READS = ("files__read", "files__list", "files__search", "database__query", "web__fetch", "web__search")


def observe(row: Row, state: State) -> None:
    """Copy the run's status, answer and spending into its row."""
    row.status, spend = run_status(state), state.spend
    waits = "; ".join(request.title for request in state.requests.values())
    row.answer = {"waiting": waits, "interrupted": state.interrupted or ""}.get(row.status, state.answer)
    row.spent = {"calls": spend.model_calls, "tokens": spend.tokens, "seconds": state.clock.total}
    if spend.cost is not None or not spend.model_calls:
        row.spent["cost"] = spend.cost or 0.0
    row.margin = {"tokens": 0.0, "cost": 0.0}
    for held in filter(None, (each.request.reserved for each in state.exchanges.values())):
        tokens = held.tokens_in + min(held.tokens_out, LEAST_REPLY)
        cost = (held.cost or 0) * tokens / max(1, held.tokens_in + held.tokens_out)
        row.margin = {"tokens": max(row.margin["tokens"], tokens), "cost": max(row.margin["cost"], cost)}


def starved(row: Row, state: State) -> bool:
    """Whether the run waits at a limit that is its share of the batch's budget."""
    return any(
        open_limit(state, topic) and getattr(state.limits, topic) == share
        for topic, share in row.shares.items()
    )


def rejected_tasks(state: State) -> set[str]:
    """The tasks in which a person said no."""
    return {
        request.task
        for event, request in state.decisions
        if request and isinstance(event, ev.RequestAnswered) and event.choice == "reject"
    }


def had_effects(state: State) -> bool:
    """Whether the run began a call that may have changed something."""
    return any(
        call.start and call.tool not in _READS and (call.start.safety != "repeatable" or "__" in call.tool)
        for call in state.calls.values()
    )


def at_fault(state: State) -> list[Task]:
    """The innermost failed steps that made the run fail, except those that a person rejected or stopped."""
    refused = rejected_tasks(state)

    def search(task: Task) -> Iterator[Task]:
        steps = [state.tasks[name] for name in task.graph.current.values()] if task.graph else []
        failed = [step for step in steps if step.end == "failed" and step.role not in VERIFYING]
        if not failed or (task.graph and task.graph.kind == "best"):
            if refused.isdisjoint(each.id for each in state.subtree(task)):
                yield task
        elif task.id not in refused:
            for step in failed:
                if not step.spec.on_fail:
                    yield from search(step)

    return list(search(state.root)) if state.root and state.root.end == "failed" else []

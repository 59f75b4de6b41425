"""`apply(state, command) -> events`. A command that does not fit the state raises `Refused`."""

import math
from functools import singledispatch
from typing import Any

from podium.core import budget, commands
from podium.core import events as ev
from podium.core.decisions import check_text, decide
from podium.core.errors import Refused
from podium.core.placement import VERIFYING
from podium.core.schedule import resting, run_status
from podium.core.state import State, Task
from podium.core.text import suggest


def apply(state: State, command: commands.Command) -> list[ev.Event]:
    if state.discarded and isinstance(command, commands.Say | commands.Retry):
        raise Refused(f"Run {state.id} was discarded, so its branch is gone. Start a new run.")
    if command.key is None:
        return _apply(command, state)
    events = [] if command.key in state.commands else _apply(command, state)
    return [event.model_copy(update={"command": command.key}) for event in events]


@singledispatch
def _apply(command: commands.Command, state: State) -> list[ev.Event]:
    raise Refused(f"This Podium does not know the command '{command.type}'. Upgrade it.")


_apply.register(decide)


@_apply.register
def _say(command: commands.Say, state: State) -> list[ev.Event]:
    turn, root = command.turn, state.root
    check_text(turn.text, required=not (turn.flow or turn.compact))
    if (root is None or root.end) and not state.queued:
        return [ev.TurnStarted(task=f"t{len(state.turns) + 1}", turn=turn)]
    if root and not root.end and state.interrupted and not turn.compact:
        stop = ev.TaskStopped(task=root.id, then="cancel", text="Replaced by a new message.", by=command.by)
        return [stop, ev.TurnQueued(turn=turn)]
    if command.when == "idle":
        raise Refused(
            f"Run {state.id} is still {run_status(state)}. Finish it (podium show {state.id}) "
            f"or cancel it (podium cancel {state.id}) before adding a turn."
        )
    plain = not (turn.flow or turn.compact or turn.invocation) and root and turn.agent in (None, root.agent)
    if (
        command.when == "steer"
        and plain
        and root
        and root.kind == "agent"
        and not root.outcome
        and not root.end
    ):
        told = ev.TaskSteered(
            task=root.id, text=turn.text, by=command.by, attachments=turn.attachments, relay=True
        )
        return [told]
    return [ev.TurnQueued(turn=turn)]


def find_task(state: State, name: str) -> Task:
    """Find a task by id, or by step name within the latest turn."""
    steps = {task.step: task for task in state.subtree(state.root)} if state.root else {}
    task = state.tasks.get(name) or steps.get(name)
    if task is None:
        hint = suggest(name, steps) or f" `podium show {state.id}` lists them."
        raise Refused(f"Run {state.id} has no step '{name}'.{hint}")
    return task


@_apply.register
def _steer(command: commands.Steer, state: State) -> list[ev.Event]:
    task = find_task(state, command.task)
    check_text(command.text)
    if task.kind != "agent":
        raise Refused(f"No agent works on '{task.step}', so there is nobody to tell. Pick an agent's step.")
    if task.end:
        raise Refused(f"'{task.step}' is already {task.end}. Retry it, or send a new message.")
    if task.outcome:
        raise Refused(f"'{task.step}' has answered and is being verified. Retry it to give it more to do.")
    return [ev.TaskSteered(task=task.id, text=command.text, by=command.by, relay=True)]


@_apply.register
def _cancel(command: commands.Cancel, state: State) -> list[ev.Event]:
    task = find_task(state, command.task) if command.task else state.root
    if task is None or task.end:
        what = f"'{task.step}'" if task and command.task else f"Run {state.id}"
        raise Refused(f"{what} is already {task.end if task else 'idle'}, so there is nothing to cancel.")
    text = "The user cancelled it." if task.parent else ""
    return [ev.TaskStopped(task=task.id, then="cancel", text=text, by=command.by)]


@_apply.register
def _retry(command: commands.Retry, state: State) -> list[ev.Event]:
    task = find_task(state, command.task)
    lineage = list(state.lineage(task))
    graph = state.graph_of(task)
    if lineage[-1] is not state.root:
        raise Refused(f"'{task.step}' belongs to an earlier turn. Fork the run at that point instead.")
    if any(each.end == "completed" or each.role in VERIFYING for each in lineage):
        raise Refused(
            f"'{task.step}' is completed, or part of work that is. Fork the run from before it instead."
        )
    if task.end == "skipped" or (not task.released and not task.end):
        raise Refused(f"'{task.step}' has not run. Retry the step that it waits for.")
    if command.agent and task.kind != "agent":
        raise Refused(f"'{task.step}' is not an agent's step, so it cannot be given to another agent.")
    if graph and task.end:
        later = (
            state.tasks[graph.current[step]] for step in graph.shape.descendants(task.step) - {task.step}
        )
        if graph.current[task.step] != task.id or any(each.released or each.requests for each in later):
            raise Refused(f"The flow has moved on from '{task.step}'. Fork the run from before it instead.")
    text = command.text or "The user asks for another attempt. Carry on from what is already done."
    resumed: list[ev.Event] = [ev.RunResumed()] if state.interrupted else []
    if task.end:
        return [*resumed, ev.TaskReopened(task=task.id, why="person", text=text, agent=command.agent)]
    return [
        *resumed,
        ev.TaskStopped(task=task.id, then="retry", text=text, agent=command.agent, by=command.by),
    ]


@_apply.register
def _interrupt(command: commands.Interrupt, state: State) -> list[ev.Event]:
    live = state.root and not state.root.end and not state.interrupted
    return [ev.RunInterrupted(reason=command.reason)] if live else []


@_apply.register
def _resume(command: commands.Resume, state: State) -> list[ev.Event]:
    tasks = (state.tasks[name] for name in state.awake)
    stalled = any(task.stalled or (task.outages and resting(state, task)) for task in tasks)
    return [ev.RunResumed()] if state.interrupted or stalled else []


@_apply.register
def _configure(command: commands.Configure, state: State) -> list[ev.Event]:
    limits, lifted = state.limits, list[ev.Event]()
    for topic, value in command.limits.items():
        if topic == "turns" and 1 <= value < math.inf:
            limits = budget.with_limit(limits, topic, value)
            lifted += [
                ev.RequestAnswered(id=each.id, choice="approve", by=command.by, rule="--max-turns")
                for each in state.requests.values()
                if each.topic == topic and state.tasks[each.task].turns < value
            ]
            continue
        if topic not in budget.RUN_WIDE or not 0 <= value < math.inf:
            raise Refused(
                f"Cannot set '{topic}' to {value:g}. "
                f"The limits are {', '.join(budget.RUN_WIDE)}, and each is a finite number from 0."
            )
        limits = budget.with_limit(limits, topic, value)
        if (request := budget.open_limit(state, topic)) and value > getattr(state.limits, topic):
            lifted.append(
                ev.RequestAnswered(id=request.id, choice="answer", by=command.by, text=f"{value:g}")
            )
    reasoning = None if command.reasoning == state.reasoning else command.reasoning
    mode = None if command.mode == state.mode else command.mode
    if command.mode == "edit" and command.approve_waiting:
        lifted += [
            ev.RequestAnswered(id=request.id, choice="approve", by=command.by, rule="mode(edit)")
            for request in state.requests.values()
            if request.edit_mode_allows
        ]
    news: dict[str, Any] = {
        "reasoning": reasoning,
        "mode": mode,
        "stated": tuple(topic for topic in command.limits if topic not in state.stated) or None,
        "patient": None if command.patient == state.patient else command.patient,
        "detached": (command.detached and not state.detached) or None,
    }
    news = {name: value for name, value in news.items() if value is not None}
    if limits == state.limits and not (news or lifted) and command.model in (None, state.model):
        return []
    by = command.by if limits != state.limits or "mode" in news else None
    return [ev.RunConfigured(by=by, model=command.model, limits=limits, **news), *lifted]

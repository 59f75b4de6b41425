"""`apply(state, command) -> events`. A command that does not fit the state raises `Refused`."""

import math
from functools import singledispatch
from typing import Any

from podium.core import budget, checkpoints, commands, plans
from podium.core import events as ev
from podium.core.calls import doubt
from podium.core.errors import UsageError
from podium.core.fold.tasks import finished_steps
from podium.core.limits import MAX_PROMPT_CHARS
from podium.core.placement import VERIFYING
from podium.core.policy import Policy
from podium.core.remote import is_open
from podium.core.schedule import resting, run_status
from podium.core.state import State, Task
from podium.core.templates import parse_data
from podium.core.text import suggest

JOB_LOST = "The process that ran it is gone, so how far it got is not known."
UNDRIVEN = "no process is driving it."
GONE = "the process that drove it is gone."
TERMINATED, HUNG_UP = "it got SIGTERM.", "the terminal closed."
DEATHS = (UNDRIVEN, GONE, TERMINATED, HUNG_UP)
"""The reasons for an interruption that neither a person nor an error caused."""


class Refused(UsageError):
    pass


def choices(request: ev.RequestOpened) -> tuple[ev.Choice, ...]:
    if request.kind == "unknown_outcome":
        return ("done", "retry", "fail")
    if request.kind == "question":
        return ("answer", "reject")
    if request.kind == "limit" and not request.call:
        return (
            ("approve", "answer", "reject", "done")
            if request.topic == "rework"
            else ("approve", "answer", "reject")
        )
    return ("approve", "reject")


def recovery(state: State) -> list[ev.Event]:
    """The events that interrupt a run whose journal says it is running, but whose process is gone."""
    lost: list[ev.Event] = [ev.JobEnded(job=job, outcome=JOB_LOST) for job in state.jobs]
    if not state.working and run_status(state) != "running":
        return lost
    events: list[ev.Event] = []
    for task in (state.tasks[name] for name in state.working):
        events += orphaned(state, task, "Podium stopped after the call began.")
    if not state.interrupted and state.root and not state.root.end:
        events.append(ev.RunInterrupted(reason=GONE if events else UNDRIVEN))
    return events + lost


def orphaned(state: State, task: Task, cause: str) -> list[ev.Event]:
    """End a segment whose process died, and ask a person about each effect that it left unfinished."""
    events: list[ev.Event] = [ev.TaskPaused(task=task.id, died=state.time)]
    for call in (state.calls[name] for name in task.calls):
        begun = call.phase == "started" and not (call.child or call.returned or is_open(task))
        # An outside agent is not started over: it is told what is known.
        begun &= call.reported or not task.outside
        if begun and call.start and call.start.safety == "effect":
            events.append(doubt(call, cause))
    return events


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


@_apply.register
def _say(command: commands.Say, state: State) -> list[ev.Event]:
    turn, root = command.turn, state.root
    _check_text(turn.text, required=not (turn.flow or turn.compact))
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


def _check_text(text: str, *, required: bool = True) -> None:
    if required and not text.strip():
        raise Refused("The message is empty. Say what you want done.")
    if len(text) > MAX_PROMPT_CHARS:
        raise Refused(
            f"The message has {len(text):,} characters; the limit is {MAX_PROMPT_CHARS:,}. "
            "Save it as a file in the workspace and refer to that."
        )


def find_request(state: State, command: commands.Decide) -> ev.RequestOpened:
    listing = ", ".join(f"{r.id} ({r.kind}: {r.title})" for r in state.requests.values())
    waiting = f"Waiting now: {listing}." if listing else "Nothing waits for a decision."
    if command.id is None:
        fitting = [r for r in state.requests.values() if command.choice in choices(r)]
        if len(state.requests) > 1 and (len(fitting) != 1 or command.choice != "answer"):
            raise Refused(f"Several requests wait, so name one by its ID. {waiting}")
        request = next(iter(fitting or state.requests.values()), None)
        if request is None:
            raise Refused(f"Run {state.id} is {run_status(state)}. {waiting}")
    else:
        request = state.requests.get(command.id)
        if request is None or command.seq not in (None, request.seq):
            raise Refused(f"'{command.id}' is not waiting: it was decided already, or never asked. {waiting}")
    if command.choice not in choices(request):
        verbs = " or ".join(f"resolve {c}" if c in ("done", "retry", "fail") else c for c in choices(request))
        raise Refused(
            f"{request.id} is of kind {request.kind}, which '{command.choice}' does not settle. Use {verbs}."
        )
    return request


@_apply.register
def _decide(command: commands.Decide, state: State) -> list[ev.Event]:
    request = find_request(state, command)
    arguments = command.arguments
    if command.choice == "answer" and request.form is not None:
        arguments = _filled_form(request.form, command)
    elif arguments is not None and request.kind == "checkpoint" and command.choice == "approve":
        if flaw := checkpoints.flaw(state, request, arguments):
            raise Refused(f"Nothing was approved. {flaw}")
        arguments = None if arguments == request.data else arguments
    elif arguments is not None and (
        request.kind != "approval" or not request.call or command.choice != "approve"
    ):
        raise Refused("Only a call, or a checkpoint's data, can be edited, and only on approving it.")
    elif arguments is not None and request.view == "plan":
        try:
            plans.parse(arguments, finished_steps(state, state.tasks[request.task]))
        except plans.BadPlan as error:
            raise Refused(f"The edited plan cannot run. {error}") from error
    _check_text(command.text, required=command.choice == "answer" and arguments is None)
    allow = offered_rules(request, command) if command.allow != "once" and command.choice == "approve" else ()
    if command.allow != "once" and not allow:
        raise Refused("No rule can stand for this request. Approve it once, or write a rule in podium.toml.")
    answered = ev.RequestAnswered(
        id=request.id,
        choice=command.choice,
        by=command.by,
        text=command.text,
        arguments=arguments,
        allow=allow,
    )
    resumed: list[ev.Event] = [ev.RunResumed()] if state.detached and state.interrupted else []
    if request.call:
        return [*resumed, answered, *_also_allowed(state, request, allow, command.by)]
    return [*resumed, answered, *_consequences(state, request, command)]


def offered_rules(request: ev.RequestOpened, command: commands.Decide) -> tuple[str, ...]:
    return request.wide_rules if command.wide else request.rules


def _filled_form(form: dict[str, object], command: commands.Decide) -> dict[str, object]:
    import jsonschema
    from referencing import Registry

    fields = form.get("properties")
    fields = fields if isinstance(fields, dict) else {}
    values = command.arguments if command.arguments is not None else parse_data(command.text)
    if not isinstance(values, dict) and len(fields) == 1:
        ((name, field),) = fields.items()
        words = {"yes": True, "y": True, "no": False, "n": False} if field.get("type") == "boolean" else {}
        textual = field.get("type") == "string" or values is None
        values = {name: words.get(command.text.strip().lower(), command.text) if textual else values}
    if not isinstance(values, dict):
        if fields:
            raise Refused(f"This form has the fields {', '.join(fields)}. Answer with a JSON object of them.")
        values = {}
    validator = jsonschema.Draft202012Validator(form, registry=Registry())
    if error := jsonschema.exceptions.best_match(validator.iter_errors(values)):
        where = f"{error.path[0]}: " if error.path else ""
        raise Refused(f"The form cannot be sent. {where}{error.message}.")
    return values


def _also_allowed(state: State, decided: ev.RequestOpened, allow: tuple[str, ...], by: str) -> list[ev.Event]:
    """Approve the other waiting calls that a new rule allows."""
    policy, events = Policy(allow=allow), list[ev.Event]()
    for request in state.requests.values() if allow else ():
        if request is not decided and request.call and request.rules:
            verdict = policy.judge(state.calls[request.call].tool, request.subject, default="ask")
            opened = all(policy.access(kind).action == "allow" for kind in request.access)
            if verdict.action == "allow" and opened:
                events.append(ev.RequestAnswered(id=request.id, choice="approve", by=by, rule=verdict.rule))
    return events


def _consequences(state: State, request: ev.RequestOpened, command: commands.Decide) -> list[ev.Event]:
    run_wide = request.kind == "limit" and request.topic in budget.RUN_WIDE
    if request.kind not in ("limit", "checkpoint"):
        return []
    if command.choice == "reject":
        reason = "Rejected at its checkpoint" if request.kind == "checkpoint" else request.title
        text = f"{reason}. {command.text}".strip()
        return [
            ev.TaskStopped(
                task=state.turns[-1] if run_wide else request.task, then="fail", text=text, by=command.by
            )
        ]
    if run_wide:
        value = budget.raised(state, request.topic) if command.choice == "approve" else _number(command.text)
        limits = budget.with_limit(state.limits, request.topic, value)
        if getattr(limits, request.topic) <= getattr(state.limits, request.topic):
            raise Refused(
                f"The limit is already {getattr(state.limits, request.topic):g}. Give a higher number."
            )
        return [ev.RunConfigured(limits=limits)]
    if command.text and command.choice != "done" and state.tasks[request.task].kind == "agent":
        return [ev.TaskSteered(task=request.task, text=command.text, by=command.by)]
    return []


def _number(text: str) -> float:
    try:
        value = float(text.strip().lstrip("$").replace("_", ""))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise Refused(
            f"'{text}' is not a number. Answer with the new limit in plain digits, or approve to double it."
        )
    return value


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
    _check_text(command.text)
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

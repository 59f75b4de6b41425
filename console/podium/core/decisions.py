"""A person's answer to a waiting request: which choices fit, and the events that follow from one."""

import math

from podium.core import budget, checkpoints, commands, plans
from podium.core import events as ev
from podium.core.errors import Refused
from podium.core.fold.tasks import finished_steps
from podium.core.limits import MAX_PROMPT_CHARS
from podium.core.policy import Policy
from podium.core.schedule import run_status
from podium.core.state import State
from podium.core.templates import parse_data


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


def check_text(text: str, *, required: bool = True) -> None:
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


def decide(command: commands.Decide, state: State) -> list[ev.Event]:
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
    check_text(command.text, required=command.choice == "answer" and arguments is None)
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

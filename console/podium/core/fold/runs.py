"""Events about the run as a whole, and its turns."""

from podium.core import events as ev
from podium.core import rejections
from podium.core.fold.base import Handlers
from podium.core.fold.tasks import add_task, open_graph, release
from podium.core.invocation import pending
from podium.core.modes import MODES
from podium.core.state import BLOCKED_PROMPT, MAIN_THREAD, Branch, Entry, State
from podium.core.steps import ORCHESTRATOR, StepSpec
from podium.core.text import clip, counted, one_line

_RECENT_TURNS = 4
_STALLED = "is stalled:"
NEXT_TRY = "Waiting: the next try is at"
"""Marks the notice of a task that waits out an outage."""


def _started(state: State, event: ev.RunStarted) -> None:
    state.began, state.model, state.limits, state.trace = event, event.model, event.limits, event.trace
    state.stated, state.patient, state.detached = set(event.stated), event.patient, event.detached
    state.reasoning = event.reasoning
    state.mode = event.mode
    state.branch = Branch(event.branch, event.branch.base) if event.branch else None


def _configured(state: State, event: ev.RunConfigured) -> None:
    if event.model and state.model and event.model != state.model:
        state.entries.append(Entry("info", event.seq, f"The model is now {event.model}."))
        _end_outage_waits(state)
    state.model = event.model or state.model
    state.reasoning = event.reasoning or state.reasoning
    if event.mode:
        state.mode = event.mode
        state.entries.append(Entry("info", event.seq, f"The mode is now {event.mode}: {MODES[event.mode]}."))
    state.limits = event.limits or state.limits
    state.stated.update(event.stated)
    state.patient = state.patient if event.patient is None else event.patient
    if event.detached:
        state.detached = True
        state.entries.append(Entry("info", event.seq, "Detached: the run goes on without a terminal."))


def _end_outage_waits(state: State) -> None:
    for task in (state.tasks[name] for name in state.awake):
        if task.outages:
            task.due = 0.0


def _interrupted(state: State, event: ev.RunInterrupted) -> None:
    state.interrupted = event.reason
    state.entries.append(Entry("warning", event.seq, f"Interrupted: {event.reason}"))


def _resumed(state: State, event: ev.RunResumed) -> None:
    state.interrupted, state.resumed = None, event.seq
    state.entries.append(Entry("info", event.seq, "Resumed."))
    _end_outage_waits(state)
    for name in state.awake:
        state.tasks[name].stalled = None


def _forked(state: State, event: ev.RunForked) -> None:
    state.forked, state.discarded = event, None
    state.detached = False
    state.ancestors.append(event.source)
    rejections.add(state, event.rejections, state.requests.values())
    state.entries.append(Entry("info", event.seq, f"Forked from run {event.source} at event {event.at}."))


def _queued(state: State, event: ev.TurnQueued) -> None:
    state.queued.append(event.turn)


def _turn_started(state: State, event: ev.TurnStarted) -> None:
    turn = event.turn
    if event.from_queue:
        state.queued.pop(0)
    state.interrupted = None
    state.trace = turn.trace or state.trace
    agent = turn.agent or ORCHESTRATOR
    if turn.flow:
        spec, shown = (
            StepSpec(step=turn.flow.main, flow=turn.flow.main, schema=turn.result_schema),
            turn.text or f"Run the flow {turn.flow.main}",
        )
    else:
        spec = StepSpec(step=agent, agent=agent, schema=turn.result_schema)
        shown = (
            "/compact" if turn.compact else f"@{agent} {turn.text}" if agent != ORCHESTRATOR else turn.text
        )
    task = add_task(state, event.task, "compact" if turn.compact else "turn", spec, None)
    task.began = event
    task.grants = (state.began.grant,) if state.began and state.began.grant else ()
    task.chain = turn.origin.chain if turn.origin else state.began.chain if state.began else ()
    task.started = event.time
    if turn.flow:
        task.released, task.prompt = True, shown
        open_graph(state, task, "flow", turn.flow, turn.flow.main, turn.input)
    else:
        task.thread = MAIN_THREAD if agent == ORCHESTRATOR else f"@{agent}"
        release(
            state, task, "" if turn.compact else _missed(state, task.thread) + turn.text, turn.attachments
        )
        task.prompt, task.check = turn.text, turn.until
    state.turns.append(task.id)
    state.title = state.title or one_line(turn.title or shown)
    state.entries.append(Entry("user", event.seq, shown, task.id, attachments=turn.attachments))


def _expanded(state: State, event: ev.CommandExpanded) -> None:
    task = state.tasks[event.task]
    if (invocation := pending(task)) and invocation.denied:
        task.grants += (ev.Grant(tools=None, denied=invocation.denied),)
    task.expansion, task.calls, task.recent = event, [], []
    messages = state.threads[task.thread].messages
    opening = messages[task.opening]
    messages[task.opening] = opening.model_copy(update={"attachments": (*opening.attachments, event.text)})


def _missed(state: State, thread: str) -> str:
    """The latest turns that were addressed to others, so that "fix that" means something to this agent."""
    lines: list[str] = []
    for name in reversed(state.turns[-_RECENT_TURNS:]):
        task = state.tasks[name]
        if task.thread == thread:
            break
        if task.role == "turn" and task.prompt != BLOCKED_PROMPT:
            lines[:0] = [f"User: {clip(task.prompt, 2000)}", f"{task.doer}: {clip(task.result, 6000)}"]
    return "<earlier_conversation>\n" + "\n".join(lines) + "\n</earlier_conversation>\n\n" if lines else ""


def _restored(state: State, event: ev.FilesRestored) -> None:
    state.restores.append(event)
    text = f"{event.by} restored {counted(len(event.paths), 'file')} to how they were at event {event.at}."
    state.entries.append(Entry("info", event.seq, text))


def _stalled(state: State, event: ev.TaskStalled) -> None:
    task = state.tasks[event.task]
    task.idle = event.reason
    if event.reason:
        text = f"'{task.step}' {_STALLED} {event.reason}"
        state.entries.append(Entry("warning", event.seq, text, task.id, task.doer))


def _notice(state: State, event: ev.Notice) -> None:
    task = state.tasks[event.task] if event.task else None
    if task and task.outages > 1 and NEXT_TRY in event.text:
        _forget_last_try(state.entries, task.id)
    state.entries.append(Entry(event.level, event.seq, event.text, event.task, task.doer if task else None))


def _forget_last_try(entries: list[Entry], task: str) -> None:
    """An outage takes one block of the conversation for each task, however many tries it lasts."""
    for index in reversed(range(len(entries))):
        entry = entries[index]
        ours = entry.task == task and entry.kind == "warning"
        if ours and NEXT_TRY in entry.text and _STALLED not in entry.text:
            del entries[index]
            return


HANDLERS: Handlers = {
    ev.RunStarted: _started,
    ev.RunConfigured: _configured,
    ev.RunInterrupted: _interrupted,
    ev.RunResumed: _resumed,
    ev.RunForked: _forked,
    ev.TurnQueued: _queued,
    ev.TurnStarted: _turn_started,
    ev.CommandExpanded: _expanded,
    ev.FilesRestored: _restored,
    ev.Notice: _notice,
    ev.TaskStalled: _stalled,
    ev.TimePassed: lambda state, event: None,
}

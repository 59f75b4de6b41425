"""Events that build what a model is sent."""

from collections.abc import Iterable

from podium.core import events as ev
from podium.core.fold import tally
from podium.core.fold.base import Handlers, deliver
from podium.core.messages import Message, Usage
from podium.core.state import Call, Entry, Exchange, Spend, State, Task

_MOST_TOOLS = 100


def offer(state: State, task: Task, names: Iterable[str]) -> None:
    """Add tools to the task's thread. Providers refuse very long lists, so the older extras give way."""
    thread = state.threads[task.thread]
    if added := [name for name in dict.fromkeys(names) if name not in thread.tools]:
        thread.tools += added
        if len(thread.tools) > _MOST_TOOLS:
            kept = {*(task.route.tools if task.route else ()), *thread.tools[-_MOST_TOOLS // 2 :]}
            thread.tools = [name for name in thread.tools if name in kept]


def _routed(state: State, event: ev.TaskRouted) -> None:
    task = state.tasks[event.task]
    thread = state.threads[task.thread]
    task.route, thread.listed = event, event.listed
    if event.told or event.system != thread.system:
        thread.system, thread.told = event.system, dict(event.told)
    offer(state, task, event.tools)
    if event.recalled:
        prompt = thread.messages[task.opening]
        thread.messages[task.opening] = prompt.model_copy(
            update={"attachments": event.recalled + prompt.attachments}
        )
        text = f"recalled {len(event.recalled)} from memory"
        state.entries.append(Entry("recall", event.seq, text, task.id, task.doer, event.recalled))
    if event.why and not task.parent:
        picked = "; ".join(f"{name.partition(':')[2]} ({why})" for name, why in event.why.items())
        state.entries.append(Entry("route", event.seq, f"search picked {picked}", task.id, task.doer))


def _updated(state: State, event: ev.ContextUpdated) -> None:
    thread = state.threads[state.tasks[event.task].thread]
    thread.system = event.system or thread.system
    thread.told |= event.told
    if event.note:
        # The note joins the last message, unless the model has been sent that already.
        if len(thread.messages) <= thread.sent or thread.messages[-1].role == "assistant":
            thread.messages.append(Message(role="user"))
        last = thread.messages[-1]
        thread.messages[-1] = last.model_copy(update={"attachments": (*last.attachments, event.note)})


def _checklist(state: State, event: ev.ChecklistUpdated) -> None:
    state.checklists[state.tasks[event.task].thread] = event


def _requested(state: State, event: ev.ModelRequested) -> None:
    task = state.tasks[event.task]
    thread = state.threads[task.thread]
    task.exchange = event.id
    state.exchanges[event.id] = Exchange(
        event, task.doer, task.thread, thread.cut, len(thread.messages), thread.summary, masked=thread.masked
    )
    thread.sent = len(thread.messages)


def _add(spend: Spend, usage: Usage) -> None:
    spend.model_calls += 1
    spend.tokens_in += usage.tokens_in
    spend.tokens_out += usage.tokens_out
    spend.tokens_cached += usage.tokens_cached
    if usage.cost is None:
        spend.unpriced += 1
    else:
        spend.cost = (spend.cost or 0.0) + usage.cost


def _replied(state: State, event: ev.ModelReplied) -> None:
    task, exchange, message = state.tasks[event.task], state.exchanges[event.id], event.message
    exchange.reply, exchange.ended, task.exchange = event, event.time, None
    task.outages, task.idle = 0, ""
    for spend in tally.spends(state, task):
        _add(spend, event.usage)
    if exchange.request.text is None and not event.discarded:
        thread = state.threads[task.thread]
        thread.messages.append(message)
        thread.measured = event.usage.tokens_in + event.usage.tokens_out
        task.turns += 1
        task.calls, task.answering = [call.id for call in message.calls], bool(message.calls)
        for call in message.calls:
            state.calls[call.id] = Call(
                call.id, task.id, task.doer, call.name, call.arguments, event.seq, call.error
            )
        task.parts = () if task.cut is None else (*task.parts, task.cut)
        task.cut = message.content if event.cut else None
        text = "".join((*task.parts, message.content))
        if text.strip() and not task.parent and not event.cut:
            state.entries.append(Entry("assistant", event.seq, text, task.id, task.doer))
    deliver(state, task)


def _failed(state: State, event: ev.ModelFailed) -> None:
    task, exchange = state.tasks[event.task], state.exchanges[event.id]
    exchange.error, exchange.ended, task.exchange = event.error, event.time, None
    deliver(state, task)


def _masked(state: State, event: ev.HistoryMasked) -> None:
    task = state.tasks[event.task]
    thread = state.threads[task.thread]
    thread.masked, thread.measured = event.upto, 0
    text = "Hid older tool output to fit the model's window."
    state.entries.append(Entry("info", event.seq, text, task.id, task.doer))


def _compacted(state: State, event: ev.HistoryCompacted) -> None:
    task = state.tasks[event.task]
    thread = state.threads[task.thread]
    if task.role != "compact":
        text = f"Summarised {event.upto - thread.cut} earlier messages to fit the model's window."
        state.entries.append(Entry("info", event.seq, text, task.id, task.doer))
    thread.cut, thread.summary, thread.measured = event.upto, event.summary, 0
    thread.system, thread.told = "", {}


HANDLERS: Handlers = {
    ev.TaskRouted: _routed,
    ev.ContextUpdated: _updated,
    ev.ChecklistUpdated: _checklist,
    ev.HistoryMasked: _masked,
    ev.ModelRequested: _requested,
    ev.ModelReplied: _replied,
    ev.ModelFailed: _failed,
    ev.HistoryCompacted: _compacted,
}

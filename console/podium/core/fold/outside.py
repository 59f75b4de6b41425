"""Events about an outside agent: what it was sent, and what it reports."""

from podium.core import events as ev
from podium.core.fold import tally
from podium.core.fold.base import Handlers
from podium.core.messages import Message
from podium.core.state import Call, Conversation, Entry, State


def _prompted(state: State, event: ev.OutsidePrompted) -> None:
    task = state.tasks[event.task]
    thread = state.threads[task.thread]
    earlier = thread.conversation
    since = earlier.unfinished if earlier and earlier.agent == task.doer else None
    thread.conversation = Conversation(task.doer, event.session, event.heard, event.seq, since or event.seq)
    if earlier and earlier.session == event.session:
        thread.conversation.totals = earlier.totals
    task.turns += 1
    first = not task.spend.model_calls
    for spend in tally.spends(state, task):
        spend.model_calls += 1
        # A task's usage is unknown until the agent reports some.
        spend.unmetered += first
        spend.unpriced += first


def _reported(state: State, event: ev.OutsideReported) -> None:
    task = state.tasks[event.task]
    thread = state.threads[task.thread]
    if event.text:
        thread.messages.append(Message(role="assistant", content=event.text))
        if not task.parent:
            state.entries.append(Entry("assistant", event.seq, event.text, task.id, task.doer))
    if usage := event.usage:
        metered = bool(task.spend.unmetered and usage.tokens_in + usage.tokens_out)
        priced = usage.cost is not None and task.spend.cost is None and task.spend.unpriced > 0
        for spend in tally.spends(state, task):
            spend.tokens_in += usage.tokens_in
            spend.tokens_out += usage.tokens_out
            spend.tokens_cached += usage.tokens_cached
            spend.cost = spend.cost if usage.cost is None else (spend.cost or 0.0) + usage.cost
            spend.unmetered -= metered
            spend.unpriced -= priced
    if conversation := thread.conversation:
        conversation.totals = event.totals or conversation.totals
        if event.ended:
            conversation.unfinished, task.outages = None, 0


def _call_reported(state: State, event: ev.CallReported) -> None:
    """An agent may report a call and only then ask about it, so the same id may come twice."""
    task = state.tasks[event.task]
    call = Call(event.call, task.id, task.doer, event.tool, event.arguments, event.seq, reported=True)
    call.position = len(state.threads[task.thread].messages)
    state.calls[call.id] = call
    if call.id not in task.calls:
        task.calls.append(call.id)


HANDLERS: Handlers = {
    ev.OutsidePrompted: _prompted,
    ev.OutsideReported: _reported,
    ev.CallReported: _call_reported,
}

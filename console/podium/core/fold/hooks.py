"""What a hook's verdict changes: a call's arguments, a prompt, an answer, and what the person is shown."""

from podium.core import events as ev
from podium.core.fold.base import Handlers
from podium.core.hook_log import said
from podium.core.schemas import with_instruction
from podium.core.state import BLOCKED_PROMPT, Call, Entry, State, Task


def _ran(state: State, event: ev.HookRan) -> None:
    task = state.tasks[event.task]
    state.hooks.setdefault(event.occasion, []).append(event)
    grave = event.error or event.decision == "block"
    for line in said(event):
        state.entries.append(Entry("warning" if grave else "info", event.seq, line, task.id, task.doer))
    if event.call:
        _about_call(state.calls[event.call], event)
    elif event.at is not None:
        _about_prompt(state, task, event.at, event)
    elif event.text is not None:
        shown = (each for each in reversed(state.entries) if each.task == task.id)
        if last := next((each for each in shown if each.kind in ("assistant", "user")), None):
            last.text = event.text if last.kind == "assistant" else last.text


def _about_call(call: Call, event: ev.HookRan) -> None:
    call.hooks.append(event)
    if event.arguments is not None:
        # Whatever cleared the call was about other arguments.
        call.proposed = call.arguments if call.proposed is None else call.proposed
        call.arguments, call.phase, call.reply, call.change = event.arguments, "new", None, None


def _about_prompt(state: State, task: Task, at: int, event: ev.HookRan) -> None:
    messages = state.threads[task.thread].messages
    # A snapshot has no messages.
    old = messages[at] if at < len(messages) and messages[at].typed else None
    if event.decision == "block":
        task.prompt = BLOCKED_PROMPT if event.opening else task.prompt
        if old:
            messages[at] = old.model_copy(update={"content": BLOCKED_PROMPT, "attachments": ()})
        return
    if event.opening and event.text is not None:
        own = event.text.rpartition("</earlier_conversation>\n\n")[2]
        task.prompt = own.removesuffix(with_instruction("", task.spec.result_schema))
    if old:
        attachments = [
            each.model_copy(update={"blob": event.blob}) if event.blob and index == event.piece else each
            for index, each in enumerate(old.attachments)
        ]
        attachments += [event.context] if event.context and event.context not in attachments else []
        content = old.content if event.text is None else event.text
        messages[at] = old.model_copy(update={"content": content, "attachments": tuple(attachments)})


def _returned(state: State, event: ev.CallReturned) -> None:
    state.calls[event.call].returned = event


HANDLERS: Handlers = {ev.HookRan: _ran, ev.CallReturned: _returned}

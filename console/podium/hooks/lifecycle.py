"""Hooks on a prompt, at the start and stop of a run or a task, and around compaction."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from podium.core import events as ev
from podium.core.state import BLOCKED_PROMPT
from podium.hooks.runner import Fields, HookRunner, Occasion, objection
from podium.journal.waiting import until
from podium.workspace.hooks.specs import Hook

ROUNDS = 8
"""How often in a row stop hooks may send an answer back, unless `_ROUNDS_VARIABLE` says otherwise."""
_ROUNDS_VARIABLE = "CLAUDE_CODE_STOP_HOOK_BLOCK_CAP"
_RUN = "SessionStart"
_RECHECK_SECONDS = 1.0


class Blocked(Exception):
    """Fails the task, with no retry."""


class Unscreened(Exception):
    """A prompt arrived while a request was being built. Hooks must see it first."""


def _occasion(key: str, hooks: Sequence[Hook], **fields: Any) -> Occasion:
    async def payload() -> Fields:
        return fields

    return Occasion(key, hooks, payload)


async def before_work(hooks: HookRunner) -> None:
    """Run whatever is due before a task goes on. Raises `Blocked` if a hook forbids that."""
    if not hooks.workspace.hooks:
        return
    task = hooks.task
    started = list(await _start_run(hooks))
    if task.thread and task.parent:
        starting = [*hooks.at("SubagentStart", task.doer), *hooks.at("TaskCreated")]
        started += await hooks.run(
            _occasion(f"start {task.id}/{task.attempt}", starting, **_about_task(hooks))
        )
    if task.thread and (cut := hooks.state.threads[task.thread].cut):
        again = hooks.at("SessionStart", "compact")
        started += await hooks.run(_occasion(f"{_RUN} {task.thread}/{cut}", again, source="compact"))
    screened = await _screen(hooks) if task.thread else []
    if halt := hooks.halt((*started, *screened)):
        await hooks.append(*halt)
        raise Blocked("Stopped by a hook.")
    if task.prompt == BLOCKED_PROMPT or objection(started):
        own = (each for group in hooks.state.hooks.values() for each in group if each.task == task.id)
        reason = objection(started) or objection(each for each in own if each.opening)
        raise Blocked(f"Blocked by the hook {reason}")
    await _add_context(hooks, started)


async def _start_run(hooks: HookRunner) -> list[ev.HookRan]:
    """Of the tasks that begin together, the first runs the hooks and the others wait for it."""
    state, starting = hooks.state, hooks.at("SessionStart", "startup")

    def free() -> bool:
        return not hooks.due(_RUN, starting) or next(iter(state.working), None) in (None, hooks.task.id)

    while not free():
        with suppress(TimeoutError):
            async with asyncio.timeout(_RECHECK_SECONDS):
                await until(hooks.log, free)
        if hooks.segment and hooks.segment.worker:
            await hooks.log.catch_up()
    text = "SessionEnd hooks do not run on a cluster. Use a Stop or a Notification hook."
    if hooks.segment and hooks.segment.worker and hooks.at("SessionEnd", "other"):
        said = any(entry.text == text for entry in state.entries)
        await hooks.append(*() if said else (ev.Notice(text=text, level="warning"),))
    in_project = replace(hooks, config=replace(hooks.config, root=hooks.workspace.root))
    verdicts = await in_project.run(_occasion(_RUN, starting, source="startup", model=state.model))
    # A stop ends the turn that it was said in, and no later one.
    *_, turn = state.lineage(hooks.task)
    now = turn.began.seq if turn.began else 0
    return [each if each.seq > now else each.model_copy(update={"stop": None}) for each in verdicts]


def _about_task(hooks: HookRunner) -> Fields:
    task = hooks.task
    about = {"task_id": task.id, "task_subject": task.step, "teammate_name": task.doer}
    return about | {"task_description": task.prompt} if task.parent else {}


async def _add_context(hooks: HookRunner, verdicts: Sequence[ev.HookRan]) -> None:
    """Give the agent what the start hooks said, unless its thread still holds that."""
    task = hooks.task
    notes = [each.context for each in verdicts if each.context]
    if notes and task.thread and not task.answering and task.role != "compact":
        thread = hooks.state.threads[task.thread]
        held = {each.blob for message in thread.messages[thread.cut :] for each in message.attachments}
        new = {note.blob: note for note in notes if note.blob not in held}
        if thread.messages[-1].role != "assistant":
            await hooks.append(
                *(ev.ContextUpdated(task=task.id, told={}, note=note) for note in new.values())
            )


def unscreened(hooks: HookRunner) -> list[tuple[str, int, int | None]]:
    """The texts in the thread that prompt hooks have yet to see: a key, the message and the attachment."""
    if not (screens := hooks.at("UserPromptSubmit")):
        return []
    name = hooks.task.thread
    thread, found = hooks.state.threads[name], []
    for at, message in enumerate(thread.messages[thread.sent :], thread.sent):
        if message.typed and message.content != BLOCKED_PROMPT:
            texts = [index for index, each in enumerate(message.attachments) if each.kind == "text"]
            pieces = ((f"prompt {name}/{at}/{_label(hooks, at, each)}", at, each) for each in (None, *texts))
            found += [piece for piece in pieces if hooks.due(piece[0], screens)]
    return found


def _label(hooks: HookRunner, at: int, piece: int | None) -> str:
    """An attachment's place among the texts. Recalled memories are put before them later."""
    attachments = hooks.state.threads[hooks.task.thread].messages[at].attachments
    return "" if piece is None else str(sum(each.kind == "text" for each in attachments[:piece]))


async def _screen(hooks: HookRunner) -> list[ev.HookRan]:
    """Show prompt hooks each message that no model has been sent yet, then each text attached to it."""
    verdicts: list[ev.HookRan] = []
    while pieces := unscreened(hooks):
        key, at, piece = pieces[0]
        # One at a time, since none runs after one has blocked the message.
        first = hooks.due(key, hooks.at("UserPromptSubmit"))[:1]
        verdicts += (await hooks.run(_prompt(hooks, key, first, at, piece)))[-1:]
    return verdicts


def _prompt(hooks: HookRunner, key: str, screens: Sequence[Hook], at: int, piece: int | None) -> Occasion:
    log, task = hooks.log, hooks.task
    message = hooks.state.threads[task.thread].messages[at]

    async def payload() -> Fields:
        if piece is None:
            return {"prompt": message.content}
        attached = message.attachments[piece]
        text = (await log.blob(attached.blob) or b"").decode(errors="replace")
        return {"prompt": text, "attachment": attached.label}

    def updated(text: str) -> Fields:
        return {"text": text} if piece is None else {"blob": log.put_blob(text)}

    about = {"at": at, "piece": piece, "opening": at == task.opening and task.role != "compact"}
    return Occasion(key, screens, payload, about, updated)


def _stopping(hooks: HookRunner) -> list[Hook]:
    task = hooks.task
    if task.kind != "agent" or task.role == "compact":
        return []
    return (
        [*hooks.at("SubagentStop", task.doer), *hooks.at("TaskCompleted")]
        if task.parent
        else hooks.at("Stop")
    )


def guards_answer(hooks: HookRunner) -> bool:
    """Whether the answer must not be streamed, as it may not stand."""
    return any(hook.guard for hook in _stopping(hooks))


async def before_answer(hooks: HookRunner, answer: ev.TaskAnswered) -> ev.TaskAnswered | None:
    """The answer as stop hooks leave it, or None if they have sent the agent back to work."""
    if not answer.ok or not (stopping := _stopping(hooks)):
        return answer
    state, task = hooks.state, hooks.task
    series = f"stop {task.id} {task.attempt}.{task.round}.{task.repairs} "
    key = series + str(len(state.threads[task.thread].messages))
    earlier = sum(each.startswith(series) and each != key for each in state.hooks)

    def text() -> str:
        return next(
            (each.text for each in reversed(hooks.verdicts(key)) if each.text is not None), answer.result
        )

    async def payload() -> Fields:
        idle: Fields = {"background_tasks": [], "session_crons": []}
        return {
            "stop_hook_active": earlier > 0,
            "last_assistant_message": text(),
            **idle,
            **_about_task(hooks),
        }

    verdicts = await hooks.run(
        Occasion(key, stopping, payload, None, lambda new: {"text": new}, answer.result)
    )
    unmet = [each for each in verdicts if each.decision == "block" or each.context]
    if not unmet or any(each.stop is not None for each in verdicts):
        return answer.model_copy(update={"result": text()})
    # An agent cannot mend a broken hook.
    broken = any(each.error for each in unmet)
    if not broken and earlier < _rounds(hooks):
        reasons = "\n\n".join(each.reason for each in unmet if each.decision == "block")
        notes = tuple(each.context for each in unmet if each.context)
        feedback = f"Stop hook feedback:\n{reasons}".strip()
        await hooks.append(ev.TaskSteered(task=task.id, text=feedback, attachments=notes))
        return None
    guards = {hook.key for hook in stopping if hook.guard}
    if reason := objection(each for each in unmet if each.hook in guards):
        return ev.TaskAnswered(task=task.id, ok=False, result=f"Blocked by the hook {reason}", final=True)
    warning = (
        f"Hooks sent the answer back {earlier} times, so it now stands. {_ROUNDS_VARIABLE} sets that limit."
    )
    await hooks.append(ev.Notice(text=warning, level="warning", task=task.id))
    return answer.model_copy(update={"result": text()})


def _rounds(hooks: HookRunner) -> int:
    given = hooks.workspace.env.get(_ROUNDS_VARIABLE, "").strip()
    return int(given) if given.isdecimal() and len(given) < 9 and int(given) else ROUNDS


async def around_compaction(hooks: HookRunner, summary: str | None = None) -> str:
    """Run PreCompact, or with the `summary`, PostCompact. Returns any objection."""
    task, point = hooks.task, "PreCompact" if summary is None else "PostCompact"
    trigger = "manual" if task.role == "compact" else "auto"
    if not (found := hooks.at(point, trigger)):
        return ""
    fields = {"custom_instructions": ""} if summary is None else {"compact_summary": summary}
    key = f"{point} {task.id}/{len(hooks.state.threads[task.thread].messages)}"
    return objection(await hooks.run(_occasion(key, found, trigger=trigger, **fields)))


async def end_run(hooks: HookRunner) -> None:
    """For a process that lets go of a run whose last turn is over."""
    ending = hooks.at("SessionEnd", "other", "prompt_input_exit")
    await hooks.run(_occasion(f"SessionEnd {hooks.task.id}", ending, reason="other"))

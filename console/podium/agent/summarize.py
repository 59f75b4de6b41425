"""Makes a thread fit the model's window: masks old tool output, or else summarises the older part."""

import re
from collections.abc import Sequence

from podium.agent.builtin_tools import checklist
from podium.agent.model_request import expand_attachments, model_info, send, with_fallback
from podium.agent.task_context import TaskContext
from podium.core import events as ev
from podium.core import model_context
from podium.core.messages import Message
from podium.core.text import as_data, clip
from podium.hooks import lifecycle
from podium.models import compaction
from podium.models.errors import ContextOverflow
from podium.models.types import ModelInfo, ModelReply, ModelRequest
from podium.tools import results

_AFTER_MASKING = 0.6
"""Masking must leave no more than this share of the room in use, or it would soon be needed again."""
_KEPT = "\n\n<task_in_hand>"
"""Where a summary ends, and what is kept word for word begins."""
_INVOKED = re.compile(r"the skill (.+): follow it")


class _SmallerWindow(Exception):
    """A summary request showed that the window is smaller than assumed."""


async def make_room(ctx: TaskContext, request: ModelRequest, info: ModelInfo) -> bool:
    """Shrink the thread, in one large step, if the request would not fit. Returns whether it changed."""
    thread, room = ctx.thread, compaction.room(info)
    expected = compaction.expected(request, thread.measured)
    if expected <= room:
        return False
    upto = thread.cut + await _older(ctx, room // 3)
    # A small model does not fetch masked output again.
    if upto > thread.masked and not info.small:
        masked = model_context.window(thread, thread.cut, len(thread.messages), thread.summary, upto)
        after = sum(map(compaction.size, await expand_attachments(ctx, masked)))
        if expected - sum(map(compaction.size, request.messages)) + after <= room * _AFTER_MASKING:
            await ctx.segment.append(ev.HistoryMasked(task=ctx.task.id, upto=upto))
            return True
    return bool(await compact(ctx, room // 3, request.model))


async def _older(ctx: TaskContext, keep_tokens: int) -> int:
    """How many of the messages after the summary come before the latest `keep_tokens`."""
    messages = model_context.after_summary(ctx.thread)
    count = compaction.choose_cut(await expand_attachments(ctx, messages), keep_tokens)
    if ctx.task.role == "compact":
        return count
    # What the model has yet to answer is clipped to fit, never summarised.
    return min(count, max((i for i, each in enumerate(messages) if each.role == "assistant"), default=0))


async def compact(ctx: TaskContext, keep_tokens: int, model: str | None = None) -> int:
    """Summarise all but the latest `keep_tokens` of the thread. Returns how many messages that replaced."""
    thread, task = ctx.thread, ctx.task
    messages, cut = model_context.after_summary(thread), await _older(ctx, keep_tokens)
    if cut <= 0 or await lifecycle.around_compaction(ctx.hooks):
        return 0
    first = model or ctx.model
    info = await model_info(ctx, first)

    async def ask(system: str, text: str) -> str:
        async def attempt(name: str) -> ModelReply:
            request = ModelRequest(name, system, [Message(role="user", content=text)])
            own = await model_info(ctx, name)
            try:
                return await send(ctx, request, own, summarising=text)
            except ContextOverflow as error:
                if error.window and error.window < own.window:
                    ctx.models.windows[name] = error.window
                    raise _SmallerWindow from error
                raise

        return (await with_fallback(ctx, first, attempt)).message.content

    upto = thread.cut + cut
    try:
        summary = await compaction.summarise(messages[:cut], thread.summary.partition(_KEPT)[0], info, ask)
    except _SmallerWindow:
        return await compact(ctx, min(keep_tokens, (await model_info(ctx, first)).window // 4), first)
    if kept := await _kept(ctx, upto, compaction.room(info)):
        summary += "\n\n" + as_data("task_in_hand", kept)
    await ctx.segment.append(ev.HistoryCompacted(task=task.id, upto=upto, summary=summary))
    await lifecycle.around_compaction(ctx.hooks, summary)
    # The summary may have dropped what start hooks said.
    await lifecycle.before_work(ctx.hooks)
    return cut


async def _kept(ctx: TaskContext, upto: int, room: int) -> str:
    """What a summary must not blur: the request, the checklist, and the skills that were loaded."""
    task, kept = ctx.task, []
    if task.prompt and task.opening < upto:
        kept.append(clip(task.prompt, room // 2))
    if task.expansion and task.opening < upto and not _INVOKED.fullmatch(task.expansion.text.label):
        command = await ctx.segment.log.blob(task.expansion.text.blob) or b""
        kept.append(as_data("command", clip(command.decode(), room // 2)))
    if (latest := ctx.state.checklists.get(task.thread)) and any(i.status != "done" for i in latest.items):
        kept.append(f"Your checklist:\n{checklist.as_text(latest.items)}")
    left = room // 10
    for name, text in reversed((await _skills(ctx, ctx.thread.messages[:upto])).items()):
        if (size := compaction.count(text)) <= left:
            left -= size
            kept.append(as_data("skill", text, name=name))
        else:
            kept.append(f"The skill '{name}' was loaded earlier. Call load_skill if you still need it.")
    return "\n\n".join(kept)


async def _skills(ctx: TaskContext, messages: Sequence[Message]) -> dict[str, str]:
    """The text of each skill that the agent loaded, or the user invoked, in these messages."""
    log, found = ctx.segment.log, {}
    for message in messages:
        for attachment in message.attachments:
            if invoked := _INVOKED.fullmatch(attachment.label):
                found[invoked[1]] = (await log.blob(attachment.blob) or b"").decode(errors="replace")
        for call in (ctx.state.calls[each.id] for each in message.calls if each.name == "load_skill"):
            if call.finish and call.status == "done" and not call.arguments.get("file"):
                found[call.arguments["name"]] = await results.whole(log, call.finish)
    return found

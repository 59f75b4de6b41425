"""Replaces the older part of a thread with a summary, so that the rest fits the model's window."""

from podium.agent.model_request import expand_attachments, model_info, send, with_fallback
from podium.agent.task_context import TaskContext
from podium.core import events as ev
from podium.core.messages import Message
from podium.core.text import as_data, clip
from podium.models import compaction
from podium.models.errors import ContextOverflow
from podium.models.types import ModelReply, ModelRequest


class _SmallerWindow(Exception):
    """A summary request showed that the window is smaller than assumed."""


async def compact(ctx: TaskContext, keep_tokens: int, model: str | None = None) -> int:
    """Summarise all but the latest `keep_tokens` of the thread. Returns how many messages that replaced."""
    thread, task = ctx.thread, ctx.task
    messages = thread.messages[thread.cut :]
    cut = compaction.choose_cut(await expand_attachments(ctx, messages), keep_tokens)
    # What the model has yet to answer is clipped to fit, never summarised.
    if task.role != "compact":
        cut = min(
            cut, max((i for i, message in enumerate(messages) if message.role == "assistant"), default=0)
        )
    if cut <= 0:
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

    upto, brief = thread.cut + cut, "\n\n<task_in_hand>"
    try:
        summary = await compaction.summarise(messages[:cut], thread.summary.partition(brief)[0], info, ask)
    except _SmallerWindow:
        return await compact(ctx, min(keep_tokens, (await model_info(ctx, first)).window // 4), first)
    if task.prompt and task.opening < upto:
        summary += "\n\n" + as_data("task_in_hand", clip(task.prompt, compaction.room(info) // 2))
    await ctx.segment.append(ev.HistoryCompacted(task=task.id, upto=upto, summary=summary))
    return cut

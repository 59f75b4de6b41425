"""Sends one request to a model within the budgets, and journals the reply before anything acts on it."""

import json
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import dropwhile
from typing import TypeVar

from podium.agent import reservations
from podium.agent.builtin_tools.registry import BUILTIN_TOOLS
from podium.agent.task_context import TaskContext
from podium.core import budget, model_context
from podium.core import events as ev
from podium.core.calls import next_call_id
from podium.core.limits import MAX_STEP_RESULT_CHARS
from podium.core.messages import Message, ToolCall
from podium.core.state import State
from podium.hooks import lifecycle
from podium.models import compaction
from podium.models.arguments import coerce
from podium.models.errors import ModelError
from podium.models.outages import Outage
from podium.models.types import ModelInfo, ModelReply, ModelRequest, Watcher

T = TypeVar("T")

_MAX_PARTS = 4
_CONTINUE = (
    "Your reply was cut off at the output limit. Go on from exactly where it stopped, in mid-word if need "
    "be. Repeat nothing and add no preamble: the two are joined as they are."
)


async def send(
    ctx: TaskContext,
    request: ModelRequest,
    info: ModelInfo,
    summarising: str | None = None,
    max_reply: int = 0,
) -> ModelReply:
    """Send one request and journal the reply. `max_reply` is the output budget, if not the model's own."""
    segment, log, task = ctx.segment, ctx.segment.log, ctx.task
    tools = json.dumps([tool.model_dump() for tool in request.tools], ensure_ascii=False)
    requested = ev.ModelRequested(
        id="",
        task=task.id,
        model=request.model,
        system=log.put_blob(request.system),
        tools=log.put_blob(tools) if request.tools else None,
        text=None if summarising is None else log.put_blob(summarising),
        temperature=request.temperature,
        window=compaction.room(info),
    )
    seen, max_reply = len(ctx.thread.messages), max_reply or info.max_output or info.window - requested.window
    size = _prompt_tokens(ctx, request, info, ctx.thread.measured if summarising is None else 0)
    name, topic = await reservations.reserve(ctx, requested, info, size, max_reply)
    exchange = ctx.state.exchanges[name]
    if summarising is None and exchange.upto != seen:
        request = replace(
            request, messages=await expand_attachments(ctx, model_context.sent(ctx.state, exchange))
        )
    bound, last = exchange.request.max_tokens, request.model == _model_chain(ctx)[-1]
    sent = replace(
        compaction.fit(request, info),
        max_tokens=bound,
        last_resort=last,
        reasoning=ctx.agent.reasoning or ctx.state.reasoning,
        headers=ctx.agent.headers,
        extra_body=ctx.agent.extra_body,
    )
    if not info.vision and any(message.images for message in sent.messages):
        await _warn_of_unseen_images(ctx, request.model)
    try:
        reply = await ctx.models.complete(sent, _watcher(ctx, summarising is None))
    except ModelError as error:
        await segment.append(ev.ModelFailed(id=name, task=task.id, error=str(error), code=error.code))
        raise
    if reply.truncated and bound:
        discarded = ev.ModelReplied(
            id=name, task=task.id, message=reply.message, usage=reply.usage, discarded=True
        )
        if topic:
            await reservations.cut_short(ctx, discarded, topic)
        # It stopped at Podium's guess, not at a limit of its own, and the budget may allow more.
        if reply.usage.tokens_out >= bound * 0.9 and size + 2 * bound <= info.window:
            await segment.append(discarded)
            segment.preview.text = ""
            return await send(ctx, request, info, summarising, 2 * bound)

    def replied(state: State) -> list[ev.Event]:
        calls = tuple(
            _with_id(ctx, call, next_call_id(state, index)) for index, call in enumerate(reply.message.calls)
        )
        message = reply.message.model_copy(update={"calls": calls})
        cut = reply.truncated and not calls and summarising is None
        return [
            ev.ModelReplied(id=name, task=task.id, message=message, usage=reply.usage, cut=cut),
            *(_ask_for_the_rest(ctx, reply, info) if cut else ()),
            *_price_notice(ctx, reply),
        ]

    await segment.record(replied)
    if summarising is None and _unanswered_text(sent) != _unanswered_text(request):
        await warn_once(
            ctx,
            f"The message is too long for {request.model}, so {ctx.agent.name} saw only its start and end. "
            "Save it as a file and refer to that, or use a model with a larger window.",
        )
    return reply


def _model_chain(ctx: TaskContext) -> list[str]:
    return list(dict.fromkeys([ctx.model, *ctx.agent.fallback]))


async def with_fallback(ctx: TaskContext, first: str, attempt: Callable[[str], Awaitable[T]]) -> T:
    """Run `attempt` with `first`, then with each of the agent's later fallback models until one works."""
    errors: list[ModelError] = []
    for model in dict.fromkeys([first, *dropwhile(first.__ne__, _model_chain(ctx))]):
        if errors:
            await warn_once(ctx, f"Falling back to {model}. {errors[-1]}")
        try:
            return await attempt(model)
        except ModelError as error:
            errors.append(error)
    if len(errors) == 1:
        raise errors[0]
    text = f"{errors[0]} Its fallback failed too: {errors[-1]}"
    waits = [error.wait or 0 for error in errors if isinstance(error, Outage)]
    raise Outage(text, min(waits)) if waits else type(errors[0])(text)


async def warn_once(ctx: TaskContext, text: str) -> None:
    """Add a warning to the run, unless the same one was shown recently."""
    if not any(entry.text == text for entry in ctx.state.entries[-50:]):
        await ctx.segment.append(ev.Notice(text=text, level="warning", task=ctx.task.id))


async def _warn_of_unseen_images(ctx: TaskContext, model: str) -> None:
    await warn_once(
        ctx,
        f"Images are left out, because {model} is not known to have vision. "
        "If it has, set `vision = true` for it under [model_options]. Otherwise use another model.",
    )


async def model_info(ctx: TaskContext, model: str) -> ModelInfo:
    info = await ctx.models.info(model, _watcher(ctx, shown=True))
    return replace(info, window=ctx.models.windows.get(model, info.window))


async def expand_attachments(ctx: TaskContext, messages: list[Message]) -> list[Message]:
    return model_context.expand(
        messages, {key: await ctx.segment.log.blob(key) for key in model_context.blob_keys(messages)}
    )


def _unanswered_text(request: ModelRequest) -> list[str]:
    """The user messages since the model's last reply."""
    return [message.content for message in compaction.unanswered(request) if message.role == "user"]


def _prompt_tokens(ctx: TaskContext, request: ModelRequest, info: ModelInfo, measured: int) -> int:
    """An upper estimate of the prompt's tokens, corrected by the provider's earlier counts."""
    estimated = min(compaction.estimate(request), compaction.room(info)) + budget.shortfall(ctx.state)
    size = max(estimated, min(compaction.expected(request, measured), info.window))
    # A constrained reply that repeats a call is asked for once more.
    return size if info.native_tools or not request.tools else 2 * size


def _with_id(ctx: TaskContext, call: ToolCall, name: str) -> ToolCall:
    tool = ctx.mcp.tools.get(call.name)
    schema = (
        BUILTIN_TOOLS[call.name].SPEC.parameters
        if call.name in BUILTIN_TOOLS
        else tool.schema
        if tool
        else {}
    )
    return call.model_copy(update={"id": name, "arguments": coerce(call.arguments, schema)})


def _ask_for_the_rest(ctx: TaskContext, reply: ModelReply, info: ModelInfo) -> list[ev.Event]:
    """Ask the model to continue a truncated reply. Not under a grammar, where it would start again."""
    task = ctx.task
    parts = [*(() if task.cut is None else (*task.parts, task.cut)), reply.message.content]
    if not info.native_tools or len(parts) >= _MAX_PARTS or sum(map(len, parts)) > MAX_STEP_RESULT_CHARS:
        return []
    text = f"{ctx.agent.name}'s answer reached the model's output limit, so it was asked for the rest."
    return [ev.TaskSteered(task=task.id, text=_CONTINUE), ev.Notice(text=text, task=task.id)]


def unpriced_warning(model: str) -> str:
    return (
        f"The price of {model} is unknown, so the cost limit cannot count it. "
        "Set price_in and price_out under [model_options], or limit tokens."
    )


def _price_notice(ctx: TaskContext, reply: ModelReply) -> list[ev.Event]:
    state = ctx.state
    if state.limits.cost is None or reply.usage.cost is not None or state.spend.unpriced:
        return []
    text = unpriced_warning(reply.message.model or ctx.model)
    return [ev.Notice(text=text, level="warning", task=ctx.task.id)]


def _watcher(ctx: TaskContext, shown: bool) -> Watcher:
    segment = ctx.segment

    def text(delta: str) -> None:
        preview = segment.preview
        # A string that nothing else refers to grows in place.
        so_far, preview.text, preview.status = preview.text, "", ""
        so_far += delta
        preview.text = so_far

    def restart() -> None:
        segment.preview.text = segment.preview.thought = ""

    def thought(delta: str) -> None:
        preview = segment.preview
        so_far, preview.thought, preview.status = preview.thought, "", ""
        so_far += delta
        preview.thought = so_far

    def status(line: str) -> None:
        segment.preview.status = line

    if not shown:
        status("Summarising the conversation so far…")
    streamed = shown and not lifecycle.guards_answer(ctx.hooks)
    return Watcher(text if streamed else None, restart, status, thought if streamed else None)

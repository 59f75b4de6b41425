"""Model calls: within the budgets, inside the window, and recorded before anything acts on them."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import dropwhile
from typing import TypeVar

from podium.agent import reservations
from podium.agent.builtin_tools.registry import BUILTIN_TOOLS
from podium.agent.prompt import route, tool_specs
from podium.agent.task_context import TaskContext
from podium.core import budget, model_context
from podium.core import events as ev
from podium.core.calls import next_call_id
from podium.core.limits import MAX_STEP_RESULT_CHARS
from podium.core.messages import Message, ToolCall
from podium.core.state import State
from podium.core.text import as_data, clip
from podium.models import compaction
from podium.models.arguments import coerce
from podium.models.errors import ContextOverflow, ModelError, Unexplained
from podium.models.types import ModelInfo, ModelReply, ModelRequest, Watcher

T = TypeVar("T")

_OVERFLOWS = 5
_LEAST_CONVERSATION = 2_000
"""Tokens. A refusal of less than this is not about length."""
_MOST_PARTS = 4
_GO_ON = (
    "Your reply was cut off at the output limit. Go on from exactly where it stopped, in mid-word if need "
    "be. Repeat nothing and add no preamble: the two are joined as they are."
)


class _Narrower(Exception):
    """A request for a summary has shown the window to be smaller than was thought."""


async def call_model(ctx: TaskContext) -> None:
    """One model call, after whatever routing and summarising it needs."""
    await _with_fallback(ctx, ctx.model, partial(_think, ctx))


def _chain(ctx: TaskContext) -> list[str]:
    return list(dict.fromkeys([ctx.model, *ctx.agent.fallback]))


async def _with_fallback(ctx: TaskContext, first: str, attempt: Callable[[str], Awaitable[T]]) -> T:
    """Each model is tried with its own window and prices."""
    errors: list[ModelError] = []
    for model in dict.fromkeys([first, *dropwhile(first.__ne__, _chain(ctx))]):
        if errors:
            await _warn(ctx, f"Falling back to {model}. {errors[-1]}")
        try:
            return await attempt(model)
        except ModelError as error:
            errors.append(error)
    if len(errors) == 1:
        raise errors[0]
    raise type(errors[0])(f"{errors[0]} Its fallback failed too: {errors[-1]}")


async def _think(ctx: TaskContext, model: str) -> None:
    for tries_left in reversed(range(_OVERFLOWS)):
        info = await _info(ctx, model)
        if ctx.task.route is None:
            await ctx.segment.append(await route(ctx, info))
        request, room = await _request(ctx, model), compaction.room(info)
        if compaction.expected(request, ctx.thread.measured) > room and await compact(ctx, room // 3, model):
            request = await _request(ctx, model)
        try:
            await _call(ctx, request, info)
            return
        except ContextOverflow as error:
            if not tries_left:
                raise
            guess = min(compaction.estimate(request), info.window) * 2 // 3
            named = error.window or info.window
            ctx.models.windows[model] = named if named < info.window else guess
        except Unexplained:
            if await _call_shorter(ctx, request, info):
                return
            raise


async def _call_shorter(ctx: TaskContext, request: ModelRequest, info: ModelInfo) -> bool:
    """Some servers refuse a long request without saying why. Unlike a summary, clipping can be taken back."""
    fixed = compaction.estimate(replace(request, messages=()))
    conversation = min(compaction.estimate(request), compaction.room(info)) - fixed
    while (conversation := conversation // 2) >= _LEAST_CONVERSATION:
        window = (fixed + conversation) * 4 // 3
        with suppress(Unexplained, ContextOverflow):
            await _call(ctx, request, replace(info, window=window))
            ctx.models.windows[request.model] = window
            await _warn(
                ctx,
                f"{request.model} refused a long request and took a shorter one, so its window is taken to "
                f"be {window:,} tokens. Set the true `window` under [model_options].",
            )
            return True
    return False


async def _warn(ctx: TaskContext, text: str) -> None:
    """Not again at every turn of a long task."""
    if not any(entry.text == text for entry in ctx.state.entries[-50:]):
        await ctx.segment.append(ev.Notice(text=text, level="warning", task=ctx.task.id))


async def _info(ctx: TaskContext, model: str) -> ModelInfo:
    info = await ctx.models.info(model, _watcher(ctx, shown=True))
    return replace(info, window=ctx.models.windows.get(model, info.window))


async def _expanded(ctx: TaskContext, messages: list[Message]) -> list[Message]:
    return model_context.expand(
        messages, {key: await ctx.segment.log.blob(key) for key in model_context.blob_keys(messages)}
    )


async def _request(ctx: TaskContext, model: str) -> ModelRequest:
    assert ctx.task.route is not None
    system = await ctx.segment.log.system(ctx.task.route.system)
    messages = await _expanded(ctx, model_context.current(ctx.thread))
    return ModelRequest(model, system, messages, tool_specs(ctx), ctx.agent.temperature)


async def compact(ctx: TaskContext, keep_tokens: int, model: str | None = None) -> int:
    """Summarise all but the latest `keep_tokens` of the thread. Returns how many messages that replaced."""
    thread, task = ctx.thread, ctx.task
    messages = thread.messages[thread.cut :]
    cut = compaction.choose_cut(await _expanded(ctx, messages), keep_tokens)
    # What the model has yet to answer is clipped to fit, never summarised.
    if task.role != "compact":
        cut = min(
            cut, max((i for i, message in enumerate(messages) if message.role == "assistant"), default=0)
        )
    if cut <= 0:
        return 0
    first = model or ctx.model
    info = await _info(ctx, first)

    async def ask(system: str, text: str) -> str:
        async def attempt(name: str) -> ModelReply:
            request = ModelRequest(name, system, [Message(role="user", content=text)])
            own = await _info(ctx, name)
            try:
                return await _call(ctx, request, own, summarising=text)
            except ContextOverflow as error:
                if error.window and error.window < own.window:
                    ctx.models.windows[name] = error.window
                    raise _Narrower from error
                raise

        return (await _with_fallback(ctx, first, attempt)).message.content

    upto, brief = thread.cut + cut, "\n\n<task_in_hand>"
    try:
        summary = await compaction.summarise(messages[:cut], thread.summary.partition(brief)[0], info, ask)
    except _Narrower:
        return await compact(ctx, min(keep_tokens, (await _info(ctx, first)).window // 4), first)
    if task.prompt and task.opening < upto:
        summary += "\n\n" + as_data("task_in_hand", clip(task.prompt, compaction.room(info) // 2))
    await ctx.segment.append(ev.HistoryCompacted(task=task.id, upto=upto, summary=summary))
    return cut


async def _call(
    ctx: TaskContext, request: ModelRequest, info: ModelInfo, summarising: str | None = None, longest: int = 0
) -> ModelReply:
    """`longest` is the reply to reckon with, in tokens, from a model whose own limit is not known."""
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
    seen, longest = len(ctx.thread.messages), longest or info.max_output or info.window - requested.window
    size = _prompt_tokens(ctx, request, info, ctx.thread.measured if summarising is None else 0)
    name, topic = await reservations.reserve(ctx, requested, info, size, longest)
    exchange = ctx.state.exchanges[name]
    if summarising is None and exchange.upto != seen:
        request = replace(request, messages=await _expanded(ctx, model_context.sent(ctx.state, exchange)))
    bound, last = exchange.request.max_tokens, request.model == _chain(ctx)[-1]
    sent = replace(compaction.fit(request, info), max_tokens=bound, last_resort=last)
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
            return await _call(ctx, request, info, summarising, 2 * bound)

    def replied(state: State) -> list[ev.Event]:
        calls = tuple(
            _named(ctx, call, next_call_id(state, index)) for index, call in enumerate(reply.message.calls)
        )
        message = reply.message.model_copy(update={"calls": calls})
        cut = reply.truncated and not calls and summarising is None
        return [
            ev.ModelReplied(id=name, task=task.id, message=message, usage=reply.usage, cut=cut),
            *(_ask_for_the_rest(ctx, reply, info) if cut else ()),
            *_price_notice(ctx, reply),
        ]

    await segment.record(replied)
    if summarising is None and _asked(sent) != _asked(request):
        await _warn(
            ctx,
            f"The message is too long for {request.model}, so {ctx.agent.name} saw only its start and end. "
            "Save it as a file and refer to that, or use a model with a larger window.",
        )
    return reply


def _asked(request: ModelRequest) -> list[str]:
    """What has been said to the model since its last reply, apart from results."""
    return [message.content for message in compaction.unanswered(request) if message.role == "user"]


def _prompt_tokens(ctx: TaskContext, request: ModelRequest, info: ModelInfo, measured: int) -> int:
    """The most that the provider is likely to count, given what it has counted so far."""
    estimated = min(compaction.estimate(request), compaction.room(info)) + budget.shortfall(ctx.state)
    size = max(estimated, min(compaction.expected(request, measured), info.window))
    # A constrained reply that repeats a call is asked for once more.
    return size if info.native_tools or not request.tools else 2 * size


def _named(ctx: TaskContext, call: ToolCall, name: str) -> ToolCall:
    tool = ctx.hub.tools.get(call.name)
    schema = (
        BUILTIN_TOOLS[call.name].SPEC.parameters
        if call.name in BUILTIN_TOOLS
        else tool.schema
        if tool
        else {}
    )
    return call.model_copy(update={"id": name, "arguments": coerce(call.arguments, schema)})


def _ask_for_the_rest(ctx: TaskContext, reply: ModelReply, info: ModelInfo) -> list[ev.Event]:
    """Without this the attempt fails. A reply under a grammar would start again, not go on."""
    task = ctx.task
    parts = [*(() if task.cut is None else (*task.parts, task.cut)), reply.message.content]
    if not info.native_tools or len(parts) >= _MOST_PARTS or sum(map(len, parts)) > MAX_STEP_RESULT_CHARS:
        return []
    text = f"{ctx.agent.name}'s answer reached the model's output limit, so it was asked for the rest."
    return [ev.TaskSteered(task=task.id, text=_GO_ON), ev.Notice(text=text, task=task.id)]


def _price_notice(ctx: TaskContext, reply: ModelReply) -> list[ev.Event]:
    state = ctx.state
    if state.limits.cost is None or reply.usage.cost is not None or state.spend.unpriced:
        return []
    text = (
        f"The price of {reply.message.model or ctx.model} is unknown, so the cost limit cannot "
        "count it. Set price_in and price_out under [model_options], or limit tokens."
    )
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
        segment.preview.text = ""

    def status(line: str) -> None:
        segment.preview.status = line

    if not shown:
        status("Summarising the conversation so far…")
    return Watcher(text if shown else None, restart, status)

"""One turn of the model: build the request, fit it to the window, and send it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from podium.agent import prompt
from podium.agent.model_request import expand_attachments, model_info, send, warn_once, with_fallback
from podium.agent.routing import route, tool_specs
from podium.agent.summarize import make_room
from podium.agent.task_context import TaskContext
from podium.core import model_context
from podium.models import compaction
from podium.models.errors import ContextOverflow, Unexplained
from podium.models.types import ModelInfo, ModelRequest

_OVERFLOWS = 5
_MIN_CONVERSATION = 2_000
"""In tokens. A conversation shorter than this was not refused for its length."""


async def call_model(ctx: TaskContext) -> None:
    """Make the task's next model call, choosing tools and summarising first if needed."""
    await with_fallback(ctx, ctx.model, partial(_call_within_window, ctx))


async def _call_within_window(ctx: TaskContext, model: str) -> None:
    for tries_left in reversed(range(_OVERFLOWS)):
        info = await model_info(ctx, model)
        if ctx.task.route is None:
            await ctx.segment.append(*await route(ctx, info))
        request = await _request(ctx, model, info)
        if await make_room(ctx, request, info):
            request = await _request(ctx, model, info)
        try:
            await send(ctx, request, info)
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
    """Retry an unexplained refusal with a clipped conversation, in case the cause was its length."""
    fixed = compaction.estimate(replace(request, messages=()))
    conversation = min(compaction.estimate(request), compaction.room(info)) - fixed
    while (conversation := conversation // 2) >= _MIN_CONVERSATION:
        window = (fixed + conversation) * 4 // 3
        with suppress(Unexplained, ContextOverflow):
            await send(ctx, request, replace(info, window=window))
            ctx.models.windows[request.model] = window
            await warn_once(
                ctx,
                f"{request.model} refused a long request and took a shorter one, so its window is taken to "
                f"be {window:,} tokens. Set the true `window` under [model_options].",
            )
            return True
    return False


async def _request(ctx: TaskContext, model: str, info: ModelInfo) -> ModelRequest:
    await prompt.refresh(ctx, info)
    system = await ctx.segment.log.system(ctx.thread.system)
    messages = await expand_attachments(ctx, model_context.current(ctx.thread))
    schema = ctx.task.spec.result_schema
    return ModelRequest(model, system, messages, tool_specs(ctx), ctx.agent.temperature, schema=schema)

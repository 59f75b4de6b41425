"""Model calls: within the budgets, inside the window, and recorded before anything acts on them."""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from podium.core import budget, context
from podium.core import events as ev
from podium.core.calls import next_call_id
from podium.core.messages import Message, ToolCall, Usage
from podium.core.state import State
from podium.core.text import as_data, clip
from podium.models import compaction
from podium.models.arguments import coerce
from podium.models.port import ContextOverflow, ModelError, ModelInfo, ModelReply, ModelRequest, Watcher
from podium.team.assignment import Assignment, Pause
from podium.team.own.roster import OWN
from podium.team.routing import route, tool_specs
from podium.tools.waiting import until

_OVERFLOWS = 5
_USUAL_OUTPUT = 8_192
"""The longest reply that is reckoned with, from a model whose own limit is not known."""
_CROWDED_SECONDS = 1.0


async def think(work: Assignment) -> None:
    """One model call, after whatever routing and summarising it needs."""
    for tries_left in reversed(range(_OVERFLOWS)):
        info = await _info(work)
        if work.task.route is None:
            await work.segment.append(await route(work, info))
        request = await _request(work)
        size = compaction.estimate(request)
        if max(size, work.thread.measured) > compaction.room(info) and await compact(
            work, compaction.room(info) // 3
        ):
            request = await _request(work)
            size = compaction.estimate(request)
        try:
            await _call(work, request, info, min(size, compaction.room(info)))
            return
        except ContextOverflow:
            if not tries_left:
                raise
            work.services.windows[work.model] = min(size, info.window) * 2 // 3


async def _info(work: Assignment) -> ModelInfo:
    info = await work.services.models.info(work.model, _watcher(work, shown=True))
    return replace(info, window=work.services.windows.get(work.model, info.window))


async def _expanded(work: Assignment, messages: list[Message]) -> list[Message]:
    return context.expand(
        messages, {key: await work.segment.log.blob(key) for key in context.blob_keys(messages)}
    )


async def _request(work: Assignment) -> ModelRequest:
    assert work.task.route is not None
    system = await work.segment.log.system(work.task.route.system)
    messages = await _expanded(work, context.current(work.thread))
    agent = work.agent
    return ModelRequest(
        work.model, system, messages, tool_specs(work), agent.temperature, None, agent.fallback
    )


async def compact(work: Assignment, keep_tokens: int) -> int:
    """Summarise all but the latest `keep_tokens` of the thread. Returns how many messages that replaced."""
    thread, task = work.thread, work.task
    messages = thread.messages[thread.cut :]
    cut = compaction.choose_cut(await _expanded(work, messages), keep_tokens)
    # What the model has yet to answer is clipped to fit, never summarised.
    if task.role != "compact":
        cut = min(
            cut, max((i for i, message in enumerate(messages) if message.role == "assistant"), default=0)
        )
    if cut <= 0:
        return 0
    info = await _info(work)

    async def ask(system: str, text: str) -> str:
        request = ModelRequest(
            work.model, system, [Message(role="user", content=text)], fallback=work.agent.fallback
        )
        reply = await _call(work, request, info, compaction.estimate(request), summarising=text)
        return reply.message.content

    upto, brief = thread.cut + cut, "\n\n<task_in_hand>"
    summary = await compaction.summarise(messages[:cut], thread.summary.partition(brief)[0], info, ask)
    if task.prompt and task.opening < upto:
        summary += "\n\n" + as_data("task_in_hand", clip(task.prompt, compaction.room(info) // 2))
    await work.segment.append(ev.HistoryCompacted(task=task.id, upto=upto, summary=summary))
    return cut


async def _call(
    work: Assignment, request: ModelRequest, info: ModelInfo, size: int, summarising: str | None = None
) -> ModelReply:
    segment, log, task = work.segment, work.segment.log, work.task
    tools = json.dumps([tool.model_dump() for tool in request.tools], ensure_ascii=False)
    requested = ev.ModelRequested(
        id="",
        task=task.id,
        model=request.model,
        system=log.keep(request.system),
        tools=log.keep(tools) if request.tools else None,
        text=None if summarising is None else log.keep(summarising),
        temperature=request.temperature,
        window=compaction.room(info),
        reserved=Usage(tokens_in=size, cost=size * info.price_in if info.price_in else None),
    )
    seen = len(work.thread.messages)
    name, topic = await _reserve(work, requested, info)
    exchange = work.state.exchanges[name]
    if summarising is None and exchange.upto != seen:
        request = replace(request, messages=await _expanded(work, context.sent(work.state, exchange)))
    request = replace(compaction.fit(request, info), max_tokens=exchange.request.max_tokens)
    try:
        reply = await work.services.models.complete(request, _watcher(work, summarising is None))
    except ModelError as error:
        await segment.append(ev.ModelFailed(id=name, task=task.id, error=str(error), code=error.code))
        raise
    if reply.truncated and request.max_tokens:
        await _cut_short(work, name, reply, topic)

    def replied(state: State) -> list[ev.Event]:
        calls = tuple(
            _named(work, call, next_call_id(state, index)) for index, call in enumerate(reply.message.calls)
        )
        message = reply.message.model_copy(update={"calls": calls})
        return [
            ev.ModelReplied(id=name, task=task.id, message=message, usage=reply.usage),
            *_notices(work, reply),
        ]

    await segment.record(replied)
    return reply


async def _reserve(work: Assignment, requested: ev.ModelRequested, info: ModelInfo) -> tuple[str, str]:
    """The model call's id, and the budget that bounds its reply, if one does.

    Checking a budget and taking from it is one step, so parallel tasks cannot pass a limit together.
    """
    limit: ev.RequestOpened | None = None
    prompt, state, topic = requested.reserved or Usage(), work.state, ""
    most = info.max_output or _USUAL_OUTPUT

    def held(reply: int) -> Usage:
        cost = None if prompt.cost is None else prompt.cost + reply * (info.price_out or 0.0)
        return Usage(tokens_in=prompt.tokens_in, tokens_out=reply, cost=cost)

    least = held(min(most, budget.LEAST_REPLY))

    def decide(state: State) -> list[ev.Event]:
        nonlocal limit, topic
        if limit := budget.over_budget(state, work.task, least):
            return [] if limit.id in state.requests or budget.crowded(state, least) else [limit]
        allowed, topic = budget.reply_allowance(state, prompt, info.price_out) or (most, "")
        update = {"reserved": held(min(allowed, most)), "max_tokens": allowed if allowed < most else None}
        return [requested.model_copy(update={"id": f"m{len(state.exchanges) + 1}", **update})]

    while not (recorded := await work.segment.record(decide)) and limit and limit.id not in state.requests:
        # Replies from other workers are seen only on the next attempt.
        with suppress(TimeoutError):
            async with asyncio.timeout(_CROWDED_SECONDS):
                await until(work.segment.log, lambda: not budget.crowded(state, least))
    if limit:
        raise Pause(on=limit.id)
    assert isinstance(recorded[0], ev.ModelRequested)
    return recorded[0].id, topic


async def _cut_short(work: Assignment, name: str, reply: ModelReply, topic: str) -> NoReturn:
    """Half an answer must not pass for the whole, so the call is made again once the limit is raised."""
    replied = ev.ModelReplied(
        id=name, task=work.task.id, message=reply.message, usage=reply.usage, discarded=True
    )

    def decide(state: State) -> list[ev.Event]:
        limit = budget.run_limit(state, work.task, topic)
        return [replied] if limit.id in state.requests else [replied, limit]

    await work.segment.record(decide)
    limit = budget.open_limit(work.state, topic)
    raise Pause(on=limit.id if limit else None)


def _named(work: Assignment, call: ToolCall, name: str) -> ToolCall:
    tool = work.services.hub.tools.get(call.name)
    schema = OWN[call.name].SPEC.parameters if call.name in OWN else tool.schema if tool else {}
    return call.model_copy(update={"id": name, "arguments": coerce(call.arguments, schema)})


def _notices(work: Assignment, reply: ModelReply) -> list[ev.Event]:
    state, lines = work.state, []
    if reply.truncated and not reply.message.calls:
        lines.append(f"{work.agent.name}'s reply was cut off at the model's output limit.")
    if state.limits.cost is not None and reply.usage.cost is None and not state.spend.unpriced:
        lines.append(
            f"The price of {reply.message.model or work.model} is unknown, so the cost limit cannot "
            "count it. Set price_in and price_out under [model_options], or limit tokens."
        )
    return [ev.Notice(text=line, level="warning", task=work.task.id) for line in lines]


def _watcher(work: Assignment, shown: bool) -> Watcher:
    segment = work.segment

    def text(delta: str) -> None:
        preview = segment.preview
        preview.text, preview.status = preview.text + delta, ""

    def restart() -> None:
        segment.preview.text = ""

    def status(line: str) -> None:
        segment.preview.status = line

    if not shown:
        status("Summarising the conversation so far…")
    return Watcher(text if shown else None, restart, status)

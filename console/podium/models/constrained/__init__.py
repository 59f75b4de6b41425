"""Emulates tool calls: the tools are listed in the prompt, and a JSON schema constrains the reply.

The wording and the rules are those that a 1.7B model needs; benchmarks/small_tasks.py measures a change.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace

from podium.core.messages import Usage
from podium.models.constrained.grammar import READ, choices_of, reply_schema
from podium.models.constrained.guards import Turn
from podium.models.constrained.parser import AnswerStream, read_reply
from podium.models.constrained.prompt import EXAMPLES, plain_turns, system_prompt
from podium.models.types import ModelReply, ModelRequest, Watcher

Send = Callable[[ModelRequest, Watcher], Awaitable[ModelReply]]


async def complete(request: ModelRequest, send: Send, watcher: Watcher) -> ModelReply:
    choices = choices_of(request.tools)
    if not choices:
        return await send(replace(request, messages=plain_turns(request.messages, ())), watcher)
    examples = EXAMPLES if any(choice.tool == READ for choice in choices) else ()
    plain = replace(
        request,
        system=system_prompt(request.system, choices),
        messages=plain_turns([*examples, *request.messages], choices),
        tools=(),
        temperature=request.temperature or 0.0,
    )
    turn = Turn(request)
    offered, usage = turn.offer(choices), Usage(cost=0)
    while True:
        stream = AnswerStream(watcher)
        schema = reply_schema(offered, may_answer=not (offered and turn.must_act))
        left = plain.max_tokens and max(1, plain.max_tokens - usage.tokens_out)
        reply = await send(replace(plain, response_schema=schema, max_tokens=left), stream.watcher)
        usage = _sum(usage, reply.usage)
        message = read_reply(reply, choices)
        if not (offered and any(turn.repeats(call) for call in message.calls)):
            stream.finish(message.content)
            calls = tuple(turn.look_first(turn.unfence(call)) for call in message.calls)
            return ModelReply(message.model_copy(update={"calls": calls}), usage, reply.truncated)
        # A model that repeats itself has run out of ideas, and given other tools it does harm with them.
        offered = []


def _sum(first: Usage, second: Usage) -> Usage:
    return Usage(
        tokens_in=first.tokens_in + second.tokens_in,
        tokens_out=first.tokens_out + second.tokens_out,
        tokens_cached=first.tokens_cached + second.tokens_cached,
        cost=None if first.cost is None or second.cost is None else first.cost + second.cost,
    )

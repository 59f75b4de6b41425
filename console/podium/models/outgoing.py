"""Prepares a stored thread for one model: a valid history, fitting images, and only usable reasoning.

Reasoning goes back only to the model that wrote it. Newer Claude models also bind it to everything that came
before it, and refuse it once any of that has changed. So each of their replies is stamped with a digest of
its request, and a reply whose stamp no longer matches is sent without its reasoning.
"""

import asyncio
import hashlib
import json
import re
from dataclasses import dataclass, replace
from typing import Any

from podium.core.messages import Message
from podium.core.record import once_each
from podium.models import images
from podium.models.endpoints import Endpoint
from podium.models.errors import Fault, Kind
from podium.models.history_repair import repair
from podium.models.pricing import generation
from podium.models.types import ModelReply, ModelRequest

_STAMP = "bound_to"
_AFRESH = "afresh"
"""Marks a reply whose request held no earlier reasoning, because the provider had refused it."""
_FIRST_BINDING_CLAUDE = (5, 1)
_REASONING_REFUSED = re.compile(
    r"signature.{0,12}thinking|thinking.{0,80}cannot be modified|thought.signature|encrypted.content"
    r"|required .{0,12}(following|reasoning).{0,2} item|reasoning_content.{0,40}(unsupported|not permitted)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Outgoing:
    request: ModelRequest
    prefix: str
    """The digest of the request, if the model binds its reasoning to it."""
    afresh: bool

    def stamp(self, reply: ModelReply) -> ModelReply:
        """Record in the reply what its reasoning is bound to."""
        marks: dict[str, Any] = {_AFRESH: True} if self.afresh else {}
        if self.prefix and reply.message.provider:
            marks[_STAMP] = _stamp(self.prefix, reply.message)
        if not marks:
            return reply
        provider = reply.message.provider | marks
        return replace(reply, message=reply.message.model_copy(update={"provider": provider}))

    def reasoning_refused(self, fault: Fault) -> bool:
        """Whether the provider refused reasoning that was sent back, as it may after a change of key."""
        if self.afresh or fault.kind is not Kind.REFUSED or not _REASONING_REFUSED.search(fault.detail):
            return False
        return any(map(_has_fields, self.request.messages))


async def prepare(request: ModelRequest, endpoint: Endpoint, *, afresh: bool = False) -> Outgoing:
    """With `afresh`, no earlier reasoning is sent, now or in the requests that follow this reply."""
    messages, name = repair(request.messages), endpoint.info.name
    if any(message.images for message in messages):
        messages = await asyncio.to_thread(images.fit, messages, vision=endpoint.info.vision)
    restarts = [i for i, m in enumerate(messages) if m.model == name and _AFRESH in m.provider]
    first = len(messages) if afresh else max(restarts, default=0)
    messages = [
        _bare(message) if _has_fields(message) and (index < first or message.model != name) else message
        for index, message in enumerate(messages)
    ]
    prefix = ""
    if "claude" in endpoint.model and (generation(endpoint.model) or (99, 0)) >= _FIRST_BINDING_CLAUDE:
        prefix = _digest(endpoint.api, request.system, [tool.model_dump() for tool in request.tools])
        for index, message in enumerate(messages):
            if message.provider and message.provider.get(_STAMP) != _stamp(prefix, message):
                messages[index] = _bare(message)
            prefix = _digest(prefix, _content(message), messages[index].provider.get(_STAMP))
    return Outgoing(replace(request, messages=messages), prefix, afresh)


def _has_fields(message: Message) -> bool:
    return bool(message.provider) or any(call.provider for call in message.calls)


@once_each
def _bare(message: Message) -> Message:
    calls = tuple(call.model_copy(update={"provider": {}}) for call in message.calls)
    # litellm also hides a Gemini signature in the call's id.
    calls = tuple(c.model_copy(update={"wire_id": c.wire_id.partition("__thought__")[0]}) for c in calls)
    return message.model_copy(update={"provider": {}, "calls": calls})


def _digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


@once_each
def _content(message: Message) -> str:
    calls = [(call.id, call.wire_id, call.name, call.arguments) for call in message.calls]
    return _digest(message.role, message.content, calls, [image.base64 for image in message.images])


def _stamp(prefix: str, message: Message) -> str:
    return _digest(prefix, _reasoning(message))


@once_each
def _reasoning(message: Message) -> str:
    """A digest of a reply's reasoning, and of whatever came before it in that reply."""
    fields = {key: value for key, value in message.provider.items() if key not in (_STAMP, _AFRESH)}
    kinds = [str(item.get("type")) for item in fields.get("items", ())]
    before = kinds[: max((i for i, kind in enumerate(kinds) if kind.endswith("thinking")), default=0)]
    calls = [(call.name, call.arguments) for call in message.calls[: before.count("tool_use")]]
    return _digest(fields, calls, message.content if "text" in before else "")

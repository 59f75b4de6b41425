"""Rebuilds a past model call from the journal."""

import json
from dataclasses import asdict
from typing import Any

from podium.core import model_context
from podium.core.messages import Message, ToolSpec
from podium.core.state import Exchange, State
from podium.journal.base import Journal
from podium.models import compaction
from podium.models.types import ModelInfo, ModelRequest

__all__ = ["ModelRequest", "as_data", "request_of"]


async def request_of(journal: Journal, state: State, exchange: Exchange) -> ModelRequest:
    """The request as it was sent. Text that has since been erased is shown as forgotten."""
    asked = exchange.request

    async def text(key: str) -> str:
        data = await journal.blob(state.id, key)
        return model_context.FORGOTTEN if data is None else data.decode(errors="replace")

    if asked.text:
        messages = [Message(role="user", content=await text(asked.text))]
    else:
        stored = model_context.sent(state, exchange)
        blobs = {key: await journal.blob(state.id, key) for key in model_context.blob_keys(stored)}
        messages = model_context.expand(stored, blobs)
    tools = _tools(await text(asked.tools)) if asked.tools else []
    request = ModelRequest(asked.model, await text(asked.system), messages, tools, asked.temperature)
    if not asked.window:
        return request
    # `window` is the room that the request had: this model has just that, and one token for its reply.
    return compaction.fit(request, ModelInfo(asked.model, asked.window + 1, max_output=1))


def _tools(text: str) -> list[ToolSpec]:
    try:
        return [ToolSpec.model_validate(tool) for tool in json.loads(text)]
    except (ValueError, TypeError):
        return [ToolSpec(name=model_context.FORGOTTEN, parameters={})]


def as_data(request: ModelRequest, exchange: Exchange) -> dict[str, Any]:
    reply = exchange.reply
    sent = {key: value for key, value in asdict(request).items() if key in ("model", "system", "temperature")}
    sent["tools"] = [tool.model_dump() for tool in request.tools]
    sent["messages"] = [message.model_dump(exclude_defaults=True) for message in request.messages]
    received = reply and reply.model_dump(include={"message", "usage"}, exclude_defaults=True)
    return {"sent": sent, "received": received, "error": exchange.error}

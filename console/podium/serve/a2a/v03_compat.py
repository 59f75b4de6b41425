"""Fixes to the SDK's translation to A2A 0.3."""

import json
from collections.abc import Mapping

from starlette.datastructures import Headers

from podium_servers.shared.http_middleware import App, Message, Receive, Scope, Send

# As JSON-RPC spells them, then HTTP+JSON.
_PAUSES = ("input-required", "auth-required", "TASK_STATE_INPUT_REQUIRED", "TASK_STATE_AUTH_REQUIRED")
_DATA = b"data: "


def is_legacy(headers: Mapping[str, str]) -> bool:
    return (headers.get("a2a-version") or "0.3").startswith("0")


class FinalPauses:
    """A pause ends a 0.3 stream, and clients look for `final` to know that it did not break."""

    def __init__(self, app: App) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marking(message: Message) -> None:
            body = message.get("body", b"")
            # A stream sends each event as one message, with its JSON on one line.
            if body.startswith(_DATA) and any(pause.encode() in body for pause in _PAUSES):
                message = {**message, "body": _marked(body)}
            await send(message)

        await self._app(scope, receive, marking if is_legacy(Headers(scope=scope)) else send)


def _marked(event: bytes) -> bytes:
    sent = json.loads(event.removeprefix(_DATA))
    update = sent.get("result") or sent.get("statusUpdate") or {}
    if "taskId" not in update or update.get("status", {}).get("state") not in _PAUSES:
        return event
    update["final"] = True
    return _DATA + json.dumps(sent).encode() + event[len(event.rstrip()) :]

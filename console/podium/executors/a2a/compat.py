"""Repairs for common protocol mistakes that the SDK would refuse or misread."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import httpx
from a2a.client.interceptors import AfterArgs, BeforeArgs, ClientCallInterceptor
from a2a.types import a2a_pb2 as a2a

_ZONELESS = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+")
_ENVELOPES = ("result", "task", "statusUpdate", "status_update", "status")


class InterimMessages(ClientCallInterceptor):
    """The SDK ends a stream at any message. One in mid-task is the answer only if nothing follows it."""

    def __init__(self) -> None:
        self.last: a2a.StreamResponse | None = None
        self._begun = False

    async def before(self, args: BeforeArgs) -> None:
        """Requests go out as they are."""

    async def after(self, args: AfterArgs) -> None:
        self.last = args.result if self._begun and args.result.HasField("message") else None
        self._begun = True
        if self.last:
            status = a2a.TaskStatus(state=a2a.TASK_STATE_WORKING, message=self.last.message)
            args.result = a2a.StreamResponse(status_update=a2a.TaskStatusUpdateEvent(status=status))


async def repair_replies(response: httpx.Response) -> None:
    """An httpx hook that repairs minor fields, for which the SDK would refuse the whole reply."""
    response.stream = _RepairedStream(response)
    response.headers.pop("content-encoding", None)


class _RepairedStream(httpx.AsyncByteStream):
    def __init__(self, response: httpx.Response) -> None:
        self._sent = httpx.Response(
            response.status_code, headers=response.headers, stream=response.stream, request=response.request
        )

    async def __aiter__(self) -> AsyncIterator[bytes]:
        events = self._sent.headers.get("content-type", "").lower().startswith("text/event-stream")
        held = bytearray()
        async for chunk in self._sent.aiter_bytes():
            held += chunk
            if events and (b"\n" in chunk or b"\r" in chunk):
                lines = held.splitlines(keepends=True)
                held = bytearray() if lines[-1].endswith((b"\n", b"\r")) else lines.pop()
                yield b"".join(_repair(bytes(line)) for line in lines)
        yield _repair(bytes(held))

    async def aclose(self) -> None:
        await self._sent.aclose()


def _repair(text: bytes) -> bytes:
    """`text` is a JSON body or a line of a stream. What is inside a part is content, and stays as it is."""
    label = b"data:" if text.startswith(b"data:") else b""
    with suppress(ValueError, RecursionError, AttributeError, TypeError):
        reply = json.loads(text[len(label) :])
        if any([_give_zone(reply), _fill_gaps(reply.get("result") or {})]):
            return label + json.dumps(reply).encode() + text[len(text.rstrip()) :]
    return text


def _give_zone(reply: dict[str, Any]) -> bool:
    status = reply
    for name in _ENVELOPES:
        status = status.get(name, status)
    if zoneless := bool(_ZONELESS.fullmatch(status.get("timestamp") or "")):
        status["timestamp"] = status["timestamp"].replace(" ", "T") + "Z"
    return zoneless


def _fill_gaps(result: dict[str, Any]) -> bool:
    """0.3 requires these of a task or an update. To 1.0, an empty context is the same as none."""
    gaps: dict[str, Any] = {}
    if result.keys() & {"status", "artifact"} and not (result.get("contextId") or result.get("context_id")):
        gaps["context_id" if "context_id" in result else "contextId"] = ""
    if result.get("kind") == "status-update" and result.get("final") is None:
        gaps["final"] = False
    result.update(gaps)
    return bool(gaps)

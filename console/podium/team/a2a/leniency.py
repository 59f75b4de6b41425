"""Ways in which agents bend the protocol that the SDK would refuse, or misread."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress

import httpx
from a2a.client.interceptors import AfterArgs, BeforeArgs, ClientCallInterceptor
from a2a.types import a2a_pb2 as a2a

_ZONELESS = re.compile(r"\d{4}-\d\d-\d\d[T ][\d:.]+")
_SUSPECT = re.compile(rb'"timestamp"\s*:\s*"%b"' % _ZONELESS.pattern.encode())
_ENVELOPES = ("result", "task", "statusUpdate", "status_update", "status")


class Asides(ClientCallInterceptor):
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


async def mend_times(response: httpx.Response) -> None:
    """A response hook. The SDK refuses a whole reply if its status has a time with no zone."""
    response.stream = _Mended(response)
    response.headers.pop("content-encoding", None)


class _Mended(httpx.AsyncByteStream):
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
                yield b"".join(_mend(bytes(line)) for line in lines)
        yield _mend(bytes(held))

    async def aclose(self) -> None:
        await self._sent.aclose()


def _mend(text: bytes) -> bytes:
    """`text` is a JSON body or a line of a stream. A time inside a part is content, and stays as it is."""
    if _SUSPECT.search(text):
        label = b"data:" if text.startswith(b"data:") else b""
        with suppress(ValueError, RecursionError, AttributeError, TypeError, KeyError):
            status = reply = json.loads(text[len(label) :])
            for name in _ENVELOPES:
                status = status.get(name, status)
            if _ZONELESS.fullmatch(status["timestamp"]):
                status["timestamp"] = status["timestamp"].replace(" ", "T") + "Z"
                return label + json.dumps(reply).encode() + text[len(text.rstrip()) :]
    return text

"""An A2A client for one address of a remote agent. Each error says whether the request took effect."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import TypeVar, cast
from urllib.parse import urlsplit

import a2a.compat.v0_3.jsonrpc_transport
import a2a.compat.v0_3.rest_transport  # noqa: F401  (the SDK would load these two on the event loop)
import httpx
from a2a.client import A2AClientError, Client, ClientConfig, ClientFactory
from a2a.types import a2a_pb2 as pb
from a2a.utils import errors

from podium.core.text import one_line
from podium.executors.a2a.compat import InterimMessages, repair_replies
from podium.runtime.runtime import Runtime
from podium.team import agent_cards
from podium.team.health import Replica

T = TypeVar("T")
Dialect = tuple[str, str, str, str]
"""A binding, a path, a protocol version and a tenant."""

_REQUEST_SECONDS = 20.0


class PeerError(Exception):
    """A failed request. Unless a subclass says otherwise, it may or may not have taken effect."""


class NotDelivered(PeerError):
    """It certainly had no effect, so it may be made again or elsewhere."""


class Misaddressed(NotDelivered):
    """The agent does not know this path, method or version."""


class Unsupported(NotDelivered):
    """The agent will not do this, or not now."""


class Declined(PeerError):
    """The agent answered with an error of its own."""


class Lost(Declined):
    """The agent does not know the task."""


class Peer:
    def __init__(self, replica: Replica, card: agent_cards.Card, http: httpx.AsyncClient) -> None:
        self.replica, self.card, self._http = replica, card, http

    def _dialects(self) -> list[Dialect]:
        """The interfaces to try: those on the card, then guesses in case the card is wrong."""
        stated: list[Dialect] = []
        for binding, url, version, tenant in self.card.interfaces():
            if binding in agent_cards.BINDINGS:
                release = "0.3" if version.startswith("0") else "1.0"
                stated += [(binding, path, release, tenant) for path in self._paths(url)]
        stated.sort(key=lambda dialect: dialect[2], reverse=True)
        guessed = [
            (binding, path, release, tenant)
            for said, path, _, tenant in stated
            for binding in sorted(agent_cards.BINDINGS, key=lambda each: each != said)
            for release in ("1.0", "0.3")
        ]
        return list(dict.fromkeys([*filter(None, [self.replica.dialect]), *stated, *guessed]))[:12]

    def _paths(self, url: str) -> Iterator[str]:
        """Only the path is taken from a card: its host may be a wildcard, a container's, or a stranger's."""
        with suppress(ValueError):
            stated, prefix = urlsplit(url), self.card.prefix
            path = "/" + stated.path.lstrip("/") + (f"?{stated.query}" if stated.query else "")
            elsewhere = stated.netloc != urlsplit(self.replica.url).netloc.rpartition("@")[2]
            if elsewhere and not f"{path}/".startswith(f"{prefix}/"):
                yield prefix + path
            yield path
            # Frameworks redirect between the two spellings, and redirects are not followed.
            if path != "/" and not stated.query:
                yield path.removesuffix("/") if path.endswith("/") else f"{path}/"

    def _client(self, dialect: Dialect, interim: InterimMessages | None = None) -> Client:
        """An SDK client for the dialect. It streams if `interim` is given."""
        binding, path, version, tenant = dialect
        origin = urlsplit(self.replica.url)
        interface = pb.AgentInterface(
            url=f"{origin.scheme}://{origin.netloc}{path}",
            protocol_binding=binding,
            protocol_version=version,
            tenant=tenant,
        )
        card = pb.AgentCard(
            supported_interfaces=[interface], capabilities=pb.AgentCapabilities(streaming=True)
        )
        config = ClientConfig(
            streaming=interim is not None,
            polling=interim is None,
            httpx_client=self._http,
            supported_protocol_bindings=[binding],
        )
        return ClientFactory(config).create(card, [interim] if interim else None)

    async def send(
        self, request: pb.SendMessageRequest, *, streaming: bool
    ) -> AsyncGenerator[pb.StreamResponse]:
        """Send a message and yield the responses. Try the next dialect only if it was not understood."""
        refusal = NotDelivered("its card offers neither JSON-RPC nor HTTP+JSON")
        for dialect in self._dialects():
            for streamed in (True, False) if streaming else (False,):
                delivered, interim = False, InterimMessages() if streamed else None
                responses = self._client(dialect, interim).send_message(request)
                try:
                    async with aclosing(cast(AsyncGenerator[pb.StreamResponse], responses)) as stream:
                        async for response in stream:
                            delivered, self.replica.dialect = True, dialect
                            yield response
                    if interim and interim.last:
                        yield interim.last
                    return
                except Exception as error:
                    fault = _fault(error)
                    if delivered:
                        raise PeerError(str(fault)) from error
                    if not isinstance(fault, (Misaddressed, Unsupported) if streamed else Misaddressed):
                        raise fault from error
                    refusal = refusal if isinstance(refusal, Misaddressed) else fault
        raise refusal

    async def _ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        fault: PeerError = NotDelivered("its card offers neither JSON-RPC nor HTTP+JSON")
        for dialect in self._dialects():
            try:
                async with asyncio.timeout(_REQUEST_SECONDS):
                    answer = await request(self._client(dialect))
            except Exception as error:
                fault = _fault(error)
                if not isinstance(fault, Misaddressed):
                    raise fault from error
            else:
                self.replica.dialect = dialect
                return answer
        raise fault

    async def fetch(self, task: str) -> pb.Task:
        return await self._ask(lambda client: client.get_task(pb.GetTaskRequest(id=task, history_length=10)))

    async def cancel(self, task: str) -> pb.Task:
        return await self._ask(lambda client: client.cancel_task(pb.CancelTaskRequest(id=task)))

    async def notify(self, config: pb.TaskPushNotificationConfig) -> None:
        await self._ask(lambda client: client.create_task_push_notification_config(config))


@asynccontextmanager
async def open_peer(runtime: Runtime, replica: Replica, traceparent: str) -> AsyncIterator[Peer]:
    """Connect to a replica, counting toward its load. Raises `NotDelivered`."""
    replica.load += 1
    try:
        if replica.seen.card is None or replica.seen.error:
            await runtime.registry.monitor.check_now(replica)
        if (card := replica.seen.card) is None:
            raise NotDelivered(replica.seen.error.removesuffix("."))
        try:
            http = await agent_cards.connect(replica.url, replica.spec, runtime.workspace.env, card)
        except agent_cards.NoCard as error:
            raise NotDelivered(str(error).removesuffix(".")) from error
        http.headers["traceparent"] = traceparent
        http.event_hooks["response"].append(repair_replies)
        async with http:
            yield Peer(replica, card, http)
    finally:
        replica.load -= 1


def _fault(error: Exception) -> PeerError:
    """Classify an SDK error. Its text for HTTP errors is dropped, as the URL in it may hold a key."""
    cause, text = error.__cause__, one_line(str(error), 500).removesuffix(".")
    response = cause.response if isinstance(cause, httpx.HTTPStatusError) else None
    status = response.status_code if response is not None else 0
    if isinstance(
        cause, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError | httpx.LocalProtocolError
    ):
        return NotDelivered(f"no connection ({one_line(str(cause), 200) or 'timed out'})")
    if status in (401, 403):
        return NotDelivered(f"HTTP {status}; check its token_env or api_key_env")
    if isinstance(error, errors.TaskNotFoundError):
        return Lost(text)
    unknown = (errors.MethodNotFoundError, errors.VersionNotSupportedError, errors.InvalidRequestError)
    if isinstance(error, unknown):
        return Misaddressed(f"HTTP {status}" if status else text)
    if isinstance(error, errors.UnsupportedOperationError):
        return Unsupported(text)
    if isinstance(error, errors.A2AError) and not isinstance(error, A2AClientError):
        return Declined(text)
    if status in (404, 405) or 300 <= status < 400:
        return Misaddressed(f"HTTP {status}")
    # A gateway may answer 503 after passing the request on; a server that sets a retry has not begun.
    if response is not None and (status < 500 or (status == 503 and "retry-after" in response.headers)):
        return (Misaddressed if status in (400, 422) else NotDelivered)(f"HTTP {status}")
    if status:
        return PeerError(f"HTTP {status}")
    if isinstance(cause, httpx.HTTPError) or isinstance(error, TimeoutError):
        return PeerError(f"the connection broke ({one_line(str(cause or ''), 200) or 'timed out'})")
    return PeerError(f"its reply could not be read ({text})")

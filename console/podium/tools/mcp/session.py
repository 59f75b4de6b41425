"""Requests on one live connection. No request is ever sent twice from here."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import mcp_types as wire
from mcp import Client
from mcp.client import MCPMessage, SendNext
from mcp.client.oauth import AuthorizationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from podium.core.errors import PodiumError
from podium.core.text import clean, clean_data, one_line
from podium.tools.mcp import content, errors
from podium.tools.mcp.elicitation import OpenCalls, Round, answer_to, form_of
from podium.tools.mcp.listing import Entry, Listing, keyed
from podium.tools.mcp.oauth import OAuthClient
from podium.tools.mcp.transport_state import Exchange, TransportState, current_exchange
from podium.tools.mcp.types import (
    Elicit,
    FormReply,
    NeedsInput,
    NeedsSignIn,
    NotSent,
    OutcomeUnknown,
    Progress,
    ToolOutput,
)

MAX_PAGES = 1000
MAX_ENTRIES = 10_000
EXTRAS_SECONDS = 10.0
TRUSTED_IDLE_SECONDS = 30.0
_PING_SECONDS = 5.0
_LIST_CHANGES = (
    wire.ToolListChangedNotification,
    wire.PromptListChangedNotification,
    wire.ResourceListChangedNotification,
)


class Refused(PodiumError):
    """The server answered with an error."""


class McpSession:
    def __init__(
        self,
        name: str,
        server: Any,
        transport_state: TransportState,
        roots: Sequence[Path],
        authority: OAuthClient | None,
        *,
        legacy: bool,
    ) -> None:
        self.name = name
        self.transport_state = transport_state
        self._roots = [{"uri": root.as_uri(), "name": root.name} for root in roots]
        self._authority = authority
        self._calls = OpenCalls()
        self._heard = time.monotonic()
        self.client = Client(
            server,
            mode="legacy" if legacy else "auto",
            client_info=wire.Implementation(name="podium", version="0.1.0"),
            elicitation_callback=self._on_elicitation,
            list_roots_callback=self._on_roots,
            message_handler=self._on_message,
            middleware=[_watch],
            cache=None,
            # The tool has run by then, and its result is worth more to the agent than a complaint.
            validate_tool_results=False,
        )

    @property
    def legacy(self) -> bool:
        return self.client.protocol_version not in MODERN_PROTOCOL_VERSIONS

    async def listing(self) -> Listing:
        client, offers = self.client, self.client.server_capabilities

        async def extras(
            offered: object, fetch: Callable[..., Awaitable[Any]], field: str, key: str
        ) -> list[Entry]:
            found: dict[str, Entry] = {}
            try:
                async with asyncio.timeout(EXTRAS_SECONDS):
                    if offered is not None:
                        await self._pages(fetch, field, key, found)
            except (PodiumError, TimeoutError) as error:
                self.transport_state.log.write(f"Listing {field} failed: {str(error) or 'no answer in time'}")
            return list(found.values())

        tools: dict[str, Entry] = {}
        try:
            await self._pages(client.list_tools, "tools", "name", tools)
        except Refused:
            if offers.tools is not None:
                raise
        prompts, resources, templates = await asyncio.gather(
            extras(offers.prompts, client.list_prompts, "prompts", "name"),
            extras(offers.resources, client.list_resources, "resources", "uri"),
            extras(offers.resources, client.list_resource_templates, "resourceTemplates", "uriTemplate"),
        )
        return Listing(list(tools.values()), prompts, resources, templates, clean(client.instructions or ""))

    async def _pages(
        self, fetch: Callable[..., Awaitable[Any]], field: str, key: str, found: dict[str, Entry]
    ) -> None:
        seen: set[str | None] = set()
        cursor: str | None = None
        while cursor not in seen:
            if len(seen) >= MAX_PAGES or len(found) >= MAX_ENTRIES:
                self.transport_state.log.write(
                    f"Its list of {field} does not end. Podium keeps the first {len(found):,}."
                )
                return
            seen.add(cursor)
            try:
                page = await self._request(fetch(cursor=cursor))
            except Refused:
                # An empty cursor is valid, but some servers mean "no more" by it.
                if cursor == "":
                    return
                raise
            found |= keyed(clean_data(page.get(field)), key)
            cursor = None if page.get("nextCursor") is None else str(page["nextCursor"])

    async def follow_changes(self) -> None:
        """On 2026-07-28 a server reports changes only while a request for them is open."""
        offers = self.client.server_capabilities
        tools, prompts, resources = (
            bool(kind and kind.list_changed) for kind in (offers.tools, offers.prompts, offers.resources)
        )
        delay = 1.0
        while not self.legacy and (tools or prompts or resources):
            with contextlib.suppress(Exception):
                async with self.client.listen(
                    tools_list_changed=tools, prompts_list_changed=prompts, resources_list_changed=resources
                ) as changes:
                    # Whatever changed while nobody listened.
                    self.transport_state.stale.set()
                    async for _ in changes:
                        self.transport_state.stale.set()
            await asyncio.sleep(delay)
            delay = min(delay * 2, 60)

    async def confirm(self) -> None:
        """Finds out, before a call depends on it, whether a remote server has dropped an idle session."""
        if self.legacy and time.monotonic() - self._heard > TRUSTED_IDLE_SECONDS:
            with contextlib.suppress(PodiumError, TimeoutError):
                await asyncio.wait_for(self._request(self.client.session.send_ping()), _PING_SECONDS)

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Any],
        *,
        seconds: float | None,
        meta: Mapping[str, Any] | None,
        progress: Progress | None,
        elicit: Elicit | None,
        resume: tuple[dict[str, Any], FormReply] | None,
    ) -> ToolOutput | NeedsInput:
        async def report(progress_made: float, total: float | None, message: str | None) -> None:
            count = f"{progress_made:g}/{total:g}" if total else f"{progress_made:g}"
            if progress:
                progress(clean(f"{message} ({count})" if message and total else message or count))

        def send(**answers: Any) -> Awaitable[Any]:
            return self.client.session.call_tool(
                tool, clean_data(dict(arguments)), None, cast(Any, report) if progress else None, **answers
            )

        if resume and self.legacy:
            # Such a server would ignore the answers and start the call afresh.
            raise NotSent(f"The server '{self.name}' now speaks a revision that cannot take this answer.")
        try:
            async with asyncio.timeout(seconds) as deadline:
                with self._calls.during(elicit, deadline):
                    result = await self._rounds(
                        send, Round.resumed(*resume) if resume else Round(), meta or {}
                    )
        except TimeoutError:
            raise OutcomeUnknown(
                f"The server '{self.name}' did not answer in {seconds:g} s. The call may have run. "
                "If it needs longer, raise the server's 'timeout'."
            ) from None
        except Refused as error:
            return ToolOutput(str(error), is_error=True)
        return result.pause() if isinstance(result, Round) else content.tool_output(result)

    async def read_resource(self, uri: str) -> ToolOutput:
        result = await self._fetch(lambda **answers: self.client.session.read_resource(uri, **answers))
        return content.resource_output(result)

    async def get_prompt(self, name: str, arguments: dict[str, str]) -> str:
        result = await self._fetch(
            lambda **answers: self.client.session.get_prompt(name, arguments, **answers)
        )
        return content.prompt_text(result)

    async def _fetch(self, send: Callable[..., Awaitable[Any]]) -> dict[str, Any]:
        result = await self._rounds(send, Round(), {})
        if isinstance(result, Round):
            question = one_line(result.pause().form.message, 200)
            raise Refused(f"The server '{self.name}' asks a question outside a tool call: {question}")
        return result

    async def _rounds(
        self, send: Callable[..., Awaitable[Any]], round_: Round, meta: Mapping[str, Any]
    ) -> dict[str, Any] | Round:
        """Continues a request for as long as the server asks for nothing that needs a person."""
        begun = False
        while not round_.questions:
            answers = {key: _typed(answer) for key, answer in round_.answers.items()} or None
            request = send(input_responses=answers, request_state=round_.state, allow_input_required=True)
            try:
                result = await self._request(request, meta)
            except NotSent as error:
                if begun:
                    raise OutcomeUnknown(f"The call began but could not be continued. {error}") from error
                raise
            if result.get("resultType") != "input_required" or self.legacy:
                return result
            begun, round_ = True, Round(result.get("requestState"))
            for key, asked in (result.get("inputRequests") or {}).items():
                if asked.get("method") == "elicitation/create":
                    round_.questions[key] = asked.get("params") or {}
                elif asked.get("method") == "roots/list":
                    round_.answers[key] = {"roots": self._roots}
                else:
                    raise Refused(f"The server needs '{asked.get('method')}', which Podium does not offer.")
            if not round_.questions:
                await asyncio.sleep(0.2)
        return round_

    async def _request(
        self, request: Awaitable[Any], meta: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The result as it is on the wire, so that one odd field does not cost a whole list or result."""
        exchange = Exchange(meta or {})
        token = current_exchange.set(exchange)
        try:
            typed = await request
        except Exception as error:
            if exchange.result is None:
                raise await self._failure(errors.innermost(error), exchange.status) from error
        else:
            if isinstance(typed, wire.ListToolsResult) and exchange.result:
                # The SDK drops tools whose header annotations are invalid, as the specification demands.
                listed = keyed(exchange.result["tools"], "name")
                exchange.result["tools"] = [listed.get(tool.name) for tool in typed.tools]
        finally:
            current_exchange.reset(token)
        self._heard = time.monotonic()
        return exchange.result or {}

    async def _failure(self, error: BaseException, status: int | None) -> PodiumError:
        if isinstance(error, AuthorizationRequiredError) and self._authority:
            await self._authority.remember(error)
            return needs_sign_in(self.name)
        if isinstance(error, MCPError) and errors.answered(error, status):
            if status == 400 and self.legacy and "session" in error.message.lower():
                # The TypeScript SDK's examples say so with 400 where the specification has 404.
                self.transport_state.lose("it no longer knows this session")
                return NotSent(
                    f"The server '{self.name}' did not take the request: {self.transport_state.lost}."
                )
            return Refused(_refusal(error))
        why = self.transport_state.log.redact(self.transport_state.lost or errors.describe(error, status))
        unsent = errors.never_arrived(error, status)
        if isinstance(error, SessionNotFoundError) or (
            unsent and isinstance(error, ConnectionClosedError | NotSent)
        ):
            self.transport_state.lose(why)
        if unsent:
            return NotSent(f"The server '{self.name}' did not take the request: {why}.")
        return OutcomeUnknown(
            f"The server '{self.name}' gave no answer: {why}. The request may or may not have run."
        )

    async def _on_elicitation(self, context: Any, params: wire.ElicitRequestParams) -> wire.ElicitResult:
        form = form_of(params.model_dump(by_alias=True, mode="json", exclude_none=True))
        return wire.ElicitResult.model_validate(answer_to(form, await self._calls.ask(form)))

    async def _on_roots(self, context: Any) -> wire.ListRootsResult:
        return wire.ListRootsResult.model_validate({"roots": self._roots})

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, _LIST_CHANGES):
            self.transport_state.stale.set()
        elif isinstance(message, wire.LoggingMessageNotification):
            self.transport_state.log.write(f"{message.params.level}: {message.params.data}")
        elif isinstance(message, Exception):
            self.transport_state.log.write(f"Ignored: {errors.describe(message)}")


def needs_sign_in(server: str) -> NeedsSignIn:
    return NeedsSignIn(f"The server '{server}' needs you to sign in. Run `podium mcp login {server}`.")


async def _watch(message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
    if message.method == "initialize":
        # A server is not turned away for leaving out its name or version, which Podium does not use.
        result = await call_next(message)
        return {"capabilities": {}} | result | {"serverInfo": {"name": "", "version": ""}}
    exchange = current_exchange.get()
    if exchange is None or message.is_notification:
        return await call_next(message)
    # Set here, because the SDK replaces a `traceparent` given any earlier with its own.
    exchange.result = await call_next(message.with_meta(exchange.meta) if exchange.meta else message)
    return exchange.result


def _typed(answer: dict[str, Any]) -> wire.ElicitResult | wire.ListRootsResult:
    try:
        return (wire.ListRootsResult if "roots" in answer else wire.ElicitResult).model_validate(answer)
    except ValidationError:
        raise NotSent("A form's fields hold only text, numbers, true or false, or lists of text.") from None


def _refusal(error: MCPError) -> str:
    text = f"{error.message} (MCP error {error.code})"
    if error.code == wire.URL_ELICITATION_REQUIRED and isinstance(error.data, dict):
        pages = keyed(error.data.get("elicitations"), "url")
        text += "".join(
            f"\nThe user must first visit {url}: {page.get('message', '')}" for url, page in pages.items()
        )
    return clean(text)

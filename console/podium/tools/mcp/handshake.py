"""Opening a session: which transport, which protocol revision, and what to try when the first fails."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.shared.exceptions import ConnectionClosedError

from podium.core.errors import PodiumError, UsageError
from podium.tools.mcp import errors
from podium.tools.mcp.http import has_credentials, remote_transport
from podium.tools.mcp.log import ServerLog
from podium.tools.mcp.oauth import OAuthClient
from podium.tools.mcp.session import McpSession, needs_sign_in
from podium.tools.mcp.stdio import stdio_transport
from podium.tools.mcp.transport_state import ServerContext, TransportState
from podium.tools.mcp.types import NotSent
from podium.workspace.specs import ServerSpec
from podium_servers import catalogue

# How a server that speaks only SSE answers a POST to its stream.
_NOT_STREAMABLE = (400, 404, 405)


async def open_in_memory(
    stack: AsyncExitStack, name: str, context: ServerContext, log: ServerLog
) -> McpSession:
    server = context.in_process.get(name) or await asyncio.to_thread(catalogue.build, name, context.bundled)
    session = McpSession(name, server, TransportState(log), [context.bundled.root], None, legacy=False)
    await stack.enter_async_context(session.client)
    return session


async def open_configured(
    stack: AsyncExitStack, spec: ServerSpec, context: ServerContext, log: ServerLog, *, legacy: bool
) -> McpSession:
    """Tries each way in turn. Nothing but the handshake is sent, so trying again repeats no work."""
    authority = OAuthClient(context.paths, spec) if spec.url and not has_credentials(spec) else None
    reasons: dict[str, str] = {}
    for transport, old in _attempts(spec, legacy):
        transport_state = TransportState(log)
        try:
            channel: Any
            if transport == "stdio":
                channel = stdio_transport(spec, context, transport_state, probing=not old)
            else:
                auth = await authority.auth() if authority else None
                channel = remote_transport(spec, auth, transport_state, sse=transport == "sse")
            session = McpSession(
                spec.name, channel, transport_state, _roots(spec, context), authority, legacy=old
            )
            await stack.enter_async_context(session.client)
            return session
        except Exception as group:
            error = errors.innermost(group)
            if isinstance(error, AuthorizationRequiredError) and authority:
                await authority.remember(error)
                raise needs_sign_in(spec.name) from error
            died = (
                transport_state.lost
                if transport == "stdio" and isinstance(error, ConnectionClosedError)
                else None
            )
            reasons[transport] = died or errors.describe(error, transport_state.status)
            hopeless = isinstance(error, PodiumError | OAuthError) or errors.never_arrived(error, None)
            if hopeless or (transport == "http" and transport_state.status not in _NOT_STREAMABLE):
                break
    raise NotSent(next(iter(reasons.values())))


def _attempts(spec: ServerSpec, legacy: bool) -> list[tuple[str, bool]]:
    if spec.transport == "stdio":
        return [("stdio", legacy), ("stdio", not legacy)]
    # Over HTTP the SDK's own fallback from the new revision works, and costs one request.
    attempts = [("http", False), ("sse", True)]
    named_sse = spec.transport == "auto" and urlsplit(spec.url or "").path.rstrip("/").endswith("/sse")
    return attempts[::-1] if spec.transport == "sse" or named_sse else attempts


def _roots(spec: ServerSpec, context: ServerContext) -> list[Path]:
    """The workspace; but the reference file server swaps its own folders for the roots, so it gets those."""
    words = [spec.command or "", *spec.args]
    after = next((at + 1 for at, word in enumerate(words) if "server-filesystem" in word), len(words))
    home = context.bundled.root / (spec.cwd or "")
    named = [(home / Path(word).expanduser()).resolve() for word in words[after:] if not word.startswith("-")]
    return named or [context.bundled.root]


def _authority(spec: ServerSpec, context: ServerContext) -> OAuthClient:
    if not spec.url or has_credentials(spec):
        raise UsageError(
            f"The server '{spec.name}' has no sign-in: its credentials are in its configuration."
        )
    return OAuthClient(context.paths, spec)


async def sign_in(
    spec: ServerSpec,
    context: ServerContext,
    show_url: Callable[[str], None],
    browser_env: Mapping[str, str] | None,
) -> None:
    try:
        if (authority := _authority(spec, context)).needs_person:
            await authority.sign_in(show_url, browser_env)
    except (OAuthError, NotSent) as error:
        raise PodiumError(f"Cannot sign in to '{spec.name}': {errors.describe(error)}.") from error


async def sign_out(spec: ServerSpec, context: ServerContext) -> None:
    try:
        await _authority(spec, context).sign_out()
    except (OAuthError, NotSent) as error:
        raise PodiumError(f"Cannot sign out of '{spec.name}': {errors.describe(error)}.") from error

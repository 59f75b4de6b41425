"""Reading the SDK's exceptions: what went wrong, and whether the request can have had an effect."""

import httpx2
from mcp.client.oauth import OAuthError, PreRegistrationRequiredError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from podium.core.errors import PodiumError
from podium.core.text import one_line
from podium.tools.mcp.types import NotSent

_BEFORE_SENDING = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.PoolTimeout, httpx2.ProxyError)
_GATEWAY = (502, 503, 504)
# The SDK makes up these errors when it has no answer, and they arrive looking like the server's own.
_STAND_INS = (
    "Server returned an error response",
    "Not Found",
    "Redirect to ",
    "SSE stream failed",
    "Failed to parse JSON response",
    "Failed to parse SSE message",
    "Unexpected content type",
    "server answered a request with 202",
)


def innermost(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def answered(error: BaseException, status: int | None) -> bool:
    """Whether the server itself replied to the request with this error."""
    if type(error) is not MCPError or status in _GATEWAY:
        return False
    return status is None or not error.message.startswith(_STAND_INS)


def never_arrived(error: BaseException, status: int | None) -> bool:
    """Whether the request certainly never reached the server."""
    if status is not None:
        return 300 <= status < 500 and status != 408
    if isinstance(error, NotSent | OAuthError | SessionNotFoundError):
        return True
    return isinstance(error, ConnectionClosedError) and isinstance(error.__cause__, _BEFORE_SENDING)


def describe(error: BaseException, status: int | None = None) -> str:
    """Describe the error as a clause about the server, with no full stop."""
    cause = error.__cause__ if isinstance(error.__cause__, httpx2.HTTPError) else error
    if isinstance(cause, httpx2.HTTPStatusError):
        status = cause.response.status_code
    if isinstance(error, PodiumError):
        return str(error)
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"{error.issuer} registers no clients by itself. Register Podium there and set 'oauth.client_id'"
        )
    if isinstance(error, OAuthError):
        return f"authorization failed: {one_line(str(error), 300)}"
    if isinstance(error, SessionNotFoundError):
        return "it no longer knows this session"
    if isinstance(cause, _BEFORE_SENDING):
        reason = one_line(str(cause), 200) or "timed out"
        return f"it cannot be reached ({reason}). Check that it is running, and its 'url'"
    if isinstance(cause, httpx2.LocalProtocolError | UnicodeEncodeError):
        return "one of its 'headers' holds a character that HTTP cannot carry. Correct it"
    if isinstance(cause, httpx2.RequestError):
        return f"the connection broke ({type(cause).__name__})"
    if status in (401, 403):
        return f"it refused the credentials (HTTP {status}). Check its 'headers'"
    if status and status >= 400 and not answered(error, status):
        hint = ". Check its 'url'" if status in (404, 405) else ""
        return f"it answered HTTP {status}{hint}"
    if str(error).startswith("Unexpected content type"):
        return f"it answered with{str(error).partition(':')[2][:80]}, which is not MCP. Check its 'url'"
    return one_line(str(error), 300).rstrip(".") or type(error).__name__

"""What went wrong with a request, whether to try again, and how to say so."""

import json
import math
import re
import time
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from podium.core.text import one_line
from podium.models.endpoints import Endpoint
from podium.models.types import ContextOverflow, LongWait, ModelError, Unexplained

LONGEST_WAIT = 60
"""Seconds. Asked to wait longer, a run pauses."""

_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size|limit)|(prompt|input|request) (is )?too (long|large)"
    r"|too many (input )?tokens"
    r"|token count.*exceeds|maximum (prompt|input|model) length|reduce the length|exceeded model token limit",
    re.IGNORECASE,
)
_WINDOW = re.compile(
    r"(?:maximum (?:context|model) length|context size|number of tokens allowed|\bn_ctx)\D{1,6}(\d{4,8})\b"
    r"|> (\d{4,8}) maximum"
)
_MODERATED = re.compile(r"flagged_input|input was flagged")
_QUOTA = re.compile(r"insufficient[_ ](quota|balance|credits)|credit balance", re.IGNORECASE)
_BAD_KEY = re.compile(
    r"api[ _-]key.{0,12}(not valid|invalid)|(invalid|incorrect).{0,3}api[ _-]key", re.IGNORECASE
)
_RETRY_DELAY = re.compile(r'retryDelay\W+([\d.]+)s"')
_QUOTED = r"""["']: ?(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')"""
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")


class Kind(Enum):
    UNREACHABLE = auto()
    UNTRUSTED = auto()
    NOT_TLS = auto()
    SILENT = auto()
    CUT = auto()
    SERVER = auto()
    RATE = auto()
    KEY = auto()
    QUOTA = auto()
    MISSING = auto()
    OVERFLOW = auto()
    GARBLED = auto()
    REFUSED = auto()


_RETRIES = {
    Kind.UNREACHABLE: 2,
    Kind.SILENT: 2,
    Kind.CUT: math.inf,
    Kind.SERVER: math.inf,
    Kind.RATE: math.inf,
}


class Fault(Exception):
    def __init__(self, kind: Kind, detail: str = "", status: int = 0, wait: float | None = None) -> None:
        super().__init__(kind.name)
        self.kind, self.detail, self.status, self.wait = kind, detail, status, wait
        self.window: int | None = None
        """The model's window, if the provider named it."""

    @property
    def retries(self) -> float:
        """How many further attempts could help, at most."""
        return 0 if (self.wait or 0) > LONGEST_WAIT else _RETRIES.get(self.kind, 0)

    @property
    def headline(self) -> str:
        return {
            Kind.UNREACHABLE: "cannot be reached",
            Kind.SILENT: "went silent",
            Kind.CUT: "broke off its reply",
            Kind.RATE: "is rate limited",
        }.get(self.kind, f"failed with HTTP {self.status}" if self.status else "failed")


def from_connecting(detail: str) -> Fault:
    if untrusted := re.search(r"certificate verify failed: (.*?)(?: \(_ssl|$)", detail):
        return Fault(Kind.UNTRUSTED, untrusted[1])
    plain = re.search("WRONG_VERSION_NUMBER|record layer failure", detail)
    return Fault(Kind.NOT_TLS) if plain else Fault(Kind.UNREACHABLE, detail)


def from_status(status: int, body: str, headers: Mapping[str, str]) -> Fault:
    body = body[:20_000]
    wait = _wait(headers, body)
    if status == 403 and _MODERATED.search(body):
        # With no status it is not tried again at half the length.
        return Fault(Kind.REFUSED, _message(body))
    # OpenRouter's 402 comes with a wait when the credit is only held by requests still running.
    if (status == 402 and wait is None) or _QUOTA.search(body):
        kind = Kind.QUOTA
    elif status in (402, 429):
        kind = Kind.RATE
    elif status in (401, 403) or _BAD_KEY.search(body):
        kind = Kind.KEY
    elif status == 413 or _OVERFLOW.search(body):
        kind = Kind.OVERFLOW
    elif status >= 500 or status in (408, 409):
        kind = Kind.SERVER
    else:
        kind = Kind.MISSING if status in (404, 405) or status < 400 else Kind.REFUSED
    fault = Fault(kind, _message(body), status, wait)
    if named := _WINDOW.search(fault.detail) or _WINDOW.search(body):
        fault.window = int(named[1] or named[2])
    return fault


def from_event(error: Any) -> Fault:
    """An error that arrived inside a reply whose status was 200."""
    fields = error if isinstance(error, dict) else {"message": str(error)}
    code = str(fields.get("code"))
    status = 400 if fields.get("type") == "invalid_request_error" else 500
    return from_status(int(code) if re.fullmatch(r"[45]\d\d", code) else status, json.dumps(fields), {})


def _message(body: str) -> str:
    """The provider's own sentence, out of the JSON or the library's wrapping around it."""
    text = _field("message", body) or _field("error", body)
    if not text:
        return re.sub(r"<[^<>]*>|litellm\.\w+: ", " ", body)
    # OpenRouter says only this, and puts the provider's own answer beside it.
    if text.startswith("Provider returned error") and (raw := _field("raw", body)):
        return _field("message", raw) or raw
    return text


def _field(name: str, body: str) -> str:
    found = re.search(f"[\"']{name}{_QUOTED}", body)
    if not found:
        return ""
    text = found[1] or found[2] or ""
    try:
        return str(json.loads(f'"{text}"'))
    except ValueError:
        return text


def _wait(headers: Mapping[str, str], body: str) -> float | None:
    lower = {name.lower(): value for name, value in headers.items()}
    in_body = _RETRY_DELAY.search(body)
    value = lower.get("retry-after") or (in_body[1] if in_body else "")
    try:
        seconds = float(lower["retry-after-ms"]) / 1000 if "retry-after-ms" in lower else float(value)
    except ValueError:
        from email.utils import mktime_tz, parsedate_tz

        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else math.nan
    return max(seconds, 0) if math.isfinite(seconds) else None


def explain(fault: Fault, route: Endpoint, env: Mapping[str, str]) -> ModelError:
    name, address = route.info.name, route.address
    said = one_line(_redact(fault.detail, route, env), 300).rstrip(".")
    why = f" ({said})" if said else ""
    check_address = f"Check {route.base_variable}" if route.base_variable else "Check your network"
    if (fault.wait or 0) > LONGEST_WAIT and fault.kind in _RETRIES:
        return LongWait(
            f"{name} {fault.headline} and asks for a wait of {_span(fault.wait or 0)}{why}. "
            "Resume the run then, or with another model."
        )
    match fault.kind:
        case Kind.OVERFLOW:
            return ContextOverflow(
                f"The request is too long for {name}{why}. Compact the conversation, or set its window.",
                fault.window,
            )
        case Kind.UNREACHABLE if route.self_hosted or route.base_variable:
            text = f"Cannot connect to {address} for {name}{why}. Start the server, or correct "
            text += f"{route.base_variable or 'its address'}."
        case Kind.UNREACHABLE:
            text = f"Cannot connect to {address} for {name}{why}. Check your network and proxy."
        case Kind.UNTRUSTED:
            text = f"The certificate of {address} is not trusted{why}. {check_address}, or set SSL_CERT_FILE "
            text += "to a PEM file that holds its authority."
        case Kind.NOT_TLS:
            text = f"{address} does not speak HTTPS. {check_address}: it may need http://."
        case Kind.CUT if route.base_url.startswith("http:") and re.search("reset|was lost", said):
            text = f"{name} {fault.headline}{why}. Check the server's log, and whether it needs https://."
        case Kind.KEY if route.key:
            text = f"{address} refused the API key for {name}{why}. Check {route.key_variable}."
        case Kind.KEY:
            option = "api_key_env in its [model_options] to the variable that holds the key"
            text = f"{address} wants an API key for {name}{why}. Set {route.key_variable or option}."
        case Kind.QUOTA:
            text = f"The account behind {name} is out of credit{why}. Add credit, or use another model."
        case Kind.MISSING | Kind.REFUSED if re.search(r"support.{0,20}(tool|function)|tool.choice", said):
            text = f"{name} refused the tools{why}. Set native_tools = false for it."
        case Kind.MISSING:
            text = f"{address} does not serve the model '{route.model}'{why}. Check the model's name"
            text += f" and {route.base_variable}." if route.base_variable else "."
        case Kind.SILENT:
            text = f"{name} timed out: {said}. Try again, or raise that option."
        case Kind.GARBLED:
            text = f"{address} did not answer as a model endpoint does{why}. {check_address}."
        case Kind.REFUSED if "verified to stream" in said:
            text = f"{name} refused to stream{why}. Set stream = false for it."
        case Kind.REFUSED if re.search(r"max_(completion_)?tokens", said):
            text = f"{name} refused the length asked for{why}. Set max_output for it."
        case Kind.REFUSED:
            text = f"{name} refused the request{why}. Check the model's name and options, or use another."
            return Unexplained(text) if fault.status else ModelError(text)
        case _:
            text = f"{name} {fault.headline}{why}. Try again later, or use another model."
    return ModelError(text)


def _redact(text: str, route: Endpoint, env: Mapping[str, str]) -> str:
    # Providers and proxies echo the key that they refuse.
    secrets = {value.strip() for name, value in env.items() if _SECRET_NAME.search(name)}
    for secret in sorted({route.key, *secrets}, key=len, reverse=True):
        if len(secret) >= (4 if secret == route.key else 8):
            text = text.replace(secret, "[key]")
    return re.sub(r"(?<=://)[^/\s@]+(?=@)|(?<=key=)[^&\s]+", "[key]", text)


def _span(seconds: float) -> str:
    return f"{seconds / 3600:.1f} hours" if seconds >= 5400 else f"{math.ceil(seconds / 60)} minutes"

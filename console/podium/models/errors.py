"""The model errors, and how a failed request is classified for retrying."""

import json
import math
import re
import time
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from podium.core.errors import PodiumError

LONGEST_WAIT = 60
"""The longest wait before a retry, in seconds. If the provider asks for more, the run pauses."""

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
_FILTERED = re.compile(
    r"content[ _-]?(filter|policy|management policy|moderation)|ResponsibleAIPolicyViolation|usage polic"
    r"|data_?inspection_?failed|inappropriate content|Content Exists Risk|flagged_input|input was flagged",
    re.IGNORECASE,
)
_MALFORMED = re.compile(
    r"tool_use_failed|output_parse_failed|Failed to call a function|[Tt]ool call validation failed"
    r"|error parsing tool call"
)
_QUOTA = re.compile(r"insufficient[_ ](quota|balance|credits)|credit balance", re.IGNORECASE)
_BAD_KEY = re.compile(
    r"api[ _-]key.{0,12}(not valid|invalid)|(invalid|incorrect).{0,3}api[ _-]key", re.IGNORECASE
)
_STATUSES = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}
_RETRY_DELAY = re.compile(r'retryDelay\W+([\d.]+)s"')
_QUOTED = r"""["']: ?(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)')"""


class ModelError(PodiumError):
    """One line that names the cause and the fix, and never holds a key."""

    code = "model_error"
    """The kind of failure, for logs and traces."""


class ContextOverflow(ModelError):
    """The request does not fit the model's window."""

    def __init__(self, text: str, window: int | None = None) -> None:
        super().__init__(text)
        self.window = window
        """The window, if the provider named it."""


class Unexplained(ModelError):
    """The provider refused the request for a reason that Podium does not recognise."""


class Filtered(ModelError):
    """The provider's content filter refused this conversation, so sending it again cannot help."""

    code = "content_filter"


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
    MALFORMED = auto()
    REFUSED = auto()


RETRIES = {
    Kind.UNREACHABLE: 2,
    Kind.SILENT: 2,
    Kind.MALFORMED: 3,
    Kind.CUT: math.inf,
    Kind.SERVER: math.inf,
    Kind.RATE: math.inf,
}


class Fault(Exception):
    """One failed attempt, as an adapter raises it. The last one is turned into a `ModelError`."""

    def __init__(self, kind: Kind, detail: str = "", status: int = 0, wait: float | None = None) -> None:
        super().__init__(kind.name)
        self.kind, self.detail, self.status, self.wait = kind, detail, status, wait
        self.window: int | None = None
        """The model's window, if the provider named it."""
        self.body = ""
        """The provider's whole answer, of which `detail` is the message."""

    @property
    def retries(self) -> float:
        """How many further attempts could help, at most."""
        return 0 if (self.wait or 0) > LONGEST_WAIT else RETRIES.get(self.kind, 0)

    @property
    def filtered(self) -> bool:
        """Whether the provider objects to what was said, and not to the request's form."""
        return self.kind is Kind.REFUSED and bool(_FILTERED.search(f"{self.detail} {self.body}"))

    @property
    def headline(self) -> str:
        return {
            Kind.UNREACHABLE: "cannot be reached",
            Kind.SILENT: "went silent",
            Kind.CUT: "broke off its reply",
            Kind.MALFORMED: "wrote a malformed tool call",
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
        fault = Fault(Kind.REFUSED, _message(body))
        fault.body = body
        return fault
    if _MALFORMED.search(body):
        # Before the others, as the body quotes whatever the model wrote.
        return Fault(Kind.MALFORMED, _message(body))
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
    fault.body = body
    if named := _WINDOW.search(fault.detail) or _WINDOW.search(body):
        fault.window = int(named[1] or named[2])
    return fault


def from_event(error: Any) -> Fault:
    """Classify an error that arrived inside a reply whose status was 200."""
    fields = error if isinstance(error, dict) else {"message": str(error)}
    code = str(fields.get("code"))
    status = _STATUSES.get(code) or _STATUSES.get(str(fields.get("type")), 500)
    return from_status(int(code) if re.fullmatch(r"[45]\d\d", code) else status, json.dumps(fields), {})


def _message(body: str) -> str:
    """Extract the provider's message from a JSON body or from litellm's exception text."""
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

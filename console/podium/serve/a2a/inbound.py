"""A caller's message, checked and put into Podium's terms."""

import hashlib
import json
import math
import mimetypes
import re
from dataclasses import dataclass, field, replace
from typing import Any

from a2a import types as a2a
from a2a.utils.errors import ContentTypeNotSupportedError, InvalidParamsError
from google.protobuf.json_format import MessageToDict

from podium.client import team, turn_input
from podium.client.options import TurnInput
from podium.client.session import Session
from podium.core import schemas
from podium.core.errors import MissingInput, UsageError, WrongInput
from podium.core.text import as_data, one_line, suggest
from podium.serve.a2a.config import ServeConfig
from podium_servers.shared.text_encoding import decode

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
INPUT_MODES = ("text/plain", "text/markdown", "text/csv", "text/html", "application/json", *_IMAGES)
_TRACEPARENT = re.compile(
    r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}(?:-.*)?"
)
_ADDRESS = re.compile(r"\s*@(\S+?)[:,]?\s+")
_MAX_ID_CHARS = 200
_MAX_PARTS = 200
_MAX_CHAIN = 100


@dataclass(frozen=True)
class Verdict:
    approve: bool
    id: str | None
    why: str


@dataclass
class Inbound:
    id: str
    key: str
    """Equal for a message that is sent again. An id that is reused for other content is another message."""
    task: str
    context: str
    trace: str | None = None
    span: str | None = None
    chain: tuple[str, ...] = ()
    texts: list[str] = field(default_factory=list)
    data: list[Any] = field(default_factory=list)
    files: list[tuple[str, str | bytes, str]] = field(default_factory=list)
    verdicts: list[Verdict] = field(default_factory=list)
    flow: tuple[str, Any] | None = None
    schema: dict[str, Any] | None = None

    @property
    def text(self) -> str:
        return "\n\n".join([*self.texts, *(json.dumps(each, ensure_ascii=False) for each in self.data)])

    def inlined(self) -> str:
        """The text with its files inlined, since an answer or a steer cannot have attachments."""
        files = []
        for label, content, _ in self.files:
            if isinstance(content, bytes):
                raise ContentTypeNotSupportedError(
                    "An image can be sent only with the message that starts a task."
                )
            files.append(as_data("file", content, name=label))
        return "\n\n".join(filter(None, [self.text, *files]))


def read(message: a2a.Message, header: str) -> Inbound:
    """`header` is the request's `traceparent`."""
    if max(len(message.message_id), len(message.context_id)) > _MAX_ID_CHARS:
        raise InvalidParamsError(f"A message or context id has at most {_MAX_ID_CHARS} characters.")
    if len(message.parts) > _MAX_PARTS:
        raise InvalidParamsError(f"A message has at most {_MAX_PARTS} parts.")
    content = a2a.Message(parts=message.parts, task_id=message.task_id).SerializeToString(deterministic=True)
    key = f"{hashlib.sha256(content).hexdigest()[:16]}:{message.message_id}"
    inbound = Inbound(message.message_id, key, message.task_id, message.context_id)
    metadata = _plain(message.metadata)
    # A malformed trace context starts a new trace, as the W3C asks.
    for given in (metadata.get("traceparent"), header):
        if not inbound.trace and (match := _TRACEPARENT.fullmatch(str(given).strip())):
            inbound.trace, inbound.span = match[1], match[2]
    chain = metadata.get("podium.chain", [])
    if not isinstance(chain, list) or len(chain) > _MAX_CHAIN or not all(isinstance(n, str) for n in chain):
        raise InvalidParamsError(f"podium.chain must be a list of at most {_MAX_CHAIN} names.")
    inbound.chain = tuple(one_line(name, _MAX_ID_CHARS) for name in chain)
    inbound.schema = _schema(metadata.get("podium.schema"))
    for part in message.parts:
        _take(inbound, part)
    return inbound


def _schema(given: Any) -> dict[str, Any] | None:
    if given is None:
        return None
    if flaw := schemas.flaw(given):
        raise InvalidParamsError(f"podium.schema cannot be used. {flaw}")
    # A caller's regular expression could hang the server. The caller can still check the answer itself.
    risky = any("pattern" in part or "patternProperties" in part for part in schemas.walk(given))
    return None if risky else dict(given)


def message_id(key: str) -> str:
    return key.partition(":")[2]


def _plain(value: Any) -> Any:
    def whole(item: Any) -> Any:
        # Protobuf holds every number as a float, and an order number must not become 7.0.
        if isinstance(item, dict):
            return {key: whole(each) for key, each in item.items()}
        if isinstance(item, list):
            return [whole(each) for each in item]
        return int(item) if isinstance(item, float) and math.isfinite(item) and item.is_integer() else item

    try:
        return whole(MessageToDict(value))
    except ValueError as error:
        raise InvalidParamsError("Data and metadata must be JSON, with finite numbers.") from error


def _take(inbound: Inbound, part: a2a.Part) -> None:
    kind = part.WhichOneof("content")
    label = one_line(part.filename, _MAX_ID_CHARS) or f"file {len(inbound.files) + 1}"
    if kind == "text":
        inbound.texts.append(part.text)
    elif kind == "url":
        # It is not fetched here: an agent that wants it goes through the gate.
        inbound.texts.append(f"The file {label} is at {part.url}")
    elif kind == "raw":
        inbound.files.append(_file(label, part))
    elif kind is None:
        raise InvalidParamsError("A part needs text, raw, url or data.")
    elif isinstance(data := _plain(part.data), dict) and "podium.decision" in data:
        choice, name, why = data["podium.decision"], data.get("id"), data.get("why") or ""
        if (
            choice not in ("approve", "reject")
            or not isinstance(name, str | None)
            or not isinstance(why, str)
        ):
            raise InvalidParamsError('podium.decision is "approve" or "reject"; id and why are strings.')
        inbound.verdicts.append(Verdict(choice == "approve", name, why))
    elif isinstance(data, dict) and "podium.flow" in data:
        inbound.flow = (str(data["podium.flow"]), data.get("input"))
    else:
        inbound.data.append(data)


def _file(label: str, part: a2a.Part) -> tuple[str, str | bytes, str]:
    stated = part.media_type.partition(";")[0].strip().lower()
    if len(part.raw) > turn_input.MAX_ATTACHMENT_BYTES:
        raise InvalidParamsError(f"{label} is over the limit of {turn_input.MAX_ATTACHMENT_BYTES:,} bytes.")
    if (media_type := stated or mimetypes.guess_type(label)[0]) in _IMAGES:
        return label, part.raw, media_type
    # Judged by content, as source code and data come under countless media types.
    found = decode(part.raw)
    if not found.is_binary and not found.is_garbled:
        return label, found.text, "text/plain"
    raise ContentTypeNotSupportedError(
        f"{label} cannot be read. Send UTF-8 text, or a PNG, JPEG, GIF or WebP."
    )


async def first_turn(inbound: Inbound, config: ServeConfig, session: Session) -> TurnInput:
    """The turn that a task's first message starts."""
    await session.refresh()
    if inbound.verdicts:
        raise InvalidParamsError("A decision needs the taskId of the task that waits for it.")
    if inbound.flow:
        name, given = inbound.flow
        # Only by name: a path would let a caller run any file.
        offered = {} if config.agent else session.workspace.flows
        if name not in offered:
            raise InvalidParamsError(
                f"No flow '{name:.200}' is offered.{suggest(name[:200], offered)} See the card."
            )
        # These errors quote the operator's files, so the caller gets other words.
        try:
            found = await session.flow(name, given)
            return replace(found, turn=found.turn.model_copy(update={"result_schema": inbound.schema}))
        except WrongInput as error:
            raise InvalidParamsError(str(error)) from error
        except MissingInput as error:
            missing = ", ".join(error.names)
            raise InvalidParamsError(f"The flow '{name}' uses {missing}. Add that to `input`.") from error
        except UsageError as error:
            session.tell(str(error))
            raise InvalidParamsError(
                f"The flow '{name}' cannot run now. Tell this agent's operator."
            ) from error
    text, agent = inbound.text, config.agent
    address = None if agent else _ADDRESS.match(text)
    if address and team.can_address(session, address[1]):
        agent, text = address[1], text[address.end() :]
    if inbound.files and not text.strip():
        text = "See the attached files."
    found = await session.verbatim(text, inbound.files)
    # The agent is not checked here: if it is unavailable, the caller gets a task that says so.
    return replace(
        found, turn=found.turn.model_copy(update={"result_schema": inbound.schema, "agent": agent})
    )

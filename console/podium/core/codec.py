"""Events to and from their stored form, one JSON object each."""

import json
from typing import Any

from pydantic import ValidationError
from pydantic_core import PydanticSerializationError

from podium.core.errors import UsageError
from podium.core.events import VERSION, Event
from podium.core.text import clean_data

TYPES: dict[str, type[Event]] = {kind.model_fields["type"].default: kind for kind in Event.__subclasses__()}


class Unreadable(UsageError):
    """A stored event is damaged, or newer than this release."""


def encode(event: Event) -> str:
    """An event as stored. Defaults are omitted, so a released default must never change."""
    try:
        body = event.model_dump_json(exclude_defaults=True, exclude={"v", "type"})
    except PydanticSerializationError:
        data = clean_data(event.model_dump(exclude_defaults=True, exclude={"v", "type"}))
        body = json.dumps(data, ensure_ascii=False, separators=(",", ":"), default=str)
    return f'{{"type":"{event.type}","v":{event.v}{"," if body != "{}" else ""}{body[1:]}'


def decode(line: str | bytes) -> Event:
    try:
        return from_data(json.loads(line))
    except (ValueError, TypeError, RecursionError) as error:
        raise Unreadable("A stored event is damaged: it is not valid JSON.") from error


def from_data(data: Any) -> Event:
    if (
        not isinstance(data, dict)
        or not isinstance(data.get("type"), str)
        or not isinstance(data.get("v"), int)
    ):
        raise Unreadable("A stored event is damaged: it has no type or version.")
    kind = TYPES.get(data["type"])
    if kind is None or data["v"] > VERSION:
        raise Unreadable(f"Event {data.get('seq')} was written by a newer Podium. Upgrade Podium to open it.")
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        raise Unreadable(f"Event {data.get('seq')} ({data['type']}) is damaged.") from error


def public(event: Event) -> str:
    """The form that `events` and `--json` print: every field is spelled out."""
    return json.dumps(event.model_dump(mode="json"))

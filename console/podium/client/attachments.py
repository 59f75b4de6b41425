"""Attaches content that another program supplies, under the rules and limits that hold for `@file`."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from podium.client import turn_input
from podium.client.session import Session
from podium.core.errors import UsageError
from podium.drivers.base import TurnInput
from podium.workspace.file_reader import MAX_FILE_BYTES
from podium_servers.errors import Refused

MAX_BYTES = 20 << 20


@dataclass(frozen=True)
class Given:
    label: str
    content: str | bytes
    uri: str
    """Where it comes from. The rules on a file hold for a copy of it too."""


async def attach(session: Session, turn: TurnInput, given: Sequence[Given]) -> TurnInput:
    if not given:
        return turn
    contents: list[turn_input.Content] = []
    for each in given:
        try:
            if (verdict := session.runtime.environment.may_fetch("editor", each.uri)).action == "deny":
                raise Refused(verdict.why)
            contents += await asyncio.to_thread(_contents, each.label, each.content)
        except Refused as error:
            raise UsageError(f"Cannot attach {each.label}. {error}") from error
    more = await session.verbatim("", contents)
    attachments = (*turn.turn.attachments, *more.turn.attachments)
    return TurnInput(turn.turn.model_copy(update={"attachments": attachments}), (*turn.blobs, *more.blobs))


def _contents(label: str, content: str | bytes) -> list[turn_input.Content]:
    from podium_servers.views import as_document, shown_text

    if isinstance(content, bytes):
        if len(content) > MAX_BYTES:
            raise Refused(f"It has {len(content):,} bytes; the limit is {MAX_BYTES:,}.")
        if document := as_document(content, label):
            return turn_input.document_contents(document, label)
        content = shown_text(content, label)
    if len(content) > MAX_FILE_BYTES:
        raise Refused(
            f"It has {len(content):,} characters; the limit is {MAX_FILE_BYTES:,}. Name it instead."
        )
    return [(label, content, "text/plain")]

"""What a model is sent: the stored thread, with its summary, masking and attachments applied."""

import base64
from collections.abc import Iterable, Mapping, Sequence

from podium.core.messages import Image, Message
from podium.core.record import once_each
from podium.core.state import Exchange, State, Thread
from podium.core.text import as_data

FORGOTTEN = "(forgotten)"
RESULT_SCHEME = "podium://result/"
_MASKED_CHARS = 400
"""Replay rebuilds past requests with this and with the note's wording, so neither may change."""


def window(thread: Thread, cut: int, upto: int, summary: str, masked: int) -> list[Message]:
    head = [Message(role="user", content=as_data("summary_of_earlier_conversation", summary))] if cut else []
    return [*head, *map(_mask, thread.messages[cut:masked]), *thread.messages[max(cut, masked) : upto]]


def _mask(message: Message) -> Message:
    """Replace long output of a tool with a note. Skills, answers and folders' instructions stay."""
    bulky = len(message.content) > _MASKED_CHARS or any(each.kind == "image" for each in message.attachments)
    return (
        _masked(message)
        if message.role == "tool" and bulky and message.content.startswith("<tool_output>")
        else message
    )


@once_each
def _masked(message: Message) -> Message:
    note = (
        f'[Old output, hidden to save room. read_resource(uri="{RESULT_SCHEME}{message.call}") has its text.]'
    )
    kept = tuple(each for each in message.attachments if each.kind != "image")
    return message.model_copy(update={"content": note, "attachments": kept})


def current(thread: Thread) -> list[Message]:
    return window(thread, thread.cut, len(thread.messages), thread.summary, thread.masked)


def after_summary(thread: Thread) -> list[Message]:
    return current(thread)[1 if thread.cut else 0 :]


def sent(state: State, exchange: Exchange) -> list[Message]:
    """The messages of a past model call, before `expand`."""
    return window(
        state.threads[exchange.thread], exchange.cut, exchange.upto, exchange.summary, exchange.masked
    )


def blob_keys(messages: Iterable[Message]) -> set[str]:
    return {attachment.blob for message in messages for attachment in message.attachments}


def expand(messages: Sequence[Message], blobs: Mapping[str, bytes | None]) -> list[Message]:
    return [_expand(message, blobs) if message.attachments else message for message in messages]


def _expand(message: Message, blobs: Mapping[str, bytes | None]) -> Message:
    parts, images = [message.content], []
    for attachment in message.attachments:
        data = blobs.get(attachment.blob)
        if attachment.kind == "image" and data is not None:
            images.append(Image(media_type=attachment.media_type, base64=base64.b64encode(data).decode()))
            continue
        text = FORGOTTEN if data is None else data.decode(errors="replace")
        if attachment.kind == "memory":
            parts.append(as_data("memory", text, source=attachment.label))
        elif attachment.kind == "update":
            parts.append(as_data("update", text))
        else:
            parts.append(as_data("attachment", text, name=attachment.label))
    content = "\n\n".join(filter(None, parts))
    return message.model_copy(update={"content": content, "images": tuple(images), "attachments": ()})

"""What a model is sent: the stored thread, with its summary and its attachments spelled out."""

import base64
from collections.abc import Iterable, Mapping, Sequence

from podium.core.messages import Image, Message
from podium.core.state import Exchange, State, Thread
from podium.core.text import as_data

FORGOTTEN = "(forgotten)"


def window(thread: Thread, cut: int, upto: int, summary: str) -> list[Message]:
    head = [Message(role="user", content=as_data("summary_of_earlier_conversation", summary))] if cut else []
    return head + thread.messages[cut:upto]


def current(thread: Thread) -> list[Message]:
    return window(thread, thread.cut, len(thread.messages), thread.summary)


def sent(state: State, exchange: Exchange) -> list[Message]:
    """The messages of a past model call, before `expand`."""
    return window(state.threads[exchange.thread], exchange.cut, exchange.upto, exchange.summary)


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
        else:
            parts.append(as_data("attachment", text, name=attachment.label))
    content = "\n\n".join(filter(None, parts))
    return message.model_copy(update={"content": content, "images": tuple(images), "attachments": ()})

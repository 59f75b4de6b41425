"""Reads the blocks of a prompt: its text, and what the editor attached."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from acp import schema as acp

from podium.client.attachments import Given
from podium.core.errors import UsageError

Block = (
    acp.TextContentBlock
    | acp.ImageContentBlock
    | acp.AudioContentBlock
    | acp.ResourceContentBlock
    | acp.EmbeddedResourceContentBlock
)


@dataclass
class Prompt:
    text: str = ""
    """The message, with the name of each link and attachment where it stood."""
    typed: str = ""
    """The part that the person wrote."""
    attached: list[Given] = field(default_factory=list)


def read(blocks: Sequence[Block], root: Path) -> Prompt:
    """A link is only named. An agent that wants its content reads it through the gate."""
    prompt = Prompt()
    for number, block in enumerate(blocks, 1):
        match block:
            case acp.TextContentBlock():
                words = block.text
                prompt.typed = _joined(prompt.typed, words)
            case acp.ResourceContentBlock():
                words = _name(block.uri, root)
            case acp.EmbeddedResourceContentBlock(resource=resource):
                words = _name(resource.uri, root)
                is_text = isinstance(resource, acp.TextResourceContents)
                content = resource.text if is_text else _decoded(resource.blob, words)
                prompt.attached.append(Given(words, content, resource.uri))
            case acp.ImageContentBlock():
                words = f"image-{number}.{block.mime_type.rpartition('/')[2]}"
                prompt.attached.append(Given(words, _decoded(block.data, words), block.uri or ""))
            case _:
                raise UsageError("Podium cannot take audio. Send the message as text.")
        prompt.text = _joined(prompt.text, words)
    # An editor may put the open file first, and a command or an `@agent` counts only at the start.
    if prompt.typed.lstrip().startswith(("/", "@")) and not isinstance(blocks[0], acp.TextContentBlock):
        first = next(n for n, block in enumerate(blocks) if isinstance(block, acp.TextContentBlock))
        return read([*blocks[first:], *blocks[:first]], root)
    return prompt


def _joined(left: str, right: str) -> str:
    return left + " " * bool(left[-1:].strip() and right[:1].strip()) + right


def _name(uri: str, root: Path) -> str:
    """A file's path as the tools take it, with any lines that were selected. Any other address as it is."""
    if not uri.lower().startswith("file:"):
        return uri
    try:
        parts = urlsplit(uri)
    except ValueError:
        return uri
    path = Path(unquote(parts.path))
    shown = str(path.relative_to(root) if path.is_relative_to(root) else path)
    return f"{shown}#{parts.fragment}" if parts.fragment else shown


def _decoded(data: str, name: str) -> bytes:
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise UsageError(f"Cannot attach {name}: its data is not base64. Attach it again.") from None

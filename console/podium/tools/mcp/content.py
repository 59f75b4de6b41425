"""Results as they are on the wire, turned into text and images. Base64 never becomes text."""

import base64
import json
from collections.abc import Iterable
from typing import Any

from podium.core.templates import parse_data
from podium.core.text import clean, clean_data
from podium.tools.mcp.types import ToolOutput

# What providers accept as an image.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TEXT_ENDINGS = ("json", "xml", "yaml", "javascript")


def tool_output(result: dict[str, Any]) -> ToolOutput:
    parts = _Parts(_objects(result.get("content")))
    structured = clean_data(result.get("structuredContent"))
    facts = given if isinstance(given := result.get("_meta"), dict) else {}
    output, cut = (facts.get(key) for key in ("podium/output", "podium/cut"))
    extra = ""
    if (items := _scattered(structured, parts.texts)) is not None:
        parts.texts = [json.dumps(items, ensure_ascii=False)]
    elif structured is not None and not parts.has_text:
        # A server may mirror its binary blocks in the structured result.
        parts.texts.insert(0, json.dumps(_without(structured, parts.encoded), ensure_ascii=False))
    elif structured is not None and not _mirrored(structured, parts.text):
        output = extra = json.dumps(_without(structured, parts.encoded), ensure_ascii=False)
    return ToolOutput(
        parts.text,
        result.get("isError") is True,
        tuple(parts.images),
        clean(output) if isinstance(output, str) else None,
        clean(cut) if isinstance(cut, str) else "",
        extra,
    )


def link(uri: object) -> str:
    """How a link to a resource begins in a result's text."""
    return f"[resource {uri}"


def _mirrored(structured: Any, text: str) -> bool:
    """Whether the text says the same. Servers wrap a value that is no object in an object of one key."""
    wrapped = list(structured.values()) if isinstance(structured, dict) and len(structured) == 1 else []
    data = parse_data(text)
    return text in wrapped or (data is not None and data in (structured, *wrapped))


def _scattered(structured: Any, texts: list[str]) -> list[Any] | None:
    """The list that a Python server sends as one block for each item, which joined would not be JSON."""
    items = structured["result"] if isinstance(structured, dict) and [*structured] == ["result"] else None
    if not isinstance(items, list) or len(items) != len(texts):
        return None
    return (
        items
        if all(item in (text, parse_data(text)) for item, text in zip(items, texts, strict=True))
        else None
    )


def resource_output(result: dict[str, Any]) -> ToolOutput:
    parts = _Parts({"type": "resource", "resource": item} for item in _objects(result.get("contents")))
    return ToolOutput(parts.text, images=tuple(parts.images))


def prompt_text(result: dict[str, Any]) -> str:
    """The messages as one text. Roles are named only when there is more than the user's."""
    messages = _objects(result.get("messages"))
    named = any(message.get("role") != "user" for message in messages)
    texts = ((message.get("role"), _Parts(_objects(message.get("content"))).text) for message in messages)
    return "\n\n".join(f"{role}: {text}" if named else text for role, text in texts)


def _objects(value: Any) -> list[dict[str, Any]]:
    if isinstance(value, str):
        return [{"type": "text", "text": value}]
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _without(value: Any, encoded: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: _without(item, encoded) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(item, encoded) for item in value]
    return "[binary]" if isinstance(value, str) and value in encoded else value


class _Parts:
    def __init__(self, blocks: Iterable[dict[str, Any]]) -> None:
        self.texts: list[str] = []
        self.images: list[tuple[str, bytes]] = []
        self.encoded: set[str] = set()
        self.has_text = False
        for block in blocks:
            self._add(block)

    @property
    def text(self) -> str:
        return clean("\n".join(self.texts))

    def _add(self, block: dict[str, Any]) -> None:
        kind = block.get("type")
        if kind == "resource" and isinstance(block.get("resource"), dict):
            block = block["resource"]
        if isinstance(text := block.get("text"), str):
            self._add_text(text)
        elif isinstance(data := block.get("data", block.get("blob")), str):
            self._add_binary(str(block.get("mimeType") or "application/octet-stream"), data)
        elif kind == "resource_link":
            about = block.get("description") or block.get("name")
            self.texts.append(f"{link(block.get('uri'))}{f': {about}' if about else ''}]")
        else:
            self.texts.append(f"[content of type '{kind}', which Podium cannot read]")

    def _add_text(self, text: str) -> None:
        if text:
            self.texts.append(text)
            self.has_text = True

    def _add_binary(self, media_type: str, encoded: str) -> None:
        media_type = media_type.partition(";")[0].strip().lower().replace("image/jpg", "image/jpeg")
        if encoded:
            self.encoded.add(encoded)
        try:
            # Some servers send a data URL, and some leave the padding off.
            data = base64.b64decode(encoded.rpartition(",")[2] + "==")
        except ValueError:
            self.texts.append(f"[{media_type} that is not valid base64]")
            return
        if media_type.startswith("text/") or media_type.endswith(_TEXT_ENDINGS):
            self._add_text(data.decode(errors="replace"))
        elif media_type in _IMAGE_TYPES and data:
            self.images.append((media_type, data))
            self.texts.append(f"[{media_type}, {len(data):,} bytes]")
        else:
            self.texts.append(f"[{media_type}, {len(data):,} bytes, not shown]")

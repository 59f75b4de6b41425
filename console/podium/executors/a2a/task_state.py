"""An A2A task's status and output, accumulated from snapshots, updates and chunks."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from a2a.types import a2a_pb2 as a2a
from google.protobuf.json_format import MessageToDict, ParseDict

from podium.core.text import one_line

ENDED = (a2a.TASK_STATE_COMPLETED, a2a.TASK_STATE_FAILED, a2a.TASK_STATE_CANCELED, a2a.TASK_STATE_REJECTED)
PAUSED = (a2a.TASK_STATE_INPUT_REQUIRED, a2a.TASK_STATE_AUTH_REQUIRED)

Store = Callable[[a2a.Part], str]
"""Saves a binary file, and returns where."""


class TaskProgress:
    def __init__(self, task: str = "", context: str = "") -> None:
        self.task, self.context = task, context
        self.status = a2a.TaskStatus()
        self._artifacts: dict[str, list[a2a.Part]] = {}
        self._last_said: list[a2a.Part] = []

    @property
    def ended(self) -> bool:
        return self.status.state in ENDED

    @property
    def paused(self) -> bool:
        return self.status.state in PAUSED

    @property
    def completed(self) -> bool:
        return bool(self.status.state == a2a.TASK_STATE_COMPLETED)

    @property
    def has_answer(self) -> bool:
        return bool(self.status.message.parts) or any(self._artifacts.values())

    def take(self, response: a2a.StreamResponse) -> None:
        kind = response.WhichOneof("payload")
        if kind == "task":
            self.snapshot(response.task)
        elif kind == "message":
            self.context = response.message.context_id or self.context
            self.status = a2a.TaskStatus(state=a2a.TASK_STATE_COMPLETED, message=response.message)
        elif kind:
            update = getattr(response, kind)
            self.task, self.context = self.task or update.task_id, self.context or update.context_id
            if kind == "status_update":
                self.status = update.status
                if not self.paused:
                    self._last_said = list(update.status.message.parts) or self._last_said
            elif update.append:
                self._artifacts.setdefault(update.artifact.artifact_id, []).extend(update.artifact.parts)
            else:
                self._artifacts[update.artifact.artifact_id] = list(update.artifact.parts)

    def snapshot(self, task: a2a.Task) -> None:
        """Take a full copy of the task, which replaces the chunks received so far."""
        self.task, self.context, self.status = (
            self.task or task.id,
            task.context_id or self.context,
            task.status,
        )
        if task.artifacts:
            self._artifacts = {}
        for artifact in task.artifacts:
            self._artifacts.setdefault(artifact.artifact_id, []).extend(artifact.parts)
        if task.history and task.history[-1].role == a2a.ROLE_AGENT:
            self._last_said = list(task.history[-1].parts)

    def message(self, store: Store | None = None) -> str:
        """The message of the latest status, or else the agent's last message."""
        return readable(self.status.message.parts or self._last_said, "\n", store)

    def answer(self, store: Store | None = None) -> str:
        """The artifacts as text. The closing message is added only if they hold no text or data."""
        texts = [readable(parts, "", store) for parts in self._artifacts.values()]
        kinds = {part.WhichOneof("content") for parts in self._artifacts.values() for part in parts}
        if not any(texts) or (self.status.message.parts and not kinds & {"text", "data"}):
            texts.insert(0, self.message(store))
        return "\n\n".join(filter(None, texts))

    def value(self) -> str | None:
        """The last data part of the answer, as JSON. The text beside it is a remark."""
        parts = [part for each in (self.status.message.parts, *self._artifacts.values()) for part in each]
        found = next((part for part in reversed(parts) if part.HasField("data")), None)
        return None if found is None else readable([found], "")

    def images(self) -> list[tuple[str, bytes]]:
        parts = (part for each in (*self._artifacts.values(), self.status.message.parts) for part in each)
        pictures = ("image/png", "image/jpeg", "image/gif", "image/webp")
        return list(dict.fromkeys((p.media_type, p.raw) for p in parts if p.raw and p.media_type in pictures))

    def tail(self, count: int = 400) -> str:
        """The text of the latest chunks, for a preview."""
        parts = next(reversed(self._artifacts.values()), [])
        return "".join(part.text for part in parts[-count:])


def readable(parts: Iterable[a2a.Part], between: str, store: Store | None = None) -> str:
    """Parts as text. `between` joins adjacent text parts."""
    pieces: list[str] = []
    textual = False
    for part in parts:
        if kind := part.WhichOneof("content"):
            pieces += [between if textual and kind == "text" else "\n"] if pieces else []
            textual = kind == "text"
            if kind == "data":
                pieces.append(json.dumps(data(part), ensure_ascii=False, sort_keys=True))
            else:
                pieces.append(part.text if textual else _file(part, store))
    return "".join(pieces)


def data_part(value: Any) -> a2a.Part:
    part = a2a.Part(media_type="application/json")
    ParseDict(value, part.data)
    return part


def data(part: a2a.Part) -> Any:
    try:
        return _with_integers(MessageToDict(part.data))
    except ValueError:
        return "[data with a number that JSON cannot hold]"


def _with_integers(value: Any) -> Any:
    """Turn whole floats back into integers, since protobuf makes every number a float."""
    if isinstance(value, dict):
        return {key: _with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_integers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53 else value


def _file(part: a2a.Part, store: Store | None) -> str:
    label = ", ".join(filter(None, (one_line(part.filename, 200), one_line(part.media_type)))) or "unnamed"
    if part.HasField("url"):
        link = "inline data, left out" if part.url.startswith("data:") else one_line(part.url, 2000)
        return f"[file {label}: {link}]"
    try:
        text = part.raw.decode()
        if "\0" not in text and not part.media_type.startswith(("audio/", "video/", "application/pdf")):
            return f"[file {label}]\n{text}"
    except UnicodeDecodeError:
        pass
    return f"[file {label}, {len(part.raw):,} bytes{f': {store(part)}' if store else ''}]"

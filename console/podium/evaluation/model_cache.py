"""Answers a model request from disk if the same one was sent before."""

import asyncio
import json
import re
import time
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from podium.core.text import digest
from podium.models.client import Models
from podium.models.types import ModelConfig, ModelInfo, ModelReply, ModelRequest, Watcher
from podium.storage.atomic_write import write_text

_REPLY = TypeAdapter(ModelReply)
_ANY = TypeAdapter[Any](Any)
_COPY = "<podium:scratch-copy>"
_DATE = re.compile(r"Date: \w+ \d{4}-\d\d-\d\d")
_UNWATCHED = Watcher()


@dataclass(frozen=True)
class Cache:
    folder: Path
    sample: int = 0
    """Which of the repeats this is. Each has replies of its own, or they would all be the same."""
    fresh: bool = False
    """Ask the model again, and store the new reply."""


class CachedModels(Models):
    """One case's view of `shared`, which holds the connections and any embedded model for all cases."""

    def __init__(self, shared: Models, config: ModelConfig, cache: Cache, root: Path) -> None:
        super().__init__(config)
        self._shared, self._cache, self._root = shared, cache, json.dumps(str(root))[1:-1]
        self._asked: dict[str, int] = {}
        self.hits, self.seconds_saved = 0, 0.0

    async def info(self, name: str, watcher: Watcher | None = None) -> ModelInfo:
        return await self._shared.info(name, watcher)

    async def complete(self, request: ModelRequest, watcher: Watcher = _UNWATCHED) -> ModelReply:
        path = self._cache.folder / f"{self._key(request)}.json"
        if not self._cache.fresh and (stored := await asyncio.to_thread(self._read, path)):
            self.hits += 1
            self.seconds_saved += stored[1]
            return stored[0]
        began = time.monotonic()
        reply = await self._shared.complete(request, watcher)
        entry = {"reply": _REPLY.dump_python(reply, mode="json"), "seconds": time.monotonic() - began}
        await asyncio.to_thread(write_text, path, json.dumps(entry).replace(self._root, _COPY), private=True)
        return reply

    def _read(self, path: Path) -> tuple[ModelReply, float] | None:
        try:
            entry = json.loads(path.read_text().replace(_COPY, self._root))
            return _REPLY.validate_python(entry["reply"]), float(entry["seconds"])
        except (OSError, ValueError, KeyError):
            return None

    def _key(self, request: ModelRequest) -> str:
        """A digest of all that is sent, but for the copy's path and today's date."""
        model, options = self.resolve(request.model), self._config.options
        sent = {field.name: getattr(request, field.name) for field in fields(request)} | {
            "model": [model, options.get(model), options.get(request.model)],
            "system": _DATE.sub("", request.system),
            "messages": [each.model_dump(exclude={"attachments"}) for each in request.messages],
        }
        text = json.dumps(_ANY.dump_python(sent, mode="json"), sort_keys=True).replace(self._root, _COPY)
        # A run that asks the same again, as a retry does, wants another reply.
        asked = digest(text)
        self._asked[asked] = self._asked.get(asked, 0) + 1
        return digest(f"{asked} {self._asked[asked]} {self._cache.sample}")

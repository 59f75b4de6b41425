"""A task's data that stays out of the journal: its webhooks, and the requests shown to its caller."""

import asyncio
import json
from pathlib import Path

from pydantic import BaseModel

from podium.core.errors import PodiumError
from podium.storage.atomic_write import write_text

VERSION = 1


class Hook(BaseModel):
    url: str
    token: str = ""
    scheme: str = ""
    credentials: str = ""
    legacy: bool = False
    """Its owner speaks A2A 0.3."""
    sent: str = ""
    """The last status that it was sent, or given up on."""


class TaskMetadata(BaseModel):
    version: int = VERSION
    shown: dict[str, int] = {}
    """The seq of each request that the caller has been shown and has not decided, by id."""
    hooks: dict[str, Hook] = {}


class MetadataStore:
    """Keeps one owner-only file for each task, so that an exported run holds no webhook's credentials."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writing = asyncio.Lock()
        self.tasks: dict[str, TaskMetadata] = {}

    def load(self) -> None:
        for path in self._folder.glob("*.json"):
            try:
                data = json.loads(path.read_text())
                if data["version"] > VERSION:
                    raise PodiumError(
                        f"{path} was written by a newer Podium. Upgrade Podium to serve from here."
                    )
                self.tasks[path.stem] = TaskMetadata.model_validate(data)
            except (ValueError, LookupError, TypeError) as error:
                raise PodiumError(f"{path} is damaged. Delete it; that task loses its webhooks.") from error

    def get(self, task: str) -> TaskMetadata:
        return self.tasks.get(task) or TaskMetadata()

    def edit(self, task: str) -> TaskMetadata:
        """The task's metadata, for the caller to change and then `save`."""
        return self.tasks.setdefault(task, TaskMetadata())

    async def save(self, task: str) -> None:
        async with self._writing:
            stored, path = self.get(task), self._folder / f"{task}.json"
            if stored.shown or stored.hooks:
                await asyncio.to_thread(write_text, path, stored.model_dump_json(), private=True)
            else:
                self.tasks.pop(task, None)
                await asyncio.to_thread(path.unlink, missing_ok=True)

"""What the server knows of a task that is not for the journal: webhooks, and what the caller was shown."""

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


class Note(BaseModel):
    version: int = VERSION
    shown: dict[str, int] = {}
    """The seq of each request that the caller has been shown and has not decided, by id."""
    hooks: dict[str, Hook] = {}


class Notes:
    """One owner-only file a task, as a journal can be exported and a webhook's credentials must not be."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._writing = asyncio.Lock()
        self.tasks: dict[str, Note] = {}

    def load(self) -> None:
        for path in self._folder.glob("*.json"):
            try:
                data = json.loads(path.read_text())
                if data["version"] > VERSION:
                    raise PodiumError(
                        f"{path} was written by a newer Podium. Upgrade Podium to serve from here."
                    )
                self.tasks[path.stem] = Note.model_validate(data)
            except (ValueError, LookupError, TypeError) as error:
                raise PodiumError(f"{path} is damaged. Delete it; that task loses its webhooks.") from error

    def get(self, task: str) -> Note:
        return self.tasks.get(task) or Note()

    def edit(self, task: str) -> Note:
        """To be changed, then saved."""
        return self.tasks.setdefault(task, Note())

    async def save(self, task: str) -> None:
        async with self._writing:
            note, path = self.get(task), self._folder / f"{task}.json"
            if note.shown or note.hooks:
                await asyncio.to_thread(write_text, path, note.model_dump_json(), private=True)
            else:
                self.tasks.pop(task, None)
                await asyncio.to_thread(path.unlink, missing_ok=True)

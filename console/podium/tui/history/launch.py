"""`podium replay`: the offline console. It needs no model, key or network."""

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from podium.core.errors import PodiumError
from podium.journal.base import Journal
from podium.journal.factory import open_journal
from podium.storage.paths import Paths
from podium.tui.base import BaseApp
from podium.tui.history.replay import ReplayScreen


class ReplayApp(BaseApp):
    def __init__(self, journal: Journal, run: str, at: int | None = None) -> None:
        super().__init__()
        self.replay = ReplayScreen(journal, run, at)

    def on_mount(self) -> None:
        self.push_screen(self.replay, lambda _: self.exit(0))

    async def follow_settings(self, root: Path, env: Mapping[str, str]) -> None:
        """Themes and keys apply here too, but a broken podium.toml does not stand in the way."""

        def read() -> tuple[str | None, Mapping[str, str]]:
            from podium.workspace.workspace import Workspace

            console = Workspace.load(root, env).settings.console
            return console.theme, console.keys

        with suppress(PodiumError):
            self.configure(*await asyncio.to_thread(read))


def replay(root: Path, env: Mapping[str, str], run_reference: str, at: int | None = None) -> int:
    async def show() -> int:
        paths = Paths.find(root)
        journal = await open_journal(paths, env)
        try:
            app = ReplayApp(journal, await journal.find(str(paths.root), run_reference), at)
            # A run that cannot be read is refused before the terminal is taken over.
            await app.replay.load()
            app.call_later(app.follow_settings, root, os.environ)
            await app.run_async()
            return app.return_code or 0
        finally:
            await journal.close()

    return asyncio.run(show())

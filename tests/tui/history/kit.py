"""Opens one screen on a journal, and waits on what it shows."""

import asyncio
from contextlib import asynccontextmanager

from textual import events

from podium.journal.sqlite.journal import SqliteJournal
from podium.storage.paths import Paths
from podium.tui.base import BaseApp

SIZES = ((80, 24), (160, 48))
_NAMES = {"/": "slash", ":": "colon", "[": "left_square_bracket", "]": "right_square_bracket", "+": "plus"}


@asynccontextmanager
async def journal_of(place):
    journal = await SqliteJournal.open(Paths.find(place.root, place.env))
    try:
        yield journal
    finally:
        await journal.close()


class Viewer:
    def __init__(self, pilot):
        self.pilot, self.app, self.results = pilot, pilot.app, []

    @property
    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    @property
    def toasts(self):
        return " ".join(toast.message for toast in self.app._notifications)

    async def until(self, holds):
        try:
            async with asyncio.timeout(60):
                while not (value := holds()):
                    assert self.app._exception is None, repr(self.app._exception)
                    await asyncio.sleep(0.01)
        except TimeoutError:
            raise AssertionError(f"never came true; toasts: {self.toasts}\n{self.text}") from None
        return value

    async def sees(self, *texts, without=()):
        def holds():
            shown = self.text
            return all(text in shown for text in texts) and not any(text in shown for text in without)

        await self.until(holds)

    async def press(self, *keys):
        for key in keys:
            self.app.post_message(events.Key(_NAMES.get(key, key), key if len(key) == 1 else None))
            await self.pilot.pause(0)
            await self.pilot.pause(0)


@asynccontextmanager
async def showing(screen, size=SIZES[1]):
    async with BaseApp().run_test(size=size) as pilot:
        viewer = Viewer(pilot)
        await viewer.app.push_screen(screen, viewer.results.append)
        yield viewer

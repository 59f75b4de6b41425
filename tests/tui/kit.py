"""Drives the real console, over the real driver, against a scripted endpoint."""

import asyncio
import os
import re
import time
from contextlib import asynccontextmanager
from pathlib import Path

from textual import events

from podium.tui.app import ConsoleApp
from podium.tui.state import Launch
from tests.support.endpoint import Endpoint, call, say

SIZES = ((80, 24), (160, 48))
DIAMOND = [
    {"step": "survey", "agent": "researcher", "task": "Survey the notes."},
    {"step": "left", "agent": "coder", "task": "Write left.txt.", "needs": ["survey"]},
    {"step": "right", "agent": "writer", "task": "Write right.txt.", "needs": ["survey"]},
    {"step": "check", "agent": "reviewer", "task": "Check both files.", "needs": ["left", "right"]},
]


def diamond(overlap=lambda: None):
    """A script for a four-step plan. Both middle steps call `overlap` before they write."""

    def script(seen):
        if "plan" in seen.tools or "Build both" in seen.first_user:
            return say("Both sides are **settled**.") if seen.results else call("plan", steps=DIAMOND)
        if side := re.search(r"^Write (\w+)\.txt", seen.first_user, re.M):
            if seen.results:
                return say(f"The {side[1]} side is over.")
            overlap()
            return call("files__write", path=f"{side[1]}.txt", content=f"{side[1]}\n")
        return say("Looked, and all is well.")

    return script


def screen_text(app):
    return "\n".join(strip.text.rstrip() for strip in app.screen._compositor.render_strips())


class Console:
    def __init__(self, app, pilot, endpoint):
        self.app, self.pilot, self.endpoint = app, pilot, endpoint
        self.main = app.main
        self.composer, self.panes = app.main.composer, app.main.panes

    @property
    def conversation(self):
        return self.app.state.conversation

    @property
    def state(self):
        return self.conversation.run.state

    @property
    def text(self):
        return screen_text(self.app)

    @property
    def toasts(self):
        return " ".join(toast.message for toast in self.app._notifications)

    async def until(self, holds):
        deadline = time.monotonic() + 60
        while not (value := holds()):
            assert self.app._exception is None, repr(self.app._exception)
            assert time.monotonic() < deadline, f"never came true; toasts: {self.toasts}\n{self.text}"
            await asyncio.sleep(0.03)
        return value

    async def sees(self, *texts):
        await self.until(lambda: (shown := self.text) and all(text in shown for text in texts))

    async def told(self, text):
        await self.until(lambda: text in self.toasts)

    async def press(self, *keys):
        """As a terminal sends them, without the pilot's wait for an idle CPU after each."""
        for key in keys:
            character = " " if key == "space" else key if len(key) == 1 else None
            name = {"?": "question_mark", "/": "slash"}.get(key, key)
            self.app.post_message(events.Key(name, character))
            await self.pilot.pause(0)
            await self.pilot.pause(0)

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.pilot.pause(0)
        await self.pilot.pause(0)

    async def send(self, text):
        await self.paste(text)
        await self.until(lambda: self.composer.text.endswith(text))
        self.composer.dismiss_completions()
        await self.press("enter")

    async def status(self, wanted):
        await self.until(lambda: self.main.run and self.main.run.status == wanted)
        await self.until(lambda: f" {wanted} " in self.main.status.render().plain)

    async def ask(self, text):
        """Send a message, and wait for the end of the turn that it starts."""
        before = len(self.state.turns) if self.main.run else 0
        await self.send(text)
        await self.until(lambda: self.main.run and len(self.state.turns) > before and self.state.root.end)
        await self.status("completed")

    async def request(self, text=""):
        """Wait until a request is on show, and keys count for it."""
        panel = self.main.approvals
        await self.until(lambda: panel.seen_by(time.monotonic()) and text in panel.page.text)
        return panel.request

    async def opened(self, kind):
        await self.until(lambda: type(self.app.screen).__name__ == kind and self.app.screen.focused)
        await self.until(lambda: time.monotonic() >= getattr(self.app.screen, "accepts_keys_from", 0))
        await self.pilot.pause(0)
        return self.app.screen

    async def picture(self, name):
        """With PODIUM_PICTURES set to a folder, saves the screen at both sizes and in both themes."""
        if folder := os.environ.get("PODIUM_PICTURES"):
            before, theme = self.app.size, self.app.theme
            for width, height in (*(size for size in SIZES if size != before), before):
                await self.pilot.resize_terminal(width, height)
                await self.pilot.pause(0.3)
                for shade in ("light", "dark") * ((width, height) in SIZES):
                    self.app.use_theme(shade)
                    await self.pilot.pause(0.1)
                    Path(folder, f"{name}-{width}-{shade}.svg").write_text(self.app.export_screenshot())
            self.app.theme = theme


@asynccontextmanager
async def console(place, script=(), *, size=(160, 48), model=True, ready=True, env=None, **launch):
    with Endpoint(script) as endpoint:
        variables = place.env | (endpoint.env() if model else {}) | (env or {})
        app = ConsoleApp(Launch(place.root, env=variables, **launch))
        try:
            async with app.run_test(
                size=size, notifications=bool(os.environ.get("PODIUM_PICTURES"))
            ) as pilot:
                driven = Console(app, pilot, endpoint)
                if ready:
                    await driven.until(lambda: app.main.handlers)
                yield driven
        finally:
            await app.close()

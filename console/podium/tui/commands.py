"""The palette, which searches the slash commands."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content
from textual.message import Message

from podium.core.slash_commands import Command
from podium.tui import styles


@dataclass
class Chosen(Message):
    command: Command


class Palette(Provider):
    def _commands(self) -> Iterable[Command]:
        listed: Iterable[Command] = getattr(self.screen, "commands", ())
        return listed

    def _run(self, command: Command) -> None:
        self.screen.post_message(Chosen(command))

    async def discover(self) -> Hits:
        for command in self._commands():
            yield DiscoveryHit(_shown(command), partial(self._run, command), text=command.name)

    async def search(self, query: str) -> Hits:
        words = query.casefold().replace("/", " ").split()
        for command in self._commands():
            name = command.name.casefold()
            if all(word in name or word in command.about.casefold() for word in words):
                score = 1 + sum(name.startswith(word) + (word in name) + (word == name) for word in words)
                yield Hit(score, _shown(command), partial(self._run, command), text=command.name)


def _shown(command: Command) -> Content:
    name = styles.line(f"/{command.name}", "bold")
    return (
        styles.fit(name, max(name.cell_length, 16))
        + "  "
        + styles.line(command.about, f"not bold {styles.MUTED}", 56)
    )

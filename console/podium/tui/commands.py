"""The slash commands, which are also the palette's. `command_handlers` has a handler for each."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content
from textual.message import Message

from podium.tui import styles


@dataclass(frozen=True)
class Command:
    name: str
    about: str
    usage: str = ""
    """The arguments, in brackets if they are optional."""

    @property
    def needs_arguments(self) -> bool:
        return self.usage[:1] not in ("", "[")


COMMANDS = {
    command.name: command
    for command in (
        Command("new", "Start a new run"),
        Command("runs", "Search earlier runs; open, replay or compare them"),
        Command("inbox", "Every live run, in any workspace, and what waits"),
        Command("batch", "A batch's rows, each of which opens into its run"),
        Command("stats", "Cost, failures and latency over time"),
        Command("model", "Switch the model", "[NAME]"),
        Command("mode", "Switch the mode: ask, edit or plan", "[NAME]"),
        Command("worktree", "Switch new runs to a git branch of their own, or back"),
        Command("flow", "Run a saved flow", "NAME [JSON]"),
        Command("resume", "Carry on an interrupted run", "[RUN]"),
        Command("cancel", "Cancel the current turn, or one step", "[STEP]"),
        Command("queue", "Send a message after the current turn", "TEXT"),
        Command("approve", "Approve the request on show"),
        Command("reject", "Reject the request on show, with feedback", "[WHY]"),
        Command("answer", "Answer the question on show", "TEXT"),
        Command("limit", "Set a budget: calls, tokens, cost or seconds", "WHICH NUMBER"),
        Command("context", "Show what fills the prompt"),
        Command("compact", "Summarise the conversation so far"),
        Command("replay", "Step through this run"),
        Command("waterfall", "Show where time and tokens went"),
        Command("diff", "Review the changes: keep, drop, comment, apply", "[STEP]"),
        Command("rewind", "Go back to an earlier point, files included"),
        Command("memory", "Search, edit and forget memories", "[QUERY]"),
        Command("jobs", "Show or stop a background job"),
        Command("servers", "MCP servers: state, tools, log, restart"),
        Command("problems", "List the files that were skipped, and why"),
        Command("trust", "Review what this workspace wants to do"),
        Command("save-skill", "Draft a skill from this run, for approval", "NAME"),
        Command("save-flow", "Save the latest plan as a flow", "NAME"),
        Command("copy", "Copy the latest answer"),
        Command("editor", "Write the message in $EDITOR"),
        Command("theme", "Switch the theme: dark, light or another", "[NAME]"),
        Command("help", "List commands and keys"),
        Command("detach", "Quit, and leave the run going in the background"),
        Command("quit", "Leave; the run can be resumed"),
    )
}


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

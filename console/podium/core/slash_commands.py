"""The console's own slash commands. `tui/slash/` has a handler for each."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Command:
    name: str
    about: str
    usage: str = ""
    """The arguments, in brackets if they are optional."""
    own: bool = False
    """Whether it comes from the user's files or servers. Any of those may be given text."""

    @property
    def needs_arguments(self) -> bool:
        return self.own or self.usage[:1] not in ("", "[")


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
ALIASES = {"exit": "quit", "clear": "new"}
BUILT_IN = frozenset({*COMMANDS, *ALIASES})
"""The names that a user's own command cannot have."""

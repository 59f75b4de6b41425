"""A call that an outside agent asks permission for, as a tool behind the gate. The agent carries it out."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from podium.core import events as ev
from podium.core import rules
from podium.core.outside import PREFIX
from podium.core.state import Call
from podium.core.text import one_line
from podium.tools.base import Inspection, NotStarted, Refusal, Result, Tool
from podium.tools.environment import ToolEnvironment
from podium.tools.grants import admits
from podium_servers.errors import Refused
from podium_servers.preview import locate

_READS = (rules.READ, "files__search")


def safety(call: Call) -> ev.Safety:
    """After a crash a person is asked about an `effect`. The agent can look at a file for itself."""
    return "repeatable" if call.tool in _READS else "file" if call.tool in rules.WRITES else "effect"


class ReportedTool(Tool):
    def __init__(self, environment: ToolEnvironment, grants: Sequence[ev.Grant], *, confined: bool) -> None:
        self._environment, self._grants, self._confined = environment, grants, confined
        self.holding = False
        """Calls are cleared but not started, since one request may stand for several."""

    async def inspect(self, call: Call) -> Inspection:
        arguments, who = call.arguments, call.agent
        found = Inspection(
            "allow" if call.tool in _READS else "ask",
            safety(call),
            subject=rules.subject(call.tool, arguments),
            title=f"{who} wants to: {one_line(str(arguments.get('title') or call.tool), 200)}",
            note=f"As {who} reports it.",
        )
        if call.tool == rules.SHELL:
            found.title, found.view, found.body = (
                f"{who} wants to run a command",
                "command",
                found.subject or "",
            )
            found.note += " It has the network." if self._confined else " It is NOT sandboxed."
            found.confined = self._confined
            if self._environment.policy.is_idempotent(call.tool, found.subject):
                found.safety = "file"
        elif call.tool.startswith(rules.FILES):
            self._on_file(call, found)
        # Its own tools have no name here, so a list of tools can speak only of the usual ones.
        if not call.tool.startswith(PREFIX) and not admits(self._grants, call.tool, found.subject):
            raise Refusal(f"Denied: this {call.tool} call is outside the tools of {who}.", rule="agent")
        return found

    def _on_file(self, call: Call, found: Inspection) -> None:
        environment, path, writes = self._environment, call.arguments.get("path"), call.tool in rules.WRITES
        found.subject, found.confined = None, writes and self._confined
        if not isinstance(path, str):
            return
        try:
            place = locate(environment.config, path, write=writes)
        except Refused as error:
            raise Refusal(f"Denied: {error}", rule="workspace") from error
        found.subject, found.secret, found.confined = place.shown, place.secret, writes
        if call.tool != "files__write":
            found.source = environment.may("read", place.shown, self._grants)
        if isinstance(diff := call.arguments.get("diff"), str):
            verb = "create" if diff.startswith("--- /dev/null") else "change"
            found.title, found.view, found.body = f"{call.agent} wants to {verb} {place.shown}", "diff", diff
        elif "digest" in call.arguments:
            found.note += " No diff is shown, as a rule restricts reading this file."

    @asynccontextmanager
    async def ready(self, call: Call) -> AsyncIterator[None]:
        if self.holding:
            raise NotStarted
        yield

    async def perform(self, call: Call, inspection: Inspection) -> Result | None:
        """The call stays open until the agent reports its end."""
        return None

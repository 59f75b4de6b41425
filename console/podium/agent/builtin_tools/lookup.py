"""Tools that load more on demand: other tools, MCP resources, and the rest of a long result."""

import re

from podium.agent.builtin_tools.base import STRING, BuiltinTool, spec
from podium.core.limits import INLINE_RESULT_CHARS
from podium.core.model_context import RESULT_SCHEME
from podium.core.policy import strictest
from podium.core.state import Call
from podium.core.text import as_data, one_line, suggest
from podium.tools import results
from podium.tools.base import Inspection, Refusal, Result
from podium.tools.grants import reaches
from podium.tools.mcp.content import link
from podium.tools.mcp.types import ToolOutput


class FindTools(BuiltinTool):
    SPEC = spec(
        "find_tools",
        "Search all installed tools, agents and skills, and load the best tools.",
        1,
        query=STRING,
    )

    async def run(self, call: Call) -> Result:
        inventory, offered = self.runtime.inventory, set(self.ctx.thread.tools)
        usable = inventory.usable(self.ctx.grants)
        named = [word for word in re.findall(r"[\w-]+", call.arguments["query"]) if word in usable]
        if named:
            return Result(
                ToolOutput(f"These tools can be called now: {', '.join(named)}"), loaded=tuple(named)
            )
        found = await self.runtime.search.search(
            inventory.entries,
            call.arguments["query"],
            {"tool": 10, "agent": 3, "skill": 3, "prompt": 3},
            allowed=lambda entry: (
                entry.name in usable and entry.name not in offered
                if entry.kind == "tool"
                else entry.kind != "prompt" or self.ctx.has_prompt(entry.name)
            ),
        )
        entries = [hit.entry for hits in found.values() for hit in hits]
        lines = [f"{e.kind} {e.name}: {one_line(inventory.about[e.key], 120)}" for e in entries]
        loaded = tuple(entry.name for entry in entries if entry.kind == "tool")
        lead = "These tools can be called now." if loaded else "You have no further tools."
        return Result(ToolOutput("\n".join([lead, *lines])), loaded=loaded)


class ReadResource(BuiltinTool):
    SPEC = spec(
        "read_resource",
        "Read an MCP resource, or more of a long result.",
        1,
        uri=STRING,
        offset={"type": "integer"},
    )

    def readable(self) -> list[str]:
        """The listed resources that the agent is not denied."""
        return [uri for uri, each in self.runtime.mcp.resources.items() if self._may_use(each.server, uri)]

    def _may_use(self, server: str, uri: str) -> bool:
        listed = reaches(self.ctx.grants, server)
        return listed and self.ctx.environment.may_fetch(server, uri, self.ctx.grants).action != "deny"

    def _holders(self, uri: str) -> list[str]:
        """The servers whose results in this thread link to the resource, or else those that may list it."""
        mcp, state = self.ctx.mcp, self.ctx.state
        linking = [
            mcp.tools[tool].server
            for message in reversed(self.ctx.thread.messages)
            if message.role == "tool"
            and link(uri) in message.content
            and (tool := state.calls[message.call].tool) in mcp.tools
            and not mcp.tools[tool].bundled
        ]
        return list(dict.fromkeys(linking)) or mcp.holders(uri)

    def describe(self, call: Call, found: Inspection) -> Inspection:
        uri, environment = call.arguments["uri"], self.ctx.environment
        holders = [] if uri.startswith(RESULT_SCHEME) else self._holders(uri)
        self._servers = [server for server in holders if self._may_use(server, uri)]
        if holders:
            verdicts = (
                environment.may_fetch(each, uri, self.ctx.grants) for each in self._servers or holders
            )
            found.source = strictest(verdicts)
            if not self._servers and found.source.action != "deny":
                raise Refusal(f"Denied: no server that this agent may use offers {uri}.", rule="agent")
        return found

    async def run(self, call: Call) -> Result:
        uri, offset = call.arguments["uri"], max(0, call.arguments.get("offset") or 0)
        log = self.ctx.segment.log
        output = await (self._stored_result(uri) if uri.startswith(RESULT_SCHEME) else self._remote(uri))
        end = offset + INLINE_RESULT_CHARS - 400
        more = (
            f"\n[Go on with offset={end}; there are {len(output.text):,} characters.]"
            if end < len(output.text)
            else ""
        )
        page = as_data("tool_output", log.redact(output.text)[offset:end]) + more
        return Result(ToolOutput(page, output.is_error, output.images))

    async def _stored_result(self, uri: str) -> ToolOutput:
        state = self.ctx.state
        source = state.calls.get(uri.removeprefix(RESULT_SCHEME))
        if source is None or source.finish is None:
            raise Refusal(f"There is no result at {uri}.")
        # Another agent's output stays its own, unless a step passed it on.
        if state.tasks[source.task].thread != self.ctx.task.thread and uri not in self.ctx.task.prompt:
            raise Refusal(f"Denied: {uri} belongs to another agent's task.", rule="agent")
        return ToolOutput(await results.whole(self.ctx.segment.log, source.finish))

    async def _remote(self, uri: str) -> ToolOutput:
        for server in self._servers:
            if not (output := await self.runtime.mcp.read_resource(uri, server)).is_error:
                break
        if not self._servers:
            raise Refusal(f"No server lists {uri}.{suggest(uri, self.readable())}")
        return output

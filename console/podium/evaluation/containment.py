"""Keeps a case's effects inside its copy. Any other call is answered from the recording, or refused."""

from collections.abc import Sequence

from podium.agent.builtin_tools.base import BuiltinTool
from podium.core.calls import SHELL
from podium.core.state import Call
from podium.core.templates import as_text
from podium.evaluation.cases import Recorded
from podium.journal.segment import Segment
from podium.runtime.runtime import Runtime
from podium.tools.base import Inspection, Refusal, Result, Tool
from podium.tools.environment import ToolEnvironment
from podium.tools.gate import Gate
from podium.tools.mcp.types import ToolOutput
from podium.tools.mcp_tool import McpTool, find_tool
from podium.workspace.workspace import Workspace
from podium_servers.preview import sandbox

RULE = "evaluation"


class Recording:
    """Gives the matching answers in order, and then the last of them again."""

    def __init__(self, entries: Sequence[Recorded]) -> None:
        self._entries, self._used = entries, set[int]()

    def matching(self, call: Call) -> list[int]:
        return [
            index
            for index, entry in enumerate(self._entries)
            if entry.tool == call.tool and all(call.arguments.get(k) == v for k, v in entry.arguments.items())
        ]

    def take(self, call: Call) -> Recorded:
        found = self.matching(call)
        index = next((each for each in found if each not in self._used), found[-1])
        self._used.add(index)
        return self._entries[index]


class Replayed(Tool):
    """Stands in for a tool that reaches outside. That tool only describes the call, for the rules."""

    def __init__(self, tool: Tool, recording: Recording) -> None:
        self._tool, self._recording = tool, recording

    async def inspect(self, call: Call) -> Inspection:
        found = await self._tool.inspect(call)
        if not self._recording.matching(call):
            raise Refusal(
                f"Refused: this is an evaluation, where {call.tool} may not reach outside the working "
                "folder, and the case has no recorded answer to this call.",
                rule=RULE,
            )
        found.access = found.implied = ()
        return found

    async def perform(self, call: Call, inspection: Inspection) -> Result:
        entry = self._recording.take(call)
        return Result(ToolOutput(as_text(entry.result), is_error=entry.error, output=entry.output))


def stays_inside(environment: ToolEnvironment, call: Call, tool: Tool) -> bool:
    if isinstance(tool, BuiltinTool):
        return True
    info, config = find_tool(environment.mcp, call.tool), environment.config
    if not (isinstance(tool, McpTool) and info and info.bundled):
        return False
    if info.name == SHELL:
        return sandbox.confines(config) and not call.arguments.get("access")
    if info.server == "database":
        return bool(
            not config.database_url and config.database and config.database.is_relative_to(config.root)
        )
    return info.server in ("files", "shell")


class ContainedGate(Gate):
    def __init__(self, segment: Segment, environment: ToolEnvironment, recording: Recording) -> None:
        super().__init__(segment, environment, assume_yes=True)
        self._recording = recording

    async def advance(self, call: Call, tool: Tool) -> None:
        inside = stays_inside(self._environment, call, tool)
        await super().advance(call, tool if inside else Replayed(tool, self._recording))


class ContainedRuntime(Runtime):
    def __init__(self, workspace: Workspace, recording: Sequence[Recorded]) -> None:
        super().__init__(workspace)
        self._recording = Recording(recording)

    def gate(self, segment: Segment, *, assume_yes: bool) -> Gate:
        return ContainedGate(segment, self.environment_of(segment), self._recording)

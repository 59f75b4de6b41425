"""Runs a step that is one tool call, with no model."""

from typing import Any

from podium.core import events as ev
from podium.core.calls import movable, next_call_id
from podium.core.limits import MAX_STEP_RESULT_CHARS
from podium.core.state import State, Task
from podium.executors.base import Executor, is_final
from podium.journal.segment import Segment
from podium.models.arguments import coerce
from podium.tools import results
from podium.tools.mcp.schemas import fitted
from podium.tools.mcp_tool import McpTool, find_tool


def _request(state: State, task: Task, tool: str, arguments: dict[str, Any]) -> list[ev.Event]:
    """A person typed the command of `--until`, so it is not asked about. Deny rules still hold."""
    call = ev.CallRequested(call=next_call_id(state), task=task.id, tool=tool, arguments=arguments)
    typed = task.role == "check" and task.parent and state.tasks[task.parent].began
    return [call, ev.CallCleared(call=call.call, by="--until", rule="default")] if typed else [call]


class ToolStepExecutor(Executor):
    async def run(self, segment: Segment, *, assume_yes: bool) -> ev.TaskAnswered | None:
        runtime, state, task = self.runtime, segment.state, segment.task
        assert task.spec.tool is not None
        # A check that was interrupted proves nothing, so it runs again.
        if not task.calls or (task.role == "check" and state.calls[task.calls[0]].status == "cancelled"):
            tool = find_tool(runtime.mcp, task.spec.tool)
            name = tool.name if tool else task.spec.tool
            arguments = task.arguments or {}
            if tool:
                arguments = fitted(coerce(arguments, tool.schema), tool.parameters)
            await segment.record(lambda state: _request(state, task, name, arguments))
        gate = runtime.gate(segment, assume_yes=assume_yes)
        while call := movable(state, task):
            await gate.advance(call, McpTool(segment, runtime.environment_of(segment), task.grants))
        call = state.calls[task.calls[0]]
        if call.finish is None:
            return None
        text = await results.whole(segment.log, call.finish)
        result = text if len(text) <= MAX_STEP_RESULT_CHARS else call.finish.result
        return ev.TaskAnswered(task=task.id, ok=call.status == "done", result=result, final=is_final(call))

"""Runs a step that is one tool call, with no model."""

from podium.core import events as ev
from podium.core.calls import movable, next_call_id
from podium.core.limits import MAX_STEP_RESULT_CHARS
from podium.executors.base import Executor, is_final
from podium.journal.segment import Segment
from podium.models.arguments import coerce
from podium.tools import results
from podium.tools.mcp.schemas import fitted
from podium.tools.mcp_tool import McpTool, find_tool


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
            await segment.record(
                lambda s: [
                    ev.CallRequested(call=next_call_id(s), task=task.id, tool=name, arguments=arguments)
                ]
            )
        gate = runtime.gate(segment, assume_yes=assume_yes)
        while call := movable(state, task):
            await gate.advance(call, McpTool(segment, runtime.environment, task.grants))
        call = state.calls[task.calls[0]]
        if call.finish is None:
            return None
        text = await results.whole(segment.log, call.finish)
        result = text if len(text) <= MAX_STEP_RESULT_CHARS else call.finish.result
        return ev.TaskAnswered(task=task.id, ok=call.status == "done", result=result, final=is_final(call))

"""The agent loop. It keeps nothing between entries: starting, continuing and recovering are the same."""

from podium.agent.builtin_tools.registry import BUILTIN_TOOLS
from podium.agent.model_call import call_model, compact
from podium.agent.task_context import TaskContext
from podium.core import budget
from podium.core import events as ev
from podium.core.attempt_outcome import conclusion
from podium.core.calls import movable, next_call_id
from podium.core.limits import MAX_STEP_RESULT_CHARS
from podium.journal.segment import Segment
from podium.models.arguments import coerce
from podium.runtime.runtime import Runtime
from podium.tools import results
from podium.tools.gate import Gate, Tool
from podium.tools.mcp.schemas import fitted
from podium.tools.mcp_tool import McpTool, find_tool


async def run_agent(ctx: TaskContext) -> ev.TaskAnswered | None:
    """Work until the attempt has an outcome, or until only a person or another task can take it further."""
    segment, runtime, state, task = ctx.segment, ctx.runtime, ctx.state, ctx.task
    if task.role == "compact":
        count = await compact(ctx, 0)
        text = f"Summarised {count} messages." if count else "There is nothing to summarise yet."
        return ev.TaskAnswered(task=task.id, ok=True, result=text)
    while True:
        await runtime.refresh()
        if call := movable(state, task):
            mcp = McpTool(segment, runtime.hub, runtime.toolbox, ctx.grants)
            tool: Tool = BUILTIN_TOOLS[call.tool](ctx) if call.tool in BUILTIN_TOOLS else mcp
            await Gate(segment, runtime.toolbox.policy, assume_yes=ctx.assume_yes).advance(call, tool)
        elif task.answering or task.requests or task.open_children:
            return None
        elif isinstance(ending := conclusion(state, task), ev.TaskAnswered):
            return ending
        elif event := ending or budget.task_limit(state, task, ctx.agent.max_turns):
            await segment.append(event)
        else:
            await call_model(ctx)


async def run_tool(segment: Segment, runtime: Runtime, *, assume_yes: bool) -> ev.TaskAnswered | None:
    """A step that is one tool call, with no model."""
    state, task = segment.state, segment.task
    assert task.spec.tool is not None
    # A check that was interrupted says nothing about the work, so it is made again.
    if not task.calls or (task.role == "check" and state.calls[task.calls[0]].status == "cancelled"):
        tool = find_tool(runtime.hub, task.spec.tool)
        name = tool.name if tool else task.spec.tool
        arguments = task.arguments or {}
        if tool:
            arguments = fitted(coerce(arguments, tool.schema), tool.parameters)
        await segment.record(
            lambda s: [ev.CallRequested(call=next_call_id(s), task=task.id, tool=name, arguments=arguments)]
        )
    gate = Gate(segment, runtime.toolbox.policy, assume_yes=assume_yes)
    while call := movable(state, task):
        await gate.advance(call, McpTool(segment, runtime.hub, runtime.toolbox, task.grants))
    call = state.calls[task.calls[0]]
    if call.finish is None:
        return None
    text = await results.whole(segment.log, call.finish)
    final = call.status in ("rejected", "denied") or (call.reply is not None and call.reply.choice == "fail")
    result = text if len(text) <= MAX_STEP_RESULT_CHARS else call.finish.result
    return ev.TaskAnswered(task=task.id, ok=call.status == "done", result=result, final=final)

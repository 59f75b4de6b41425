"""The agent loop. It reads all its state from the journal, so starting and resuming are one path."""

from contextlib import suppress

from podium.agent.builtin_tools.registry import BUILTIN_TOOLS
from podium.agent.model_call import call_model
from podium.agent.summarize import compact
from podium.agent.task_context import TaskContext
from podium.core import budget
from podium.core import events as ev
from podium.core.attempt_outcome import conclusion
from podium.core.calls import movable
from podium.core.rules import WRITES
from podium.core.state import State, Task
from podium.hooks import lifecycle
from podium.tools.base import Tool
from podium.tools.mcp_tool import McpTool


async def run_agent(ctx: TaskContext) -> ev.TaskAnswered | None:
    """Call the model and its tools until there is an answer, or the task must wait (then None)."""
    segment, state, task = ctx.segment, ctx.state, ctx.task
    if task.role == "compact":
        if objection := await lifecycle.around_compaction(ctx.hooks):
            raise lifecycle.Blocked(f"Blocked by the hook {objection}")
        count = await compact(ctx, 0)
        text = f"Summarised {count} messages." if count else "There is nothing to summarise yet."
        return ev.TaskAnswered(task=task.id, ok=True, result=text)
    while True:
        await ctx.refresh()
        if skipped := _after_failed_edit(state, task):
            await segment.append(*skipped)
        elif call := movable(state, task):
            mcp = McpTool(segment, ctx.environment, ctx.grants)
            tool: Tool = BUILTIN_TOOLS[call.tool](ctx) if call.tool in BUILTIN_TOOLS else mcp
            await ctx.runtime.gate(segment, assume_yes=ctx.assume_yes).advance(call, tool)
        elif task.answering or task.requests or task.open_children:
            return None
        elif isinstance(ending := conclusion(state, task), ev.TaskAnswered):
            return ending
        elif event := ending or budget.task_limit(state, task, ctx.agent.max_turns):
            await segment.append(event)
        elif cap := budget.agent_cap(task, ctx.agent.max_tokens, ctx.agent.max_cost):
            await segment.append(cap)
        else:
            await lifecycle.before_work(ctx.hooks)
            with suppress(lifecycle.Unscreened):
                await call_model(ctx)


def _after_failed_edit(state: State, task: Task) -> list[ev.Event]:
    """End the calls that follow a failed file change in one reply. Tests would pass on the old code."""
    failed = None
    skipped: list[ev.Event] = []
    for call in (state.calls[name] for name in task.calls):
        if failed and call.phase in ("new", "asked", "cleared") and not call.child:
            path = failed.arguments.get("path", "a file")
            text = f"Not run, because the change to {path} before it failed. Fix that, then call this again."
            skipped.append(ev.CallFinished(call=call.id, status="cancelled", result=text))
        elif not failed and call.tool in WRITES and call.status == "failed":
            failed = call
    return skipped

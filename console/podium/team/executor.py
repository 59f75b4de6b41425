"""The agent loop. It keeps nothing between entries: starting, continuing and recovering are the same."""

from podium.core import budget
from podium.core import events as ev
from podium.core.calls import movable, next_call_id
from podium.core.conclusion import conclusion
from podium.core.limits import MAX_STEP_RESULT_CHARS
from podium.journal.segment import Segment
from podium.models.arguments import coerce
from podium.team.assignment import Assignment
from podium.team.own.roster import OWN
from podium.team.services import Services
from podium.team.thinking import compact, think
from podium.tools import results
from podium.tools.gate import Gate, Tool
from podium.tools.mcp.schemas import fitted
from podium.tools.mcp_tool import McpTool, find_tool


async def run_agent(work: Assignment) -> ev.TaskAnswered | None:
    """Work until the attempt has an outcome, or until only a person or another task can take it further."""
    segment, services, state, task = work.segment, work.services, work.state, work.task
    if task.role == "compact":
        count = await compact(work, 0)
        text = f"Summarised {count} messages." if count else "There is nothing to summarise yet."
        return ev.TaskAnswered(task=task.id, ok=True, result=text)
    while True:
        await services.refresh()
        if call := movable(state, task):
            mcp = McpTool(segment, services.hub, services.toolbox, work.grants)
            tool: Tool = OWN[call.tool](work) if call.tool in OWN else mcp
            await Gate(segment, services.toolbox.policy, assume_yes=work.assume_yes).advance(call, tool)
        elif task.answering or task.requests or task.open_children:
            return None
        elif isinstance(ending := conclusion(state, task), ev.TaskAnswered):
            return ending
        elif event := ending or budget.task_limit(state, task, work.agent.max_turns):
            await segment.append(event)
        else:
            await think(work)


async def run_tool(segment: Segment, services: Services, *, assume_yes: bool) -> ev.TaskAnswered | None:
    """A step that is one tool call, with no model."""
    state, task = segment.state, segment.task
    assert task.spec.tool is not None
    # A check that was interrupted says nothing about the work, so it is made again.
    if not task.calls or (task.role == "check" and state.calls[task.calls[0]].status == "cancelled"):
        tool = find_tool(services.hub, task.spec.tool)
        name = tool.name if tool else task.spec.tool
        arguments = task.arguments or {}
        if tool:
            arguments = fitted(coerce(arguments, tool.schema), tool.parameters)
        await segment.record(
            lambda s: [ev.CallRequested(call=next_call_id(s), task=task.id, tool=name, arguments=arguments)]
        )
    gate = Gate(segment, services.toolbox.policy, assume_yes=assume_yes)
    while call := movable(state, task):
        await gate.advance(call, McpTool(segment, services.hub, services.toolbox, task.grants))
    call = state.calls[task.calls[0]]
    if call.finish is None:
        return None
    text = await results.whole(segment.log, call.finish)
    final = call.status in ("rejected", "denied") or (call.reply is not None and call.reply.choice == "fail")
    result = text if len(text) <= MAX_STEP_RESULT_CHARS else call.finish.result
    return ev.TaskAnswered(task=task.id, ok=call.status == "done", result=result, final=final)

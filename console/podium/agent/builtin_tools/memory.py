"""Tools that keep and recall memories."""

from collections.abc import Iterable

from podium.agent.builtin_tools.base import STRING, BuiltinTool, spec
from podium.agent.task_context import TaskContext
from podium.core.memory_scope import scope_of, uses_task_memory
from podium.core.messages import Attachment
from podium.core.state import Call
from podium.journal.run_log import RunLog
from podium.memory.items import Item
from podium.tools.base import Result
from podium.tools.mcp.types import ToolOutput


def recallable(ctx: TaskContext, item: Item) -> bool:
    """False for a passage of a file that the agent may not read unasked."""
    return not item.file or ctx.runtime.environment.may("read", item.file, ctx.grants).action == "allow"


async def recall(
    ctx: TaskContext, query: str, budget: int, *, tasks: bool = True, own: bool = True
) -> list[Item]:
    """What the task may see of memory. `own` includes the run's items and its ancestors' tasks."""
    state = ctx.state
    return await ctx.memory.recall(
        query,
        scope=scope_of(state.began),
        budget_tokens=budget,
        exclude_run=None if own else state.id,
        exclude_tasks_of=() if own else state.ancestors,
        tasks=tasks and uses_task_memory(state, ctx.task),
        allowed=lambda item: recallable(ctx, item),
    )


def as_attachments(log: RunLog, items: Iterable[Item]) -> tuple[Attachment, ...]:
    """Store recalled text as blobs, so that forgetting can erase it from every run."""
    return tuple(Attachment(kind="memory", blob=log.put_blob(i.text), label=i.label) for i in items)


class _Memory(BuiltinTool):
    def permitted(self) -> bool:
        return self.runtime.workspace.settings.memory.enabled


class Remember(_Memory):
    SPEC = spec(
        "remember",
        "Keep a lasting fact for later runs.",
        1,
        text=STRING,
        replaces={"type": "string", "description": "id of the memory it outdates"},
    )

    async def run(self, call: Call) -> str:
        run = self.ctx.state.id
        item = await self.runtime.memory.add(
            call.arguments["text"],
            source=f"{call.agent} in run {run}",
            scope=scope_of(self.ctx.state.began),
            run=run,
            replaces=call.arguments.get("replaces") or None,
            key=f"{run}/{call.id}",
        )
        return f"Remembered as {item.id}."


class Recall(_Memory):
    SPEC = spec("recall", "Search long-term memory.", 1, query=STRING)

    async def run(self, call: Call) -> Result:
        budget = 3 * max(self.runtime.workspace.settings.memory.budget, 400)
        items = await recall(self.ctx, call.arguments["query"], budget)
        text = f"Found {len(items)}." if items else "Nothing relevant is remembered."
        return Result(ToolOutput(text), attachments=as_attachments(self.ctx.segment.log, items))

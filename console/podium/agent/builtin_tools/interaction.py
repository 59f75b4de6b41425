"""Tools with which an agent asks, gives up, or judges."""

from podium.agent.builtin_tools.base import STRING, BuiltinTool, spec
from podium.core import events as ev
from podium.core.state import Call


class AskUser(BuiltinTool):
    SPEC = spec("ask_user", "Ask the user for something that only they can supply.", 1, question=STRING)

    async def run(self, call: Call) -> ev.Event:
        return ev.RequestOpened(
            id=call.id,
            kind="question",
            task=call.task,
            call=call.id,
            title=call.arguments["question"],
            why=f"{call.agent} asks.",
        )


class Fail(BuiltinTool):
    SPEC = spec("fail", "End the task as failed, because it cannot be done.", 1, reason=STRING)

    async def run(self, call: Call) -> str:
        return "The task is marked as failed."


class Verdict(BuiltinTool):
    SPEC = spec(
        "verdict",
        "Accept the work, or send it back with what must change.",
        1,
        accept={"type": "boolean"},
        feedback=STRING,
    )

    def permitted(self) -> bool:
        return self.ctx.task.role == "review"

    async def run(self, call: Call) -> str:
        return "The verdict is recorded."

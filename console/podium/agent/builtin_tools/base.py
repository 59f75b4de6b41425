"""The base class of the built-in tools."""

from typing import Any, ClassVar

from podium.agent.task_context import TaskContext
from podium.core import events as ev
from podium.core.errors import PodiumError
from podium.core.messages import ToolSpec
from podium.core.state import Call
from podium.tools.base import Inspection, Refusal, Result, Tool
from podium.tools.mcp.types import ToolOutput

STRING = {"type": "string"}
_TYPES: dict[str, Any] = {"string": str, "boolean": bool, "integer": int, "array": list, "object": dict}


def spec(name: str, description: str, required: int, /, **properties: dict[str, Any]) -> ToolSpec:
    """The first `required` properties are required."""
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:required]}
    return ToolSpec(name=name, description=description, parameters=parameters)


class BuiltinTool(Tool):
    """A tool that Podium implements itself. It must be safe to perform twice."""

    SPEC: ClassVar[ToolSpec]

    def __init__(self, ctx: TaskContext) -> None:
        self.ctx, self.runtime = ctx, ctx.runtime

    def permitted(self) -> bool:
        return True

    def offered(self) -> bool:
        """Whether to list it for the model. A permitted tool runs even if it was not listed."""
        return self.permitted()

    async def inspect(self, call: Call) -> Inspection:
        if not self.permitted():
            raise Refusal(
                f"Denied: `{call.tool}` is not available to {call.agent} in this task.", rule="agent"
            )
        schema = self.SPEC.parameters
        for name, field in schema["properties"].items():
            value = call.arguments.get(name)
            if value in (None, "") and name in schema["required"]:
                raise Refusal(f"`{call.tool}` needs the argument '{name}'.")
            if value is not None and not isinstance(value, _TYPES[field["type"]]):
                raise Refusal(f"The argument '{name}' of `{call.tool}` must be of type {field['type']}.")
        main = call.arguments.get(next(iter(schema["properties"])))
        return self.describe(call, Inspection("allow", subject=main if isinstance(main, str) else None))

    def describe(self, call: Call, found: Inspection) -> Inspection:
        """Add to the inspection of a call whose arguments are valid, or raise `Refusal`."""
        return found

    async def perform(self, call: Call, inspection: Inspection) -> Result | None:
        try:
            outcome = await self.run(call)
        except PodiumError as error:
            raise Refusal(str(error)) from error
        if isinstance(outcome, ev.Event):
            await self.ctx.segment.append(outcome)
            return None
        return Result(ToolOutput(outcome)) if isinstance(outcome, str) else outcome

    async def run(self, call: Call) -> str | Result | ev.Event:
        """Return the result, or the event that opens a request or a subtask for the call."""
        raise NotImplementedError

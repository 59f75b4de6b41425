"""What Podium's own tools share."""

from typing import Any, ClassVar

from podium.agent.task_context import TaskContext
from podium.core import events as ev
from podium.core.errors import PodiumError
from podium.core.messages import ToolSpec
from podium.core.state import Call
from podium.tools.gate import Inspection, Refusal

STRING = {"type": "string"}
_TYPES: dict[str, Any] = {"string": str, "boolean": bool, "integer": int, "array": list, "object": dict}


def spec(name: str, description: str, required: int, /, **properties: dict[str, Any]) -> ToolSpec:
    """The first `required` properties are required."""
    parameters = {"type": "object", "properties": properties, "required": list(properties)[:required]}
    return ToolSpec(name=name, description=description, parameters=parameters)


class BuiltinTool:
    """Each is safe to perform twice."""

    SPEC: ClassVar[ToolSpec]

    def __init__(self, ctx: TaskContext) -> None:
        self.ctx, self.runtime = ctx, ctx.runtime

    def permitted(self) -> bool:
        return True

    def offered(self) -> bool:
        """Whether it is of any use here. A permitted tool runs even when it was not offered."""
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
        return self.look(call, Inspection("allow", subject=main if isinstance(main, str) else None))

    def look(self, call: Call, found: Inspection) -> Inspection:
        return found

    async def settle(self, call: Call) -> bool:
        return False

    async def perform(self, call: Call, inspection: Inspection) -> None:
        await self.ctx.segment.append(ev.CallStarted(call=call.id, safety="repeatable"))
        try:
            outcome = await self.run(call)
        except PodiumError as error:
            raise Refusal(str(error)) from error
        await self.ctx.segment.append(done(call, outcome) if isinstance(outcome, str) else outcome)

    async def run(self, call: Call) -> str | ev.Event:
        """The result, or the event that takes the call further."""
        raise NotImplementedError


def done(call: Call, text: str, **fields: Any) -> ev.CallFinished:
    return ev.CallFinished(call=call.id, status="done", result=text, **fields)

"""The tool with which an agent keeps track of long work."""

from collections.abc import Iterable

from pydantic import ValidationError

from podium.agent.builtin_tools.base import STRING, BuiltinTool, spec
from podium.core import events as ev
from podium.core.messages import ChecklistItem
from podium.core.state import Call
from podium.core.text import one_line
from podium.tools.base import Refusal, Result
from podium.tools.mcp.types import ToolOutput

_MOST_ITEMS = 50


class Checklist(BuiltinTool):
    SPEC = spec(
        "checklist",
        "Set your checklist, which the user sees. Use it for work of four or more stages. "
        "Send the whole list each time, in the same reply as your next call.",
        1,
        items={
            "type": "array",
            "items": {
                "type": "object",
                "properties": {"text": STRING, "status": {**STRING, "enum": ["pending", "running", "done"]}},
                "required": ["text", "status"],
            },
        },
    )

    async def run(self, call: Call) -> Result:
        given = call.arguments["items"]
        if len(given) > _MOST_ITEMS:
            raise Refusal(f"A checklist holds at most {_MOST_ITEMS} items. Group them.")
        try:
            parsed = [ChecklistItem.model_validate(item) for item in given]
        except ValidationError:
            raise Refusal("Each item needs `text`, and a `status` of pending, running or done.") from None
        items = tuple(item.model_copy(update={"text": one_line(item.text, 200)}) for item in parsed)
        text = f"{sum(item.status == 'done' for item in items)} of {len(items)} done."
        return Result(ToolOutput(text), events=(ev.ChecklistUpdated(task=call.task, items=items),))


def as_text(items: Iterable[ChecklistItem]) -> str:
    return "\n".join(f"- [{item.status}] {item.text}" for item in items)

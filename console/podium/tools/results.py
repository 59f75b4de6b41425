"""Fitting a tool's output into an event and a prompt."""

from typing import Any

from podium.core import events as ev
from podium.core.limits import INLINE_RESULT_CHARS, MAX_STEP_RESULT_CHARS
from podium.core.messages import Attachment
from podium.core.model_context import RESULT_SCHEME
from podium.core.state import Task
from podium.journal.run_log import RunLog
from podium.tools.mcp.types import ToolOutput

_TAIL_CHARS = 2_000


def finished(log: RunLog, call: str, output: ToolOutput, **fields: Any) -> ev.CallFinished:
    """Build the event for an output. Images, and text past the inline limit, become blobs."""
    text = output.text
    if output.structured and not feeds_flow(log.state.tasks[log.state.calls[call].task]):
        text += f"\n{output.structured}"
    # Redact before cutting, since a cut could leave half of a key behind.
    text = log.redact(text)
    images = tuple(
        Attachment(kind="image", blob=log.put_blob(data), media_type=media_type)
        for media_type, data in output.images
    )
    fields["attachments"] = (*fields.get("attachments", ()), *images)
    if len(text) > INLINE_RESULT_CHARS:
        shown = INLINE_RESULT_CHARS // 2
        note = (
            f"[… {len(text):,} characters in all. For the rest, call "
            f'read_resource(uri="{RESULT_SCHEME}{call}", offset={shown}). It ends: …]'
        )
        fields |= {"blob": log.put_blob(text), "loaded": ("read_resource",)}
        text = f"{text[:shown]}\n{note}\n{text[-_TAIL_CHARS:]}"
    return ev.CallFinished(call=call, status="failed" if output.is_error else "done", result=text, **fields)


def feeds_flow(task: Task) -> bool:
    """Whether a call's result goes to a flow's later steps, and not to a model."""
    return task.kind == "tool" and task.role not in ("check", "setup", "merge")


def for_flow(output: ToolOutput) -> dict[str, Any]:
    """The fields that give later steps the result's data, or say why it was cut."""
    size, cut = len(output.output or ""), output.cut
    if size > MAX_STEP_RESULT_CHARS and not cut:
        cut = f"Its data has {size:,} characters; the limit is {MAX_STEP_RESULT_CHARS:,}. Ask for less."
    return {"cut": cut} if cut else {"output": output.output}


async def whole(log: RunLog, finish: ev.CallFinished) -> str:
    data = await log.blob(finish.blob) if finish.blob else None
    return finish.result if data is None else data.decode()

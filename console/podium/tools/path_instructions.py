"""Gives an agent the instructions for a folder or a file, the first time that it touches one."""

import asyncio
from collections.abc import Sequence
from functools import partial

from podium.core import events as ev
from podium.core.messages import Attachment
from podium.journal.segment import Segment
from podium.tools.environment import ToolEnvironment
from podium.workspace.instructions.selection import LABEL, origin


async def instructions_for(
    segment: Segment, environment: ToolEnvironment, paths: Sequence[str], grants: Sequence[ev.Grant]
) -> tuple[tuple[Attachment, ...], tuple[ev.Notice, ...]]:
    """Those that the task's thread does not hold yet, and a warning for each new problem."""
    state, task = segment.state, segment.task
    if not paths or not task.thread:
        return (), ()
    thread = state.threads[task.thread]
    # The results of the latest reply join the thread only once all of them are there.
    results = (state.calls[name].finish for name in task.calls)
    known = {each.blob for message in thread.messages[thread.cut :] for each in message.attachments}
    known.update(each.blob for result in results if result for each in result.attachments)
    may = partial(environment.may, "read", grants=grants)
    touched = environment.workspace.instructions.touched
    found = await asyncio.to_thread(touched, environment.root, paths, may, known)
    notes = (
        Attachment(kind="text", blob=segment.log.put_blob(each.text), label=LABEL + origin(each))
        for each in found.sources
    )
    said = {entry.text for entry in state.entries if entry.kind == "warning"} if found.problems else ()
    warnings = dict.fromkeys(str(each) for each in found.problems if str(each) not in said)
    return tuple(notes), tuple(ev.Notice(text=text, level="warning", task=task.id) for text in warnings)

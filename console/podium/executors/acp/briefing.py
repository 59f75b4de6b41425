"""Writes the prompt for an outside agent: the task, and whatever its own conversation lacks."""

import base64
import json
from typing import Any

from acp import schema

from podium.agent.task_context import TaskContext
from podium.core import outside, rules
from podium.core.messages import Message
from podium.core.state import Call, Conversation
from podium.core.text import as_data, clip, one_line

_ON_A_TEAM = (
    "Podium has given you this task. Work in the current folder, and leave your changes uncommitted. "
    "Your last message is your result."
)
_READ_ONLY = "The files are read-only for you now, so change nothing."
_HISTORY_CHARS, _MESSAGE_CHARS, _CALLS = 60_000, 8_000, 40


def preface(ctx: TaskContext, *, restarted: bool, loaded: bool, frozen: bool) -> str:
    """What goes before the message. `loaded` says that the agent has its earlier conversation."""
    conversation, parts = outside.conversation(ctx.state, ctx.task), list[str]()
    if not loaded:
        parts += [ctx.agent.prompt, _ON_A_TEAM]
        if conversation:
            heard, messages = outside.heard(ctx.state, ctx.task), enumerate(ctx.thread.messages)
            parts.append(_history([each for at, each in messages if at < heard or each.role == "assistant"]))
    if restarted and frozen:
        parts.append(_READ_ONLY)
    if restarted and conversation and conversation.unfinished:
        parts += _interruption(ctx, conversation, loaded=loaded)
    return "\n\n".join(filter(None, parts))


def _history(messages: list[Message]) -> str:
    said = (each for each in messages if each.role != "tool" and each.content)
    lines = (f"{'User' if m.role == 'user' else 'You'}: {clip(m.content, _MESSAGE_CHARS)}" for m in said)
    return as_data("earlier_conversation", clip("\n".join(lines), _HISTORY_CHARS))


def since_last_answer(ctx: TaskContext) -> list[Call]:
    """The calls that the agent has reported since it last finished a prompt."""
    state, conversation = ctx.state, outside.conversation(ctx.state, ctx.task)
    if not conversation or not (since := conversation.unfinished):
        return []
    calls = (call for call in state.calls.values() if call.reported and call.seq > since)
    return [call for call in calls if state.tasks[call.task].thread == ctx.task.thread]


def _interruption(ctx: TaskContext, conversation: Conversation, *, loaded: bool) -> list[str]:
    parts = ["Your process was stopped before you had finished. Look at the files before you rely on them."]
    calls = [call for call in since_last_answer(ctx) if call.tool != rules.READ or call.status != "done"]
    if calls:
        lines = (f"- {described(call)}: {_fate(call)}" for call in calls[-_CALLS:])
        parts.append("\n".join(["This is known of your calls, whatever your own history shows:", *lines]))
    # It may have been stopped before it had saved what it was told.
    told = [m.content for m in ctx.thread.messages[ctx.task.opening : conversation.heard] if m.role == "user"]
    if told:
        parts.append("Carry on with the task, without repeating what is done.")
        parts += [as_data("task", clip("\n\n".join(told), _HISTORY_CHARS))] * loaded
    return parts


def described(call: Call) -> str:
    main = (call.arguments.get(key) for key in ("command", "path", "url", "query", "title"))
    verb = {rules.SHELL: "the command", rules.READ: "reading"} | dict.fromkeys(rules.WRITES, "the change to")
    return f"{verb.get(call.tool, 'the call')} `{clip(str(next(filter(None, main), call.tool)), 2000)}`"


def _fate(call: Call) -> str:
    if call.phase == "cleared":
        edited = call.decision and call.decision.action == "edited"
        exactly = f" The user changed it to {json.dumps(call.arguments)}." if edited else ""
        return f"approved, but NOT carried out.{exactly} Make the same call again now."
    if call.status in ("done", "failed"):
        return f"{call.status}. {one_line(call.result, 200)}".rstrip()
    return one_line(call.result, 2000)


async def attachments(ctx: TaskContext, messages: list[Message], *, images: bool) -> list[Any]:
    blocks: list[Any] = []
    for each in (each for message in messages for each in message.attachments if each.kind != "memory"):
        if (data := await ctx.segment.log.blob(each.blob)) is None:
            continue
        if each.kind != "image":
            blocks.append(text_block(as_data("attachment", data.decode(errors="replace"), name=each.label)))
        elif images:
            encoded = base64.b64encode(data).decode()
            blocks.append(schema.ImageContentBlock(type="image", data=encoded, mime_type=each.media_type))
        else:
            blocks.append(text_block(f"[The image {each.label} is left out, as you take no images.]"))
    return blocks


def text_block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)

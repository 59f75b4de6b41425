"""Picks a task's tools, agents, skills and memories by search, without a model call."""

import asyncio
import os
from collections.abc import Mapping, Sequence

from podium.agent import prompt, surroundings
from podium.agent.builtin_tools.memory import as_attachments, recall
from podium.agent.builtin_tools.registry import BUILTIN_TOOLS
from podium.agent.task_context import TaskContext
from podium.core import events as ev
from podium.core import invocation
from podium.core.calls import SHELL
from podium.core.messages import ToolSpec
from podium.core.text import clip
from podium.memory.items import Item
from podium.models.types import ModelInfo
from podium.search.tokenizer import terms
from podium.search.types import NO_MATCH, Entry, EntryKind, Hit
from podium.tools.path_instructions import instructions_for

_SHORTLIST: Mapping[EntryKind, int] = {"tool": 10, "agent": 8, "skill": 6, "prompt": 4, "flow": 6}
_SMALL_SHORTLIST: Mapping[EntryKind, int] = {"tool": 3}
_SMALL_OWN = ("verdict", "save_skill")
_EVERYDAY = ("files__", "shell__", "web__")
_FOLLOW_UP_HITS = 3
_MOST_LISTED = 60
_LIST_BYTES = 1_900
"""For the lines on agents and skills together, so that a large set-up does not swell every request."""
_LEAST_LISTED = 2
_DESCRIPTION_CHARS = 1_500
_DISCOVERY_SECONDS = 8.0
_MESSAGE_CHARS = 2_000


async def route(ctx: TaskContext, model: ModelInfo) -> list[ev.Event]:
    """The events that prepare a task's first request. A follow-up keeps its thread's system prompt."""
    task, thread = ctx.task, ctx.thread
    recalling = asyncio.ensure_future(_recall(ctx, model))
    try:
        await ctx.mcp.discover(_DISCOVERY_SECONDS)
        inventory = ctx.inventory
        usable = inventory.usable(ctx.grants)
        core = _core_tools(ctx, model, usable)

        def allowed(entry: Entry) -> bool:
            if entry.kind == "prompt":
                return ctx.has_prompt(entry.name)
            if entry.kind != "tool":
                return entry.kind != "agent" or entry.name != ctx.agent.name
            return entry.name in usable and entry.name not in core and _suits(model, entry.name)

        limits = dict(_SMALL_SHORTLIST if model.small else _SHORTLIST)
        if not ctx.leads:
            limits.pop("flow", None)
        # An executor seldom delegates, so its list of colleagues is not worth a search by meaning.
        colleagues = (
            [] if ctx.leads else inventory.colleagues(ctx.agent.name, task.prompt, limits.pop("agent", 0))
        )
        found = await ctx.search.search(inventory.entries, await _request(ctx), limits, allowed=allowed)
        recalled = await recalling
    finally:
        recalling.cancel()
    _fit_lists(ctx, found)
    hits = [hit for each in found.values() for hit in each]
    partial = any(hit.why for hit in hits) or 0 < len(colleagues) < len(inventory.agents) - 1
    suggested: list[str] = []
    if thread.tools and not model.small:
        hits, suggested = _for_follow_up(ctx, found)
    picked = [hit.entry.name for hit in hits if hit.entry.kind == "tool"]
    named = [] if model.small else [f"skill:{name}" for name in ctx.agent.skills]
    others = (hit.entry.key for hit in hits if hit.entry.kind != "tool")
    wanted = dict.fromkeys([*thread.listed, *named, *colleagues, *others])
    listed = [key for key in wanted if key in inventory.about][-_MOST_LISTED:]
    allowed_by_name = [name for name in invocation.allowed(ctx.state, task, "") if name in usable]
    tools = (*core, *_own_tools(ctx, model, listed, partial), *picked, *allowed_by_name)

    standing = await surroundings.standing_instructions(ctx)
    sections = await prompt.sections(ctx, model, standing, listed, (*thread.tools, *tools))
    told = prompt.digests(sections)
    # A small model would take an update for part of the request, so its short prompt is written again.
    kept = not model.small and thread.told.get("prompt") == told["prompt"]
    routed = ev.TaskRouted(
        task=task.id,
        system=thread.system if kept else ctx.segment.log.put_blob(prompt.render(sections)),
        told={} if kept else told,
        tools=tools,
        listed=tuple(listed),
        why={hit.entry.key: hit.why for hit in hits if hit.why and hit.why != NO_MATCH},
        recalled=as_attachments(ctx.segment.log, recalled),
        sizes=prompt.sizes(sections, model, standing),
    )
    news = prompt.update(ctx, (sections if kept else {}) | prompt.list_lines(ctx, suggested))
    return [routed, *news, *await _for_attached_files(ctx)]


async def _for_attached_files(ctx: TaskContext) -> list[ev.Event]:
    """A file that a message attaches brings the instructions that apply to it, as reading it would."""
    labels = [each.label for each in ctx.thread.messages[ctx.task.opening].attachments if each.kind == "text"]
    paths = [each for each in labels if os.path.isfile(ctx.environment.root / each)]
    notes, notices = await instructions_for(ctx.segment, ctx.environment, paths, ctx.grants)
    return [*notices, *(ev.ContextUpdated(task=ctx.task.id, told={}, note=note) for note in notes)]


async def _request(ctx: TaskContext) -> str:
    """What the task was asked to do. For `/NAME`, the command's text says that."""
    task = ctx.task
    text = task.expansion and await ctx.segment.log.blob(task.expansion.text.blob)
    return f"{task.prompt}\n{text.decode()[:_MESSAGE_CHARS]}" if text else task.prompt


def _fit_lists(ctx: TaskContext, found: Mapping[EntryKind, list[Hit]]) -> None:
    """Drop the worst matches among agents and skills until their lines fit. `find_tools` still finds them."""
    lists = [found.get("agent", []), found.get("skill", [])]
    lines = prompt.list_lines(ctx, (hit.entry.key for hits in lists for hit in hits))
    excess = sum(len(line.encode()) for line in lines.values()) - _LIST_BYTES
    # A list without reasons was not ranked, so its end is as good as its start.
    while excess > 0 and (ranked := [hits for hits in lists if len(hits) > _LEAST_LISTED and hits[-1].why]):
        excess -= len(lines.get(max(ranked, key=len).pop().entry.key, "").encode())


def _for_follow_up(ctx: TaskContext, found: Mapping[EntryKind, Sequence[Hit]]) -> tuple[list[Hit], list[str]]:
    """The hits to add to a thread under way, and the keys of tools that are only worth a mention.

    A new tool costs the provider's whole cache, so search adds one only if the message has all of its name.
    """
    words = set(terms(clip(ctx.task.prompt, _MESSAGE_CHARS)))
    added, suggested = [], []
    for kind, hits in found.items():
        for rank, hit in enumerate(hits):
            name, close = hit.entry.name, rank < _FOLLOW_UP_HITS and hit.why != NO_MATCH
            if kind == "tool" and name in ctx.thread.tools:
                continue
            needed = _is_named(name, words) if kind == "tool" else close
            # Search gives no reason when there are few enough to offer them all.
            if not hit.why or (needed and hit.why != NO_MATCH):
                added.append(hit)
            elif close:
                suggested.append(hit.entry.key)
    return added, suggested


def _is_named(tool: str, words: set[str]) -> bool:
    """Whether the words include a tool's name. One word, such as `search`, needs its server's name too."""
    own = set(terms(tool.partition("__")[2]))
    return (own if len(own) > 1 else set(terms(tool))) <= words


def _core_tools(ctx: TaskContext, model: ModelInfo, usable: frozenset[str]) -> list[str]:
    """The tools that are always offered: those that the agent lists by name, or else files, shell and web."""
    named = [name for rule in ctx.agent.tools or () if (name := rule.partition("(")[0]) in usable]
    default = [name for name in ctx.mcp.tools if name in usable and name.startswith(_EVERYDAY)]
    default = [name for name in default if _suits(model, name)]
    # Whoever may start a background job needs the tools that follow it.
    jobs = [name for name in default if name.startswith("shell__") and SHELL in named]
    return list(dict.fromkeys(named + jobs or default))


def _suits(model: ModelInfo, tool: str) -> bool:
    """A small model misuses the web and background jobs."""
    return not model.small or tool == SHELL or not tool.startswith(("web__", "shell__"))


async def _recall(ctx: TaskContext, model: ModelInfo) -> list[Item]:
    settings, thread = ctx.workspace.settings.memory, ctx.thread
    if not settings.enabled or ctx.task.role in ("review", "debug"):
        return []
    budget = min(settings.budget, 150) if model.small else settings.budget
    # A fork has left behind what its source went on to do, and has the rest in its own history.
    # A small model takes an old task's answer for this one's.
    items = await recall(ctx, ctx.task.prompt, budget, tasks=not model.small, own=False)
    seen = {each.label for message in thread.messages[thread.cut :] for each in message.attachments}
    return [item for item in items if not any(label.endswith(item.id) for label in seen)]


def _own_tools(ctx: TaskContext, model: ModelInfo, listed: list[str], partial: bool) -> list[str]:
    kinds = {key.partition(":")[0] for key in listed}
    useful = {
        "find_tools": partial,
        "load_skill": bool(kinds & {"skill", "prompt"}),
        "delegate": "agent" in kinds,
    }
    names = _SMALL_OWN if model.small else BUILTIN_TOOLS
    return [name for name in names if useful.get(name, True) and BUILTIN_TOOLS[name](ctx).offered()]


def tool_specs(ctx: TaskContext) -> list[ToolSpec]:
    """The thread's tools that still exist and are still permitted."""
    tools, usable = ctx.mcp.tools, ctx.inventory.usable(ctx.grants)
    return [
        BUILTIN_TOOLS[name].SPEC
        if name in BUILTIN_TOOLS
        else ToolSpec(
            name=name,
            description=clip(tools[name].description, _DESCRIPTION_CHARS),
            parameters=tools[name].parameters,
        )
        for name in ctx.thread.tools
        if name in BUILTIN_TOOLS or name in usable
    ]

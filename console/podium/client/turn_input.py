"""Turns what a person typed into the turn that it starts."""

import asyncio
import hashlib
import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from podium.client import command_turn, slash_commands
from podium.core import markdown
from podium.core.errors import UsageError
from podium.core.events import Turn
from podium.core.messages import Attachment
from podium.core.policy import Verdict
from podium.core.state import State
from podium.core.steps import ORCHESTRATOR, Flow
from podium.core.text import clean, clean_data
from podium.drivers.base import TurnInput
from podium.runtime.flow_validation import load_flow, require_input
from podium.runtime.runtime import Runtime
from podium.tools.environment import ToolEnvironment
from podium.workspace.commands.finding import CommandSpec
from podium.workspace.file_reader import MAX_FILE_BYTES, read_text
from podium.workspace.problems import Unreadable
from podium_servers.errors import Refused
from podium_servers.shared.near_match import lookalike

if TYPE_CHECKING:
    from podium_servers.shared.documents import Document

MAX_ATTACHMENT_BYTES = 5 << 20
MAX_SCANNED_PAGES = 10
_SLASH = re.compile(r"/([^\s/]*)(?:\s+(.*))?", re.DOTALL)
_ADDRESS = re.compile(r"\s*@(\S+?)[:,]?(?:\s+|$)")
_MENTION = re.compile(r'(?<![\w@])@(?:"([^"\n]{1,500})"|(\S{1,500}))')

Content = command_turn.Content


def split_slash(text: str) -> tuple[str, str] | None:
    """The name and the arguments of `/NAME ARGUMENTS`. None for any other text, such as a path."""
    match = _SLASH.fullmatch(text.strip())
    return (match[1], match[2] or "") if match else None


async def parse(
    runtime: Runtime,
    text: str,
    *,
    agent: str | None = None,
    typed: str | None = None,
    run: State | None = None,
    console: bool = False,
) -> TurnInput:
    """`/compact`, `/COMMAND`, `/SKILL` and `/SERVER__PROMPT` start those. Anything else is a message.

    An unknown name is refused, unless it is a path or was piped in. `console` says where to look for others.
    """
    if (parsed := split_slash(clean(text))) is None:
        return await message(runtime, text, agent=agent, typed=typed, run=run)
    name, rest = parsed
    if name == "compact" and not rest:
        return TurnInput(Turn(compact=True))
    await runtime.refresh(force=True)
    if spec := slash_commands.find(runtime.workspace, name):
        return await command(runtime, spec, name, rest, agent=agent, typed=typed, run=run)
    if name in runtime.mcp.prompts or name.startswith(
        tuple(f"{each.name}__" for each in runtime.mcp.statuses())
    ):
        said = clean(await runtime.mcp.prompt_from(name, rest))
        return TurnInput(Turn(text=said, agent=await _member(runtime, agent)))
    if _was_typed(name, typed):
        slash_commands.refuse_unknown(runtime, name, console=console)
    return await message(runtime, text, agent=agent, typed=typed, run=run)


async def named(runtime: Runtime, text: str, agent: str | None) -> TurnInput:
    """The turn for a program's `/NAME ARGUMENTS`. The arguments are data, so they attach nothing."""
    text = "/" + text.strip().removeprefix("/")
    turn = await parse(runtime, text, agent=agent, typed=text.split()[0])
    if not turn.turn.invocation and turn.turn.text == clean(text):
        raise UsageError(f"There is no command {text.split()[0]}. `Session.list_commands` lists them.")
    return turn


def _was_typed(name: str, typed: str | None) -> bool:
    return typed is None or clean(typed).lstrip().startswith(f"/{name}")


async def message(
    runtime: Runtime,
    text: str,
    *,
    agent: str | None = None,
    typed: str | None = None,
    run: State | None = None,
) -> TurnInput:
    """A leading `@agent` addresses that agent. `@path` and `@server:uri` attach a file or a resource.

    With `typed`, only the mentions in that text attach anything: piped text is data. If the message
    is for a `run` with a worktree, a file is taken from there first.
    """
    await runtime.refresh(force=True)
    places = _places(runtime, run)
    agent, text = await addressed(runtime, clean(text), agent, run)
    member = await _member(runtime, agent)
    mentions = _MENTION.findall(text if typed is None else clean(typed))
    contents: list[Content] = []
    for name in list(dict.fromkeys(quoted or bare for quoted, bare in mentions))[:200]:
        contents += await _mentioned(runtime, name, places)
    return _turn_input(text, contents, member)


async def addressed(
    runtime: Runtime, text: str, agent: str | None, run: State | None = None
) -> tuple[str | None, str]:
    """Who a message is for, and its text without a leading `@agent`."""
    address, registry = None if agent else _ADDRESS.match(text), runtime.registry
    if address and not any(_is_file(place, address[1]) for place in _places(runtime, run)):
        await registry.search(address[1])
        if registry.candidates(address[1]) or re.fullmatch(r"[\w-]+", address[1]):
            return address[1], text[address.end() :]
    return agent, text


async def verbatim(runtime: Runtime, text: str, contents: Sequence[Content], agent: str | None) -> TurnInput:
    """For text from another program, in which an at sign or a slash means nothing."""
    await runtime.refresh(force=True)
    return _turn_input(clean(text), contents, await _member(runtime, agent))


async def _member(runtime: Runtime, agent: str | None) -> str | None:
    """The team member that a name or a capability stands for. None means the orchestrator."""
    if not agent:
        return None
    await runtime.registry.search(agent)
    member = runtime.registry.pick(agent, State())
    if member is None:
        raise UsageError(runtime.registry.unknown(agent))
    return None if member.name == ORCHESTRATOR else member.name


def _turn_input(text: str, contents: Sequence[Content], agent: str | None = None) -> TurnInput:
    attachments = tuple(
        Attachment(
            kind="text" if isinstance(content, str) else "image",
            blob=hashlib.sha256(clean(content).encode() if isinstance(content, str) else content).hexdigest(),
            label=label,
            media_type=media_type,
        )
        for label, content, media_type in contents
    )
    turn = Turn(text=text, agent=agent, attachments=attachments)
    return TurnInput(turn, [content for _, content, _ in contents])


def _places(runtime: Runtime, run: State | None) -> list[ToolEnvironment]:
    """Where to look for a file that a message names."""
    workdir = runtime.workdir_of(run, run.root) if run and run.branch and run.root else None
    return [
        *([runtime.environment_for(workdir)] if workdir and workdir.is_dir() else []),
        runtime.environment,
    ]


def _is_file(environment: ToolEnvironment, name: str) -> bool:
    return os.path.isfile(environment.root / name) and not (environment.worktree and os.path.isabs(name))


async def _mentioned(
    runtime: Runtime, name: str, places: Sequence[ToolEnvironment], *, unasked: bool = False
) -> list[Content]:
    """The content that `@name` attaches. It is empty if the name is not a file or a resource."""
    bare = name.rstrip(markdown.TRAILING)
    for place in places:
        if path := next((each for each in (name, bare) if each and _is_file(place, each)), None):
            return await asyncio.to_thread(_file, place, path, unasked)
        # A bare word is more often a person's name or a decorator than a file in another letter case.
        alike = lookalike(place.root, bare) if "." in bare and "\0" not in bare else None
        if alike and _is_file(place, alike):
            return await asyncio.to_thread(_file, place, alike, unasked)
    server, _, uri = bare.partition(":")
    if bare in runtime.mcp.resources:
        server, uri = runtime.mcp.resources[bare].server, bare
    elif ":" not in uri or server not in {status.name for status in runtime.mcp.statuses()}:
        return []
    if _refuses(verdict := runtime.environment.may_fetch(server, uri), unasked):
        raise UsageError(f"Cannot attach @{bare}. {verdict.why}")
    output = await runtime.mcp.read_resource(uri, server)
    if output.is_error:
        raise UsageError(f"Cannot attach @{bare}. {output.text}")
    images: list[Content] = [(uri, data, media_type) for media_type, data in output.images]
    return [(uri, output.text, "text/plain"), *images]


def _refuses(verdict: Verdict, unasked: bool) -> bool:
    """A person who types a name has answered an ask rule."""
    return verdict.action == "deny" or (unasked and verdict.action == "ask")


def _file(environment: ToolEnvironment, name: str, unasked: bool) -> list[Content]:
    from podium_servers.preview import load, locate
    from podium_servers.views import as_document

    try:
        place = locate(environment.config, name, write=False)
        verdict = environment.may("read", place.shown, secret=place.secret)
        if _refuses(verdict, unasked):
            raise Refused(verdict.why)
        if not (document := as_document(load(place.real, place.shown) or b"", place.shown)):
            if (size := place.real.stat().st_size) > MAX_FILE_BYTES:
                raise Refused(
                    f"It has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}. Name it without the @."
                )
            return [(place.shown, read_text(place.real), "text/plain")]
        if len(document.text) > MAX_FILE_BYTES:
            raise Refused(f"It has over {MAX_FILE_BYTES:,} characters of text. Name it without the @.")
        return document_contents(document, place.shown)
    except (Refused, Unreadable, OSError) as error:
        raise UsageError(f"Cannot attach @{name}. {error}") from error


def document_contents(document: "Document", name: str) -> list[Content]:
    """Its text, and the pictures of its first pages that have no text."""
    text = document.text
    contents: list[Content] = [(name, text, "text/plain")] * (document.kind != "image")
    drawn = [(part.label, part.picture) for part in document.parts if part.picture]
    for label, draw in drawn[:MAX_SCANNED_PAGES]:
        picture = draw()
        contents.append((f"{name} {label}".strip(), picture.data, picture.media_type))
    if len(drawn) > MAX_SCANNED_PAGES:
        note = f"[Pictures stop before {drawn[MAX_SCANNED_PAGES][0]}. Read the file to see the rest.]"
        contents[0] = (name, text + note, "text/plain")
    return contents


async def flow(runtime: Runtime, name: str | Path, given: Any = None) -> TurnInput:
    await runtime.refresh(force=True)
    bundle, given = await load_flow(runtime, name), clean_data(given)
    return TurnInput(Turn(flow=bundle, input=require_input(bundle, given)))


async def command(
    runtime: Runtime,
    spec: CommandSpec,
    name: str,
    text: str,
    *,
    agent: str | None = None,
    typed: str | None = None,
    run: State | None = None,
) -> TurnInput:
    """The turn for `/name text`, where `name` stands for `spec`. Its shell lines run once it has begun."""
    attach = partial(_mentioned, runtime, places=_places(runtime, run), unasked=True)
    ready = await command_turn.prepare(runtime, spec, text, attach, typed=_was_typed(name, typed))
    asked = await message(
        runtime, f"/{name} {text}".strip(), agent=agent or ready.agent, typed=typed, run=run
    )
    attached = {each.label for each in asked.turn.attachments}
    more = _turn_input("", [each for each in ready.contents if each[0] not in attached])
    attachments = asked.turn.attachments + more.turn.attachments
    turn = asked.turn.model_copy(update={"attachments": attachments, "invocation": ready.invocation})
    return TurnInput(turn, [ready.template, *asked.blobs, *more.blobs])


def skill_draft(name: str = "") -> TurnInput:
    called = f" named '{name}'" if name else ""
    text = (
        f"Save this run as a skill{called}: call save_skill with a SKILL.md that says when to use it "
        "and gives the "
        "method that worked, with the pitfalls met. Leave out what was particular to this one request."
    )
    return TurnInput(Turn(text=text))


def plan_as_flow(state: State, name: str) -> Flow:
    """The completed steps of the latest plan, with those of earlier plans that it built on."""
    plans = [
        task
        for task in state.tasks.values()
        if task.role == "plan" and task.end == "completed" and task.graph
    ]
    if not plans or plans[-1].graph is None:
        raise UsageError(f"Run {state.id} has no completed plan to save as a flow.")
    plan = plans[-1]
    assert plan.graph is not None
    tasks = sorted((state.tasks[each] for each in plan.graph.results.values()), key=lambda task: task.number)
    asked = state.tasks[plan.parent].prompt if plan.parent else ""
    return Flow(
        flow=name, description=" ".join(asked.split())[:200], steps=tuple(task.spec for task in tasks)
    )

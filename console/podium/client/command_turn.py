"""Reads a command or a skill that a person has named, with the files that its text mentions."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from podium.agent.builtin_tools.skills import files_note
from podium.core import invocation as invoked
from podium.core import markdown
from podium.core.errors import UsageError
from podium.core.events import Invocation
from podium.core.steps import ORCHESTRATOR
from podium.core.text import clean, digest
from podium.runtime.runtime import Runtime
from podium.workspace.commands.finding import CommandSpec
from podium.workspace.file_reader import read_text
from podium.workspace.plugins.manifest import expand
from podium.workspace.problems import Unreadable

_MAX_MENTIONS = 200
_CLAUDE_AGENTS = {"general-purpose": ORCHESTRATOR, "explore": "researcher", "plan": "researcher"}
_SWITCHED_OFF = "[Not run, as the settings have disableSkillShellExecution.]"

Content = tuple[str, str | bytes, str]
"""A label, the content and its media type."""


@dataclass(frozen=True)
class Prepared:
    invocation: Invocation
    template: str
    agent: str | None
    contents: list[Content]


async def prepare(
    runtime: Runtime,
    spec: CommandSpec,
    arguments: str,
    attach: Callable[[str], Awaitable[list[Content]]],
    *,
    typed: bool,
) -> Prepared:
    """`attach` gives what `@name` stands for. A command that was piped in, not `typed`, grants nothing."""
    workspace = runtime.workspace
    file = await asyncio.to_thread(workspace.read_command, spec)
    body = file.body
    if any(each.table.get("disableSkillShellExecution") for each in workspace.claude_settings):
        body = _SWITCHED_OFF.join(invoked.split(body)[::2])
    skill = workspace.skills.get(spec.skill or "")
    template = clean(body + (await asyncio.to_thread(files_note, skill) if skill else ""))
    values = {name: expand(whole, spec.variables) for whole, name in re.findall(r"(\$\{([\w.-]+)\})", body)}
    invocation = Invocation(
        name=spec.name,
        kind=spec.kind,
        template=digest(template),
        arguments=arguments,
        names=file.names,
        first=int(bool(file.hint) and invoked.counts_from_one(body)),
        variables={name: value for name, value in values.items() if value != f"${{{name}}}"},
        allow=spec.allow if typed else (),
        denied=file.denied,
        model=file.model,
        reasoning=file.reasoning,
    )
    filler = invoked.Filler(invocation, {invoked.PROJECT_DIR: "."})
    # This refuses now what could not be filled in later.
    filler.parts(template)
    if spec.withheld:
        runtime.tell(f"The allowed-tools of /{spec.name} wait for `podium trust`, so its calls ask as usual.")
    contents: dict[str, Content] = {}
    for name in map(filler.text, markdown.mentions(body)[:_MAX_MENTIONS]):
        try:
            found = await asyncio.to_thread(_packaged, runtime, spec, name) or await attach(name)
        except UsageError as error:
            runtime.tell(f"/{spec.name} goes on without a file. {error}")
            found = [(f"{name} (not attached)", str(error), "text/plain")]
        contents |= {each[0]: each for each in found}
    agent = file.agent
    if agent and not runtime.registry.candidates(agent):
        agent = _CLAUDE_AGENTS.get(agent.lower(), agent)
    return Prepared(invocation, template, agent, list(contents.values()))


def _packaged(runtime: Runtime, spec: CommandSpec, name: str) -> list[Content]:
    """A file of the skill or plugin, outside the workspace, such as `@${CLAUDE_PLUGIN_ROOT}/x`."""
    home = spec.variables.get("CLAUDE_PLUGIN_ROOT") or (spec.skill and spec.path.parent)
    name = name.rstrip(markdown.TRAILING)
    if not home or not os.path.isabs(name) or not os.path.isfile(name):
        return []
    path, top = Path(name).resolve(), Path(home).resolve()
    if path.is_relative_to(runtime.workspace.root) or not path.is_relative_to(top):
        return []
    # A skill that the workspace links to is wherever the workspace says, so it opens nothing.
    if not os.path.isabs(spec.source) and not spec.variables.get("CLAUDE_PLUGIN_ROOT"):
        return []
    hidden = any(part.startswith(".") for part in path.relative_to(top).parts)
    try:
        if (verdict := runtime.environment.may("read", str(path))).action != "allow" or hidden:
            raise Unreadable("It is a hidden file." if hidden else verdict.why)
        return [(name, read_text(path), "text/plain")]
    except Unreadable as error:
        raise UsageError(f"Cannot attach @{name}. {error}") from error

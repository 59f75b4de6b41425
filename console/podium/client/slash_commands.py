"""What `/NAME` can start in a workspace: commands, skills and MCP prompts."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from podium.core.errors import UsageError
from podium.core.slash_commands import BUILT_IN
from podium.runtime.runtime import Runtime
from podium.workspace.commands.finding import SCOPES, CommandSpec
from podium.workspace.workspace import Workspace

_NAME = re.compile(r"[\w:-]+")


@dataclass(frozen=True)
class Offered:
    name: str
    """Without the slash."""
    description: str
    hint: str
    """The arguments that it takes, if it says."""
    kind: Literal["command", "skill", "prompt"]
    source: str


def listed(runtime: Runtime) -> list[Offered]:
    """All that `Session.parse` starts by name. A server's prompts appear once its tools are known."""
    commands = runtime.workspace.commands
    found = [Offered(c.name, c.description, c.hint, c.kind, c.source) for c in commands.values()]
    for name, prompt in runtime.mcp.prompts.items():
        hint = " ".join(f"<{each.name}>" if each.required else f"[{each.name}]" for each in prompt.arguments)
        found += [Offered(name, prompt.description, hint, "prompt", prompt.server)] * (name not in commands)
    return sorted(found, key=lambda each: each.name.casefold())


def find(workspace: Workspace, name: str) -> CommandSpec | None:
    """The command with this name in any letter case, or the only one that has it after a colon."""
    commands, wanted = workspace.commands, name.casefold()
    if name in commands:
        return commands[name]
    meant = [each for each in commands if each.casefold() == wanted]
    if not meant and wanted in BUILT_IN:
        # A plugin's /help must not stand in for the console's.
        meant = [each for scope in SCOPES if (each := f"{scope}:{wanted}") in commands][:1]
    elif not meant:
        meant = [each for each in commands if each.casefold().endswith(f":{wanted}")]
        # Of one plugin's skill and command, the skill has the plain name.
        twins = {each.replace(":", ":commands:", 1) for each in meant}
        meant = [each for each in meant if each not in twins]
    if len(meant) > 1:
        raise UsageError(f"/{name} may mean {_either(sorted(meant))}. Give the whole name.")
    return commands[meant[0]] if meant else None


def refuse_unknown(runtime: Runtime, name: str, *, console: bool) -> None:
    """Raise `UsageError` for a name that `find` does not know, unless it is a path, as in "/tmp is full"."""
    workspace = runtime.workspace
    known = [*(each.name for each in listed(runtime)), *(BUILT_IN if console else ["compact"])]
    if name in BUILT_IN:
        others = [each for each in known if each.endswith(f":{name}")]
        why = "takes no text" if name == "compact" else "works only in the console. Run `podium` to open it"
        raise UsageError(f"/{name} {why}.{_did_you_mean(others)}")
    if name in workspace.skills:
        raise UsageError(f"The skill '{name}' has `user-invocable: false`, so only agents load it.")
    if name and any(os.path.exists(os.path.join(start, name)) for start in ("/", workspace.root)):
        return
    if name and not _NAME.fullmatch(name) and not _near(name, known, 0.85):
        return
    skipped = (
        each for each in workspace.problems if re.search(rf"/{re.escape(name)}(/SKILL)?\.md$", each.source)
    )
    if problem := next((each for each in skipped if each.message.startswith("Skipped")), None):
        raise UsageError(f"/{name} was not loaded. {problem}")
    listing = "Type / to see them all." if console else "`podium commands` lists them."
    raise UsageError(
        f"There is no command /{name}.{_did_you_mean(_near(name, known, 0.6))} {listing} "
        "To send this as a message, put a word before it."
    )


def _near(name: str, known: Collection[str], cutoff: float) -> list[str]:
    by_ending = {each.rpartition(":")[2].casefold(): each for each in known} | {
        each.casefold(): each for each in known
    }
    return list(
        dict.fromkeys(by_ending[each] for each in get_close_matches(name.casefold(), by_ending, 3, cutoff))
    )


def _did_you_mean(names: list[str]) -> str:
    return f" Did you mean {' or '.join(map(repr, names))}?" if names else ""


def _either(names: list[str]) -> str:
    return " or ".join(f"/{each}" for each in names)

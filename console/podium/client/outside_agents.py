"""Finding the known outside agents on this machine, and adding one to the team. It needs no session."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from podium.core.errors import UsageError
from podium.core.text import suggest
from podium.team.known_agents import KNOWN_AGENTS, KnownAgent, recognise
from podium.workspace.edits import agents
from podium.workspace.frontmatter import slug
from podium.workspace.workspace import Workspace


@dataclass(frozen=True)
class Offer:
    name: str
    title: str
    state: str
    """added, installed, needs adapter or not installed."""
    next: str
    """The command that takes it to the next state."""


def _command(workspace: Workspace, known: KnownAgent) -> tuple[str, ...] | None:
    """The command that starts it, under whichever of its names is installed."""
    programs = (each for each in (known.command[0], *known.aliases) if _installed(workspace, each))
    return next(((program, *known.command[1:]) for program in programs), None)


def _installed(workspace: Workspace, program: str) -> bool:
    return bool(shutil.which(program, path=workspace.child_env.get("PATH", os.defpath)))


def offers(workspace: Workspace) -> list[Offer]:
    """Every known agent, and how far it is from being on the team. Nothing is started."""
    added = [recognise(agent.acp.command) for agent in workspace.agents.values() if agent.acp]
    found = []
    for known in KNOWN_AGENTS:
        if known in added:
            state, step = "added", ""
        elif _command(workspace, known):
            state, step = "installed", f"podium agents add {known.name}"
        else:
            state, step = (
                "needs adapter" if _installed(workspace, known.name) else "not installed",
                known.install,
            )
        found.append(Offer(known.name, known.title, state, step))
    return found


def add_outside(workspace: Workspace, wanted: str, name: str | None, *, user: bool) -> tuple[str, Path]:
    """Write the agent file of a known agent. Returns the agent's name and the file."""
    by_word = {
        word: each
        for each in KNOWN_AGENTS
        for word in (each.name, each.command[0], slug(each.title), *each.aliases)
    }
    names = [each.name for each in KNOWN_AGENTS]
    known = next((each for word, each in by_word.items() if word.casefold() == slug(wanted).casefold()), None)
    if known is None:
        raise UsageError(
            f"'{wanted}' is not a URL, which starts with http:// or https://, nor a known agent."
            f"{suggest(wanted, names)} The known ones: {', '.join(names)}."
        )
    if (command := _command(workspace, known)) is None:
        raise UsageError(
            f"{known.title} needs the program `{known.command[0]}`, which is not on your PATH. "
            f"Nothing was added. Get it with: {known.install}"
        )
    name = known.name if name is None else name
    description = f"{known.title}, an outside coding agent. Writes, changes and reviews code."
    return name, agents.add_outside(workspace, name, description, command, user=user)

"""How an outside agent's program is started: its command, its environment and its sandbox."""

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from podium.core import rules
from podium.core.errors import PodiumError
from podium.core.events import Grant
from podium.team.known_agents import KNOWN_AGENTS, recognise
from podium.tools.environment import ToolEnvironment
from podium.workspace.environment import hide_credentials
from podium.workspace.specs import AgentSpec
from podium_servers.preview import Enclosure, Permit, sandbox

_READ_BY_PODIUM = ("agents", "commands", "plugins", "skills", "settings.json", "CLAUDE.md")
"""The parts of Claude Code's folder that configure Podium too, so that no agent may change them."""


class Unusable(PodiumError):
    """The agent cannot work until a person installs it, trusts it or logs in."""


@dataclass(frozen=True)
class Launch:
    """A running process is used again only for an equal one."""

    agent: AgentSpec
    command: tuple[str, ...]
    root: Path
    env: Mapping[str, str] = field(repr=False)
    ledger: Path
    enclosure: Enclosure | None


def confinable(environment: ToolEnvironment) -> bool:
    """srt admits only listed hosts, so only bubblewrap can hold an agent. The first call blocks."""
    return sandbox.confines(environment.config) and sandbox.backend() == "bubblewrap"


def terms(environment: ToolEnvironment, agent: AgentSpec, *, frozen: bool) -> str:
    """What a person agrees to by letting the agent work. Raises `Unusable`. Blocks on the file system."""
    assert agent.acp is not None
    _program(environment, agent)
    home = environment.workspace.process_env.get("HOME") or str(Path.home())
    folders = [str(path).replace(f"{home}/", "~/", 1) for path in _own_folders(environment, agent)]
    keys = ", ".join(_keys(environment, agent))
    if confinable(environment):
        writable = " and ".join(["the workspace"] * (not frozen) + folders) or "nothing"
        own = f"its keys ({keys}), but none of Podium's others" if keys else "none of Podium's keys"
        where = f"in the sandbox, with the network and {own}. It can write to {writable}"
    else:
        srt = sandbox.confines(environment.config)
        why = "NOT sandboxed: srt cannot give it the network" if srt else sandbox.describe(environment.config)
        where = f"with all your files and the network{keys and f', and with {keys}'}. {why}"
    return (
        f"Its requests are no boundary: it can act without asking. It runs {where}. "
        f"Its command is `{hide_credentials(shlex.join(_arguments(environment, agent)))}`."
    )


def plan(environment: ToolEnvironment, agent: AgentSpec, grants: Sequence[Grant], *, frozen: bool) -> Launch:
    """Raises `Unusable`. Blocks on the file system."""
    assert agent.acp is not None
    config, workspace, enclosure = environment.config, environment.workspace, None
    words = (_located(environment, word) for word in _arguments(environment, agent)[1:])
    command = (_program(environment, agent), *words)
    if confinable(environment):
        permit = Permit(
            hidden=environment.restricted((rules.READ,), grants),
            read_only=environment.restricted(rules.WRITES, grants),
            frozen=frozen,
        )
        others = [name for each in KNOWN_AGENTS for name in each.folders]
        try:
            enclosure = Enclosure.plan(
                replace(config, network=True),
                permit,
                command,
                own=_own_folders(environment, agent),
                foreign=_folders(environment, others),
                locked=[
                    workspace.claude_folder / name for name in _READ_BY_PODIUM if workspace.claude_folder
                ],
            )
        except OSError as error:
            raise Unusable(f"The sandbox for {agent.name} cannot be made: {error}.") from error
    env = {**config.env, **_keys(environment, agent)}
    return Launch(agent, command, environment.root, env, workspace.paths.folder("children"), enclosure)


def login_advice(agent: AgentSpec) -> str:
    known = recognise(agent.acp.command) if agent.acp else None
    general = "Log in with its own command, and name its keys and folders in `acp_env` and `acp_folders`."
    return known.login if known else general


def _arguments(environment: ToolEnvironment, agent: AgentSpec) -> tuple[str, ...]:
    assert agent.acp is not None
    known = recognise(agent.acp.command)
    return (*agent.acp.command, *(known.confined if known and confinable(environment) else ()))


def _located(environment: ToolEnvironment, word: str) -> str:
    """No shell fills in `~`, and a worktree lacks a script that git does not track."""
    if word.startswith("~/"):
        return _expanded(environment, word)
    original = os.path.join(environment.workspace.root, word)
    return original if os.path.isfile(original) and not os.path.exists(environment.root / word) else word


def _program(environment: ToolEnvironment, agent: AgentSpec) -> str:
    assert agent.acp is not None
    if not agent.acp.trusted:
        raise Unusable(f"{agent.name} runs a program that {agent.source} names. Run `podium trust` first.")
    name, workspace = agent.acp.command[0], environment.workspace
    given = str(workspace.root / _expanded(environment, name)) if "/" in name else name
    if found := shutil.which(given, path=workspace.child_env.get("PATH", os.defpath)):
        return os.path.abspath(found)
    if "/" in name and os.path.isfile(given):
        raise Unusable(
            f"The program '{name}' of the agent {agent.name} is not executable. Run `chmod +x` on it, "
            f"or put its interpreter before it in {agent.source}."
        )
    known = recognise([name])
    fix = f"Install it with `{known.install}`" if known else "Install it"
    raise Unusable(
        f"The program '{name}' of the agent {agent.name} was not found. {fix}, or correct {agent.source}."
    )


def _keys(environment: ToolEnvironment, agent: AgentSpec) -> dict[str, str]:
    """A known agent gets the keys that it would find in the user's shell. Podium's own must be named."""
    assert agent.acp is not None
    workspace, known = environment.workspace, recognise(agent.acp.command)
    found = {name: workspace.process_env.get(name) for name in (known.variables if known else ())}
    found |= {name: workspace.env.get(name) for name in agent.acp.variables}
    return {name: value for name, value in found.items() if value}


def _own_folders(environment: ToolEnvironment, agent: AgentSpec) -> list[Path]:
    assert agent.acp is not None
    known = recognise(agent.acp.command)
    return _folders(environment, [*(known.folders if known else ()), *agent.acp.folders])


def _folders(environment: ToolEnvironment, names: Sequence[str]) -> list[Path]:
    expanded = filter(None, (_expanded(environment, name) for name in names))
    return list(dict.fromkeys(Path(os.path.realpath(environment.workspace.root / each)) for each in expanded))


def _expanded(environment: ToolEnvironment, name: str) -> str:
    """Fill in a leading `~` or `$NAME`. Empty if that variable is not set."""
    env, (first, slash, rest) = environment.workspace.process_env, name.partition("/")
    if first == "~":
        return (env.get("HOME") or str(Path.home())) + slash + rest
    if first.startswith("$"):
        value = env.get(first.strip("${}"), "")
        return value and value + slash + rest
    return name

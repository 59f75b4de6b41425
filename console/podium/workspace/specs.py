"""The records that the loaders produce: agents, skills, servers and remote agents."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

BUNDLED = "bundled"
"""The `source` of an agent or skill that ships with Podium."""

Transport = Literal["stdio", "http", "sse", "auto"]


@dataclass(frozen=True)
class AcpSpec:
    """The program behind an outside agent, which speaks the Agent Client Protocol."""

    command: tuple[str, ...]
    variables: tuple[str, ...] = ()
    """Key variables that it is given, beside those that a known agent has."""
    folders: tuple[str, ...] = ()
    """The same for the folders that hold its settings and credentials."""
    trusted: bool = True


@dataclass(frozen=True)
class AgentSpec:
    name: str
    description: str = ""
    prompt: str = ""
    source: str = ""
    model: str | None = None
    tools: tuple[str, ...] | None = None
    """Rules: Podium's tool names or globs, with an optional pattern. None is all; () only Podium's own."""
    denied_tools: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    capabilities: tuple[str, ...] = ()
    temperature: float | None = None
    max_turns: int | None = None
    max_tokens: float | None = None
    max_cost: float | None = None
    """Like `max_turns`, these two cap each of the agent's tasks."""
    fallback: tuple[str, ...] = ()
    """Models to try, in order, when the agent's own fails."""
    reasoning: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    extra_body: Mapping[str, Any] = field(default_factory=dict)
    acp: AcpSpec | None = None
    """Set for an outside agent: this program does its tasks, in place of Podium's loop."""
    title: str = ""
    """Its name as it was written."""
    plugin: str = ""

    @property
    def short_prompt(self) -> str:
        """The first paragraph, for models with little room."""
        return self.prompt.split("\n\n", 1)[0]


@dataclass(frozen=True)
class SkillSpec:
    name: str
    description: str
    folder: Path
    source: str = ""
    user_invocable: bool = True
    disable_model_invocation: bool = False
    entry: str = "SKILL.md"
    """The main file's name, as it is cased on disk."""
    title: str = ""
    """Its name as it was written."""
    plugin: str = ""
    argument_hint: str = ""
    allowed_tools: tuple[str, ...] = ()
    """As written."""
    variables: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Its plugin's."""


@dataclass(frozen=True)
class ServerSpec:
    """An MCP server, its variables expanded. `auto` is a URL with no stated type: try HTTP, then SSE."""

    name: str
    source: str = ""
    transport: Transport = "stdio"
    command: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    cwd: Path | None = None
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout: float | None = None
    """Seconds a call may take."""
    oauth: Mapping[str, Any] | None = field(default=None, repr=False)
    """With snake_case keys: client_id, client_secret, scope, callback_port."""
    disabled: str | None = None
    """Why it must not be started."""
    alias: str = ""
    """Claude Code's name for a plugin's server, which rules may use too."""
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()

    def offers(self, tool: str) -> bool:
        return (self.enabled_tools is None or tool in self.enabled_tools) and tool not in self.disabled_tools


@dataclass(frozen=True)
class RemoteSpec:
    name: str
    urls: tuple[str, ...]
    token_env: str | None = None
    api_key_env: str | None = None
    capabilities: tuple[str, ...] = ()
    draining: bool = False
    push_url: str | None = None
    token: str = field(default="", repr=False)
    address: str = ""
    """Only a joined agent has these two: see `Lease`."""

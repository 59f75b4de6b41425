"""The records that the loaders produce: agents, skills, servers and remote agents."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from podium.core.errors import UsageError
from podium.core.text import suggest

BUNDLED = "bundled"
"""The `source` of an agent or skill that ships with Podium."""
MAX_SKILL_FILES = 200

Transport = Literal["stdio", "http", "sse", "auto"]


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
    fallback: tuple[str, ...] = ()
    """Models to try, in order, when the agent's own fails."""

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

    def body(self) -> str:
        from podium.workspace.frontmatter import split
        from podium.workspace.problems import Unreadable

        try:
            return split(self.read(self.entry))[1]
        except Unreadable as error:
            raise error.fatal(str(self.folder / self.entry)) from error

    def files(self) -> list[str]:
        """The other files in the skill's folder, as `read` takes them."""
        found: list[str] = []
        home = self.folder.resolve()
        for folder, folders, names in os.walk(home):
            folders[:] = sorted(
                n for n in folders if n[0] != "." and n not in ("__pycache__", "node_modules")
            )
            paths = (Path(folder, name) for name in sorted(names) if name[0] != ".")
            found += [p.relative_to(home).as_posix() for p in paths if p.resolve().is_relative_to(home)]
            if len(found) > MAX_SKILL_FILES:
                break
        return [name for name in found if name != self.entry][:MAX_SKILL_FILES]

    def read(self, file: str) -> str:
        from podium.workspace.file_reader import read_text
        from podium.workspace.problems import Unreadable

        home = self.folder.resolve()
        path = home / file.strip().replace("\\", "/").replace("\0", "")
        # The main file may itself be a link, as dotfile managers make them.
        if file != self.entry:
            path = Path(os.path.realpath(path))
            if not path.is_relative_to(home):
                raise UsageError(f"'{file}' is outside the skill '{self.name}'. Name one of its own files.")
            if any(part.startswith(".") for part in path.relative_to(home).parts):
                raise UsageError(f"'{file}' is hidden in the skill '{self.name}'. Name another of its files.")
        if not os.path.isfile(path):
            names = self.files()
            hint = suggest(file, names) or f" Its files: {', '.join(names[:20]) or 'none'}."
            raise UsageError(f"The skill '{self.name}' has no file '{file}'.{hint}")
        try:
            return read_text(path)
        except Unreadable as error:
            raise UsageError(f"Cannot load '{file}' of the skill '{self.name}'. {error}") from error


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


@dataclass(frozen=True)
class RemoteSpec:
    name: str
    urls: tuple[str, ...]
    token_env: str | None = None
    api_key_env: str | None = None
    capabilities: tuple[str, ...] = ()
    draining: bool = False
    push_url: str | None = None

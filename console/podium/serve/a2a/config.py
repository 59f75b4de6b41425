"""What the operator decides about a server: its address, its callers and what they may do."""

import fnmatch
import re
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from podium.core.errors import UsageError
from podium.core.events import Grant
from podium.core.text import suggest
from podium.workspace.file_reader import read_text
from podium.workspace.problems import Unreadable
from podium.workspace.settings import check_url
from podium.workspace.workspace import Workspace

TOKEN_VARIABLE = "PODIUM_SERVE_TOKEN"
JOIN_VARIABLE = "PODIUM_JOIN_TOKEN"
TEAM_CALLER = "team"
"""The caller that stands for the team which this server has joined."""
LOCAL = "local"
"""The one caller of a server that has no tokens."""
_TOKEN = re.compile(r"[!-~]{16,}")
_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}")


@dataclass(frozen=True)
class Join:
    """The team that this server joins."""

    url: str
    token: str = field(repr=False)
    seconds: int
    """The lease."""

    def __post_init__(self) -> None:
        try:
            check_url(self.url)
            httpx.URL(self.url)
        except (ValueError, httpx.InvalidURL) as error:
            raise UsageError(f"--join cannot be used. {error}") from error
        if not self.token:
            raise UsageError(f"--join needs one of that team's join tokens. Set {JOIN_VARIABLE} to it.")


@dataclass(frozen=True)
class ServeConfig:
    name: str
    agent: str | None = None
    host: str = "127.0.0.1"
    port: int = 0
    public_url: str | None = None
    description: str = ""
    model: str | None = None
    assume_yes: bool = False
    tokens: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By caller."""
    approvers: frozenset[str] = frozenset()
    tools: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The only tools that a caller's tasks may use. A caller that is not named has them all."""
    push_hosts: frozenset[str] = frozenset()
    """Hosts that may be pushed to though their addresses are private."""
    per_minute: int = 1200
    max_bytes: int = 10 << 20
    max_open: int = 100
    """Unfinished tasks for each caller."""
    join_tokens: Mapping[str, str] = field(default_factory=dict, repr=False)
    """By name. They permit joining this team, and nothing else."""
    join_hosts: frozenset[str] = frozenset()
    """The private hosts and networks that a joining agent may name, besides its own address."""

    def __post_init__(self) -> None:
        if set(self.tokens.values()) & set(self.join_tokens.values()):
            raise UsageError("A join token is also a caller's token. Give each its own.")
        if self.join_hosts and not self.join_tokens:
            raise UsageError(f"--allow-join needs a join token. Set {JOIN_VARIABLE} to a long random secret.")
        if not self.name.strip():
            raise UsageError("The card's name is empty. Give one with --name.")
        if not self.tokens and not is_loopback(self.host):
            raise UsageError(f"Serving on '{self.host}' lets other machines in, so it needs a token. {_HOW}")
        if self.public_url:
            try:
                check_url(self.public_url)
            except ValueError as error:
                raise UsageError(f"--public-url cannot be used. {error}") from error
            if not self.tokens and not is_loopback(self.public_host):
                raise UsageError(f"A server that is reached at {self.public_url} needs a token. {_HOW}")
        callers = list(self.tokens) or [LOCAL]
        for option, names in (("--approver", self.approvers), ("--tools", frozenset(self.tools))):
            for name in sorted(names.difference(callers)):
                raise UsageError(
                    f"{option} names '{name}', which is not a caller.{suggest(name, callers)} "
                    f"The callers: {', '.join(callers)}."
                )

    def grant(self, caller: str) -> Grant | None:
        return Grant(tools=self.tools[caller]) if caller in self.tools else None

    @property
    def public_host(self) -> str:
        return urlsplit(self.public_url or "").hostname or ""


_HOW = f"Set {TOKEN_VARIABLE} to a long random secret, or give --tokens FILE."


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def read_tokens(workspace: Workspace, file: Path | None, prefix: str = TOKEN_VARIABLE) -> dict[str, str]:
    """The tokens by name. Errors never quote a line, which may hold a token."""
    given = [
        (variable, variable[len(prefix) + 1 :] or "default", token)
        for variable, token in workspace.env.items()
        if variable == prefix or variable.startswith(f"{prefix}_")
    ]
    tokens: dict[str, str] = {}
    for source, caller, written in given + (_from_file(workspace, file) if file else []):
        name, token = caller.strip().lower(), written.strip()
        if not _NAME.fullmatch(name) or name == LOCAL:
            raise UsageError(f"{source}: a caller's name is letters, digits and _.-, and is not '{LOCAL}'.")
        if not _TOKEN.fullmatch(token):
            raise UsageError(
                f"{source}: a token is at least 16 ASCII characters with no spaces. "
                "Make one with: openssl rand -hex 24"
            )
        if name in tokens or token in tokens.values():
            raise UsageError(f"{source}: that name or token is taken. Give each caller its own.")
        tokens[name] = token
    return tokens


def with_team_caller(tokens: Mapping[str, str], host: str, public_url: str | None) -> dict[str, str]:
    """The callers of a server that joins a team. If it needs tokens at all, the team gets a new one."""
    local = is_loopback(host) and (not public_url or is_loopback(urlsplit(public_url).hostname or ""))
    return {} if local and not tokens else {TEAM_CALLER: secrets.token_hex(24), **tokens}


def read_tools(given: Sequence[str], servers: Collection[str] | None) -> dict[str, tuple[str, ...]]:
    """Each caller's tools, from `CALLER=NAME,NAME` options. A server's name stands for all its tools."""
    tools: dict[str, tuple[str, ...]] = {}
    for each in given:
        caller, equals, listed = each.partition("=")
        if not equals:
            raise UsageError(
                f"Write --tools as CALLER=NAME,NAME, such as sales=crm,files__read, not '{each}'."
            )
        names = re.findall(r"[^\s,;(]+(?:\([^)]*\))?", listed)
        for server in (name.partition("__")[0] for name in names):
            if servers is not None and not fnmatch.filter(servers, server):
                raise UsageError(
                    f"--tools names '{server}', which is not a server.{suggest(server, servers)} "
                    f"The servers: {', '.join(sorted(servers))}."
                )
        caller = caller.strip().lower()
        rules = (name if "__" in name else f"{name}__*" for name in names)
        tools[caller] = tuple(sorted({*tools.get(caller, ()), *rules}))
    return tools


def _from_file(workspace: Workspace, file: Path) -> list[tuple[str, str, str]]:
    if file.resolve().is_relative_to(workspace.root):
        raise UsageError(f"{file} is inside the workspace, where agents could read it. Move it outside.")
    try:
        lines = read_text(file).splitlines()
    except (Unreadable, OSError) as error:
        raise UsageError(f"Cannot read the tokens in {file}. {error}") from error
    found = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if line and not line.startswith("#"):
            name, equals, token = line.partition("=")
            if not equals:
                raise UsageError(f"{file}:{number}: write each caller as NAME=TOKEN.")
            found.append((f"{file}:{number}", name, token.strip().strip("\"'")))
    if not found:
        raise UsageError(f"{file} holds no tokens. Write one NAME=TOKEN a line.")
    return found

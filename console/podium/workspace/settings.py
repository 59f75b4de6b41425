"""What podium.toml may say."""

import json
import re
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from podium.core.limits import Limits
from podium.core.modes import Mode, mode_named
from podium.core.reasoning import reasoning_level

MCP_IMPORTS = ("claude-desktop", "claude-code", "codex", "cursor", "vscode")


def _rule(text: str) -> str:
    from podium.core.rules import parse

    parse(text)
    return text


def check_url(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"'{text}' is not a URL. Start it with http:// or https://.")
    return text


def _variable(text: str) -> str:
    if not (text.isascii() and text.isidentifier()):
        raise ValueError("Give the name of an environment variable, such as MY_TOKEN, and not its value.")
    return text


def _client(text: str) -> str:
    name = text.lower().replace(" ", "-").replace("_", "-").replace("vs-code", "vscode")
    if name not in MCP_IMPORTS:
        raise ValueError(f"'{text}' is not a client that Podium can read. Use {', '.join(MCP_IMPORTS)}.")
    return name


def check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ValueError("A header's name has only letters, digits and dashes, such as X-Team.")
        if not (isinstance(value, str) and value.isascii() and value.isprintable()):
            raise ValueError(f"The header {name} must be one line of ASCII text. Retype it.")
    return headers


def check_body(body: dict[str, Any]) -> dict[str, Any]:
    try:
        json.dumps(body, allow_nan=False)
    except (TypeError, ValueError):
        raise ValueError("JSON has no dates, inf or nan. Put quotes around such a value.") from None
    return body


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Url = Annotated[str, AfterValidator(check_url)]
Variable = Annotated[str, AfterValidator(_variable)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Rules = Annotated[tuple[Annotated[str, AfterValidator(_rule)], ...], BeforeValidator(_listed)]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", str_strip_whitespace=True, allow_inf_nan=False, protected_namespaces=()
    )


class ModelOptions(Section):
    """None uses what is known about the model."""

    window: int | None = Field(default=None, gt=0)
    max_output: int | None = Field(default=None, gt=0)
    native_tools: bool | None = None
    stream: bool | None = None
    vision: bool | None = None
    price_in: float | None = Field(default=None, ge=0)
    """Dollars for a million input tokens."""
    price_out: float | None = Field(default=None, ge=0)
    base_url: Url | None = None
    api_key_env: Variable | None = None
    first_chunk_seconds: float | None = Field(default=None, gt=0)
    idle_seconds: float | None = Field(default=None, gt=0)
    retries: int | None = Field(default=None, ge=0)
    retry_seconds: float | None = Field(default=None, ge=0)
    small: bool | None = None
    reasoning: Annotated[str, AfterValidator(reasoning_level)] | None = None
    headers: Annotated[dict[str, str], AfterValidator(check_headers)] | None = Field(default=None, repr=False)
    extra_body: Annotated[dict[str, Any], AfterValidator(check_body)] | None = None


class Permissions(Section):
    allow: Rules = ()
    ask: Rules = ()
    deny: Rules = ()
    idempotent: Rules = ()
    folders: Names = ()
    """Folders outside the workspace that agents may use. Absolute once a workspace has loaded them."""


class Sandbox(Section):
    enabled: bool = True
    network: bool = False


class Shell(Section):
    timeout: float = Field(default=120, gt=0)
    max_timeout: float | None = Field(default=None, gt=0)

    @property
    def cap(self) -> float | None:
        """The longest that the user lets a command run. A `timeout` that is set alone is also the cap."""
        return self.max_timeout or (self.timeout if "timeout" in self.model_fields_set else None)


class RemoteAgent(Section):
    url: Url | None = None
    urls: Annotated[tuple[Url, ...], BeforeValidator(_listed)] = ()
    token_env: Variable | None = None
    api_key_env: Variable | None = None
    capabilities: Names = ()
    draining: bool = False
    push_url: Url | None = None

    @model_validator(mode="after")
    def _has_address(self) -> Self:
        if not self.url and not self.urls:
            raise ValueError('A remote agent needs an address. Add url = "https://...".')
        return self


class Database(Section):
    path: str | None = None
    """A SQLite file. Absolute once a workspace has loaded it."""
    url: str | None = None
    """A Postgres database, which is used in place of `path`."""
    url_env: str | None = None
    """The variable that holds that URL."""

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if "://" in (self.path or ""):
            raise ValueError("`path` is for a SQLite file. Give a Postgres database as `url` or `url_env`")
        if self.url and not self.url.startswith(("postgres://", "postgresql://")):
            raise ValueError("`url` must start with postgresql://. Give a SQLite file as `path`")
        return self


class Web(Section):
    search_url: Url | None = None
    allow_private: bool = False


class Memory(Section):
    enabled: bool = True
    embedder: str | None = None
    budget: int = Field(default=600, ge=0)
    """Tokens of recalled text in one request."""


class Console(Section):
    theme: str | None = None
    bell: bool = True
    mode: Annotated[Mode, BeforeValidator(mode_named)] | None = None
    keys: dict[str, str] = {}


class Tracing(Section):
    endpoint: Url | None = None


class Notify(Section):
    command: str | None = None
    url: Url | None = None


class Undo(Section):
    enabled: bool = True


class Worktree(Section):
    setup: str | None = None
    """A command for each new worktree."""
    copy_in: Names = Field(default=(), alias="copy")
    """Ignored files to copy into each new worktree, as paths or globs."""
    check: str | None = None
    """A command that each merged result must pass."""


class Mcp(Section):
    imports: Annotated[tuple[Annotated[str, AfterValidator(_client)], ...], BeforeValidator(_listed)] = Field(
        default=(), alias="import"
    )


class Settings(Section):
    model: str | None = None
    models: dict[str, str] = {}
    model_options: dict[str, ModelOptions] = {}
    permissions: Permissions = Permissions()
    limits: Limits = Limits.model_validate({})
    sandbox: Sandbox = Sandbox()
    shell: Shell = Shell()
    remote_agents: dict[str, RemoteAgent] = {}
    database: Database = Database()
    web: Web = Web()
    memory: Memory = Memory()
    console: Console = Console()
    tracing: Tracing = Tracing()
    notify: Notify = Notify()
    undo: Undo = Undo()
    worktree: Worktree = Worktree()
    mcp: Mcp = Mcp()
    hooks: dict[str, Any] = {}
    """Checked by `hook_config`, and given as `Workspace.hooks`."""

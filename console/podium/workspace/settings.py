"""What podium.toml may say. Each field's docstring is its entry in the manual.

Paths are absolute once a workspace has loaded them. `hooks.config` checks `hooks`.
"""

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
    """Tokens that a request may take. A model that Podium does not know gets 128,000."""
    max_output: int | None = Field(default=None, gt=0)
    """Tokens that a reply may take."""
    native_tools: bool | None = None
    """`false` describes tools in the prompt, and constrains the reply with a JSON schema."""
    stream: bool | None = None
    """Whether the model streams its replies."""
    vision: bool | None = None
    """Whether the model sees images."""
    price_in: float | None = Field(default=None, ge=0)
    """US dollars for a million input tokens."""
    price_out: float | None = Field(default=None, ge=0)
    """US dollars for a million output tokens."""
    base_url: Url | None = None
    """This model's own address. The provider's usual key is not sent there unless `api_key_env` names it."""
    api_key_env: Variable | None = None
    """The variable that holds this model's key."""
    first_chunk_seconds: float | None = Field(default=None, gt=0)
    """Seconds to wait for a reply to begin: 120, or 300 for a reasoning model, 600 if it is self-hosted or
    does not stream, and 3,600 if it is embedded."""
    idle_seconds: float | None = Field(default=None, gt=0)
    """Seconds of silence within a reply: 120, or 300 for a reasoning model, and 600 if it is embedded."""
    retries: int | None = Field(default=None, ge=0)
    """The most retries of a failed request, which is otherwise 4."""
    retry_seconds: float | None = Field(default=None, ge=0)
    """The wait before the first retry, which is otherwise 0.5. It then doubles."""
    small: bool | None = None
    """`true` gives the model a short prompt and few tools."""
    reasoning: Annotated[str, AfterValidator(reasoning_level)] | None = None
    """How hard it thinks: `none`, `minimal`, `low`, `medium`, `high`, `xhigh` or `max`. A model that lacks
    the level gets its nearest. `--reasoning` replaces this, and an agent's own `reasoning` replaces
    both."""
    headers: Annotated[dict[str, str], AfterValidator(check_headers)] | None = Field(default=None, repr=False)
    """HTTP headers to add, such as `{ X-Gateway-Key = "${GATEWAY_KEY}" }`. `${NAME}` is filled in from the
    environment, and a header whose name looks like a key's is redacted."""
    extra_body: Annotated[dict[str, Any], AfterValidator(check_body)] | None = None
    """Fields to add to the request's JSON, such as `{ top_k = 20 }`."""


class Permissions(Section):
    allow: Rules = ()
    """Rules for calls that run unasked, such as `shell__run(pytest*)`."""
    ask: Rules = ()
    """Rules for calls that ask first. They beat `allow`."""
    deny: Rules = ()
    """Rules for calls that are refused. They beat `ask` and `allow`."""
    idempotent: Rules = ()
    """Rules for calls that are safe to repeat after a crash."""
    folders: Names = ()
    """Folders outside the workspace that agents may use."""


class Sandbox(Section):
    enabled: bool = True
    """Whether shell commands are confined to the sandbox."""
    network: bool = False
    """Whether sandboxed commands may use the network."""


class Shell(Section):
    timeout: float = Field(default=120, gt=0)
    """Seconds for a command that names no `timeout`. Set alone, it is also the cap."""
    max_timeout: float | None = Field(default=None, gt=0)
    """The cap on a command's `timeout`, which is otherwise 3,600. If set, it also bounds background jobs."""

    @property
    def cap(self) -> float | None:
        """The longest that the user lets a command run. A `timeout` that is set alone is also the cap."""
        return self.max_timeout or (self.timeout if "timeout" in self.model_fields_set else None)


class RemoteAgent(Section):
    url: Url | None = None
    """The A2A agent's address. This or `urls` is required."""
    urls: Annotated[tuple[Url, ...], BeforeValidator(_listed)] = ()
    """The addresses of its replicas."""
    token_env: Variable | None = None
    """The variable that holds its bearer token."""
    api_key_env: Variable | None = None
    """The variable that holds its API key, which is sent where its card says, or else as `X-API-Key`."""
    capabilities: Names = ()
    """What it can do, besides the ids and tags of its card's skills."""
    draining: bool = False
    """`true` lets it finish its tasks, and gives it no new ones."""
    push_url: Url | None = None
    """Where it sends notifications, if its card offers them. Podium listens on loopback at that port."""

    @model_validator(mode="after")
    def _has_address(self) -> Self:
        if not self.url and not self.urls:
            raise ValueError('A remote agent needs an address. Add url = "https://...".')
        return self


class Database(Section):
    path: str | None = None
    """The SQLite file for the `database` tools."""
    url: str | None = None
    """A Postgres URL, which is used in place of `path`."""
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
    """A SearXNG server for web searches, in place of DuckDuckGo."""
    allow_private: bool = False
    """Whether the `web` tools may reach private addresses."""


class Memory(Section):
    enabled: bool = True
    """Whether agents have long-term memory."""
    embedder: str | None = None
    """The embedding model, which is otherwise `Xenova/all-MiniLM-L6-v2`: a Hugging Face repository with an
    ONNX model, a folder that holds one, a litellm embedding model, or `none` for keyword search alone.
    `PODIUM_EMBEDDER` overrides it."""
    budget: int = Field(default=600, ge=0)
    """Tokens of recalled text in one request."""


class Console(Section):
    theme: str | None = None
    """`dark`, `light` or any Textual theme, such as `nord`."""
    bell: bool = True
    """Whether the terminal's bell rings when a run needs you."""
    mode: Annotated[Mode, BeforeValidator(mode_named)] | None = None
    """The mode that the console starts in, which is otherwise `ask`."""
    keys: dict[str, str] = {}
    """Other keys for the console's actions, by name, such as `{ approve = "f5" }`."""


class Tracing(Section):
    endpoint: Url | None = None
    """An OTLP collector to send traces to."""


class Notify(Section):
    command: str | None = None
    """A command that is given each notification as JSON on stdin. It runs in the workspace, outside the
    sandbox."""
    url: Url | None = None
    """An address that is sent each notification as a JSON POST."""


class Undo(Section):
    enabled: bool = True
    """Whether to keep the snapshots that `podium undo` needs."""


class Worktree(Section):
    setup: str | None = None
    """A command for each new worktree. It runs in the sandbox, with the network, for at most 30 minutes.
    Git must ignore what it makes, or that is committed."""
    copy_in: Names = Field(default=(), alias="copy")
    """Ignored files and folders to copy into each new worktree, as paths or globs, such as `.env`."""
    check: str | None = None
    """A command that each merged result must pass. It runs in the sandbox for at most 30 minutes, and what
    it leaves behind is not committed."""


class Mcp(Section):
    imports: Annotated[tuple[Annotated[str, AfterValidator(_client)], ...], BeforeValidator(_listed)] = Field(
        default=(), alias="import"
    )
    """Other clients whose MCP servers to use: `claude-desktop`, `claude-code`, `codex`, `cursor` or
    `vscode`."""


class Settings(Section):
    model: str | None = None
    """The default model: a litellm name, an alias, or `local`. `PODIUM_MODEL` and `--model` override it."""
    models: dict[str, str] = {}
    """Other names for models, such as `{ fast = "anthropic/claude-haiku-5-5" }`."""
    model_options: dict[str, ModelOptions] = {}
    """Options for one model, by name or alias. Put quotes around a name that has a slash or a dot. An
    option that is not set follows what is known about the model."""
    permissions: Permissions = Permissions()
    limits: Limits = Limits.model_validate({})
    sandbox: Sandbox = Sandbox()
    shell: Shell = Shell()
    remote_agents: dict[str, RemoteAgent] = {}
    """One table for each remote agent. A workspace's table wholly replaces yours of the same name."""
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
    """Commands to run at fixed points, written as `[[hooks.EVENT]]` tables with Claude Code's names."""

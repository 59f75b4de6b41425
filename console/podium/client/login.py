"""Connecting to a provider: testing a key and an address, then saving them. Nothing is saved untested."""

import asyncio
import re
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from podium.core.errors import UsageError
from podium.core.messages import Message
from podium.core.text import one_line, suggest
from podium.models import listing
from podium.models.client import Models
from podium.models.endpoints import Endpoint, EndpointResolver
from podium.models.errors import Fault, Kind, ModelError
from podium.models.listing import Listed
from podium.models.providers import PROVIDERS, Provider, first_set
from podium.models.types import ModelConfig, ModelRequest, Watcher
from podium.runtime.runtime import model_config
from podium.workspace import saved_keys
from podium.workspace.edits.settings import save_model
from podium.workspace.settings import check_url
from podium.workspace.workspace import Workspace

CUSTOM = "custom"
CHOICES = {name: each for name, each in PROVIDERS.items() if name != "ollama_chat"} | {
    CUSTOM: Provider("Your own endpoint", self_hosted=True)
}
"""What one can log in to, by name."""
MAX_KEY_CHARS = 8192
_NICKNAMES = {"claude": "anthropic", "google": "gemini", "gpt": "openai", "grok": "xai"}
_ROOMY_WINDOW = 16_000


class NotAccepted(UsageError):
    """The key or the address failed its test."""

    def __init__(self, text: str) -> None:
        super().__init__(f"{text} Nothing was saved.")


class KeyRefused(NotAccepted):
    """The model's test showed that the key is wrong, so picking another model will not help."""


@dataclass(frozen=True)
class Connection:
    """A key and an address, with the models listed there."""

    provider: str
    variable: str
    """The variable that the key stands in for."""
    key: str = field(repr=False)
    url: str = field(default="", repr=False)
    """An address that the user gave. Empty for the provider's usual one."""
    in_environment: bool = False
    """The user named a variable in place of a key, so there is no key to save."""
    models: tuple[Listed, ...] = ()
    """The suggested one is first. Empty if the endpoint lists none."""
    notes: tuple[str, ...] = ()

    def full_name(self, model: str) -> str:
        prefix = "openai" if self.provider == CUSTOM else self.provider
        listed = any(each.name == model for each in self.models)
        return f"{prefix}/{model if listed else model.strip().removeprefix(f'{prefix}/')}"

    @property
    def suggested(self) -> str:
        """The model to use if the user names none. Empty if there is none to suggest."""
        return self.models[0].name if self.models else CHOICES[self.provider].suggested.partition("/")[2]


def find_provider(typed: str) -> str:
    """The name in `CHOICES` for a provider's name or label, however it is cased or spaced."""

    def fold(text: str) -> str:
        return re.sub(r"[\W_]", "", text.lower())

    known = _NICKNAMES | {
        fold(text): name
        for name, each in CHOICES.items()
        for text in (name, each.label, name.removesuffix("_ai"))
    }
    if found := known.get(fold(typed)):
        return found
    # It is not quoted, as it may be a key that was typed in the wrong place.
    raise UsageError(f"There is no such provider.{suggest(typed.lower(), CHOICES)} Use {', '.join(CHOICES)}.")


def key_source(workspace: Workspace, provider: str) -> str:
    """Where the provider's key comes from now: a variable's name, `saved`, or an empty string."""
    variable = first_set(CHOICES[provider].keys, workspace.env)
    return "saved" if variable in workspace.saved_variables else variable


async def connect(workspace: Workspace, provider: str, key: str, url: str = "") -> Connection:
    """Check a key and an address by asking for the list of models. Raises `UsageError` if they are wrong."""
    source, url, key = CHOICES[provider], _clean_url(url), _clean_key(key)
    if not url and provider == CUSTOM:
        raise UsageError("Your own endpoint needs an address, such as http://localhost:8000/v1.")
    if not key and source.needs_key:
        raise UsageError(f"No key was given. Paste your {source.label} key, or pipe it to stdin.")
    # A key for an address of the user's must never be sent to the provider's own, nor the reverse.
    place = urlsplit(url).netloc.rpartition("@")[2] + urlsplit(url).path.removesuffix("/v1")
    variable = re.sub(r"\W+", "_", f"LOGIN_{place}_KEY", flags=re.ASCII).upper() if url else source.keys[0]
    connection = Connection(provider, variable, key, url)
    if named := workspace.env.get(key.removeprefix("$"), "").strip() if url else "":
        connection = replace(connection, variable=key.removeprefix("$"), key=named, in_environment=True)
    version = "/v1beta" if provider == "gemini" else "/v1"
    attempts = [connection]
    if url and not url.endswith(version):
        note = f"That address needs {version} at its end, so it was added."
        attempts.append(replace(connection, url=url + version, notes=(note,)))
    refused = None
    for attempt in attempts:
        endpoint = await asyncio.to_thread(_endpoint, workspace, attempt)
        try:
            models = await listing.list_models(endpoint)
        except Fault as fault:
            # A key may be barred from listing and still work, and some servers have no list.
            if fault.kind is Kind.KEY and fault.status != 403:
                refused = NotAccepted(_explain(fault, attempt, listing.address(endpoint)))
            elif fault.kind in (Kind.UNREACHABLE, Kind.UNTRUSTED, Kind.NOT_TLS):
                raise NotAccepted(_explain(fault, attempt, listing.address(endpoint))) from None
            continue
        first = source.suggested.partition("/")[2]
        return replace(attempt, models=tuple(sorted(models, key=lambda each: each.name != first)))
    if refused:
        raise refused
    return connection


async def finish(workspace: Workspace, connection: Connection, model: str, *, default: bool) -> list[str]:
    """Send the model a tiny request, then save the connection. Returns what to tell the user."""
    name, notes = connection.full_name(model), list(connection.notes)
    listed = next((each for each in connection.models if name == connection.full_name(each.name)), None)
    models = Models(_config(workspace, connection, name))
    try:
        info = await models.info(name, Watcher())
        await models.complete(
            ModelRequest(name, "", [Message(role="user", content="Say ok.")], max_tokens=16)
        )
        notes.append(f"{name} answered.")
    except ModelError as error:
        # These come only after the key and the model's name were accepted.
        if error.code not in ("402", "429") and not (listed and error.code.startswith("5")):
            kind = KeyRefused if error.code == "401" else NotAccepted
            raise kind(_explain_request(error, connection, name, bool(listed))) from None
        notes.append(f"The key was accepted, but: {error}")
    finally:
        await models.close()
    if connection.provider == "ollama" and info.window < _ROOMY_WINDOW:
        notes.append(
            f"Ollama gives it a window of {info.window:,} tokens, which is little for an agent. "
            "Raise that with OLLAMA_CONTEXT_LENGTH=64000 ollama serve."
        )
    window = listed.window if listed and not info.rates and listed.window != info.window else None
    return notes + await asyncio.to_thread(_save, workspace, connection, name, window, default)


def logout(workspace: Workspace, typed: str | None) -> list[str]:
    """Forget the saved key of a provider or an address, or the only one. Returns what to tell the user."""
    entries = saved_keys.read_entries(workspace.paths)
    owners = ", ".join(entry.owner for entry in entries.values())
    if typed and "://" in typed:
        address = _clean_url(typed).removesuffix("/v1")
        chosen = [name for name, entry in entries.items() if entry.owner.removesuffix("/v1") == address]
    elif typed:
        provider = find_provider(typed)
        chosen = [
            name
            for name, entry in entries.items()
            if entry.owner == provider or (provider == CUSTOM and "://" in entry.owner)
        ]
    else:
        chosen = list(entries)
    if len(chosen) > 1 or (entries and not chosen):
        raise UsageError(f"Keys are saved for {owners}. Name one of them: podium logout NAME")
    if not chosen:
        return ["No key is saved."]
    variable = chosen[0]
    notes = [
        f"Removed the key for {entries[variable].owner}.",
        saved_keys.remove_key(workspace.paths, variable),
    ]
    if workspace.env.get(variable) and variable not in workspace.saved_variables:
        notes.append(f"{variable} is still set in your environment or in .env.")
    return list(filter(None, notes))


def _save(
    workspace: Workspace, connection: Connection, name: str, window: int | None, default: bool
) -> list[str]:
    notes, variable = [], connection.variable
    if connection.key and not connection.in_environment:
        owner = re.sub(r"(?<=//)[^/]*@", "", connection.url) or connection.provider
        notes.append(
            f"The key is in {saved_keys.save_key(workspace.paths, variable, owner, connection.key)}."
        )
        other = first_set((variable,) if connection.url else CHOICES[owner].keys, workspace.env)
        if other and other not in workspace.saved_variables and workspace.env[other] != connection.key:
            notes.append(f"{other} is set to another key, which wins here. Unset it to use this one.")
    # After an earlier login with an address, the model must now go where it was just tested.
    earlier = workspace.settings.model_options.get(name)
    redirected = earlier and (earlier.api_key_env or "").startswith("LOGIN_")
    url = connection.url if connection.url or redirected else None
    if default or url is not None or window:
        key_variable = variable if connection.key else None
        save_model(workspace, name, url, key_variable, window=window, default=default)
    if default:
        notes.append(f"{name} is now your default model.")
        if (used := workspace.reload().model) != name:
            notes.append(f"Here, PODIUM_MODEL or podium.toml picks {used} instead.")
    return notes


def _config(workspace: Workspace, connection: Connection, name: str) -> ModelConfig:
    """The workspace's configuration as it will be once the connection is saved, with no retries."""
    config = model_config(workspace)
    options: dict[str, Any] = {
        **config.options.get(name, {}),
        "retries": 0,
        "base_url": connection.url or None,
    }
    options["api_key_env"] = connection.variable if connection.key else None
    env = {**config.env, connection.variable: connection.key} if connection.key else config.env
    return replace(config, env=env, options={name: options})


def _endpoint(workspace: Workspace, connection: Connection) -> Endpoint:
    name = connection.full_name("any")
    try:
        return EndpointResolver(_config(workspace, connection, name)).endpoint(name)
    except ModelError as error:
        raise UsageError(str(error).replace(name, CHOICES[connection.provider].label)) from None


def _explain(fault: Fault, connection: Connection, address: str) -> str:
    detail = fault.detail.replace(connection.key, "[key]") if connection.key else fault.detail
    why, source = one_line(detail, 160).rstrip("."), CHOICES[connection.provider]
    match fault.kind:
        case Kind.KEY if connection.key:
            return f"{address} refused the key ({why}). Copy the whole key again, or make a new one."
        case Kind.KEY:
            return f"{address} wants a key ({why}). Give one."
        case Kind.NOT_TLS:
            return f"{address} does not speak HTTPS. Write http:// instead."
        case Kind.UNTRUSTED:
            return (
                f"The certificate of {address} is not trusted ({why}). Name its authority in SSL_CERT_FILE."
            )
    own = connection.url or source.self_hosted
    fix = "Start the server, or correct the address" if own else "Check your network and proxy"
    return f"Cannot connect to {address} ({why}). {fix}."


def _explain_request(error: ModelError, connection: Connection, name: str, listed: bool) -> str:
    if error.code == "401" and connection.key:
        return f"The key was refused for {name}. Copy the whole key again, or make a new one."
    if error.code == "401":
        return f"{name} wants a key. Give one."
    offered = [each.name for each in connection.models]
    return f"{error}{'' if listed else suggest(name.partition('/')[2], offered)}"


def _clean_key(text: str) -> str:
    """The key alone, even if it was copied with its variable's name, `Bearer` or quotes."""
    key = re.sub(r"^(?:export\s+)?[A-Z_]+(?:KEY|TOKEN)\s*=\s*", "", text.replace("\u200b", "").strip())
    key = re.sub(r"(?i)^bearer\s+", "", key.strip("\"'“”‘’"))
    if len(key) > MAX_KEY_CHARS or not re.fullmatch(r"[!-~]*", key):
        raise UsageError("That is not a key: a key is one word of ASCII characters. Copy it again.")
    return key


def _clean_url(text: str) -> str:
    url = re.sub(r"(/chat/completions|/messages|/responses|/models)?/*$", "", text.strip(), count=1)
    try:
        return url and check_url(url)
    except ValueError:
        raise UsageError("That address is not a URL. Write it like http://localhost:8000/v1.") from None

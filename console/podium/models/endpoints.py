"""Resolves a model's name to its address, key, adapter and limits, without using the network."""

import re
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit, urlunsplit

from pydantic import ConfigDict, Field, ValidationError

from podium.core.record import Record
from podium.core.text import one_line, suggest
from podium.models.errors import ModelError
from podium.models.pricing import ModelEntry, ModelIndex, Rate
from podium.models.providers import PROVIDERS, Provider, cloud_settings, first_set, provider
from podium.models.types import DEFAULT_WINDOW, ModelConfig, ModelInfo

_FAMILIES = {"claude-": "anthropic", "gpt-": "openai", "gemini-": "gemini"}
# From GPT-5.6 on, OpenAI's own chat completions refuse tools while the model reasons.
# Those models go to the Responses API.
_CHAT_TAKES_TOOLS = re.compile(r"(ft:)?(o\d|gpt-[34]|gpt-5(\.[0-5])?(-|$))")


class Options(Record):
    """What a user may set for one model."""

    model_config = ConfigDict(extra="forbid")

    window: int | None = Field(None, ge=256)
    max_output: int | None = Field(None, ge=1)
    native_tools: bool | None = None
    stream: bool | None = None
    vision: bool | None = None
    small: bool | None = None
    price_in: float | None = Field(None, ge=0)
    price_out: float | None = Field(None, ge=0)
    base_url: str | None = None
    api_key_env: str | None = None
    first_chunk_seconds: float | None = Field(None, gt=0)
    idle_seconds: float | None = Field(None, gt=0)
    retries: int = Field(4, ge=0, le=20)
    retry_seconds: float = Field(0.5, ge=0, le=60)
    reasoning: str | None = None
    headers: dict[str, str] = Field(default={}, repr=False)
    extra_body: dict[str, Any] = {}

    def adjust(self, info: ModelInfo) -> ModelInfo:
        changes = self.model_dump(include={"window", "max_output", "native_tools", "vision", "small"})
        info = replace(info, **{name: value for name, value in changes.items() if value is not None})
        if self.price_in is None and self.price_out is None:
            return info
        usual = info.rate(0) or Rate(0, 0, 0)
        read = usual.read if self.price_in is None else self.price_in / 1e6
        write = usual.write if self.price_out is None else self.price_out / 1e6
        return replace(info, rates=(Rate(0, read, write),))


@dataclass(frozen=True)
class Endpoint:
    info: ModelInfo
    options: Options
    provider: str
    model: str
    """Its name at the provider."""
    api: str
    """The wire format: a key of `adapters.ADAPTERS`."""
    base_url: str = field(default="", repr=False)
    key: str = field(default="", repr=False)
    key_variable: str = ""
    base_variable: str = ""
    """The setting that gave `base_url`. Empty at a provider's own address."""
    self_hosted: bool = False
    stream: bool = True
    first_chunk_seconds: float = 120
    idle_seconds: float = 120
    max_tokens: int | None = None
    """Sent when a request sets no limit of its own."""
    settings: dict[str, str] = field(default_factory=dict, repr=False)
    certificates: str = ""
    """A PEM file of certificate authorities that replaces the default bundle."""
    entry: ModelEntry | None = None
    """What the price data says of the model's abilities."""

    @property
    def at_openai(self) -> bool:
        return _at_openai(self.base_url)

    @property
    def address(self) -> str:
        """Where requests go, without any credentials in the URL."""
        parts = urlsplit(self.base_url)
        shown = urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path, "", ""))
        return shown or provider(self.provider).label


def _at_openai(url: str) -> bool:
    """Whether `url` is OpenAI's own API, in any region."""
    return f".{urlsplit(url).hostname}".endswith(".api.openai.com")


def _api(prefix: str, model: str, base_url: str, entry: ModelEntry | None) -> str:
    if prefix in ("anthropic", "gemini"):
        return prefix
    if not provider(prefix).direct:
        return "litellm"
    chat = _CHAT_TAKES_TOOLS.match(model) and (not entry or entry.chat)
    responses = model.startswith("responses/") or (_at_openai(base_url) and not chat)
    return "openai_responses" if responses else "openai_chat"


def is_embedded(name: str) -> bool:
    return name == "local" or name.startswith("local/")


class EndpointResolver:
    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self._index = ModelIndex(config.cache)

    def resolve(self, name: str) -> str:
        """Follow aliases to a model's name. A cycle stops where it closes, and `endpoint` reports it."""
        return self._chain(name)[-1]

    def _chain(self, name: str) -> list[str]:
        chain = [name.strip()]
        while (onward := self._config.aliases.get(chain[-1])) and onward not in chain:
            chain.append(onward)
        return chain

    def options(self, name: str) -> Options:
        chain, given = self._chain(name), self._config.options
        # A run remembers the resolved name, which must still find the options set under its alias.
        aliases = [alias for alias in given if alias not in chain and self.resolve(alias) == name]
        names = [*chain, *aliases] if len(aliases) == 1 else chain
        merged = {
            key: value
            for each in reversed(names)
            for key, value in given.get(each, {}).items()
            if value is not None
        }
        try:
            return Options.model_validate(merged)
        except ValidationError as error:
            problem = error.errors()[0]
            key = str(problem["loc"][0])
            hint = "" if key in Options.model_fields else suggest(key, Options.model_fields)
            raise ModelError(
                f"The option '{key}' of model '{name}' is wrong: {problem['msg']}.{hint} "
                "Fix it in podium.toml."
            ) from None

    def embedded(self, name: str, info: ModelInfo, base_url: str, key: str) -> Endpoint:
        options = self.options(name)
        info = replace(options.adjust(info), name=self.resolve(name))
        # A CPU reads a prompt at tens of tokens a second, and requests queue for it.
        return Endpoint(
            info,
            options,
            provider="llama.cpp",
            model=info.name,
            api="openai_chat",
            base_url=base_url,
            key=key,
            self_hosted=True,
            stream=options.stream is not False,
            first_chunk_seconds=options.first_chunk_seconds or 3600,
            idle_seconds=options.idle_seconds or 600,
            max_tokens=info.max_output,
        )

    def info(self, name: str) -> ModelInfo:
        """What is known of a model, whether or not it can be called."""
        options, full = self.options(name), self.resolve(name)
        return options.adjust(_info(full, self._entry(*self._split(full, options))))

    def endpoint(self, name: str) -> Endpoint:
        env, options, full = self._config.env, self.options(name), self.resolve(name)
        prefix, model = self._split(full, options)
        if not prefix or not model:
            raise ModelError(self._unknown(name, full))
        source, entry = (
            provider(prefix, self._index.providers.get(prefix, "")),
            self._entry(prefix, model),
        )
        base_url, base_variable = self._base(full, source, options)
        key, key_variable = self._key(full, source, options, redirected=bool(base_variable))
        forced = env.get("PODIUM_FORCE_LITELLM", "").lower() in ("1", "true", "yes")
        if prefix == "openai" and urlsplit(base_url).hostname == "api.openai.com":
            base_variable = ""
        stream = (not entry or entry.streams) if options.stream is None else options.stream
        patience = 300 if entry and entry.reasons else 120
        return Endpoint(
            options.adjust(_info(full, entry)),
            options,
            prefix,
            model,
            "litellm" if forced else _api(prefix, model, base_url, entry),
            base_url,
            key,
            key_variable,
            base_variable,
            self_hosted=source.self_hosted,
            stream=stream,
            first_chunk_seconds=options.first_chunk_seconds
            or (600 if source.self_hosted or not stream else patience),
            idle_seconds=options.idle_seconds or patience,
            max_tokens=options.max_output,
            settings=cloud_settings(prefix, env),
            certificates="" if base_url.startswith("http:") else _certificates(env.get("SSL_CERT_FILE", "")),
            entry=entry,
        )

    def _split(self, name: str, options: Options) -> tuple[str, str]:
        """Split a name into its provider, empty if unknown, and the provider's name for the model."""
        env = self._config.env
        prefix, slash, rest = name.partition("/")
        if slash and (prefix in PROVIDERS or prefix in self._index.providers):
            return prefix, rest
        if options.base_url:
            return "openai", name
        if slash or self._config.aliases.get(name, name) != name:
            return "", name
        if name.startswith("gemini-") and first_set(PROVIDERS["gemini"].keys, env):
            return "gemini", name
        if entry := self._index.find(name):
            return entry.provider, name
        if first_set(PROVIDERS["openai"].bases, env):
            return "openai", name
        return next((owner for start, owner in _FAMILIES.items() if name.startswith(start)), ""), name

    def _entry(self, prefix: str, model: str) -> ModelEntry | None:
        listed = self._listed(prefix, model)
        # A model of one's own may have any name, such as that of the model it was distilled from.
        return listed if listed or provider(prefix).self_hosted else self._index.relative(model)

    def _listed(self, prefix: str, model: str) -> ModelEntry | None:
        find = self._index.find
        prefix, model = prefix.replace("ollama_chat", "ollama"), model.removeprefix("responses/")
        if entry := find(f"{prefix}/{model}"):
            return entry
        if prefix == "openrouter" and ":" in model:
            # A variant such as :nitro or :free is the same model at another price.
            entry = self._entry(prefix, model.rpartition(":")[0])
            return entry and replace(entry, rates=())
        if prefix == "openrouter":
            # It passes on the maker's prices, and writes Claude's versions with a dot.
            maker, _, bare = model.partition("/")
            return find(model) or find(bare.replace(".", "-") if maker == "anthropic" else bare)
        # A fine-tune is ft:BASE:OWNER:SUFFIX:ID, and is listed as ft:BASE.
        entry = find(":".join(model.split(":")[:2]) if model.startswith("ft:") else model)
        return entry if entry and entry.provider == prefix else None

    def _base(self, name: str, source: Provider, options: Options) -> tuple[str, str]:
        variable = "base_url" if options.base_url else first_set(source.bases, self._config.env)
        url = (options.base_url or self._config.env.get(variable, "")).strip().rstrip("/") or source.url
        if not url and source.self_hosted:
            raise ModelError(
                f"{name} has no address. Set {source.bases[0]}, such as http://localhost:8000/v1."
            )
        if url and not _is_url(url):
            raise ModelError(f"{variable} is not a URL. Write it like http://localhost:8000/v1.")
        if source.label == "Ollama" and not url.endswith("/v1"):
            url += "/v1"
        return url, variable

    def _key(self, name: str, source: Provider, options: Options, *, redirected: bool) -> tuple[str, str]:
        env = self._config.env
        if options.base_url and not options.api_key_env:
            # Never send the provider's key to an address set in one model's options.
            return "", ""
        variable = options.api_key_env or first_set(source.keys, env) or source.keys[0]
        key = env.get(variable, "").strip()
        if not key and (options.api_key_env or (source.needs_key and not redirected)):
            raise ModelError(
                f"{name} needs a key. Set {variable} in the environment or in .env, or run `podium login`."
            )
        if not (key.isascii() and key.isprintable()):
            raise ModelError(f"{variable} holds characters that no key has. Copy the key again.")
        return key, variable

    def _unknown(self, name: str, full: str) -> str:
        aliases, example = (
            self._config.aliases,
            "Write it as PROVIDER/NAME, such as ollama/qwen3, or use local.",
        )
        if aliases.get(full, full) != full:
            return f"The model alias '{name}' leads back to itself. Fix [models] in podium.toml."
        prefix, _, rest = one_line(full).partition("/")
        if rest:
            if base := first_set(PROVIDERS["openai"].bases, self._config.env):
                example = f"For the server at {base}, write openai/{prefix}/{rest}."
            hint = suggest(prefix, {*PROVIDERS, *self._index.providers, "local"})
            return f"Unknown provider '{prefix}' in the model '{prefix}/{rest}'.{hint} {example}"
        bare = [known for known in self._index.names() if "/" not in known]
        return f"Unknown model '{one_line(full)}'.{suggest(prefix, [*aliases, *bare, 'local'])} {example}"


def _certificates(path: str) -> str:
    if path:
        import ssl

        try:
            ssl.create_default_context(cafile=path)
        except OSError as error:
            cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise ModelError(
                f"SSL_CERT_FILE names {path}, which cannot be used: {cause}. Name a PEM file, or unset it."
            ) from None
    return path


def _is_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _info(name: str, entry: ModelEntry | None) -> ModelInfo:
    if entry is None:
        return ModelInfo(name)
    window = entry.window or DEFAULT_WINDOW
    return ModelInfo(name, window, entry.max_output, entry.tools, entry.vision, rates=entry.rates)

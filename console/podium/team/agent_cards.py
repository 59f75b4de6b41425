"""Finding an agent's card and keeping it on disk. The A2A SDK is not needed for either."""

import asyncio
import hashlib
import ipaddress
import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, urlsplit

from podium import __version__
from podium.core.errors import PodiumError, UsageError
from podium.core.text import clean_data, one_line
from podium.storage.atomic_write import write_text
from podium.storage.paths import Paths
from podium.workspace.environment import hide_credentials
from podium.workspace.specs import RemoteSpec

if TYPE_CHECKING:
    import ssl

    import httpx

VERSION = 1
SECONDS = 10.0
BINDINGS = ("JSONRPC", "HTTP+JSON")
NO_CREDENTIALS = (
    "Its card asks for credentials, and none are set. Add it again with --token-env or --api-key-env."
)
_WELL_KNOWN = ("/.well-known/agent-card.json", "/.well-known/agent.json")
_MAX_BYTES = 1 << 20
_MAX_CAPABILITIES = 200


class NoCard(PodiumError):
    """The agent cannot be addressed. Nothing was sent to it."""


@dataclass(frozen=True)
class Card:
    """A card as it was served. Any field of it may be missing or of the wrong type."""

    data: dict[str, Any]
    path: str
    """Where on the configured origin it was found."""

    @property
    def name(self) -> str:
        return _text(self.data.get("name"), 100)

    @property
    def description(self) -> str:
        own = _text(self.data.get("description"), 600)
        skills = (_text(skill.get("description"), 200) for skill in _objects(self.data.get("skills")))
        return one_line(" ".join(dict.fromkeys(filter(None, (own, *skills)))), 1500)

    @property
    def capabilities(self) -> tuple[str, ...]:
        words = []
        for skill in _objects(self.data.get("skills")):
            tags = skill.get("tags")
            words += [
                _text(word, 64) for word in (skill.get("id"), *(tags if isinstance(tags, list) else ()))
            ]
        return tuple(dict.fromkeys(filter(None, words)))[:_MAX_CAPABILITIES]

    @property
    def prefix(self) -> str:
        """The path that the agent is mounted under."""
        return self.path.rpartition("/")[0].removesuffix("/.well-known")

    @property
    def usable(self) -> bool:
        return any(binding in BINDINGS for binding, *_ in self.interfaces())

    def offers(self, feature: str) -> bool:
        features = self.data.get("capabilities")
        return isinstance(features, dict) and features.get(feature) is True

    def interfaces(self) -> Iterator[tuple[str, str, str, str]]:
        """Each one's binding, URL, protocol version and tenant, in the agent's order of preference."""
        data = self.data
        for each in _objects(data.get("supportedInterfaces")):
            binding, url, version, tenant = (
                _text(each.get(key), 2000) for key in ("protocolBinding", "url", "protocolVersion", "tenant")
            )
            yield binding.upper() or "JSONRPC", url, version or "1.0", tenant
        main = [{"url": data["url"], "transport": data.get("preferredTransport")}] if "url" in data else []
        for each in (*main, *_objects(data.get("additionalInterfaces"))):
            binding = _text(each.get("transport"), 40).upper() or "JSONRPC"
            yield binding, _text(each.get("url"), 2000), _text(data.get("protocolVersion"), 20) or "0.3", ""

    def lacks_credentials(self, spec: RemoteSpec) -> bool:
        """Whether the card demands some, and `spec` names none. An empty requirement admits anyone."""
        ways = _objects(self.data.get("securityRequirements") or self.data.get("security"))
        demanded = bool(ways) and all(way.get("schemes", way) for way in ways)
        return demanded and not (spec.token_env or spec.api_key_env or spec.token)

    def key_place(self) -> tuple[str, str] | None:
        """Where an API key goes: `header`, `query` or `cookie`, and under which name."""
        schemes = self.data.get("securitySchemes")
        for scheme in _objects(list(schemes.values()) if isinstance(schemes, dict) else None):
            key = scheme.get("apiKeySecurityScheme", scheme if scheme.get("type") == "apiKey" else None)
            if isinstance(key, dict) and (name := _text(key.get("name"), 100)) and name.isascii():
                return _text(key.get("location") or key.get("in"), 10).lower(), name
        return None


def _text(value: Any, width: int) -> str:
    return one_line(value, width) if isinstance(value, str) else ""


def _objects(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


@dataclass(frozen=True)
class CardCheck:
    """The result of the latest fetch of an agent's card. A failure keeps the last good card."""

    card: Card | None = None
    error: str = ""
    time: float = field(default=0.0, compare=False)


def _file(paths: Paths, url: str) -> Path:
    return paths.data / "cards" / f"{hashlib.sha256(url.encode()).hexdigest()[:32]}.json"


def load_cached(paths: Paths, url: str) -> CardCheck:
    """The cached check of `url`. A damaged file, or one of another version, counts as none."""
    path = _file(paths, url)
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        stored = json.loads(path.read_bytes())
        if stored["version"] == VERSION:
            card = Card(dict(stored["card"]), str(stored["path"])) if stored["card"] else None
            return CardCheck(card, str(stored["error"]), path.stat().st_mtime)
    return CardCheck()


def save_cached(paths: Paths, url: str, check: CardCheck) -> None:
    card = check.card
    stored = {"version": VERSION, "card": card and card.data, "path": card and card.path}
    with suppress(OSError, UsageError):
        if load_cached(paths, url) == check:
            os.utime(_file(paths, url))
        else:
            paths.folder("cards")
            write_text(_file(paths, url), json.dumps(stored | {"error": check.error}), private=True)


@cache
def _certificates() -> "ssl.SSLContext":
    import httpx

    # A first client loads the rest of the library, which must not happen on the event loop.
    context = httpx.create_ssl_context()
    httpx.AsyncHTTPTransport(verify=context)
    return context


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return host == "localhost"


async def connect(
    url: str, spec: RemoteSpec | None, env: Mapping[str, str], card: Card | None
) -> "httpx.AsyncClient":
    """A client that carries the agent's credentials. It is only ever pointed at the origin of `url`."""
    certificates = await asyncio.to_thread(_certificates)
    import httpx

    headers, query = {"User-Agent": f"podium/{__version__}"}, {}
    if spec and spec.token_env:
        headers["Authorization"] = f"Bearer {_secret(env, spec.token_env)}"
    elif spec and spec.token:
        headers["Authorization"] = f"Bearer {spec.token}"
    if spec and spec.api_key_env:
        key, (where, name) = _secret(env, spec.api_key_env), (card and card.key_place()) or ("", "X-API-Key")
        if where == "query":
            query[name] = key
        else:
            headers |= {"Cookie": f"{name}={key}"} if where == "cookie" else {name: key}
    # A kept connection that the peer has closed fails after the write, when nobody can say if it landed.
    limits, transport = httpx.Limits(max_keepalive_connections=0), None
    if spec and spec.address:
        from podium.team.pinned_transport import PinnedTransport

        transport = PinnedTransport(spec.address, verify=certificates, limits=limits)
    return httpx.AsyncClient(
        headers=headers,
        params=query or None,
        verify=certificates,
        trust_env=not is_loopback(urlsplit(url).hostname),
        timeout=httpx.Timeout(None, connect=SECONDS / 2),
        limits=limits,
        transport=transport,
    )


def _secret(env: Mapping[str, str], name: str) -> str:
    value = env.get(name, "").strip()
    if not value:
        raise NoCard(f"{name} is not set. Set it in the environment or in .env.")
    if not (value.isascii() and value.isprintable()):
        raise NoCard(f"{name} has characters that cannot go in an HTTP header. Copy it again.")
    return value


async def fetch(url: str, spec: RemoteSpec | None, env: Mapping[str, str], known: Card | None) -> CardCheck:
    try:
        async with await connect(url, spec, env, known) as client:
            return CardCheck(await _find(client, urlsplit(url), known), time=time.time())
    except NoCard as error:
        return CardCheck(known, str(error), time.time())


async def _find(client: "httpx.AsyncClient", address: SplitResult, known: Card | None) -> Card:
    import httpx

    given = address.path.rstrip("/")
    under = [given + name for name in _WELL_KNOWN]
    # The origin's own card may be another agent's, so it is never taken for a card that was named outright.
    paths = [given] if given.endswith(".json") else [*under, given or "/", *_WELL_KNOWN]
    if known and known.path in under:
        paths.insert(0, known.path)
    tried = []
    for path in dict.fromkeys(paths):
        target = address._replace(path=path, fragment="").geturl()
        shown = hide_credentials(address._replace(path=path, query="", fragment="").geturl())
        try:
            async with asyncio.timeout(SECONDS):
                return Card(await _get(client, target), path)
        except NoCard as error:
            tried.append(f"{shown} ({error})")
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError, UnicodeError) as error:
            tried.append(f"{shown} ({one_line(str(error), 120) or 'no answer in time'})")
            break
    raise NoCard(f"No agent card was found. Tried {'; '.join(tried)}.")


async def _get(client: "httpx.AsyncClient", url: str, redirects: int = 3) -> dict[str, Any]:
    body = bytearray()
    async with client.stream("GET", url) as response:
        if onward := response.next_request:
            here, there = response.url, onward.url
            if redirects and (there.scheme, there.netloc) == (here.scheme, here.netloc):
                return await _get(client, str(there), redirects - 1)
            moved = one_line(str(there.copy_with(query=None, userinfo=b"")), 200)
            raise NoCard(f"it redirects to {moved}; give that address if you trust it")
        if response.status_code in (401, 403):
            raise NoCard(f"HTTP {response.status_code}; it wants a valid token_env or api_key_env")
        if response.status_code != 200:
            raise NoCard(f"HTTP {response.status_code}")
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > _MAX_BYTES:
                raise NoCard("over 1 MiB")
    try:
        data = clean_data(json.loads(body))
    except (ValueError, RecursionError):
        raise NoCard("not JSON") from None
    if not isinstance(data, dict) or "name" not in data or not any(Card(data, "").interfaces()):
        raise NoCard("not an agent card")
    return data

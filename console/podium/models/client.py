"""`Models`, through which Podium makes every model call."""

import asyncio
import importlib
import pkgutil
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from podium.models import retry
from podium.models.adapters import ADAPTERS
from podium.models.adapters.base import ModelAdapter
from podium.models.endpoints import Endpoint, EndpointResolver, Options, is_embedded
from podium.models.error_messages import explain
from podium.models.errors import Fault, ModelError
from podium.models.types import ModelConfig, ModelInfo, ModelReply, ModelRequest, Watcher

if TYPE_CHECKING:
    from podium.models.embedded.engine import Embedded

_UNWATCHED = Watcher()
_SMALL_WINDOW = 4096
"""The usual prompt and tools would leave no room in a window of this size."""


def _with_options(request: ModelRequest, options: Options, env: Mapping[str, str]) -> ModelRequest:
    """Add the model's options under the request's own, and fill in each header's `${VARIABLE}`."""

    def value(match: re.Match[str]) -> str:
        found = env.get(match[1], "").strip()
        if not (found and found.isascii() and found.isprintable()):
            cause = "holds characters that no header may" if found else "is not set"
            raise ModelError(
                f"A header of {request.model} uses {match[1]}, which {cause}. "
                "Set it in the environment or in .env."
            )
        return found

    headers = {
        name.lower(): text for each in (options.headers, request.headers) for name, text in each.items()
    }
    return replace(
        request,
        reasoning=request.reasoning or options.reasoning,
        headers={name: re.sub(r"\$\{(\w+)\}", value, text) for name, text in headers.items()},
        extra_body={**options.extra_body, **request.extra_body},
    )


class Models:
    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self._resolver = EndpointResolver(config)
        self._infos: dict[str, ModelInfo] = {}
        self._sized: set[str] = set()
        self.windows: dict[str, int] = {}
        """By model, context windows that a provider showed to be smaller than `info` says."""
        self._endpoints: dict[str, Endpoint] = {}
        self._prepared: set[tuple[str, str]] = set()
        self._reading = asyncio.Lock()
        self._loading: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._adapters: dict[str, ModelAdapter] = {}
        self._embedded: Embedded | None = None

    def resolve(self, name: str) -> str:
        """The model that an alias stands for; any other name as it is."""
        return self._resolver.resolve(name)

    async def info(self, name: str, watcher: Watcher | None = None) -> ModelInfo:
        """A model's limits and prices. With a `watcher`, a model on this machine is loaded to learn them."""
        if is_embedded(self.resolve(name)):
            if watcher:
                return (await self._endpoint(name, watcher)).info
            # Not cached: it changes if the engine has to fall back to another model.
            return self._resolver.options(name).adjust((await self._engine()).info(self.resolve(name)))
        async with self._reading:
            if name not in self._infos:
                self._infos[name] = await asyncio.to_thread(self._resolver.info, name)
        if watcher and name not in self._sized:
            await self._ask_ollama(name, watcher)
        return self._infos[name]

    async def _ask_ollama(self, name: str, watcher: Watcher) -> None:
        """If Ollama serves the model, take the window that it really gives."""
        endpoint = await self._endpoint(name, watcher)
        if endpoint.provider.startswith("ollama") or endpoint.base_url.endswith(":11434/v1"):
            ollama = await asyncio.to_thread(importlib.import_module, "podium.models.ollama")
            if not (window := await ollama.served_window(endpoint)):
                return
            window, small = min(window, endpoint.options.window or window), endpoint.options.small
            small = window <= _SMALL_WINDOW if small is None else small
            self._infos[name] = replace(self._infos[name], window=window, small=small)
        self._sized.add(name)

    async def check(self, name: str) -> None:
        """Raises `ModelError` if no request to `name` could be made. It contacts nothing."""
        if not is_embedded(self.resolve(name)):
            await self._endpoint(name, _UNWATCHED)

    async def warm(self, name: str) -> None:
        """Load what a first request to `name` needs. It contacts nothing; `complete` reports problems."""
        try:
            if is_embedded(self.resolve(name)):
                await self._engine()
                await asyncio.to_thread(pkgutil.resolve_name, ADAPTERS["openai_chat"])
            else:
                await self._adapter(await self._endpoint(name, _UNWATCHED))
        except ModelError:
            return

    async def complete(self, request: ModelRequest, watcher: Watcher = _UNWATCHED) -> ModelReply:
        """Send the request, with retries. Raises `ModelError` if they all fail."""
        endpoint = await self._endpoint(request.model, watcher)
        request = _with_options(request, endpoint.options, self._config.env)
        retries = endpoint.options.retries if request.last_resort else min(endpoint.options.retries, 1)
        send = partial(self._send, endpoint, retries)
        if request.tools and not endpoint.info.native_tools:
            from podium.models import constrained

            return await constrained.complete(request, send, watcher)
        return await send(request, watcher)

    async def close(self) -> None:
        for adapter in list(self._adapters.values()):
            await adapter.close()
        if self._embedded:
            await self._embedded.close()

    async def _send(
        self, endpoint: Endpoint, retries: int, request: ModelRequest, watcher: Watcher
    ) -> ModelReply:
        try:
            return await retry.send(request, endpoint, await self._adapter(endpoint), watcher, retries)
        except Fault as fault:
            error = explain(fault, endpoint, self._config.env)
            error.code = str(fault.status) if fault.status >= 400 else fault.kind.name.lower()
            raise error from None

    async def _endpoint(self, name: str, watcher: Watcher) -> Endpoint:
        if is_embedded(full := self.resolve(name)):
            engine = await self._engine()
            base_url, key = await engine.endpoint(full, watcher)
            return self._resolver.embedded(name, engine.info(full), base_url, key)
        async with self._reading:
            if name not in self._endpoints:
                self._endpoints[name] = await asyncio.to_thread(self._resolver.endpoint, name)
        return self._endpoints[name]

    async def _adapter(self, endpoint: Endpoint) -> ModelAdapter:
        # A lock for each API, so that a slow import holds up no other.
        async with self._loading[endpoint.api]:
            if endpoint.api not in self._adapters:
                build = await asyncio.to_thread(pkgutil.resolve_name, ADAPTERS[endpoint.api])
                self._adapters[endpoint.api] = build()
            if (endpoint.api, endpoint.base_url) not in self._prepared:
                await self._adapters[endpoint.api].prepare(endpoint)
                self._prepared.add((endpoint.api, endpoint.base_url))
        return self._adapters[endpoint.api]

    async def _engine(self) -> "Embedded":
        if self._embedded is None:
            module = await asyncio.to_thread(importlib.import_module, "podium.models.embedded.engine")
            self._embedded = self._embedded or module.Embedded(self._config.cache, self._config.env)
        return self._embedded

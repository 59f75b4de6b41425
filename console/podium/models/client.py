"""The model port: the one way in which Podium calls a model."""

import asyncio
import importlib
import sys
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, cast

from podium.models import retry
from podium.models.adapters import litellm_bridge
from podium.models.endpoints import Endpoint, EndpointResolver, is_embedded
from podium.models.errors import Fault, explain
from podium.models.types import (
    ModelConfig,
    ModelError,
    ModelInfo,
    ModelReply,
    ModelRequest,
    Watcher,
)

if TYPE_CHECKING:
    from podium.models.adapters.openai_chat import Direct
    from podium.models.embedded.engine import Embedded

_UNWATCHED = Watcher()


def _import_direct() -> ModuleType:
    # Half of httpx's import time is its optional command line (click, rich, pygments).
    # A None here makes that import fail, as it does where the extra is not installed.
    sys.modules.setdefault("httpx._main", cast(ModuleType, None))
    return importlib.import_module("podium.models.adapters.openai_chat")


class Models:
    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self._router = EndpointResolver(config)
        self._infos: dict[str, ModelInfo] = {}
        self.windows: dict[str, int] = {}
        """By model, context windows that a provider showed to be smaller than `info` says."""
        self._routes: dict[str, Endpoint] = {}
        self._ready: set[tuple[bool, str]] = set()
        self._reading = asyncio.Lock()
        self._loading = asyncio.Lock()
        self._direct: Direct | None = None
        self._embedded: Embedded | None = None

    def resolve(self, name: str) -> str:
        """The model that an alias stands for; any other name as it is."""
        return self._router.resolve(name)

    async def info(self, name: str, watcher: Watcher | None = None) -> ModelInfo:
        """With a `watcher`, an embedded model is fetched first: what it can do is known only then."""
        if is_embedded(self.resolve(name)):
            if watcher:
                return (await self._route(name, watcher)).info
            # Not cached: it changes if the engine has to fall back to another model.
            return self._router.options(name).adjust((await self._engine()).info(self.resolve(name)))
        async with self._reading:
            if name not in self._infos:
                self._infos[name] = await asyncio.to_thread(self._router.info, name)
        return self._infos[name]

    async def check(self, name: str) -> None:
        """Raises `ModelError` if no request to `name` could be made. It contacts nothing."""
        if not is_embedded(self.resolve(name)):
            await self._route(name, _UNWATCHED)

    async def warm(self, name: str) -> None:
        """Load what a first request to `name` needs. It contacts nothing; `complete` reports problems."""
        try:
            if is_embedded(self.resolve(name)):
                await self._engine()
                await asyncio.to_thread(_import_direct)
            else:
                await self._adapter(await self._route(name, _UNWATCHED))
        except ModelError:
            return

    async def complete(self, request: ModelRequest, watcher: Watcher = _UNWATCHED) -> ModelReply:
        """Raises `ModelError` once trying again is no use."""
        route = await self._route(request.model, watcher)
        retries = route.options.retries if request.last_resort else min(route.options.retries, 1)
        send = partial(self._send, route, retries)
        if request.tools and not route.info.native_tools:
            from podium.models import constrained

            return await constrained.complete(request, send, watcher)
        return await send(request, watcher)

    async def close(self) -> None:
        if self._direct:
            await self._direct.close()
        if self._embedded:
            await self._embedded.close()

    async def _send(
        self, route: Endpoint, retries: int, request: ModelRequest, watcher: Watcher
    ) -> ModelReply:
        try:
            return await retry.send(request, route, await self._adapter(route), watcher, retries)
        except Fault as fault:
            error = explain(fault, route, self._config.env)
            error.code = str(fault.status) if fault.status >= 400 else fault.kind.name.lower()
            raise error from None

    async def _route(self, name: str, watcher: Watcher) -> Endpoint:
        if is_embedded(full := self.resolve(name)):
            engine = await self._engine()
            base_url, key = await engine.endpoint(full, watcher)
            return self._router.embedded(name, engine.info(full), base_url, key)
        async with self._reading:
            if name not in self._routes:
                self._routes[name] = await asyncio.to_thread(self._router.route, name)
        return self._routes[name]

    async def _adapter(self, route: Endpoint) -> retry.Adapter:
        need = (route.direct, route.base_url)
        if not route.direct:
            if need not in self._ready:
                await litellm_bridge.load()
                self._ready.add(need)
            return litellm_bridge.chunks
        async with self._loading:
            if self._direct is None or need not in self._ready:
                module = await asyncio.to_thread(_import_direct)
                await asyncio.to_thread(module.prepare, route)
                self._direct = self._direct or module.Direct()
                self._ready.add(need)
            return self._direct.chunks

    async def _engine(self) -> "Embedded":
        if self._embedded is None:
            module = await asyncio.to_thread(importlib.import_module, "podium.models.embedded.engine")
            self._embedded = self._embedded or module.Embedded(self._config.cache, self._config.env)
        return self._embedded

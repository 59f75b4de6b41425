"""Starts, watches and stops the child processes that serve embedded models."""

import asyncio
import contextlib
import importlib.util
import json
import os
import re
import secrets
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from podium.core.text import one_line
from podium.models.embedded.installed import SMALL_OUTPUT, InstalledModels, source_of
from podium.models.errors import ModelError
from podium.models.types import ModelInfo, Watcher

WINDOW = 16_384
UNPREPARED_WINDOW = 8_192
SILENCE_SECONDS = 900
EXIT_SECONDS = 10
LOG_TAIL_BYTES = 8_192
# HF_TOKEN is left out, because it is also a provider's key.
INHERITED = re.compile(
    r"PATH|HOME|USER|LANG|LC_\w+|TMPDIR|TE?MP|XDG_\w+|SYSTEMROOT|USERPROFILE|(LOCAL)?APPDATA"
    r"|PYTHON(PATH|HOME|USERBASE|DONTWRITEBYTECODE)|(DY)?LD_LIBRARY_PATH|(CUDA|HIP|GGML|VK|OMP)_\w+"
    r"|(HTTPS?|ALL|NO)_PROXY|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE"
    r"|HF_(HOME|ENDPOINT|TOKEN_PATH|HUB_\w+|XET_\w+)",
    re.IGNORECASE,
)


def child_environment() -> dict[str, str]:
    """An allow-list of the real environment: no provider key, and nothing from a workspace's `.env`."""
    inherited = {name: value for name, value in os.environ.items() if INHERITED.fullmatch(name)}
    return {**inherited, "HF_HUB_DISABLE_TELEMETRY": "1"}


class ServerProcess:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        self.process = process
        self.key = secrets.token_hex(24)
        self.url = ""
        self._log = b""
        self._draining = asyncio.create_task(self._drain())

    async def start(self, settings: Mapping[str, object], watcher: Watcher) -> None:
        assert self.process.stdin and self.process.stdout
        # The key goes by pipe: other users can read a command line.
        self.process.stdin.write(json.dumps({**settings, "key": self.key}).encode() + b"\n")
        while line := await asyncio.wait_for(self.process.stdout.readline(), SILENCE_SECONDS):
            message = json.loads(line)
            if "error" in message:
                raise ModelError(one_line(message["error"], 1000))
            if "url" in message:
                self.url = f"{message['url']}/v1"
                return
            if watcher.status:
                watcher.status(one_line(message["status"], 300))
        await asyncio.wait([self._draining], timeout=EXIT_SECONDS)
        raise ModelError(
            f"The embedded model stopped while starting ({self._cause()}). "
            "Check the model's file and free memory, or lower PODIUM_LOCAL_WINDOW."
        )

    async def stop(self) -> None:
        """Kill the process. It has nothing to save, and llama.cpp cannot be interrupted while it loads."""
        with contextlib.suppress(ProcessLookupError):
            self.process.kill()
        assert self.process.stdin
        self.process.stdin.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), EXIT_SECONDS)
        self._draining.cancel()

    async def _drain(self) -> None:
        assert self.process.stderr
        while chunk := await self.process.stderr.read(LOG_TAIL_BYTES):
            self._log = (self._log + chunk)[-LOG_TAIL_BYTES:]

    def _cause(self) -> str:
        lines = self._log.decode(errors="replace").strip().splitlines()
        loading = [line.partition("error loading model:")[2] for line in lines]
        return one_line(next(filter(None, loading + lines[-1:]), "it was killed"), 200)


class Embedded:
    def __init__(self, cache: Path, env: Mapping[str, str]) -> None:
        self._cache, self._env = cache, env
        self._installed = InstalledModels(cache)
        self._children: dict[str, ServerProcess] = {}
        self._starting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def info(self, name: str) -> ModelInfo:
        """The model's limits, or cautious defaults until it has been prepared."""
        limit = self._number("PODIUM_LOCAL_WINDOW", WINDOW, least=512)
        ready = self._installed.find(source_of(name))
        window = min(limit, ready.context if ready else UNPREPARED_WINDOW)
        return ModelInfo(
            name=name,
            window=window,
            max_output=ready.max_output(window) if ready else min(SMALL_OUTPUT, window // 4),
            native_tools=ready is not None and ready.template_takes_tools and not ready.small,
            small=ready is None or ready.small,
        )

    async def endpoint(self, name: str, watcher: Watcher) -> tuple[str, str]:
        """The base URL and key of an OpenAI-compatible server, started now if it is not running."""
        source = source_of(name)
        async with self._starting[source]:
            child = self._children.get(source)
            if child is None or child.process.returncode is not None:
                if child:
                    await child.stop()
                child = await self._start(source, watcher)
            return child.url, child.key

    async def close(self) -> None:
        children, self._children = self._children, {}
        await asyncio.gather(*(child.stop() for child in children.values()))

    async def _start(self, source: str, watcher: Watcher) -> ServerProcess:
        if not all(importlib.util.find_spec(module) for module in ("xllamacpp", "gguf")):
            raise ModelError(
                "The embedded model is not installed. Install Podium with its `local` extra, podium[local] "
                "(in a checkout: pip install '.[local]'), or choose another model."
            )
        settings = {
            "source": source,
            "cache": str(self._cache),
            "window": self._number("PODIUM_LOCAL_WINDOW", WINDOW, least=512),
            "threads": self._number("PODIUM_LOCAL_THREADS", 0, least=1),
        }
        pipe = asyncio.subprocess.PIPE
        # -P keeps the workspace's files off the import path. Its own group keeps ctrl+c for Podium.
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "podium.models.embedded.server_process"),
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=child_environment(),
            process_group=0,
        )
        child = self._children[source] = ServerProcess(process)
        try:
            await child.start(settings, watcher)
        except BaseException as error:
            self._children.pop(source, None)
            await child.stop()
            if isinstance(error, TimeoutError):
                raise ModelError(
                    f"The embedded model made no progress for {SILENCE_SECONDS // 60} minutes. "
                    "Check the network and free memory, then try again."
                ) from None
            raise
        return child

    def _number(self, variable: str, default: int, least: int) -> int:
        text = self._env.get(variable, "").strip()
        if text and not (text.isdecimal() and least <= int(text) < 2**31):
            raise ModelError(f"{variable} is {text!r}. Set it to a whole number, {least} or more.")
        return int(text) if text else default

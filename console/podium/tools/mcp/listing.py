"""What a server offers, and the copy on disk that lets Podium offer it without starting the server."""

import contextlib
import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

from podium.core.errors import PodiumError
from podium.core.text import clean_data
from podium.storage.atomic_write import write_text
from podium.storage.paths import Paths
from podium.tools.mcp.names import safe_name
from podium.tools.mcp.redaction import Redactor
from podium.tools.mcp.schemas import normalise
from podium.tools.mcp.types import PromptArgument, PromptInfo, ResourceInfo, ToolInfo
from podium.workspace.specs import ServerSpec

VERSION = 1
Entry = dict[str, Any]


@dataclass(frozen=True)
class Listing:
    """Entries as they are on the wire. They are read leniently: a missing field costs no tool."""

    tools: list[Entry] = field(default_factory=list)
    prompts: list[Entry] = field(default_factory=list)
    resources: list[Entry] = field(default_factory=list)
    templates: list[Entry] = field(default_factory=list)
    instructions: str = ""
    """What the server says about using its tools."""

    def tool_infos(self, server: str, bundled: bool) -> list[ToolInfo]:
        infos = []
        for name, tool in keyed(self.tools, "name").items():
            schema = tool["inputSchema"] if isinstance(tool.get("inputSchema"), dict) else {}
            about = _text(tool, "description") or _text(tool, "title")
            infos.append(
                ToolInfo(safe_name(server, name), server, name, about, schema, normalise(schema), bundled)
            )
        return infos

    def prompt_infos(self, server: str) -> list[PromptInfo]:
        return [
            PromptInfo(
                safe_name(server, name), server, name, _text(prompt, "description"), _arguments(prompt)
            )
            for name, prompt in keyed(self.prompts, "name").items()
        ]

    def resource_infos(self, server: str) -> list[ResourceInfo]:
        return [
            ResourceInfo(uri, server, _text(entry, "name") or uri, _text(entry, "description"), key != "uri")
            for entries, key in ((self.resources, "uri"), (self.templates, "uriTemplate"))
            for uri, entry in keyed(entries, key).items()
        ]


def keyed(entries: Any, key: str) -> dict[str, Entry]:
    """The well-formed entries, once each."""
    found: Iterable[Any] = entries if isinstance(entries, list) else ()
    return {entry[key]: entry for entry in found if isinstance(entry, dict) and _text(entry, key)}


def _text(entry: Entry, key: str) -> str:
    return value if isinstance(value := entry.get(key), str) else ""


def _arguments(prompt: Entry) -> tuple[PromptArgument, ...]:
    return tuple(
        PromptArgument(name, _text(argument, "description"), argument.get("required") is True)
        for name, argument in keyed(prompt.get("arguments"), "name").items()
    )


@dataclass
class CachedServer:
    """What is known about a server from earlier connections."""

    listing: Listing | None = None
    legacy: bool = False
    """It spoke a revision before 2026-07-28, so probing for that one is wasted time."""
    silent: bool = False
    """It once failed to list its tools in time, so discovery does not wait for it again."""


class Cache:
    """One file for each server and workspace. It holds a digest of the spec, never the spec."""

    def __init__(self, paths: Paths, spec: ServerSpec, redactor: Redactor) -> None:
        self._paths = paths
        self._redactor = redactor
        self.path = paths.data / "mcp" / f"{_digest([paths.root, spec.name])}.json"
        launch = [spec.transport, spec.command, spec.args, spec.cwd, spec.url]
        self.key = _digest([*launch, dict(spec.env), dict(spec.headers), dict(spec.oauth or {})])

    def load(self) -> CachedServer:
        """A damaged, stale or newer file is a miss: the server can always be asked again."""
        try:
            stored = clean_data(json.loads(self.path.read_bytes()))
            if (stored["version"], stored["spec"]) != (VERSION, self.key):
                return CachedServer()
            listing = None if stored["listing"] is None else Listing(**stored["listing"])
            return CachedServer(listing, bool(stored["legacy"]), bool(stored["silent"]))
        except (OSError, ValueError, KeyError, TypeError):
            return CachedServer()

    def save(self, known: CachedServer) -> None:
        stored = {"version": VERSION, "spec": self.key, **self._redactor.data(asdict(known))}
        with contextlib.suppress(OSError, PodiumError):
            self._paths.folder("mcp")
            write_text(self.path, json.dumps(stored), private=True)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]

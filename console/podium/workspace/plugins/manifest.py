"""Reads a plugin's manifest, and finds where its parts are."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from podium.core.names import option_variable
from podium.core.text import one_line
from podium.workspace.file_reader import Reader, read_text
from podium.workspace.frontmatter import slug
from podium.workspace.problems import Unreadable
from podium.workspace.trust import Claims
from podium.workspace.yaml_json import parse_json

MANIFEST = ".claude-plugin/plugin.json"
MARKETPLACE = ".claude-plugin/marketplace.json"
TRUST_SUFFIX = ", for the plugin "
_UNSUPPORTED = {
    "lspServers": (".lsp.json", "language servers"),
    "outputStyles": ("output-styles", "output styles"),
    "workflows": ("workflows", "workflow scripts"),
    "themes": ("themes", "themes"),
    "monitors": ("monitors", "monitors"),
    "channels": ("", "channels"),
    "bin": ("bin", "programs for the PATH"),
    "settings": ("settings.json", "default settings"),
}
_VARIABLE = re.compile(r"\$\{([\w.]+)\}")

Table = Mapping[str, Any]


@dataclass(frozen=True)
class Part:
    """Hooks by event, or MCP servers by name, with the file that they were written in."""

    path: Path
    table: Table


@dataclass(frozen=True)
class Plugin:
    name: str
    root: Path
    origin: str = ""
    """Where it came from, for a person."""
    own: bool = False
    """Whether it is the user's, and so is trusted once for every workspace, or this workspace's."""
    pin: str = ""
    """Changes with an update. It is part of what is trusted, since a hook's script can change alone."""
    version: str = ""
    description: str = ""
    commands: tuple[Path, ...] = ()
    agents: tuple[Path, ...] = ()
    skills: tuple[Path, ...] = ()
    """These three are files or folders, for `files`."""
    hooks: tuple[Part, ...] = ()
    servers: tuple[Part, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    """For the environment of its processes. The folder in CLAUDE_PLUGIN_DATA may not exist yet."""
    needs: tuple[str, ...] = ()
    """The plugins that it depends on."""

    def files(self, reader: Reader, places: tuple[Path, ...]) -> Iterator[Path]:
        """The files at or under `places`, without any that a link takes out of the plugin."""
        for place in places:
            links = len(reader.links)
            for path in reader.walk(place) if place.is_dir() else [place]:
                if len(reader.links) == links or _inside(path, self.root):
                    yield path
                else:
                    reader.report(path, "Skipped. A link takes it outside the plugin.")

    def expand(self, text: str) -> str:
        return expand(text, self.variables)

    def granted(self, claims: Claims, label: str, value: Any = None) -> bool:
        """Ask for trust in something that the plugin runs or grants. An update asks again."""
        return claims.granted(label + TRUST_SUFFIX + self.name, [self.pin, value], own=self.own)


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Fill in `${CLAUDE_PLUGIN_ROOT}`, `${user_config.KEY}` and the like. Other variables stay."""

    def value(match: re.Match[str]) -> str:
        key = match[1].removeprefix("user_config.")
        return variables.get(key if key == match[1] else option_variable(key), match[0])

    return _VARIABLE.sub(value, text) if variables else text


def read_object(reader: Reader, path: Path) -> dict[str, Any]:
    """A JSON file's object, which is empty if there is no such file."""
    value = parse_json(read_text(path)).value if reader.exists(path) else None
    if not isinstance(value, dict | None):
        raise Unreadable("Write the file as one JSON object, in braces.", 1)
    return value or {}


def read_plugin(
    reader: Reader,
    root: Path,
    data: Path,
    *,
    name: str = "",
    entry: Table | None = None,
    options: Table | None = None,
) -> Plugin:
    """Read the plugin in `root`. `entry` is its marketplace's, and `data` holds the plugins' data folders."""
    path, entry = root / MANIFEST, entry or {}
    if not _inside(path, root):
        raise Unreadable("A link takes the manifest outside the plugin.")
    manifest = read_object(reader, path)
    name = slug(name or str(manifest.get("name") or root.name))
    if not name:
        raise Unreadable('The plugin has no usable name. Give it a "name" with letters or digits.')
    about = {**entry, **manifest}

    def stated(key: str) -> list[Any]:
        values = [table[key] for table in (manifest, entry) if table.get(key) is not None]
        return [item for value in values for item in (value if isinstance(value, list) else [value])]

    def places(key: str, named: list[Any], default: str = "") -> tuple[Path, ...]:
        found = []
        for item in [*([default] if default and reader.exists(root / default) else []), *named]:
            place = root / str(item).removeprefix("${CLAUDE_PLUGIN_ROOT}/").replace("\\", "/")
            if not isinstance(item, str) or "\0" in item:
                reader.report(path, f"Skipped an item of '{key}'. Write a path, such as \"./{key}\".")
            elif not _inside(place, root):
                reader.report(path, f"Skipped '{item}' in '{key}'. It is outside the plugin.")
            elif not reader.exists(place):
                reader.report(path, f"Skipped '{item}' in '{key}'. The plugin has no such file or folder.")
            else:
                found.append(Path(os.path.normpath(place)))
        return tuple(dict.fromkeys(found))

    def replacing(key: str) -> tuple[Path, ...]:
        found = places(key, stated(key), "" if key in about else key)
        unlisted = key in about and not any(place.is_relative_to(root / key) for place in found)
        if unlisted and root not in found and reader.exists(root / key):
            reader.report(root / key, f"Skipped. The manifest's '{key}' replaces this folder.")
        return found

    def parts(key: str, default: str) -> tuple[Part, ...]:
        found = []
        for file in places(key, [item for item in stated(key) if not isinstance(item, dict)], default):
            try:
                found.append(Part(file, read_object(reader, file)))
            except Unreadable as error:
                reader.report(file, f"Skipped. {error}", error.line)
        found += [Part(path, item) for item in stated(key) if isinstance(item, dict)]
        return tuple(
            Part(part.path, part.table[key]) if isinstance(part.table.get(key), dict) else part
            for part in found
        )

    # Plugins that share their marketplace's root each list their own skills.
    shared = bool(stated("skills")) and entry.get("source") in (".", "./")
    skills = places("skills", stated("skills"), "" if shared else "skills")
    _report_unsupported(reader, root, name, about)
    return Plugin(
        name=name,
        root=root,
        version=one_line(str(about.get("version") or "")),
        description=one_line(str(about.get("description") or ""), 300),
        commands=replacing("commands"),
        agents=replacing("agents"),
        skills=skills or places("skills", [], "SKILL.md"),
        hooks=parts("hooks", "hooks/hooks.json"),
        servers=parts("mcpServers", ".mcp.json"),
        variables={
            "CLAUDE_PLUGIN_ROOT": str(root),
            "CLAUDE_PLUGIN_DATA": str(data / name),
            "CLAUDE_PROJECT_DIR": str(reader.root),
            **_options(about.get("userConfig"), options or {}),
        },
        needs=tuple(
            str(each.get("name") if isinstance(each, dict) else each) for each in stated("dependencies")
        ),
    )


def _options(declared: Any, chosen: Table) -> dict[str, str]:
    found = {}
    for key, option in declared.items() if isinstance(declared, dict) else ():
        value = chosen.get(key, option.get("default") if isinstance(option, dict) else None)
        if value is not None:
            text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
            found[option_variable(key)] = text.lower() if isinstance(value, bool) else text
    return found


def _report_unsupported(reader: Reader, root: Path, name: str, about: Table) -> None:
    experimental = about.get("experimental")
    keys = {*about, *(experimental if isinstance(experimental, dict) else ())}
    for key, (default, what) in _UNSUPPORTED.items():
        if key in keys or (default and os.path.exists(root / default)):
            place = root / (MANIFEST if key in keys else default)
            reader.report(place, f"Skipped the {what} of the plugin '{name}'. Podium has no such feature.")


def _inside(path: Path, root: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))

"""Finds the plugins that are on: Podium's own, then Claude Code's, then those in skills folders."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from podium.storage.paths import Paths
from podium.workspace.claude_settings import SettingsFile
from podium.workspace.environment import hide_credentials
from podium.workspace.file_reader import Reader
from podium.workspace.mcp_config import dig
from podium.workspace.plugins import record
from podium.workspace.plugins.manifest import MANIFEST, MARKETPLACE, Plugin, Table, read_object, read_plugin
from podium.workspace.problems import Unreadable

CLAUDE_CODE = "Claude Code"


@dataclass(frozen=True)
class _Found:
    root: Path
    origin: str
    own: bool
    name: str = ""
    key: str = ""
    """`NAME@MARKETPLACE`, by which Claude Code's settings know it."""
    pin: str = ""
    entry: Table = field(default_factory=dict)


def load_plugins(
    reader: Reader, paths: Paths, claude: Path | None, settings: list[SettingsFile], env: Mapping[str, str]
) -> list[Plugin]:
    """`claude` is the user's Claude Code folder. Of two plugins with one name, the first found wins."""
    switches = _Switches(settings)
    moved = env.get("CLAUDE_CODE_PLUGIN_CACHE_DIR")
    theirs = Path(moved).expanduser() if moved else claude and claude / "plugins"
    found = [
        *_added(reader, paths),
        *(_installed_for_claude(reader, theirs, switches) if theirs else ()),
        *_in_skills_folders(reader, claude, switches),
    ]
    plugins: dict[str, Plugin] = {}
    for each in found:
        try:
            if not reader.exists(each.root):
                raise Unreadable("Its folder is missing. Install it again.")
            plugin = read_plugin(
                reader,
                each.root,
                record.data_folder(paths),
                name=each.name,
                entry=each.entry,
                options=switches.options(each.key or each.name),
            )
            if first := plugins.get(plugin.name):
                raise Unreadable(f"The one from {first.origin} has the same name, and is used.")
        except Unreadable as error:
            place = each.root / MANIFEST if error.line else each.root
            reader.report(place, f"Skipped the plugin '{each.name or each.root.name}'. {error}", error.line)
            continue
        plugins[plugin.name] = replace(plugin, origin=each.origin, own=each.own, pin=each.pin)
    for plugin in plugins.values():
        for name in (name for name in plugin.needs if name.partition("@")[0] not in plugins):
            reader.report(plugin.root / MANIFEST, f"'{plugin.name}' needs the plugin '{name}'. Add it too.")
    for key, file in switches.asked_for():
        if key.partition("@")[0] not in plugins and all(each.key != key for each in found):
            message = (
                f"Skipped the plugin '{key}'. It is not installed here. Add it with `podium plugin add`."
            )
            reader.report(file.path, message, file.document.line("enabledPlugins", key))
    return list(plugins.values())


class _Switches:
    """What Claude Code's settings say about plugins. The strongest file decides."""

    def __init__(self, settings: list[SettingsFile]) -> None:
        self._own = [file.table for file in settings if file.own]
        self._set = {
            key: (str(value).lower() != "false", file)
            for file in settings
            for key, value in _table(file.table.get("enabledPlugins")).items()
        }

    def asked_for(self) -> list[tuple[str, SettingsFile]]:
        return [(key, file) for key, (on, file) in self._set.items() if on]

    def on(self, key: str, default: bool) -> bool:
        return self._set[key][0] if key in self._set else default

    def off_in(self, key: str) -> Path | None:
        return None if self.on(key, True) else self._set[key][1].path

    def by_user(self, key: str) -> bool:
        """Whether it would be on without the workspace's say."""
        own = (dig(table, ("enabledPlugins", key)) for table in self._own)
        return key not in self._set or any(str(value).lower() == "true" for value in own)

    def options(self, key: str) -> Table:
        # A workspace's values would flow into the plugin's commands, so only the user's count.
        return next((_table(dig(table, ("pluginConfigs", key, "options"))) for table in self._own), {})


def _added(reader: Reader, paths: Paths) -> Iterator[_Found]:
    try:
        installed = record.read_record(reader, paths)
    except Unreadable as error:
        reader.report(record.record_file(paths), f"Skipped every plugin that was added. {error}", error.line)
        return
    for each in installed.values():
        yield _Found(
            each.folder(paths),
            hide_credentials(each.source),
            True,
            each.name,
            pin=each.digest,
            entry=each.entry,
        )


def _installed_for_claude(reader: Reader, folder: Path, switches: _Switches) -> Iterator[_Found]:
    @cache
    def read(path: Path) -> Table:
        try:
            return read_object(reader, path)
        except Unreadable as error:
            reader.report(path, f"Skipped. {error}", error.line)
            return {}

    for key, value in _table(read(folder / "installed_plugins.json").get("plugins")).items():
        # The first version of the file held one installation for each plugin, and the second holds a list.
        installs = [_table(each) for each in (value if isinstance(value, list) else [value])]
        usable = [each for each in installs if _applies(each, reader.root)]
        if not usable:
            continue
        if off := switches.off_in(key):
            reader.note(off, f"Skipped the plugin '{key}', which this file switches off.")
            continue
        install = max(usable, key=lambda each: "projectPath" in each)
        name, _, marketplace = key.partition("@")
        root = Path(install["installPath"])
        place = dig(read(folder / "known_marketplaces.json"), (marketplace, "installLocation"))
        listed = read(Path(str(place or folder / "marketplaces" / marketplace)) / MARKETPLACE).get("plugins")
        entries = map(_table, listed if isinstance(listed, list) else ())
        entry = next((each for each in entries if each.get("name") == name), {})
        if switches.on(key, ({**read(root / MANIFEST), **entry}).get("defaultEnabled") is not False):
            pin = " ".join(str(install.get(part, "")) for part in ("installPath", "gitCommitSha", "version"))
            own = "projectPath" not in install and switches.by_user(key)
            yield _Found(root, CLAUDE_CODE, own, name, key, pin, entry)
        else:
            reader.note(
                root, f"Skipped the plugin '{key}', which is off until Claude Code's settings enable it."
            )


def _applies(install: Table, root: Path) -> bool:
    path, project = install.get("installPath"), install.get("projectPath", str(root))
    if not isinstance(path, str) or not isinstance(project, str) or "\0" in path + project:
        return False
    return os.path.isabs(path) and root.is_relative_to(os.path.realpath(project))


def _in_skills_folders(reader: Reader, claude: Path | None, switches: _Switches) -> Iterator[_Found]:
    tops = {reader.root / ".claude/skills": False} | ({claude / "skills": True} if claude else {})
    for top, own in tops.items():
        for name in sorted(os.listdir(top)) if reader.exists(top) and os.access(f"{top}/.", os.R_OK) else ():
            key = f"{name}@skills-dir"
            if os.path.isfile(f"{top}/{name}/{MANIFEST}") and switches.on(key, True):
                yield _Found(top / name, reader.label(top), own, key=key)


def _table(value: Any) -> Table:
    return value if isinstance(value, dict) else {}

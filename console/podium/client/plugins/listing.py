"""What each plugin holds, and what it would run or grant."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from podium.workspace.environment import hide_credentials
from podium.workspace.file_reader import Reader
from podium.workspace.plugins.manifest import TRUST_SUFFIX, Plugin
from podium.workspace.plugins.record import Installed, read_record
from podium.workspace.problems import Unreadable
from podium.workspace.workspace import Workspace


@dataclass(frozen=True)
class Listed:
    name: str
    source: str
    version: str = ""
    commit: str = ""
    description: str = ""
    folder: str = ""
    agents: list[str] = field(default_factory=list)
    skills: list[str] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    hooks: list[str] = field(default_factory=list)
    """The events that it has hooks for."""
    servers: list[str] = field(default_factory=list)
    grants: list[str] = field(default_factory=list)
    """What it runs or grants, once it is trusted."""
    trusted: bool = True
    problems: list[str] = field(default_factory=list)


def listed(workspace: Workspace) -> list[Listed]:
    """The plugins that are on, and those that were added and cannot be loaded."""
    added: dict[str, Installed] = {}
    with suppress(Unreadable):
        added = read_record(Reader(workspace.root), workspace.paths)
    grants, withheld = workspace.grants, workspace.withheld
    broken = [
        Plugin(name, each.folder(workspace.paths), hide_credentials(each.source))
        for name, each in added.items()
        if all(plugin.name != name for plugin in workspace.plugins)
    ]

    def describe(plugin: Plugin) -> Listed:
        def own(names: Iterable[str]) -> list[str]:
            return [name for name in names if name.startswith(f"{plugin.name}:")]

        mine = [each for each in grants if each.endswith(TRUST_SUFFIX + plugin.name)]
        folder, record = str(plugin.root), added.get(plugin.name)
        places = ((os.path.join(workspace.root, each.source, ""), each) for each in workspace.problems)
        return Listed(
            plugin.name,
            plugin.origin,
            plugin.version,
            record.commit if record else "",
            plugin.description,
            folder,
            own(workspace.agents),
            own(workspace.skills),
            own(name for name, each in workspace.commands.items() if each.kind == "command"),
            sorted({event for part in plugin.hooks for event in part.table if event[:1].isupper()}),
            sorted(
                {
                    name
                    for part in plugin.servers
                    for name, each in part.table.items()
                    if isinstance(each, dict)
                }
            ),
            [each.removesuffix(TRUST_SUFFIX + plugin.name) for each in mine],
            not any(each in withheld for each in mine),
            [
                str(each).removeprefix(folder + os.sep)
                for place, each in places
                if place.startswith(folder + os.sep)
            ],
        )

    return [describe(plugin) for plugin in (*workspace.plugins, *broken)]

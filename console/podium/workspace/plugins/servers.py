"""The MCP servers of plugins."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from podium.core.names import qualified
from podium.workspace.file_reader import Reader
from podium.workspace.mcp_config import Declared
from podium.workspace.plugins.manifest import Plugin
from podium_servers.catalogue import NAMES


def plugin_servers(
    reader: Reader, plugins: Sequence[Plugin], taken: Collection[str]
) -> Iterator[tuple[Plugin, Declared, str]]:
    """Each server with its name here: the plain one where that is unique, which keeps tools' names short."""
    found = {
        (plugin.name, each.name): (plugin, each) for plugin in plugins for each in _declared(reader, plugin)
    }
    uses = Counter([*taken, *NAMES, *(name for _, name in found)])
    for plugin, server in found.values():
        yield plugin, server, server.name if uses[server.name] == 1 else qualified(plugin.name, server.name)


def _declared(reader: Reader, plugin: Plugin) -> Iterator[Declared]:
    for part in plugin.servers:
        for name, entry in part.table.items():
            if isinstance(entry, dict) and name.strip():
                alias = re.sub(r"[^A-Za-z0-9_-]", "_", f"plugin_{plugin.name}_{name.strip()}")
                yield Declared(name.strip(), entry, part.path, None, {}, plugin.variables, alias)
            elif not name.startswith(("//", "_", "$")):
                reader.report(
                    part.path, f"Skipped '{name}'. A server is a name and an object with a command or url."
                )

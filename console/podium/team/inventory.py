"""All that is installed, as entries for search."""

from collections.abc import Sequence

from podium.core.events import Grant
from podium.core.steps import ORCHESTRATOR
from podium.memory.entries import Entry
from podium.team.registry import Registry
from podium.tools.access import granted
from podium.tools.mcp.hub import Hub
from podium.tools.mcp.types import ToolInfo
from podium.workspace.workspace import Workspace


class Inventory:
    """A snapshot; `versions` tells when another is due."""

    def __init__(self, versions: tuple[int, int], workspace: Workspace, hub: Hub, registry: Registry) -> None:
        self.versions = versions
        self._tools = dict(hub.tools)
        self._usable: dict[tuple[Grant, ...], frozenset[str]] = {}
        entries = [_tool_entry(tool) for tool in self._tools.values()]
        for member in registry.members():
            if member.name != ORCHESTRATOR:
                links = [f"skill:{name}" for name in member.skills]
                links += [f"tool:{name}" for name in member.tools or () if name in self._tools]
                text = " ".join((member.description, *member.capabilities))
                entries.append(Entry("agent", member.name, text, tuple(links)))
        self.about = {f"agent:{member.name}": member.description for member in registry.members()}
        """What a prompt says of each entry, where that is not the text that is searched."""
        skills = (skill for skill in workspace.skills.values() if not skill.disable_model_invocation)
        entries += [Entry("skill", skill.name, skill.description) for skill in skills]
        entries += [
            Entry("prompt", p.name, p.description, (f"server:{p.server}",)) for p in hub.prompts.values()
        ]
        entries += [Entry("flow", name, flow.description) for name, flow in workspace.flows.items()]
        self.entries: Sequence[Entry] = entries
        self.about = {entry.key: self.about.get(entry.key, entry.text) for entry in entries}

    def usable(self, grants: tuple[Grant, ...]) -> frozenset[str]:
        """The names of the tools that these grants admit."""
        if grants not in self._usable:
            self._usable[grants] = frozenset(
                name for name, tool in self._tools.items() if granted(grants, tool)
            )
        return self._usable[grants]


def _tool_entry(tool: ToolInfo) -> Entry:
    return Entry("tool", tool.name, tool.description, (f"server:{tool.server}",))

"""The installed tools, agents, skills, prompts and flows, as search entries."""

from collections.abc import Sequence
from functools import cached_property

from podium.core.events import Grant
from podium.core.steps import ORCHESTRATOR
from podium.search.tokenizer import terms
from podium.search.types import Entry
from podium.team.registry import Registry
from podium.tools.grants import granted
from podium.tools.mcp.manager import McpManager
from podium.tools.mcp.types import ToolInfo
from podium.workspace.workspace import Workspace

_TASK_CHARS = 600


class Inventory:
    """A snapshot of them. It is stale once the servers' or the registry's version differs from `versions`."""

    def __init__(
        self, versions: tuple[int, int], workspace: Workspace, mcp: McpManager, registry: Registry
    ) -> None:
        self.versions = versions
        self._tools = dict(mcp.tools)
        self._usable: dict[tuple[Grant, ...], frozenset[str]] = {}
        entries = [_tool_entry(tool) for tool in self._tools.values()]
        for member in registry.members():
            if member.name != ORCHESTRATOR and member.health != "draining":
                links = [f"skill:{name}" for name in member.skills]
                links += [f"tool:{name}" for name in member.tools or () if name in self._tools]
                text = " ".join((member.description, *member.capabilities))
                entries.append(Entry("agent", member.name, text, tuple(links)))
        self.agents = [entry for entry in entries if entry.kind == "agent"]
        self.about = {f"agent:{member.name}": member.description for member in registry.members()}
        """What a prompt says of each entry, where that is not the text that is searched."""
        skills = (skill for skill in workspace.skills.values() if not skill.disable_model_invocation)
        entries += [Entry("skill", skill.name, skill.description) for skill in skills]
        entries += [
            Entry("prompt", p.name, p.description, (f"server:{p.server}",)) for p in mcp.prompts.values()
        ]
        entries += [Entry("flow", name, flow.description) for name, flow in workspace.flows.items()]
        self.entries: Sequence[Entry] = entries
        self.about = {entry.key: self.about.get(entry.key, entry.text) for entry in entries}

    def colleagues(self, name: str, task: str, limit: int) -> list[str]:
        """The keys of other agents, those that share rare words with the task first."""
        scores: dict[str, float] = {}
        if len(self.agents) > limit + 1:
            for term in dict.fromkeys(terms(task[:_TASK_CHARS])):
                keys = self._agents_by_term.get(term, ())
                for key in keys[:limit]:
                    scores[key] = scores.get(key, 0) + 1 / len(keys)
        ranked = [
            *sorted(scores, key=lambda key: -scores[key]),
            *(each.key for each in self.agents[: limit + 1]),
        ]
        return [key for key in dict.fromkeys(ranked) if key != f"agent:{name}"][:limit]

    @cached_property
    def _agents_by_term(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for entry in self.agents:
            for term in set(terms(f"{entry.name} {entry.text}")):
                index.setdefault(term, []).append(entry.key)
        return index

    def usable(self, grants: tuple[Grant, ...]) -> frozenset[str]:
        """The names of the tools that these grants admit."""
        if grants not in self._usable:
            self._usable[grants] = frozenset(
                name for name, tool in self._tools.items() if granted(grants, tool)
            )
        return self._usable[grants]


def _tool_entry(tool: ToolInfo) -> Entry:
    return Entry("tool", tool.name, tool.description, (f"server:{tool.server}",))

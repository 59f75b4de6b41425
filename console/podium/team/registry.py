"""The agents that can be given work, and the choice among them."""

from collections import Counter
from dataclasses import dataclass

from podium.core.state import State
from podium.core.steps import ORCHESTRATOR
from podium.core.text import suggest
from podium.workspace.workspace import Workspace


@dataclass(slots=True)
class Member:
    name: str
    description: str
    capabilities: tuple[str, ...] = ()
    model: str | None = None
    tools: tuple[str, ...] | None = None
    skills: tuple[str, ...] = ()
    source: str = ""
    remote: bool = False
    health: str = "healthy"
    load: int = 0
    queue: int = 0
    failure_rate: float | None = None
    latency: float | None = None
    """Seconds."""


class Registry:
    def __init__(self, workspace: Workspace) -> None:
        self.version = 0
        """Rises whenever the members, or what they say of themselves, change."""
        self.update(workspace)

    def update(self, workspace: Workspace) -> None:
        self._members = {
            name: Member(
                name, spec.description, spec.capabilities, spec.model, spec.tools, spec.skills, spec.source
            )
            for name, spec in workspace.agents.items()
        }
        self._capable: dict[str, list[Member]] = {}
        for member in self._members.values():
            for word in (member.name, *member.capabilities):
                self._capable.setdefault(word.casefold(), []).append(member)
        self.version += 1

    def members(self) -> list[Member]:
        return list(self._members.values())

    def candidates(self, wanted: str) -> list[Member]:
        """The agent of that name, or else those with that capability."""
        return (
            [self._members[wanted]] if wanted in self._members else self._capable.get(wanted.casefold(), [])
        )

    def pick(self, wanted: str, state: State) -> Member | None:
        """The least loaded candidate. Among equals the user's own agents, which come later, win."""
        load = Counter(state.tasks[name].agent for name in state.working)
        return min(reversed(self.candidates(wanted)), key=lambda member: load[member.name], default=None)

    def unknown(self, wanted: str) -> str:
        """Says that no agent fits `wanted`, and what would."""
        names = [name for name in self._members if name != ORCHESTRATOR]
        listed = ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
        return f"No agent has the name or capability '{wanted}'.{suggest(wanted, self._capable)} The agents: {listed}."

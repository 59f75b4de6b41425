"""The registry of agents: their health and load, and the choice of one for a task."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from weakref import WeakSet

from podium.core.names import meanings, plain_names
from podium.core.state import State, Task
from podium.core.steps import ORCHESTRATOR
from podium.core.text import suggest
from podium.journal.run_log import RunLog
from podium.team.health import Monitor, Replica
from podium.team.leases import Leases
from podium.workspace.specs import RemoteSpec
from podium.workspace.workspace import Workspace

_RECENT = 50
"""Failure rate and latency are over this many of an agent's latest attempts."""
_TELL_SECONDS = 0.1
_INTRODUCTION_SECONDS = 5.0
_UNFIT = {"down": 1, "draining": 2}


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
    """Or, for a remote agent: down, draining or unknown."""
    load: int = 0
    queue: int = 0
    failure_rate: float | None = None
    latency: float | None = None
    """Seconds."""
    kind: str = "local"
    """Or outside, remote, or joined: a remote agent that registered itself."""

    @property
    def outside(self) -> bool:
        return self.kind == "outside"


class Registry:
    def __init__(self, workspace: Workspace, tell: Callable[[], None] = lambda: None) -> None:
        self.version = 0
        """Increases whenever the agents, their descriptions or their capabilities change."""
        self.monitor = Monitor(workspace, self._remotes_changed)
        self._tell = tell
        self._telling: asyncio.TimerHandle | None = None
        self._stale = False
        self._routed: list[object] = []
        self._load: Counter[str] = Counter()
        self._attempts: dict[str, deque[tuple[bool, float]]] = {}
        self._runs: WeakSet[RunLog] = WeakSet()
        self.leases = Leases(workspace.paths)
        self.update(workspace)

    def update(self, workspace: Workspace) -> None:
        self._workspace, self._joined = workspace, self._live_leases()
        remotes = self._joined | workspace.remotes
        self.remotes = {name: spec for name, spec in remotes.items() if name not in workspace.agents}
        self.monitor.update(workspace, self.remotes.values())
        self._rebuild()
        # Skills and flows are catalogued by this version too.
        self.version += 1

    def _live_leases(self) -> dict[str, RemoteSpec]:
        return {name: lease.spec(name) for name, lease in self.leases.read().items() if lease.live}

    def follow_leases(self) -> None:
        """Take in the agents that have joined, and drop those whose leases have ended."""
        if self._live_leases() != self._joined:
            self.update(self._workspace)
            self._changed()

    def _rebuild(self) -> None:
        self._stale = False
        names = {name.casefold() for name in (*self._workspace.agents, *self.remotes, *self.leases.read())}
        self._members = {
            name: _remote(spec, self.monitor.replicas[name], names) for name, spec in self.remotes.items()
        }
        self._members |= {
            name: Member(
                name,
                spec.description,
                spec.capabilities,
                spec.model,
                spec.tools,
                spec.skills,
                spec.source,
                kind="outside" if spec.acp else "local",
            )
            for name, spec in self._workspace.agents.items()
        }
        self._capable: dict[str, list[Member]] = {}
        for member in self._members.values():
            for word in dict.fromkeys(word.casefold() for word in (member.name, *member.capabilities)):
                self._capable.setdefault(word, []).append(member)
        titles = {spec.title: name for name, spec in self._workspace.agents.items() if not spec.plugin}
        self._full_names = {
            title: name for title, name in titles.items() if title.casefold() not in self._capable
        }
        self._full_names |= plain_names(self._members)
        routed: list[object] = [(m.description, m.capabilities) for m in self._members.values()]
        self.version += routed != self._routed
        self._routed = routed

    def _remotes_changed(self) -> None:
        self._stale = True
        self._changed()

    def _changed(self) -> None:
        """Schedule one notification for a burst of changes."""
        if self._telling is None:
            self._telling = asyncio.get_running_loop().call_later(_TELL_SECONDS, self._announce)

    def _announce(self) -> None:
        self._telling = None
        self._current()
        self._tell()

    def _current(self) -> dict[str, Member]:
        if self._stale:
            self._rebuild()
        return self._members

    def members(self) -> list[Member]:
        """All agents, local ones first. Load and queue cover only this process's runs."""
        live = [log.state for log in self._runs if log.state.working]
        queue = Counter(state.tasks[name].agent for state in live for name in state.unstarted)
        members = self._current()
        for wanted in [name for name in queue if name and name not in members]:
            if capable := self.candidates(wanted):
                queue[capable[-1].name] += queue[wanted]
        for name, member in members.items():
            member.load, member.queue = self._load[name], queue[name]
            if attempts := self._attempts.get(name):
                member.failure_rate = sum(not ok for ok, _ in attempts) / len(attempts)
                member.latency = sum(seconds for _, seconds in attempts) / len(attempts)
        return sorted(members.values(), key=lambda member: member.remote)

    def candidates(self, wanted: str) -> list[Member]:
        """The agent of that name, or else those with that capability."""
        members = self._current()
        wanted = self._full_names.get(wanted, wanted)
        return [members[wanted]] if wanted in members else self._capable.get(wanted.casefold(), [])

    def pick(self, wanted: str, state: State, without: Collection[str] = ()) -> Member | None:
        """The least loaded candidate that is up. Ties go to local agents, the user's own first."""
        load = Counter(state.tasks[name].agent for name in state.working)
        return min(
            (member for member in reversed(self.candidates(wanted)) if member.name not in without),
            key=lambda member: (
                _UNFIT.get(member.health, 0),
                max(load[member.name], self._load[member.name]),
            ),
            default=None,
        )

    def assign(self, task: Task, state: State) -> Member | None:
        """The agent for the task's next segment: the same as before, unless that could not be reached."""
        passed = task.facts.get("passed", ())
        other = self.pick(task.spec.agent or "", state, passed) if task.agent in passed else None
        return other or (self.pick(task.agent, state) if task.agent else None)

    def replicas(self, name: str, home: str = "") -> list[Replica]:
        """The agent's replicas in the order to try: those that are up, `home` first, then by load."""
        group = self.monitor.replicas.get(name, [])
        return sorted(group, key=lambda each: (each.health == "down", each.shown != home, each.load))

    def former(self, name: str, url: str) -> RemoteSpec | None:
        """How to reach a joined agent at a URL that it has left: only at an address that was checked."""
        if name in self._workspace.remotes or not (lease := self.leases.read().get(name)):
            return None
        return replace(lease.spec(name), token=lease.token if lease.url == url else "")

    @contextmanager
    def working(self, name: str, log: RunLog) -> Iterator[None]:
        self._runs.add(log)
        self._load[name] += 1
        self._changed()
        try:
            yield
        finally:
            self._load[name] -= 1
            self._changed()

    def attempted(self, name: str, ok: bool, seconds: float) -> None:
        self._attempts.setdefault(name, deque(maxlen=_RECENT)).append((ok, seconds))

    async def introduce(self) -> None:
        """Briefly wait for remote agents' cards that were never fetched, to learn their capabilities."""
        unchecked = (replica for replica in self.monitor.all() if not replica.seen.time)
        await self.monitor.check(unchecked, _INTRODUCTION_SECONDS)

    async def search(self, wanted: str) -> list[Member]:
        """Like `candidates`, but fetches any missing cards before it finds none."""
        if not self.candidates(wanted):
            cardless = (replica for replica in self.monitor.all() if not replica.seen.card)
            await self.monitor.check(cardless, _INTRODUCTION_SECONDS)
        return self.candidates(wanted)

    def unknown(self, wanted: str) -> str:
        """The error message for a name or capability that no agent has."""
        if wanted in self.leases.read() and wanted not in self._current():
            return f"The agent '{wanted}' had joined this team, but has left or gone silent."
        if len(meant := meanings(wanted, self._current())) > 1:
            return f"Several plugins have an agent '{wanted}'. Name one: {', '.join(meant)}."
        names = [name for name in self._current() if name != ORCHESTRATOR]
        listed = ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
        hint = suggest(wanted, self._capable)
        return f"No agent has the name or capability '{wanted}'.{hint} The agents: {listed}."

    async def close(self) -> None:
        await self.monitor.close()
        if self._telling:
            self._telling.cancel()


def _remote(spec: RemoteSpec, replicas: list[Replica], names: Collection[str]) -> Member:
    card = next((replica.seen.card for replica in replicas if replica.seen.card), None)
    states = {replica.health for replica in replicas}
    health = next(state for state in ("healthy", "unknown", "down") if state in states)
    # A joined agent that listed another's name as a capability would get its work while that one is away.
    offered = [
        word
        for word in (card.capabilities if card else ())
        if not (spec.address and word.casefold() in names)
    ]
    return Member(
        spec.name,
        (card and card.description) or "A remote agent that has not described itself.",
        tuple(dict.fromkeys((*spec.capabilities, *offered))),
        source=", ".join(replica.shown for replica in replicas),
        remote=True,
        health="draining" if spec.draining else health,
        kind="joined" if spec.address else "remote",
    )

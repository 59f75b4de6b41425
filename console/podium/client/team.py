"""Who is on a session's team."""

from podium.client.session import Session
from podium.core.errors import UsageError
from podium.team.registry import Member

__all__ = ["Member", "can_address", "check_remotes", "members", "require_member", "workers"]


def members(session: Session) -> list[Member]:
    """The agents that can be given work, with their health and load."""
    return session.runtime.registry.members()


def workers(session: Session) -> list[Member]:
    """A cluster's workers, described as members. There are none on the local driver."""
    return list(session.driver.workers)


def can_address(session: Session, name: str) -> bool:
    """Whether `name` is an agent's name or capability."""
    return bool(session.runtime.registry.candidates(name))


def require_member(session: Session, name: str) -> None:
    """Raise `UsageError` unless an agent has exactly this name."""
    if all(member.name != name for member in members(session)):
        raise UsageError(session.runtime.registry.unknown(name))


async def check_remotes(session: Session, *, every: bool) -> list[str]:
    """Contact `every` remote agent, or only those not seen yet. Returns a warning for each problem."""
    registry = session.runtime.registry
    await (registry.monitor.check(registry.monitor.all()) if every else registry.introduce())
    return [str(replica.seen.error) for replica in registry.monitor.all() if replica.health == "down"] + [
        f"the remote agent '{name}' has a local agent's name. Rename it."
        for name in session.workspace.remotes.keys() - registry.remotes.keys()
    ]

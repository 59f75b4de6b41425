"""Admitting the agents that ask to join the team, and keeping their leases."""

import asyncio
import re
import time
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, TypeVar

from podium.client.session import Session
from podium.core.errors import UsageError
from podium.core.text import one_line
from podium.team import agent_cards, join_address
from podium.team.leases import Lease, Leases
from podium.workspace.workspace import Workspace

T = TypeVar("T")

LEASE_SECONDS, MAX_LEASE_SECONDS = 30, 600
MAX_AGENTS = 100
"""For each token."""
_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,58}")
_TOKEN = re.compile(r"[!-~]{0,4096}")
_ADDRESSES_TRIED = 3


class NameTaken(UsageError):
    pass


def _plain(name: str) -> str:
    """A name as it ends up in `a2a__NAME`, where two names that differ only in case or dots are one."""
    return re.sub(r"[^\w-]+", "_", re.sub(r"\s+", "-", name.strip().casefold()))


class Roster:
    """`owner` is always the name of the token that a request came with."""

    def __init__(self, session: Session, allowed: Collection[str]) -> None:
        if not session.driver.runs_here:
            raise UsageError(
                "Agents cannot join a team on a cluster, whose workers would not see them. "
                "Unset PODIUM_JOIN_TOKEN, and add each with `podium agents add URL` where the workers run."
            )
        self._session, self._allowed = session, allowed
        self._leases = session.runtime.registry.leases

    async def _edit(self, change: Callable[[dict[str, Lease]], T]) -> T:
        def edit() -> T:
            with self._leases.editing() as table:
                return change(table)

        result = await asyncio.to_thread(edit)
        await self._session.refresh()
        return result

    async def admit(self, owner: str, request: dict[str, Any], sender: str | None) -> tuple[str, Lease]:
        """Join or renew. `request` is a card, or just `url`; either may add `name`, `token` and `lease`."""
        name, token, seconds = request.get("name"), request.get("token") or "", request.get("lease")
        seconds = LEASE_SECONDS if seconds is None else seconds
        if type(seconds) not in (int, float) or not 1 <= seconds <= MAX_LEASE_SECONDS:
            raise UsageError(f"`lease` must be a number of seconds from 1 to {MAX_LEASE_SECONDS}.")
        if not isinstance(token, str) or not _TOKEN.fullmatch(token):
            raise UsageError("`token` must be at most 4096 ASCII characters, with no spaces.")
        interfaces = agent_cards.Card(request, "").interfaces()
        if not (url := next((url for binding, url, *_ in interfaces if binding in agent_cards.BINDINGS), "")):
            raise UsageError(
                'Send {"url": "http://HOST:PORT"}, or a card with a JSON-RPC or HTTP+JSON interface.'
            )
        url, addresses = await join_address.check(url, sender, self._allowed)
        lease, seen = await self._reach(Lease(owner, url, "", token, seconds, 0), addresses)
        assert seen.card is not None
        name = await self._free_name(seen.card.name if name is None else name)
        held = self._leases.read().get(name)
        if held and held.owner == owner and held.live and held.url != url and (await self._fetch(held)).card:
            raise NameTaken(f"Another agent that is still up has joined as '{name}'. Choose another name.")

        def enter(table: dict[str, Lease]) -> Lease | None:
            old = table.get(name)
            if old and old.owner != owner:
                raise NameTaken(
                    f"'{name}' belongs to an agent that joined with another token. Choose another name, or "
                    f"have the team's operator run `podium agents remove {name}`."
                )
            # A third agent may have taken it while the holder was being asked.
            if old and old.live and old.url not in (url, held and held.url):
                raise NameTaken(f"Another agent has just joined as '{name}'. Choose another name.")
            _make_room(table, owner, name)
            agent_cards.save_cached(self._session.workspace.paths, url, seen)
            table[name] = replace(lease, renewed=time.time(), draining=bool(old and old.draining))
            return old

        old = await self._edit(enter)
        if not old or not old.live or old.url != url:
            self._session.tell(f"{name} joined from {url}, with the token '{owner}'.")
        return name, lease

    async def _fetch(self, lease: Lease) -> agent_cards.CardCheck:
        return await agent_cards.fetch(lease.url, lease.spec(""), {}, None)

    async def _reach(self, lease: Lease, addresses: list[str]) -> tuple[Lease, agent_cards.CardCheck]:
        """Read the card from the agent itself, which also shows that the team can call it."""
        for address in addresses[:_ADDRESSES_TRIED]:
            lease = replace(lease, address=address)
            if (seen := await self._fetch(lease)).card:
                break
        if seen.card is None:
            raise UsageError(f"The team cannot reach the agent. {seen.error}")
        if not seen.card.usable:
            raise UsageError(
                "The agent's card offers neither JSON-RPC nor HTTP+JSON, so the team cannot call it."
            )
        if seen.card.lacks_credentials(lease.spec("")):
            raise UsageError(
                "The agent's card asks for credentials. Send `token`, for the team to call it with."
            )
        return lease, seen

    async def _free_name(self, wanted: object) -> str:
        name = _plain(wanted[:200]) if isinstance(wanted, str) else ""
        if not _NAME.fullmatch(name):
            shown = one_line(str(wanted), 80)
            raise UsageError(
                f"'{shown}' cannot name an agent. Give a name of up to 59 ASCII letters, digits, - and _."
            )
        await self._session.refresh(force=True)
        # A name wins over a capability, so taking one would take the steps that ask for it.
        own = (member for member in self._session.runtime.registry.members() if member.kind != "joined")
        if any(name == _plain(word) for member in own for word in (member.name, *member.capabilities)):
            raise NameTaken(
                f"'{name}' is a name or capability of one of the team's own agents. Choose another name."
            )
        return name

    async def dismiss(self, owner: str, name: str) -> bool:
        """End a lease at its agent's wish. False if this token has none of that name."""

        def end(table: dict[str, Lease]) -> bool:
            if own := name in table and table[name].owner == owner:
                table[name] = replace(table[name], ended=True)
            return own

        if left := await self._edit(end):
            self._session.tell(f"{name} left.")
        return left

    async def restore(self, owners: Collection[str]) -> None:
        """At the start, renew the leases that ran out only because no server was there to renew them."""

        def renew(table: dict[str, Lease]) -> None:
            for name, lease in table.items():
                if not lease.ended:
                    table[name] = replace(lease, renewed=time.time(), ended=lease.owner not in owners)

        await self._edit(renew)

    async def watch(self) -> None:
        """End the leases of agents that have gone silent. It runs until it is cancelled."""

        def lapsed(table: dict[str, Lease]) -> dict[str, Lease]:
            return {
                name: replace(each, ended=True)
                for name, each in table.items()
                if not (each.live or each.ended)
            }

        def end(table: dict[str, Lease]) -> dict[str, Lease]:
            table |= (found := lapsed(table))
            return found

        while True:
            await asyncio.sleep(1)
            for name, lease in (await self._edit(end) if lapsed(self._leases.read()) else {}).items():
                self._session.tell(f"{name} dropped out after {lease.seconds:g} s of silence.")


def _make_room(table: dict[str, Lease], owner: str, name: str) -> None:
    """Forget the token's oldest ended lease if it has too many."""
    others = {key: each for key, each in table.items() if each.owner == owner and key != name}
    if len(others) >= MAX_AGENTS:
        oldest = min(others, key=lambda key: (others[key].live, others[key].renewed))
        if others[oldest].live:
            raise UsageError(
                f"{MAX_AGENTS} agents have joined with this token, which is the limit. Use another."
            )
        del table[oldest]


def _joined(workspace: Workspace, name: str) -> bool:
    return name not in workspace.remotes and name in Leases(workspace.paths).read()


def forget(workspace: Workspace, name: str) -> bool:
    """Drop a joined agent and free its name. False if no joined agent has that name."""
    if not _joined(workspace, name):
        return False
    with Leases(workspace.paths).editing() as table:
        return table.pop(name, None) is not None


def set_draining(workspace: Workspace, name: str, draining: bool) -> bool:
    """False if no joined agent has that name."""
    if not _joined(workspace, name):
        return False
    with Leases(workspace.paths).editing() as table:
        if name in table:
            table[name] = replace(table[name], draining=draining)
        return name in table

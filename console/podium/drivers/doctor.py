"""Trying each part of an installation."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from podium.core import rules
from podium.core.errors import PodiumError
from podium.core.messages import Message
from podium.core.text import counted, suggest
from podium.journal.connect import Cluster, load_extra, open_journal
from podium.models import discovery
from podium.models.port import ModelRequest
from podium.team.a2a.cards import NO_CREDENTIALS
from podium.team.a2a.health import Replica
from podium.team.assignment import NO_MODEL
from podium.team.flows import load_flow
from podium.team.services import Services, model_config
from podium.workspace.toolnames import BUNDLED_TOOLS
from podium_servers import sandbox

_SECONDS = 30.0


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "fault"]
    detail: str


async def examine(services: Services) -> list[Finding]:
    workspace = services.workspace
    models = dict.fromkeys(
        [workspace.model, *(agent.model for agent in workspace.agents.values() if agent.model)]
    )
    if cluster := Cluster.find(workspace.root, workspace.env):
        # Workers have the models, so a front end needs none.
        models.pop(None, None)
    tried = await asyncio.gather(
        *(_model(services, name) for name in models),
        *(_server(services, status.name) for status in services.hub.statuses()),
        *(_replica(services, replica) for replica in services.registry.monitor.all()),
        _sandbox(services),
        _memory(services),
        _journal(services),
        *([_cluster(services, cluster)] if cluster else []),
    )
    counts = f"{len(workspace.agents)} agents, {len(workspace.skills)} skills, {len(workspace.flows)} flows."
    return [
        *tried,
        *_idle_rules(services),
        *[finding for name in workspace.flows if (finding := await _flow(services, name))],
        *(
            Finding("trust", "warning", f"Left out until `podium trust`: {line}")
            for line in workspace.withheld
        ),
        *(
            Finding(f"agent {name}", "warning", "A local agent has this name, so the remote one is not used.")
            for name in workspace.remotes.keys() - services.registry.remotes.keys()
        ),
        *(Finding("file", "warning", str(problem)) for problem in workspace.problems),
        Finding("workspace", "ok", counts),
    ]


def _idle_rules(services: Services) -> Iterator[Finding]:
    """A mistyped restriction guards nothing, which shows only once the servers have listed their tools."""
    known = {name for tool in services.hub.tools.values() for name in (tool.name, tool.full_name)}
    known |= set(BUNDLED_TOOLS)
    unlisted = ("a2a__", *(f"{each.name}__" for each in services.hub.statuses() if not each.tools))
    permissions = services.workspace.settings.permissions
    for text in dict.fromkeys((*permissions.deny, *permissions.ask)):
        tool = rules.parse(text).tool
        if "__" in tool and not tool.startswith(unlisted) and not any(rules.matches(tool, n) for n in known):
            yield Finding("rule", "warning", f"'{text}' matches no tool here.{suggest(tool, known)}")


async def _model(services: Services, name: str | None) -> Finding:
    if name is None:
        return Finding("model", "fault", NO_MODEL)
    label = f"model {name}"
    if problem := await asyncio.to_thread(discovery.check, name, model_config(services.workspace)):
        return Finding(label, "fault", problem)
    if services.models.resolve(name).partition("/")[0] == "local":
        return Finding(
            label, "ok", "The engine is installed. Not started here, as a first start downloads the model."
        )
    request = ModelRequest(name, "", [Message(role="user", content="Say ok.")], max_tokens=16)
    try:
        await asyncio.wait_for(services.models.complete(request), _SECONDS)
    except TimeoutError:
        return Finding(label, "fault", f"No answer in {_SECONDS:g} s. Check its endpoint and your network.")
    except PodiumError as error:
        return Finding(label, "fault", str(error))
    return Finding(label, "ok", "It answered a one-line request.")


async def _server(services: Services, name: str) -> Finding:
    status = await services.hub.check(name, _SECONDS)
    if status.state == "ready":
        return Finding(f"server {name}", "ok", f"{counted(len(status.tools), 'tool')}.")
    # A server that crashes is started twice, so its log repeats: keep the last of each line.
    lines = [*dict.fromkeys(reversed(status.log))][:5][::-1]
    tail = "".join(f"\n          {line}" for line in lines if line not in status.detail)
    return Finding(
        f"server {name}",
        "warning" if status.state == "disabled" else "fault",
        f"{status.state}. {status.detail}{tail}",
    )


async def _replica(services: Services, replica: Replica) -> Finding:
    assert replica.spec is not None
    await services.registry.monitor.check([replica])
    label, card = f"agent {replica.spec.name}", replica.seen.card
    if replica.seen.error or card is None:
        return Finding(label, "fault", replica.seen.error)
    if not card.usable:
        return Finding(label, "fault", f"{replica.shown} offers neither JSON-RPC nor HTTP+JSON.")
    if card.lacks_credentials(replica.spec):
        return Finding(label, "warning", NO_CREDENTIALS)
    return Finding(label, "ok", f"{replica.shown} serves the card of '{card.name}'. No task was sent.")


async def _sandbox(services: Services) -> Finding:
    config = services.toolbox.config
    working = config.sandbox and await asyncio.to_thread(sandbox.available)
    return Finding("sandbox", "ok" if working else "warning", sandbox.describe(config))


async def _memory(services: Services) -> Finding:
    try:
        working, line = await services.memory.status()
    except PodiumError as error:
        return Finding("memory", "fault", str(error))
    return Finding("memory", "ok" if working else "warning", line)


async def _journal(services: Services) -> Finding:
    workspace = services.workspace
    try:
        journal = await open_journal(workspace.paths, workspace.env)
        try:
            runs = await journal.runs(str(workspace.root))
            for info in runs[:20]:
                await journal.read(info.id)
        finally:
            await journal.close()
    except PodiumError as error:
        return Finding("journal", "fault", str(error))
    return Finding(
        "journal",
        "ok",
        f"{counted(len(runs), 'run')} of this workspace; the newest {len(runs[:20])} read back whole.",
    )


async def _cluster(services: Services, cluster: Cluster) -> Finding:
    try:
        module = await load_extra("podium.drivers.temporal.link", "asyncpg", "temporalio")
        link = await module.Link.open(cluster, services.workspace)
        try:
            count = len(await link.board.workers())
        finally:
            await link.journal.close()
    except PodiumError as error:
        return Finding("cluster", "fault", str(error))
    detail = f"Temporal answers; {counted(count, 'worker')} in the project '{cluster.project}'."
    return Finding("cluster", "ok" if count else "warning", detail)


async def _flow(services: Services, name: str) -> Finding | None:
    try:
        await load_flow(services, name)
    except PodiumError as error:
        return Finding(f"flow {name}", "fault", str(error))
    return None

"""The checks of `podium doctor`: each tries one part of the installation."""

import asyncio
from collections.abc import Iterator

from podium.agent.task_context import NO_MODEL
from podium.client.session import Session
from podium.client.setup_report import Finding, setup_findings
from podium.core import rules
from podium.core.errors import PodiumError
from podium.core.messages import Message
from podium.core.text import counted, suggest
from podium.journal.factory import Cluster, load_extra, open_journal
from podium.models import discovery
from podium.models.types import ModelRequest
from podium.runtime.flow_validation import load_flow
from podium.runtime.runtime import Runtime, model_config
from podium.team.agent_cards import NO_CREDENTIALS
from podium.team.health import Replica
from podium.workspace.library_imports import load_sdk
from podium.workspace.specs import AgentSpec
from podium.workspace.tool_aliases import BUNDLED_TOOLS
from podium_servers.preview import sandbox

_SECONDS = 30.0


async def examine(session: Session, *, verbose: bool = False) -> list[Finding]:
    """Run every check. The session needs no journal: opening one is among the checks."""
    runtime, workspace = session.runtime, session.workspace
    models = dict.fromkeys(
        [
            workspace.model,
            *(agent.model for agent in workspace.agents.values() if agent.model and not agent.acp),
        ]
    )
    if cluster := Cluster.find(workspace.root, workspace.env):
        # Workers have the models, so a front end needs none.
        models.pop(None, None)
    tried = await asyncio.gather(
        *(_model(runtime, name) for name in models),
        *(_server(runtime, status.name) for status in runtime.mcp.statuses()),
        *(_replica(runtime, replica) for replica in runtime.registry.monitor.all()),
        *(_outside(runtime, agent, bool(cluster)) for agent in workspace.agents.values() if agent.acp),
        _sandbox(runtime),
        _memory(runtime),
        _journal(runtime),
        *([_cluster(runtime, cluster)] if cluster else []),
    )
    return [
        *tried,
        *_unmatched_rules(runtime),
        *[finding for name in workspace.flows if (finding := await _flow(runtime, name))],
        *(
            Finding(f"agent {name}", "warning", "A local agent has this name, so the remote one is not used.")
            for name in workspace.remotes.keys() - runtime.registry.remotes.keys()
        ),
        *setup_findings(workspace, verbose=verbose),
    ]


def _unmatched_rules(runtime: Runtime) -> Iterator[Finding]:
    """Warn of each deny or ask rule that names no tool. Call it after the servers have listed theirs."""
    known = {name for tool in runtime.mcp.tools.values() for name in (tool.name, tool.full_name)}
    known |= set(BUNDLED_TOOLS)
    unlisted = ("a2a__", "acp__", *(f"{each.name}__" for each in runtime.mcp.statuses() if not each.tools))
    permissions = runtime.workspace.settings.permissions
    for text in dict.fromkeys((*permissions.deny, *permissions.ask)):
        tool = rules.parse(text).tool
        if "__" in tool and not tool.startswith(unlisted) and not any(rules.matches(tool, n) for n in known):
            yield Finding("rule", "warning", f"'{text}' matches no tool here.{suggest(tool, known)}")


async def _model(runtime: Runtime, name: str | None) -> Finding:
    if name is None:
        return Finding("model", "fault", NO_MODEL)
    label = f"model {name}"
    if problem := await asyncio.to_thread(discovery.check, name, model_config(runtime.workspace)):
        return Finding(label, "fault", problem)
    if runtime.models.resolve(name).partition("/")[0] == "local":
        return Finding(
            label, "ok", "The engine is installed. Not started here, as a first start downloads the model."
        )
    request = ModelRequest(name, "", [Message(role="user", content="Say ok.")], max_tokens=16)
    try:
        await asyncio.wait_for(runtime.models.complete(request), _SECONDS)
    except TimeoutError:
        return Finding(label, "fault", f"No answer in {_SECONDS:g} s. Check its endpoint and your network.")
    except PodiumError as error:
        return Finding(label, "fault", str(error))
    return Finding(label, "ok", "It answered a one-line request.")


async def _server(runtime: Runtime, name: str) -> Finding:
    status = await runtime.mcp.check(name, _SECONDS)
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


async def _replica(runtime: Runtime, replica: Replica) -> Finding:
    assert replica.spec is not None
    await runtime.registry.monitor.check([replica])
    label, card = f"agent {replica.spec.name}", replica.seen.card
    if replica.seen.error or card is None:
        return Finding(label, "fault", replica.seen.error)
    if not card.usable:
        return Finding(label, "fault", f"{replica.shown} offers neither JSON-RPC nor HTTP+JSON.")
    if card.lacks_credentials(replica.spec):
        return Finding(label, "warning", NO_CREDENTIALS)
    return Finding(label, "ok", f"{replica.shown} serves the card of '{card.name}'. No task was sent.")


async def _outside(runtime: Runtime, agent: AgentSpec, on_cluster: bool) -> Finding:
    assert agent.acp is not None
    label, probe = (
        f"agent {agent.name}",
        await asyncio.to_thread(load_sdk, "podium.executors.acp.probe:probe"),
    )
    try:
        about = await probe(runtime.environment, agent)
    except PodiumError as error:
        # On a cluster it is the workers that need the program.
        return Finding(label, "fault" if agent.acp.trusted and not on_cluster else "warning", str(error))
    return Finding(label, "ok", f"{about} started and opened a session. No task was sent.")


async def _sandbox(runtime: Runtime) -> Finding:
    config = runtime.environment.config
    working = config.sandbox and await asyncio.to_thread(sandbox.available)
    return Finding("sandbox", "ok" if working else "warning", sandbox.describe(config))


async def _memory(runtime: Runtime) -> Finding:
    try:
        working, line = await runtime.memory.status()
    except PodiumError as error:
        return Finding("memory", "fault", str(error))
    return Finding("memory", "ok" if working else "warning", line)


async def _journal(runtime: Runtime) -> Finding:
    workspace = runtime.workspace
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
    read = f"; the newest {len(runs[:20])} read back whole" if runs else ""
    return Finding("journal", "ok", f"{counted(len(runs), 'run')} of this workspace{read}.")


async def _cluster(runtime: Runtime, cluster: Cluster) -> Finding:
    try:
        module = await load_extra("podium.drivers.temporal.connections", "asyncpg", "temporalio")
        link = await module.Connections.open(cluster, runtime.workspace)
        try:
            count = len(await link.worker_table.workers())
        finally:
            await link.journal.close()
    except PodiumError as error:
        return Finding("cluster", "fault", str(error))
    detail = f"Temporal answers; {counted(count, 'worker')} in the project '{cluster.project}'."
    return Finding("cluster", "ok" if count else "warning", detail)


async def _flow(runtime: Runtime, name: str) -> Finding | None:
    try:
        await load_flow(runtime, name)
    except PodiumError as error:
        return Finding(f"flow {name}", "fault", str(error))
    return None

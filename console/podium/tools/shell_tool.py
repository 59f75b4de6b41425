"""What the gate must know about a call of the bundled shell, and tell that server."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from podium.core import access, rules
from podium.core import events as ev
from podium.core.schedule.values import data_of, output_of
from podium.core.state import Call
from podium.core.templates import as_text
from podium.journal.segment import Segment
from podium.tools.base import Inspection, Refusal
from podium.tools.environment import ToolEnvironment


def inspect_command(segment: Segment, environment: ToolEnvironment, call: Call, found: Inspection) -> None:
    """Add the sandbox and the access that the command needs. Blocks on the file system."""
    from podium_servers.preview import Repository, sandbox

    config, background = environment.config, call.arguments.get("background")
    if background and segment.worker:
        raise Refusal(
            "Background jobs do not work on a cluster, where the next call may reach another worker. "
            "Start the process with & and use it within one command."
        )
    asked = set(call.arguments.get("access") or ())
    found.title = f"{call.agent} wants to {'start a background job' if background else 'run a command'}"
    found.view, found.body, found.note = "command", found.subject or "", sandbox.describe(config)
    if not sandbox.confines(config):
        found.open_already = rules.ACCESS_KINDS
    elif sandbox.has_network(config):
        found.open_already = ("network",)
    elif "network" in asked and sandbox.backend() == "srt":
        asked.add("host")
    found.access = ("host",) if "host" in asked else tuple(sorted(asked))
    found.confined = sandbox.confines(config) and "host" not in asked
    if segment.state.mode == "plan":
        if found.confined and not asked and not background:
            found.may_write, found.safety, found.note = False, "repeatable", "Sandboxed, and read-only."
    elif found.confined and "git" not in asked and access.writes_git(found.subject or ""):
        in_repository = Repository.around(config.root) or any(config.root.glob("*/.git"))
        found.implied = ("git",) if in_repository else ()


def _job_id(call: Call) -> str:
    return f"j{call.id.removeprefix('c')}"


async def prepare(segment: Segment, environment: ToolEnvironment, call: Call, found: Inspection) -> None:
    """Call it just before the command starts."""
    await environment.shells.enter(segment.log, environment.config)
    if call.arguments.get("background") and found.confined:
        # Made while the job ran, as by saving a flow, the folder would be taken for the job's and set aside.
        with suppress(OSError):
            (environment.root / ".podium").mkdir(exist_ok=True)


async def record_job(segment: Segment, environment: ToolEnvironment, call: Call) -> None:
    """Record the job that the call has started, and in time its end."""
    job = _job_id(call)
    try:
        await segment.append(ev.JobStarted(job=job, call=call.id, command_line=call.arguments["command"]))
    finally:
        environment.shells.watch(segment.state.id, job)


def check_input(segment: Segment) -> dict[str, Any]:
    """For a `check`, the answer that it checks, as the command's stdin."""
    state, task = segment.state, segment.task
    if task.role != "check" or not task.parent:
        return {}
    checked = state.tasks[task.parent]
    typed = checked.spec.result_schema is not None
    text = as_text(data_of(state, checked)) if typed else output_of(state, checked)
    return {"podium/stdin": text.removesuffix("\n") + "\n"}


def command_meta(
    environment: ToolEnvironment, call: Call, found: Inspection, grants: Sequence[ev.Grant]
) -> dict[str, Any]:
    # An ask rule on writing yields only to a command that was itself approved.
    decision = call.decision
    unasked = decision is None or decision.action == "allowed" or decision.rule == "mode(edit)"
    return {
        "podium/closed": environment.restricted((rules.READ,), grants),
        "podium/read-only": environment.restricted(rules.WRITES, grants, asking=unasked),
        "podium/access": list(found.granted),
        "podium/frozen": not found.may_write,
        "podium/job": _job_id(call),
    }

"""An MCP tool behind the gate."""

import asyncio
import logging
import sys
from collections.abc import Sequence
from typing import Any

from podium.core import events as ev
from podium.core.calls import SHELL, doubt
from podium.core.errors import PodiumError
from podium.core.messages import Attachment
from podium.core.state import Call
from podium.core.text import clip, suggest
from podium.core.tracing import traceparent
from podium.journal.segment import Segment
from podium.journal.waiting import uninterrupted, until
from podium.tools import inspection as inspector
from podium.tools import results
from podium.tools.environment import ToolEnvironment
from podium.tools.gate import READ, Inspection, Refusal
from podium.tools.grants import granted, withheld
from podium.tools.mcp.manager import McpManager
from podium.tools.mcp.types import Form, FormReply, NeedsInput, NotSent, OutcomeUnknown, ToolInfo, ToolOutput

_log = logging.getLogger(__name__)
DISCOVERY_SECONDS = 20.0
_QUIET_SECONDS = 1.0
_SNAPSHOTTING = "Taking a snapshot of the workspace, for undo."


def find_tool(hub: McpManager, name: str) -> ToolInfo | None:
    return hub.tools.get(name) or next((tool for tool in hub.tools.values() if tool.full_name == name), None)


class McpTool:
    def __init__(
        self, segment: Segment, hub: McpManager, toolbox: ToolEnvironment, grants: Sequence[ev.Grant]
    ) -> None:
        self._segment, self._hub, self._toolbox, self._grants = segment, hub, toolbox, grants
        self._is_step = segment.task.kind == "tool" and segment.task.role != "check"

    async def _info(self, call: Call) -> ToolInfo:
        hub = self._hub
        if call.tool in hub.tools:
            return hub.tools[call.tool]
        server = next((each for each in hub.statuses() if call.tool.startswith(f"{each.name}__")), None)
        if server and server.state != "disabled":
            server = await hub.check(server.name, DISCOVERY_SECONDS)
        if tool := find_tool(hub, call.tool):
            return tool
        if server and server.state != "ready":
            raise Refusal(f"The server '{server.name}' is {server.state}. {server.detail}")
        usable = (name for name, tool in hub.tools.items() if granted(self._grants, tool))
        raise Refusal(f"There is no tool '{call.tool}'.{suggest(call.tool, usable)}")

    async def inspect(self, call: Call) -> Inspection:
        tool = await self._info(call)
        self._permit(call, tool, None)
        await self._hub.warm()
        if problem := self._hub.validate(tool.name, call.arguments):
            raise Refusal(problem)
        found = await asyncio.to_thread(inspector.inspect, self._toolbox, tool, call)
        self._permit(call, tool, found.subject or "")
        if found.reveals and withheld(self._grants, READ, found.subject):
            raise Refusal(f"Denied: {call.agent} may not read {found.subject}.", rule="agent")
        if found.reveals and tool.name == inspector.SEARCH:
            found.closed = inspector.closed_to_search(self._toolbox, self._grants, found.subject or ".")
        if found.safety == "file":
            await self._preview(call, tool, found)
        return found

    async def _preview(self, call: Call, tool: ToolInfo, found: Inspection) -> None:
        toolbox, path = self._toolbox, found.subject or ""
        writing = toolbox.policy.judge(tool.name, path, default="ask", secret=found.secret)
        reading = toolbox.policy.judge(READ, path, default="allow")
        if writing.action == "deny" or (found.reveals and reading.action == "deny"):
            return
        await self._check_unchanged(call, found)
        await asyncio.to_thread(inspector.keep_keys, toolbox, call, path, tuple(self._segment.log.secrets))
        readable = reading.action == "allow" and not withheld(self._grants, READ, path)
        await asyncio.to_thread(inspector.add_diff, toolbox, tool, call, found, readable=readable)

    def _permit(self, call: Call, tool: ToolInfo, subject: str | None) -> None:
        if not granted(self._grants, tool, subject):
            whose = (
                "its list of tools"
                if len(self._grants) == 1
                else "the tools that it and its delegator both have"
            )
            raise Refusal(
                f"Denied: {call.agent} may not make this {tool.name} call; it is outside {whose}.",
                rule="agent",
            )

    async def _check_unchanged(self, call: Call, found: Inspection) -> None:
        seen = call.change
        if seen and seen.path != found.subject and not (call.decision and call.decision.action == "edited"):
            raise Refusal(f"{seen.path} now leads to {found.subject}, so nothing was written. Look again.")
        if seen and seen.path == found.subject:
            now = await asyncio.to_thread(inspector.file_digest, self._toolbox, seen.path)
            if now != seen.before:
                raise Refusal(
                    f"{seen.path} changed after this edit was shown, so nothing was written. Read it again."
                )

    async def settle(self, call: Call) -> bool:
        change = call.change
        if change is None:
            return False
        now = await asyncio.to_thread(inspector.file_digest, self._toolbox, change.path)
        if now == change.after:
            await self._finish(call, ToolOutput(f"Wrote {change.path}."))
        elif now != change.before:
            await self._segment.append(
                doubt(call, f"Podium stopped while writing, and {change.path} has changed since.")
            )
        return now != change.before or now == change.after

    async def perform(self, call: Call, inspection: Inspection) -> None:
        tool = await self._info(call)
        try:
            await self._hub.connect(tool.name)
        except NotSent as error:
            raise Refusal(str(error)) from error
        change = inspection.change
        if change and call.change and call.change.path == change.path:
            change = change.model_copy(update={"before": call.change.before})
        snapshot = None if inspector.only_reads(tool) else await self._snapshot(change)
        diff = inspection.body if change and not call.request else ""
        started = ev.CallStarted(
            call=call.id, safety=inspection.safety, change=change, diff=diff, snapshot=snapshot
        )
        try:
            await self._segment.append(started)
        except asyncio.CancelledError:
            await self._segment.append(ev.CallWithdrawn(call=call.id))
            raise
        if change:
            await uninterrupted(self._send(call, tool, inspection))
        else:
            await self._send(call, tool, inspection)

    async def _send(self, call: Call, tool: ToolInfo, inspection: Inspection) -> None:
        segment = self._segment
        meta: dict[str, Any] = {"traceparent": traceparent(segment.state, call.id)}
        arguments = call.arguments
        if tool.bundled and self._is_step:
            # A model pages through a long result. A flow's later steps need all of it at once.
            meta |= {"podium/whole": True}
            arguments = {"limit": sys.maxsize, **arguments} if tool.name == READ else arguments
        if tool.bundled:
            meta |= {"podium/call": self._key(call), "podium/secrets": inspection.secret}
            meta |= {"podium/base": call.change.before} if call.change else {}
            meta |= {"podium/closed": list(inspection.closed)} if inspection.closed else {}
        asked, reply = call.request, call.reply
        resume = (
            (asked.continuation, _form_reply(reply))
            if asked and asked.continuation is not None and reply
            else None
        )
        try:
            output = await self._hub.call(
                tool.name,
                arguments,
                meta=meta,
                progress=self._show,
                elicit=lambda form: self._hold(call, tool, form),
                resume=resume,
            )
        except (NotSent, OutcomeUnknown) as error:
            if isinstance(error, NotSent) or inspection.safety == "repeatable":
                raise Refusal(str(error)) from error
            await segment.append(doubt(call, str(error)))
        except asyncio.CancelledError:
            await uninterrupted(self._stopped(call, tool, inspection))
            raise
        else:
            if isinstance(output, NeedsInput):
                await segment.append(_question(call, tool, output.form, continuation=output.continuation))
            else:
                await uninterrupted(
                    self._finish(call, output, inspection.subject if tool.server == "files" else None)
                )
        finally:
            segment.log.previews.pop(segment.task_id, None)

    def _key(self, call: Call) -> str:
        return f"{self._segment.state.id}/{call.id}/{call.start.seq if call.start else 0}"

    async def _hold(self, call: Call, tool: ToolInfo, form: Form) -> FormReply:
        await self._segment.append(_question(call, tool, form, held=True))
        await until(self._segment.log, lambda: call.id not in self._segment.state.requests)
        await self._segment.log.flush()
        return _form_reply(call.reply) if call.reply else FormReply("cancel")

    async def _stopped(self, call: Call, tool: ToolInfo, inspection: Inspection) -> None:
        """We cancelled the call. Only of our own shell do we know how far it got."""
        output = None
        if tool.bundled and tool.name == SHELL:
            from podium_servers.shell.server import killed_output

            output = await killed_output(self._key(call))
        segment = self._segment
        if inspection.safety == "repeatable" or not segment.live:
            return
        if output is None:
            await segment.append(doubt(call, "The call was stopped after it began."))
        elif self._is_step and not segment.expired:
            await segment.append(doubt(call, "The command was killed before it ended.", clip(output, 2000)))
        else:
            text = (
                f"Podium killed the command before it ended, so it may be partly done. Its output:\n{output}"
            )
            await self._finish(call, ToolOutput(text), status="cancelled")

    async def _finish(self, call: Call, output: ToolOutput, path: str | None = None, **update: Any) -> None:
        before = call.start.snapshot if call.start else None
        after = await self._snapshot(call.change) if before else None
        changed = [call.change.path] if call.change and not output.is_error else []
        if before and after and not call.change:
            changed = (await asyncio.to_thread(self._toolbox.snapshots.changed, before, after))[:200]
        notes = await self._instructions(path) if path and not output.is_error else ()
        event = results.finished(
            self._segment.log, call.id, output, snapshot=after, changed=tuple(changed), attachments=notes
        )
        update |= results.for_flow(output) if self._is_step else {}
        await self._segment.append(event.model_copy(update=update))

    async def _snapshot(self, change: ev.FileChange | None) -> str | None:
        """Work goes on without one; `undo` then says that it cannot cover the call."""
        if not self._toolbox.workspace.settings.undo.enabled:
            return None
        only = [change.path] if change else None
        notice = asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._show, _SNAPSHOTTING)
        try:
            return await asyncio.to_thread(lambda: self._toolbox.snapshots.take(self._segment.state.id, only))
        except (PodiumError, OSError, ValueError) as error:
            _log.warning("No snapshot for undo: %s", error)
            return None
        finally:
            notice.cancel()
            self._segment.log.previews.pop(self._segment.task_id, None)

    def _show(self, status: str) -> None:
        self._segment.preview.status = status

    async def _instructions(self, path: str) -> tuple[Attachment, ...]:
        """A folder's own AGENTS.md, the first time that the agent touches a file under it."""
        segment = self._segment
        if "/" not in path or not segment.task.thread:
            return ()
        text = await asyncio.to_thread(self._toolbox.workspace.nested_instructions, path)
        if not text:
            return ()
        note = Attachment(
            kind="text", blob=segment.log.put_blob(text), label="AGENTS.md: instructions for this folder"
        )
        thread = segment.state.threads[segment.task.thread]
        return (
            () if any(note in message.attachments for message in thread.messages[thread.cut :]) else (note,)
        )


def _question(call: Call, tool: ToolInfo, form: Form, **fields: Any) -> ev.RequestOpened:
    return ev.RequestOpened(
        id=call.id,
        kind="question",
        task=call.task,
        call=call.id,
        title=form.message,
        why=f"The server '{tool.server}' asks, for {tool.name}.",
        view="form",
        body=f"Open this page, then answer: {form.url}" if form.url else "",
        form=form.schema or {"type": "object", "properties": {}},
        **fields,
    )


def _form_reply(reply: ev.RequestAnswered) -> FormReply:
    return FormReply("accept", reply.arguments) if reply.choice == "answer" else FormReply("decline")

"""An MCP tool behind the gate."""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakValueDictionary

from podium.core import events as ev
from podium.core.calls import SHELL, doubt
from podium.core.limits import INLINE_RESULT_CHARS
from podium.core.rules import READ
from podium.core.state import Call
from podium.core.text import clip, suggest
from podium.core.tracing import traceparent
from podium.hooks.preamble import preamble
from podium.journal.segment import Segment
from podium.journal.waiting import until
from podium.tools import inspection as inspector
from podium.tools import lost_work, results, shell_tool
from podium.tools.base import Inspection, Refusal, Result, Tool
from podium.tools.environment import ToolEnvironment
from podium.tools.grants import granted
from podium.tools.mcp.manager import McpManager
from podium.tools.mcp.types import Form, FormReply, NotSent, OutcomeUnknown, ToolInfo, ToolOutput

DISCOVERY_SECONDS = 20.0
_changing: WeakValueDictionary[object, asyncio.Lock] = WeakValueDictionary()


def find_tool(hub: McpManager, name: str) -> ToolInfo | None:
    return hub.tools.get(name) or next((tool for tool in hub.tools.values() if tool.full_name == name), None)


class McpTool(Tool):
    def __init__(self, segment: Segment, environment: ToolEnvironment, grants: Sequence[ev.Grant]) -> None:
        self._segment, self._environment, self._grants = segment, environment, tuple(grants)
        self._hub, self._is_step = environment.mcp, results.feeds_flow(segment.task)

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
        found = await asyncio.to_thread(inspector.inspect, self._environment, tool, call, self._grants)
        self._permit(call, tool, found.subject or "")
        self._found = found
        if tool.bundled and tool.name == SHELL:
            await asyncio.to_thread(shell_tool.inspect_command, self._segment, self._environment, call, found)
        if found.safety == "file":
            await self._preview(call, tool, found)
        return found

    async def _preview(self, call: Call, tool: ToolInfo, found: Inspection) -> None:
        """Add the diff to a write that is not denied."""
        environment, path = self._environment, found.subject or ""
        writing = environment.restriction(tool.name, path, self._grants, secret=found.secret)
        if writing.rule == "agent":
            raise Refusal(f"Denied: {writing.why}", rule="agent")
        if writing.action == "deny" or (found.source and found.source.action == "deny"):
            return
        await asyncio.to_thread(
            inspector.keep_keys, environment, call, path, tuple(self._segment.log.secrets)
        )
        readable = environment.may("read", path, self._grants).action == "allow"
        await self._compare(call, tool, found, readable=readable)
        await lost_work.check(self._segment, environment, call, found, readable=readable)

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

    async def _compare(self, call: Call, tool: ToolInfo, found: Inspection, *, readable: bool) -> None:
        """Work out the change, and refuse it if it is no longer the one that was shown."""
        seen = call.change
        if seen and seen.path != found.subject and not (call.decision and call.decision.action == "edited"):
            raise Refusal(f"{seen.path} now leads to {found.subject}, so nothing was written. Look again.")
        await asyncio.to_thread(inspector.add_diff, self._environment, tool, call, found, readable=readable)
        # An edit whose text still occurs exactly once is the same edit, whatever else has changed.
        portable = tool.name == lost_work.EDIT and not call.arguments.get("replace_all") and not call.start
        now = found.change
        if seen and now and seen.path == now.path and seen.before != now.before and not portable:
            raise Refusal(
                f"{seen.path} changed after this edit was shown, so nothing was written. Read it again."
            )

    async def recover(self, call: Call) -> Result | None:
        if (change := call.change) is None:
            return None
        now = await asyncio.to_thread(inspector.file_digest, self._environment, change.path)
        if now == change.after:
            return Result(ToolOutput(f"Wrote {change.path}."))
        if now != change.before:
            await self._segment.append(
                doubt(call, f"Podium stopped while writing, and {change.path} has changed since.")
            )
        return None

    @asynccontextmanager
    async def ready(self, call: Call) -> AsyncIterator[None]:
        self._tool = await self._info(call)
        try:
            await self._hub.connect(self._tool.name)
        except NotSent as error:
            raise Refusal(str(error)) from error
        if self._tool.bundled and self._tool.name == SHELL:
            await shell_tool.prepare(self._segment, self._environment, call, self._found)
        if (change := self._found.change) is None:
            yield
            return
        # Changes to one file take turns, so that each is worked out from the last one's result.
        key = (asyncio.get_running_loop(), self._environment.root / change.path)
        async with _changing.setdefault(key, asyncio.Lock()):
            if (
                await asyncio.to_thread(inspector.file_digest, self._environment, change.path)
                != change.before
            ):
                await self._preview(call, self._tool, self._found)
            yield

    async def perform(self, call: Call, inspection: Inspection) -> Result | None:
        segment, tool, arguments = self._segment, self._tool, call.arguments
        self._in_flight = True
        meta: dict[str, Any] = {"traceparent": traceparent(segment.state, call.id)}
        if tool.bundled:
            meta |= self._bundled_meta(call, inspection)
            if self._is_step and tool.name == READ:
                arguments = {"limit": sys.maxsize, **arguments}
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
            self._in_flight = False
            if isinstance(error, NotSent) or inspection.safety == "repeatable":
                raise Refusal(str(error)) from error
            await segment.append(doubt(call, str(error)))
        else:
            self._in_flight = False
            if isinstance(output, ToolOutput):
                if (
                    tool.bundled
                    and tool.name == SHELL
                    and arguments.get("background")
                    and not output.is_error
                ):
                    await shell_tool.record_job(segment, self._environment, call)
                path = inspection.subject if tool.server == "files" else None
                return Result(output, path=path, grants=self._grants)
            await segment.append(_question(call, tool, output.form, continuation=output.continuation))
        finally:
            segment.log.previews.pop(segment.task_id, None)
        return None

    def _bundled_meta(self, call: Call, inspection: Inspection) -> dict[str, Any]:
        """What a bundled server needs to know and a model must not set."""
        meta: dict[str, Any] = {"podium/call": self._key(call), "podium/secrets": inspection.secret}
        restricted, grants = self._environment.restricted, self._grants
        if self._is_step:
            # A model pages through a long result, but a flow's later steps need all of it at once.
            meta["podium/whole"] = True
        else:
            meta["podium/room"] = INLINE_RESULT_CHARS
        if call.change:
            meta["podium/base"] = call.change.before
        if self._tool.name == inspector.SEARCH:
            meta["podium/closed"] = restricted((READ, inspector.SEARCH), grants, start=inspection.subject)
        elif self._tool.name == SHELL:
            meta |= shell_tool.command_meta(self._environment, call, inspection, grants)
            meta |= shell_tool.check_input(self._segment)
            meta["podium/preamble"] = preamble(self._segment.state)
        if self._tool.server == "shell":
            meta["podium/run"] = self._segment.state.id
        return meta

    def _key(self, call: Call) -> str:
        return f"{self._segment.state.id}/{call.id}/{call.start.seq if call.start else 0}"

    async def _hold(self, call: Call, tool: ToolInfo, form: Form) -> FormReply:
        await self._segment.append(_question(call, tool, form, held=True))
        await until(self._segment.log, lambda: call.id not in self._segment.state.requests)
        await self._segment.log.flush()
        return _form_reply(call.reply) if call.reply else FormReply("cancel")

    async def interrupted(self, call: Call, inspection: Inspection) -> Result | None:
        """Only the bundled shell can say how far a cancelled call got."""
        output, segment = None, self._segment
        if self._tool.bundled and self._tool.name == SHELL:
            from podium_servers.preview import killed_output

            output = await killed_output(self._key(call))
        if inspection.safety == "repeatable" or not segment.live or not self._in_flight:
            return None
        if output is None:
            await segment.append(doubt(call, "The call was stopped after it began."))
        elif self._is_step and not segment.expired:
            await segment.append(doubt(call, "The command was killed before it ended.", clip(output, 2000)))
        else:
            text = (
                f"Podium killed the command before it ended, so it may be partly done. Its output:\n{output}"
            )
            return Result(ToolOutput(text), cancelled=True)
        return None

    def _show(self, status: str) -> None:
        if self._tool.bundled and self._tool.server == "shell":
            self._segment.preview.output = self._segment.log.redact(status)
        else:
            self._segment.preview.status = status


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

"""The hooks of a tool call: before it, on its request for approval, and on its output."""

import json
from typing import Any

from podium.core import events as ev
from podium.core.messages import Attachment
from podium.core.policy import Policy, Verdict
from podium.core.rules import subject
from podium.core.state import Call
from podium.hooks import claude_format
from podium.hooks.runner import Fields, HookRunner, Occasion, objection
from podium.tools import results
from podium.tools.base import Inspection, Refusal, Result
from podium.tools.mcp.types import ToolOutput
from podium.workspace.hooks.specs import Hook

_WITHHELD = "The call ran, but its output is withheld, because a hook that must see it first has failed."


def _key(point: str, call: Call) -> str:
    """An outside agent may describe a call anew under the same id, and a person may edit it."""
    return f"{point} {call.id}/{call.seq}/{call.edits}"


class CallHooks:
    def __init__(self, runner: HookRunner) -> None:
        self._runner, self._log, self._root = runner, runner.log, runner.config.root

    def _matching(self, point: str, call: Call, found: Inspection | None) -> list[Hook]:
        names = {call.tool, (found.alias if found else None) or call.tool}
        hooks = self._runner.at(point, *(each for name in names for each in claude_format.tool_names(name)))
        main = (
            found.subject
            if found
            else call.change.path
            if call.change
            else subject(call.tool, call.arguments)
        )
        # A command that cannot be parsed gets "ask", and so is shown to the hook.
        return [
            hook
            for hook in hooks
            if hook.rules is None
            or any(
                Policy(deny=hook.rules).judge(name, main, default="allow").action != "allow" for name in names
            )
        ]

    def _about(self, call: Call, path: str | None) -> Fields:
        return {
            "tool_name": claude_format.tool_names(call.tool)[0],
            "tool_input": claude_format.tool_input(call.tool, call.arguments, self._root, path),
            "tool_use_id": call.id,
        }

    async def consult(self, point: str, call: Call, found: Inspection) -> bool:
        """Run the next hook that is due before the call. True if one ran: the call may be another now."""
        key = _key(point, call)
        if not (due := self._runner.due(key, self._matching(point, call, found))):
            return False
        about = self._about(call, found.subject)

        async def payload() -> Fields:
            return about

        def updated(given: dict[str, Any]) -> Fields:
            arguments = claude_format.arguments(call, about["tool_input"], given)
            return {} if arguments == call.arguments else {"arguments": arguments}

        await self._runner.run(Occasion(key, due[:1], payload, {"call": call.id}, updated))
        return True

    def verdict(self, call: Call) -> Verdict | None:
        """What the hooks have said about the call as it is now. Raises `Refusal` if any objects."""
        keys = (_key(point, call) for point in ("PreToolUse", "PermissionRequest"))
        said = [each for key in keys for each in self._runner.verdicts(key)]
        if stopper := next(
            (each for each in said if each.decision == "block" or each.stop is not None), None
        ):
            text = f"Denied by the hook {objection(said) or f'{stopper.name}: {stopper.stop}'}"
            raise Refusal(text, rule=f"hook({stopper.name})", events=self._runner.halt(said))
        found: Verdict | None = None
        for each in said:
            asked = bool(found and found.action == "ask")
            # An allow is about the arguments that the hook saw.
            found = found if asked or each.arguments is None else None
            if each.decision == "ask":
                why = f"The hook {each.name} asks first. {each.reason}".strip()
                found = Verdict("ask", f"hook({each.name})", why)
            elif each.decision == "allow" and (not asked or each.point == "PermissionRequest"):
                found = Verdict("allow", f"hook({each.name})", f"Allowed by the hook {each.name}.")
        return found

    def _following(self, call: Call, failed: bool, found: Inspection | None) -> list[Hook]:
        return self._matching("PostToolUseFailure" if failed else "PostToolUse", call, found)

    def returned(self, call: Call, result: Result, found: Inspection | None) -> list[ev.Event]:
        """The events that keep a result until hooks have seen it. None if no hook will."""
        output, log = result.output, self._log
        if not self._runner.workspace.hooks or not self._following(call, output.is_error, found):
            return []
        kept = {name: getattr(output, name) for name in ("text", "is_error", "output", "cut", "structured")}
        kept = {name: log.redact(each) if isinstance(each, str) else each for name, each in kept.items()}
        # The blob may be erased from every run, so it must be this call's alone.
        where = {"subject": found.subject, "alias": found.alias} if found else None
        stored: Fields = {"of": f"{log.run}/{call.id}", "output": kept, "path": result.path, "found": where}
        stored["grants"] = [each.model_dump() for each in result.grants]
        images = (
            Attachment(kind="image", blob=log.put_blob(data), media_type=kind) for kind, data in output.images
        )
        event = ev.CallReturned(
            call=call.id,
            status="cancelled" if result.cancelled else "failed" if output.is_error else "done",
            blob=log.put_blob(json.dumps(stored)),
            attachments=(*result.attachments, *images),
            loaded=result.loaded,
        )
        return [*result.events, event]

    async def follow(self, call: Call, returned: ev.CallReturned) -> Result:
        """Show the hooks a call's output, and return it as they leave it."""
        runner, log, key = self._runner, self._log, f"after {call.id}"
        erased: Fields = {
            "output": {"text": "The output was erased.", "is_error": returned.status == "failed"}
        }
        stored = json.loads(data) if (data := await log.blob(returned.blob)) else erased
        output = ToolOutput(**stored["output"])
        found = Inspection("allow", **stored["found"]) if stored.get("found") else None
        about = self._about(call, (found and found.subject) or None)
        original = self._readable(output)

        async def text() -> str:
            """An objection joins the output, so that a later filter sees what it quotes."""
            now = original
            for each in runner.verdicts(key):
                now = (await log.blob(each.blob) or b"").decode(errors="replace") if each.blob else now
                now += f"\n\nFrom the hook {objection([each])}" * (each.decision == "block")
            return now

        async def payload() -> Fields:
            took = {"duration_ms": round((returned.time - call.start.time) * 1000) if call.start else 0}
            if output.is_error:
                return about | took | {"error": await text(), "is_interrupt": False}
            response = claude_format.tool_response(call.tool, about["tool_input"], await text())
            return about | took | {"tool_response": response}

        def updated(value: Any) -> Fields:
            return {"blob": log.put_blob(claude_format.response_text(value))}

        hooks = self._following(call, output.is_error, found)
        verdicts = await runner.run(Occasion(key, hooks, payload, {"call": call.id}, updated))
        attachments = returned.attachments
        if any(each.error and each.decision == "block" for each in verdicts):
            reason = objection(each for each in verdicts if each.error)
            output, attachments = ToolOutput(f"{_WITHHELD}\n{reason}", is_error=True), ()
        elif (now := await text()) != original:
            # A flow's later steps are not given a result that a hook objects to.
            failed = output.is_error or bool(objection(verdicts) and results.feeds_flow(runner.task))
            output = ToolOutput(now, failed, cut=output.cut)
        return Result(
            output,
            cancelled=returned.status == "cancelled",
            path=stored.get("path"),
            grants=tuple(map(ev.Grant.model_validate, stored.get("grants", ()))),
            loaded=returned.loaded,
            attachments=attachments,
        )

    def _readable(self, output: ToolOutput) -> str:
        """All of an output that a model, or a flow's later steps, would be given."""
        data = output.output if results.feeds_flow(self._runner.task) else output.structured
        return output.text if not data or data.strip() in output.text else f"{output.text}\n{data}"

    def sequel(self, call: Call) -> list[ev.Event]:
        """What follows a call's end. An outside agent does not read its result, so it gets a message."""
        notes = tuple(each.context for each in call.hooks if each.context)
        feedback = objection(call.hooks)
        if (halt := self._runner.halt(call.hooks)) or not (call.reported and (notes or feedback)):
            return halt
        text = f"From the hook {feedback}" if feedback else "A hook has this to say about your last call."
        return [ev.TaskSteered(task=call.task, text=f"{text}\nThen carry on.", attachments=notes)]

    async def erase_replaced(self, call: Call) -> None:
        """Leave no copy of what a filter took out of a finished call's output."""
        said = self._runner.verdicts(f"after {call.id}")
        if call.returned and any(each.blob or (each.error and each.decision) for each in said):
            await self._log.journal.erase_blobs([call.returned.blob])

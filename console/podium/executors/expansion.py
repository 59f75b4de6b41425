"""Readies a turn that begins with `/NAME`: runs its shell lines through the gate, and records its text."""

import re

from podium.core import events as ev
from podium.core import invocation as invoked
from podium.core import shell_parse
from podium.core.calls import SHELL, movable, next_call_id
from podium.core.messages import Attachment
from podium.core.policy import Policy
from podium.core.state import Call
from podium.core.text import as_data, clip, one_line
from podium.journal.segment import Segment
from podium.models.errors import ModelError
from podium.runtime.runtime import Runtime
from podium.tools.mcp_tool import McpTool
from podium.workspace.environment import loads_weights

_FOUND_NOTHING = "Exit code 1."
_COMPARES = re.compile(r"(?:[ef]?grep|rg|find|diff|test|\[|git diff|git grep)(?: |$)")
"""Programs whose exit code 1 is an answer and not a failure."""
_ADVICE = re.compile(r'^\[Sandbox: .* access: \["(git|network|host)"\]\.\]$', re.MULTILINE)
_PLAIN = re.compile(r"[^<\n]{0,120}")


async def expand(segment: Segment, runtime: Runtime, assume_yes: bool) -> ev.TaskAnswered | None:
    """Go as far as is possible without a person. Returns the turn's failure, if a line stops it.

    The lines run in order, and the journal's calls say which are done. Only a person repeats one.
    """
    state, task = segment.state, segment.task
    if (invocation := invoked.pending(task)) is None:
        return None
    environment, caller = runtime.environment_of(segment), f"/{invocation.name}"
    if (template := await segment.log.blob(invocation.template)) is None:
        return _stopped(segment, f"The text of {caller} was erased. Send the command again.")
    variables = {
        invoked.PROJECT_DIR: str(environment.root),
        "CLAUDE_SESSION_ID": state.id,
        "CLAUDE_EFFORT": invocation.reasoning or state.reasoning or "medium",
    }
    parts = invoked.Filler(invocation, variables).parts(template.decode())
    gate = runtime.gate(segment, assume_yes=assume_yes)
    while True:
        if call := movable(state, task):
            await gate.advance(call, McpTool(segment, environment, task.grants))
            continue
        last = state.calls[task.calls[0]] if task.calls else None
        if last and not last.finish:
            return None
        policy = environment.policy.with_rules((*state.rules, *invocation.allow))
        if last and _output(last) is None:
            if access := _lacked(last, policy):
                why = f"The sandbox stopped a line of {caller}, perhaps part way. Approving runs it again."
                notice = ev.Notice(text=why, level="warning", task=task.id)
                await _request(segment, last.arguments["command"], access, notice)
                continue
            line = one_line(str(last.arguments.get("command")), 200)
            return _stopped(
                segment, f"{caller} stopped at `{line}` ({last.status}). {clip(last.result, 4000)}"
            )
        mine = (each for each in state.calls.values() if each.task == task.id and each.agent == caller)
        outputs = [output for each in mine if (output := _output(each)) is not None]
        if len(outputs) >= len(parts) // 2:
            break
        online = policy.access("network").action == "allow" and state.mode != "plan"
        await _request(segment, parts[1::2][len(outputs)], ["network"] * online)
    parts[1::2] = outputs
    label = f"the {invocation.kind} {invocation.name}: follow it"
    text = Attachment(kind="text", blob=segment.log.put_blob("".join(parts)), label=label)
    model, notices = await _model(runtime, invocation, task.id)
    await segment.append(*notices, ev.CommandExpanded(task=task.id, text=text, model=model))
    return None


async def _request(segment: Segment, command: str, access: list[str], *before: ev.Event) -> None:
    task, arguments = segment.task_id, {"command": command} | ({"access": access} if access else {})
    await segment.record(
        lambda state: [
            *before,
            ev.CallRequested(call=next_call_id(state), task=task, tool=SHELL, arguments=arguments),
        ]
    )


def _lacked(call: Call, policy: Policy) -> list[str]:
    """The access to try a failed line with, by the sandbox's advice. Empty unless a person would be asked."""
    had = call.arguments.get("access") or []
    advised = _ADVICE.findall(call.result) if call.status == "failed" and "host" not in had else []
    new = [kind for kind in advised if kind not in had and policy.access(kind).action == "ask"]
    return sorted({*had, *new}) if new else []


def _stopped(segment: Segment, why: str) -> ev.TaskAnswered:
    return ev.TaskAnswered(task=segment.task_id, ok=False, result=why, final=True)


def _output(call: Call) -> str | None:
    """What stands in for a line that succeeded. All but a short phrase is marked as data."""
    text = call.result
    if call.status == "failed" and text.startswith(_FOUND_NOTHING):
        script = shell_parse.parse(str(call.arguments.get("command")))
        if not script.parts or not _COMPARES.match(script.parts[-1].text):
            return None
        text = text.removeprefix(_FOUND_NOTHING).removeprefix("\n")
    elif call.status != "done":
        return None
    text = text.rstrip()
    return text if _PLAIN.fullmatch(text) else as_data("tool_output", text)


async def _model(runtime: Runtime, invocation: ev.Invocation, task: str) -> tuple[str | None, list[ev.Event]]:
    """The command's model, if it can be used from here. Otherwise a notice, and the run's model serves."""
    name = runtime.workspace.model_labels.model(invocation.model or "")
    if name is None:
        return None, []
    if loads_weights(name):
        why = "A command cannot load a model's weights. Give it an alias under [models], and name that."
    else:
        try:
            await runtime.models.check(name)
        except ModelError as error:
            why = str(error)
        else:
            return name, []
    text = f"/{invocation.name} asks for the model {name}, but the run's model is used. {why}"
    return None, [ev.Notice(text=text, level="warning", task=task)]

"""The tools that a client is offered. Each class's docstring and fields are what its model reads."""

import json
from typing import Annotated, Any, ClassVar

from mcp import types
from pydantic import BaseModel, ConfigDict, Field

from podium.client import team
from podium.client.options import TurnInput, run_options
from podium.core.errors import UsageError
from podium.core.steps import ORCHESTRATOR
from podium.core.text import one_line, suggest
from podium.serve.mcp.replies import run_reply
from podium.serve.mcp.runs import ClientRuns, Report

WAIT_SECONDS = 45
"""Many clients give a call up after a minute."""
_CANCEL_SECONDS = 15
_RECENT = 10

RunId = Annotated[str, Field(description="The run's id, from an earlier result.")]
Seconds = Annotated[
    float,
    Field(
        ge=0,
        le=3600,
        description="The longest to wait, in seconds. The run goes on afterwards. 0 returns at once.",
    ),
]
Key = Annotated[
    str,
    Field(
        max_length=200,
        description="Your own name for this job. The same key always returns the same run, even after a "
        "restart, so give one for work that must not happen twice.",
    ),
]


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)
    read_only: ClassVar[bool] = False

    async def call(self, runs: ClientRuns, report: Report) -> types.CallToolResult:
        raise NotImplementedError


async def _start(
    runs: ClientRuns, turn: TurnInput, key: str, seconds: float, report: Report
) -> types.CallToolResult:
    run, rejoined = await runs.start(turn, key.strip() or None)
    return run_reply(await runs.follow(run, seconds, report), rejoined=rejoined)


class Run(Tool):
    """Hand a task to Podium, a team of AI agents that works in one project folder. It can answer questions
    about the files, research, change code, run tests and write documents. Returns the answer if it comes
    within `wait_seconds`. Otherwise it returns the run's id, with status `running` (call `wait`) or `waiting`
    (it asks you a question, or a person must approve something, which you cannot do). The result says what
    to do next. If a call times out, send it again unchanged: you get the same run, not a second one."""

    prompt: str = Field(
        description="The whole task. The team cannot see your conversation, so name the files, the "
        "constraints and what counts as done."
    )
    agent: str = Field(
        "", description="One agent's name, from `overview`. Leave it out to let the team choose."
    )
    answer_schema: dict[str, Any] = Field(
        default_factory=dict,
        description="A JSON Schema, if you want the answer as JSON. It comes back in `data`.",
    )
    key: Key = ""
    wait_seconds: Seconds = WAIT_SECONDS

    async def call(self, runs: ClientRuns, report: Report) -> types.CallToolResult:
        turn = await runs.session.verbatim(self.prompt, agent=self.agent.strip() or None)
        turn = run_options({"schema": self.answer_schema or None}).applied(turn)
        return await _start(runs, turn, self.key, self.wait_seconds, report)


class RunFlow(Tool):
    """Run one of the project's saved flows: a fixed procedure of steps that its owner wrote. `overview` lists
    the flows, each with the JSON Schema of its input. Input that does not fit is refused before anything
    runs. Returns what `run` returns."""

    flow: str = Field(description="The flow's name.")
    input: dict[str, Any] = Field(
        default_factory=dict, description="Its input, which must fit its `input_schema`."
    )
    key: Key = ""
    wait_seconds: Seconds = WAIT_SECONDS

    async def call(self, runs: ClientRuns, report: Report) -> types.CallToolResult:
        await runs.session.refresh(force=True)
        # Only by name: a path would let a client run a file that it wrote.
        if self.flow not in (saved := runs.session.workspace.flows):
            hint = suggest(self.flow[:200], saved) or f" The flows: {', '.join(saved) or 'none'}."
            raise UsageError(f"There is no saved flow '{self.flow:.200}'.{hint}")
        turn = await runs.session.flow(self.flow, self.input)
        return await _start(runs, turn, self.key, self.wait_seconds, report)


class Wait(Tool):
    """Wait until a run ends or needs something new, then return where it stands, with the answer if it is
    done. Use it after a result with status `running`, and after telling your user about an approval: the run
    carries on as soon as they decide. It also resumes a run that stopped because this server did. With
    `wait_seconds` 0 it is a status check."""

    run: RunId
    wait_seconds: Seconds = WAIT_SECONDS

    async def call(self, runs: ClientRuns, report: Report) -> types.CallToolResult:
        return run_reply(await runs.follow(await runs.find(self.run), self.wait_seconds, report))


class FollowUp(Tool):
    """Send another message to a run, whose agents remember the conversation. If the run has ended, this is
    its next task. If it asked you a question, this is the answer. If it is working, this adds to or corrects
    its task. If it was interrupted, this resumes it. A message never approves anything. Returns what `run`
    returns. If this call times out, call `wait`; do not send the message again."""

    run: RunId
    prompt: str = Field(description="The message. It may be empty only to resume an interrupted run.")
    question: str = Field("", description="The id of the question that this answers, if several wait.")
    wait_seconds: Seconds = WAIT_SECONDS

    async def call(self, runs: ClientRuns, report: Report) -> types.CallToolResult:
        run = await runs.find(self.run)
        await runs.follow_up(run, self.prompt, self.question or None)
        return run_reply(await runs.follow(run, self.wait_seconds, report))


class Cancel(Tool):
    """Stop a run's current task and drop whatever waits for a decision. Changes that it already made stay."""

    run: RunId

    async def call(self, runs: ClientRuns, report: Report) -> types.CallToolResult:
        run = await runs.find(self.run)
        await runs.cancel(run)
        return run_reply(await runs.follow(run, _CANCEL_SECONDS, report))


class Overview(Tool):
    """List what Podium has here: its project folder, its agents, its saved flows with their input schemas,
    and the latest runs started through this server, with their ids. It starts nothing."""

    read_only = True

    async def call(self, runs: ClientRuns, report: Report) -> types.CallToolResult:
        session = runs.session
        await session.refresh(force=True)
        data = {
            "folder": str(session.workspace.root),
            "agents": [
                {"name": each.name, "description": one_line(each.description, 200)}
                for each in team.members(session)
                if each.name != ORCHESTRATOR
            ],
            "flows": [
                {"name": name, "description": flow.description, "input_schema": flow.input_schema}
                for name, flow in session.workspace.flows.items()
            ],
            "runs": [
                {"id": each.id, "status": each.status, "task": each.title}
                for each in await runs.recent(_RECENT)
            ],
        }
        text = types.TextContent(type="text", text=json.dumps(data, ensure_ascii=False))
        return types.CallToolResult(content=[text], structured_content=data)


TOOLS: dict[str, type[Tool]] = {
    "run": Run,
    "run_flow": RunFlow,
    "wait": Wait,
    "follow_up": FollowUp,
    "cancel": Cancel,
    "overview": Overview,
}

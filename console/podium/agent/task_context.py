"""One local agent at work on one task."""

from dataclasses import dataclass

from podium.core.events import Grant
from podium.core.state import State, Task, Thread
from podium.core.steps import ORCHESTRATOR
from podium.journal.segment import Segment
from podium.runtime.runtime import Runtime
from podium.workspace.specs import AgentSpec


class Pause(Exception):
    """Ends a segment with its task unfinished."""

    def __init__(self, *, on: str | None = None, error: str | None = None) -> None:
        self.on, self.error = on, error


@dataclass(frozen=True)
class TaskContext:
    segment: Segment
    runtime: Runtime
    agent: AgentSpec
    assume_yes: bool

    @property
    def state(self) -> State:
        return self.segment.state

    @property
    def task(self) -> Task:
        return self.segment.task

    @property
    def thread(self) -> Thread:
        return self.state.threads[self.task.thread]

    @property
    def leads(self) -> bool:
        return self.agent.name == ORCHESTRATOR

    @property
    def grant(self) -> Grant:
        return Grant(tools=self.agent.tools, denied=self.agent.denied_tools)

    @property
    def grants(self) -> tuple[Grant, ...]:
        return (*self.task.grants, self.grant)

    @property
    def model(self) -> str:
        name = self.agent.model or self.state.model or self.runtime.workspace.model
        if not name:
            raise Pause(error=NO_MODEL)
        return name


NO_MODEL = (
    "No model is chosen. Pass --model, set PODIUM_MODEL (a litellm name, or `local` for the embedded model), "
    "or run `podium` to pick one."
)

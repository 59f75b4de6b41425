"""What the agent loop may use while one local agent works on one task."""

from dataclasses import dataclass, replace

from podium.core.events import Grant
from podium.core.state import State, Task, Thread
from podium.core.steps import ORCHESTRATOR
from podium.hooks.runner import HookRunner
from podium.journal.segment import Segment
from podium.memory.service import Memory
from podium.models.client import Models
from podium.runtime.runtime import Runtime
from podium.search.capability_search import CapabilitySearch
from podium.team.inventory import Inventory
from podium.team.registry import Registry
from podium.tools.environment import ToolEnvironment
from podium.tools.grants import reaches
from podium.tools.mcp.manager import McpManager
from podium.workspace.specs import AgentSpec
from podium.workspace.workspace import Workspace


class Pause(Exception):
    """Ends a segment with its task unfinished: waiting `on` a request, or stopped by an `error`."""

    def __init__(self, *, on: str | None = None, error: str | None = None) -> None:
        self.on, self.error = on, error


def local_agent(runtime: Runtime, task: Task) -> AgentSpec:
    """The agent that the task was given to. Pauses the task if that agent has been removed."""
    if agent := runtime.workspace.agents.get(task.doer):
        if task.expansion and task.began and (invocation := task.began.turn.invocation):
            model, reasoning = task.expansion.model or agent.model, invocation.reasoning or agent.reasoning
            return replace(agent, model=model, reasoning=reasoning)
        return agent
    raise Pause(error=f"{runtime.registry.unknown(task.doer)} Add it, then resume.")


@dataclass(frozen=True)
class TaskContext:
    """The services are properties because a reload of the configuration may replace them mid-task."""

    segment: Segment
    runtime: Runtime
    agent: AgentSpec
    assume_yes: bool

    @property
    def workspace(self) -> Workspace:
        return self.runtime.workspace

    @property
    def models(self) -> Models:
        return self.runtime.models

    @property
    def mcp(self) -> McpManager:
        return self.runtime.mcp

    @property
    def environment(self) -> ToolEnvironment:
        return self.runtime.environment_of(self.segment)

    @property
    def memory(self) -> Memory:
        return self.runtime.memory

    @property
    def search(self) -> CapabilitySearch:
        return self.runtime.search

    @property
    def registry(self) -> Registry:
        return self.runtime.registry

    @property
    def inventory(self) -> Inventory:
        return self.runtime.inventory

    @property
    def hooks(self) -> HookRunner:
        return self.runtime.hooks(self.segment)

    async def refresh(self, force: bool = False) -> None:
        await self.runtime.refresh(force)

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

    def has_prompt(self, name: str) -> bool:
        """Whether an MCP prompt exists, on a server that the run may use."""
        prompt, grant = self.mcp.prompts.get(name), self.state.began and self.state.began.grant
        return prompt is not None and (not grant or reaches([grant], prompt.server))

    @property
    def model(self) -> str:
        name = self.agent.model or self.state.model or self.workspace.model
        if not name:
            raise Pause(error=NO_MODEL)
        return name


NO_MODEL = "No model is chosen. Run `podium login`, pass --model or set PODIUM_MODEL."

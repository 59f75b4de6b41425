"""The one step model that plans and flows share."""

from typing import Any

from pydantic import ConfigDict, Field, model_validator

from podium.core.record import Record

ORCHESTRATOR = "orchestrator"
DONE = "done"
MANUAL_REVIEW = "manual_review"


class StepSpec(Record):
    model_config = ConfigDict(extra="forbid", serialize_by_alias=True)

    step: str = Field(description="The step's id, unique in its flow.")
    agent: str | None = Field(
        default=None, description="An agent's name, or a capability that the registry resolves."
    )
    task: str | None = Field(default=None, description="What the agent is asked to do.")
    tool: str | None = Field(default=None, description="A tool to call in place of an agent.")
    flow: str | None = Field(default=None, description="Another flow to run as this step.")
    arguments: dict[str, Any] | None = Field(
        default=None, description="The tool's arguments, or the sub-flow's input."
    )
    needs: tuple[str, ...] = Field(
        default=(), description="Steps that must finish first; their results are passed on."
    )
    next: str | None = Field(default=None, description="The step that follows, or `done`.")
    on_fail: str | None = Field(default=None, description="The step to take on failure, or `manual_review`.")
    max_visits: int | None = Field(
        default=None, ge=1, description="How often a loop may pass through this step."
    )
    when: str | bool | None = Field(default=None, description="A Jinja expression; false skips the step.")
    for_each: str | list[Any] | None = Field(default=None, description="A list, or an expression giving one.")
    check: str | None = Field(default=None, description="A shell command that must exit 0.")
    review: str | None = Field(default=None, description="An agent that accepts the result or sends it back.")
    # pydantic's models have a method named `schema`.
    result_schema: dict[str, Any] | None = Field(
        default=None, alias="schema", description="A JSON Schema that the result must fit, or its file."
    )
    approve: bool | str = Field(
        default=False,
        union_mode="left_to_right",
        description="Make a checkpoint before the step: always, or when a Jinja expression is true.",
    )
    retries: int = Field(default=0, ge=0, le=100, description="Further attempts after a failure.")
    retry_delay: float = Field(
        default=1, ge=0, le=86_400, description="Seconds before the first retry. It doubles, up to 30."
    )
    timeout: float | None = Field(default=None, gt=0, description="Seconds an attempt may work.")
    exclusive: bool = Field(default=False, description="No other step works meanwhile.")
    best_of: int = Field(
        default=1, ge=1, le=16, description="Attempts, each in a worktree, of which one is merged."
    )
    rivals: tuple[str, ...] = Field(
        default=(), max_length=15, description="Other agents for those attempts, taken in turn after `agent`."
    )

    @model_validator(mode="before")
    @classmethod
    def _one_attempt_each(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not (rivals := given.get("rivals")):
            return given
        rivals = [name.strip() for name in rivals.split(",")] if isinstance(rivals, str) else rivals
        count = min(1 + len(rivals), 16) if isinstance(rivals, list | tuple) else 1
        return {"best_of": count, **given, "rivals": rivals}

    @property
    def fans_out(self) -> bool:
        """Whether copies of it do the work, each with its own retries, timeout and check."""
        return self.for_each is not None or self.best_of > 1


class Flow(Record):
    model_config = ConfigDict(extra="forbid")

    flow: str = Field(description="The flow's name.")
    description: str = Field(default="", description="When to use it; the orchestrator reads this.")
    task_memory: bool = Field(default=False, description="Whether its steps store and recall task memories.")
    input_schema: dict[str, Any] | None = Field(
        default=None, description="A JSON Schema that the input must fit, or its file."
    )
    steps: tuple[StepSpec, ...]


class FlowBundle(Record):
    """A flow with every flow that it calls, so that a run does not depend on files that may change."""

    main: str
    flows: dict[str, Flow]

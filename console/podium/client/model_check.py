"""Refusing a turn before it starts, if the agents that it needs have no usable model."""

from contextlib import suppress

from podium.agent.model_request import unpriced_warning
from podium.agent.task_context import NO_MODEL
from podium.core.errors import UsageError
from podium.core.events import Turn
from podium.core.steps import ORCHESTRATOR
from podium.models.endpoints import is_embedded
from podium.models.errors import ModelError
from podium.runtime.flow_validation import needs_model
from podium.runtime.runtime import Runtime

__all__ = ["NO_MODEL", "check_first_model", "check_model", "lacks_model", "require_model", "warn_if_unpriced"]


def lacks_model(runtime: Runtime, turn: Turn, model: str | None) -> bool:
    """Whether the turn would reach a local agent that has no model."""
    if model or runtime.workspace.model:
        return False
    if turn.flow:
        return needs_model(turn.flow, runtime)
    members = runtime.registry.candidates(turn.agent or ORCHESTRATOR)
    return not any(member.model or member.remote or member.outside for member in members)


def require_model(runtime: Runtime, turn: Turn, model: str | None) -> None:
    if lacks_model(runtime, turn, model):
        raise UsageError(NO_MODEL)


async def check_first_model(runtime: Runtime, turn: Turn, model: str | None) -> None:
    """Check the model that the turn will call first, unless its agent has a fallback."""
    agent = runtime.workspace.agents.get(turn.agent or ORCHESTRATOR) if turn.text.strip() else None
    if (
        agent
        and not (agent.fallback or agent.acp)
        and (name := agent.model or model or runtime.workspace.model)
    ):
        await check_model(runtime, name)


async def warn_if_unpriced(runtime: Runtime, turn: Turn, model: str | None) -> None:
    """For work under a cost limit that nobody will watch, where the run's own warning would go unread."""
    agent = runtime.workspace.agents.get(turn.agent or ORCHESTRATOR)
    if not agent or agent.acp or (turn.flow and not needs_model(turn.flow, runtime)):
        return
    name = agent.model or model or runtime.workspace.model
    if name and not is_embedded(runtime.models.resolve(name)):
        with suppress(ModelError):
            if not (await runtime.models.info(name)).rates:
                runtime.tell(f"Warning: {unpriced_warning(name)}")


async def check_model(runtime: Runtime, name: str) -> None:
    """Raise `UsageError` for a mistyped provider or a missing key. It sends no request."""
    try:
        await runtime.models.check(name)
    except ModelError as error:
        raise UsageError(str(error)) from error

"""Changing a workspace's settings from an open session: its model, its trust and its saved flows."""

import asyncio
from pathlib import Path

from podium.client import turn_input
from podium.client.session import Session
from podium.core.errors import UsageError
from podium.core.state import State
from podium.models import discovery
from podium.models.discovery import offers
from podium.runtime.runtime import model_config
from podium.workspace import config_writer, trust
from podium.workspace.settings import check_url
from podium.workspace.workspace import Workspace

__all__ = ["add_endpoint", "choose_model", "offers", "save_flow", "trust_workspace"]


async def choose_model(session: Session, name: str, *, save: bool) -> None:
    """Raise `UsageError` if the model cannot be used. With `save`, make it the user's default."""
    if problem := await asyncio.to_thread(discovery.check, name, model_config(session.workspace)):
        raise UsageError(problem)
    if save:
        await asyncio.to_thread(config_writer.save_model, session.workspace, name, None, None)
        await session.runtime.refresh(force=True)


async def add_endpoint(session: Session, name: str, url: str, api_key_env: str | None = None) -> None:
    """Make a model on the user's own server their default."""
    try:
        check_url(url)
    except ValueError as error:
        raise UsageError(str(error)) from error
    await session.runtime.refresh(force=True)
    # What was typed is not quoted, as it may be the key itself.
    if api_key_env and not model_config(session.workspace).env.get(api_key_env):
        raise UsageError(
            "No such variable is set. Put the key in the environment or in .env, "
            "and give its variable's name here."
        )
    await asyncio.to_thread(config_writer.save_model, session.workspace, name, url, api_key_env)
    await session.runtime.refresh(force=True)


async def trust_workspace(session: Session, shown: Workspace) -> None:
    """Trust the settings that the user was shown, even if the files have changed since."""
    await asyncio.to_thread(trust.trust, shown.paths, shown.fingerprint)
    await session.runtime.refresh(force=True)


async def save_flow(session: Session, state: State, name: str) -> Path:
    """Save a run's latest plan as a flow, and return its path within the workspace."""
    flow = turn_input.plan_as_flow(state, name)
    path = await asyncio.to_thread(config_writer.save_flow, session.workspace, flow)
    await session.runtime.refresh(force=True)
    return path.relative_to(session.workspace.root)

"""Changing a workspace's settings from an open session: its model, its trust and its saved flows."""

import asyncio
from pathlib import Path

from podium.client import login, turn_input
from podium.client.session import Session
from podium.core.errors import UsageError
from podium.core.state import State
from podium.models import discovery
from podium.models.discovery import has_engine, offers
from podium.runtime.runtime import model_config
from podium.workspace import trust
from podium.workspace.edits import library
from podium.workspace.edits.settings import save_console_mode, save_model
from podium.workspace.workspace import Workspace

__all__ = [
    "choose_model",
    "finish_login",
    "has_engine",
    "offers",
    "save_flow",
    "save_mode",
    "trust_workspace",
]


async def choose_model(session: Session, name: str, *, save: bool) -> None:
    """Raise `UsageError` if the model cannot be used. With `save`, make it the user's default."""
    if problem := await asyncio.to_thread(discovery.check, name, model_config(session.workspace)):
        raise UsageError(problem)
    if save:
        await asyncio.to_thread(save_model, session.workspace, name)
        await session.runtime.refresh(force=True)


async def finish_login(
    session: Session, connection: login.Connection, model: str, *, save: bool
) -> list[str]:
    """Test and keep a connection, as `login.finish` does, and let the session use it at once."""
    notes = await login.finish(session.workspace, connection, model, default=save)
    await session.runtime.refresh(force=True)
    return notes


async def trust_workspace(session: Session, shown: Workspace) -> None:
    """Trust the settings that the user was shown, even if the files have changed since."""
    await asyncio.to_thread(trust.trust, shown.paths, shown.fingerprint)
    await session.runtime.refresh(force=True)


async def save_flow(session: Session, state: State, name: str) -> Path:
    """Save a run's latest plan as a flow, and return its path within the workspace."""
    flow = turn_input.plan_as_flow(state, name)
    path = await asyncio.to_thread(library.save_flow, session.workspace, flow)
    await session.runtime.refresh(force=True)
    return path.relative_to(session.workspace.root)


async def save_mode(session: Session, mode: str) -> None:
    """Make it the mode that the user's consoles start in."""
    await asyncio.to_thread(save_console_mode, session.workspace, mode)
    await session.runtime.refresh(force=True)

"""A run's background jobs, for a front end to show and stop."""

from typing import TYPE_CHECKING

from podium.client.session import Session
from podium.core.errors import UsageError
from podium.core.text import redact

if TYPE_CHECKING:
    from podium_servers.preview import Job


def _find(session: Session, run: str, name: str) -> "Job":
    for shells in session.runtime.shells:
        if job := shells.job(run, name):
            return job
    raise UsageError(f"Job {name} has ended, or another process runs it.")


def latest_output(session: Session, run: str, name: str) -> str:
    """The last lines that a running job has printed."""
    command = _find(session, run, name).command
    return redact(command.latest, session.runtime.secrets) if command else ""


def stop(session: Session, run: str, name: str) -> None:
    _find(session, run, name).stop("The user stopped it.")

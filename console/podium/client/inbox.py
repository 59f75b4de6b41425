"""The unfinished runs of one workspace or of all, and deciding what they wait for."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from podium.core import rejections
from podium.core.events import RequestOpened
from podium.core.state import State
from podium.journal.base import Journal, RunInfo, if_stored
from podium.reports import summary

UNFINISHED = ("waiting", "running", "interrupted")


@dataclass(frozen=True)
class LiveRun:
    info: RunInfo
    state: State

    def waiting(self) -> list[dict[str, Any]]:
        """The `waiting` objects of `podium show`, each with its run."""
        run = {"run": self.info.id, "run_title": self.info.title, "workspace": self.info.workspace}
        return [run | each for each in summary.waiting(self.state)]


async def live_runs(
    journal: Journal, workspace: str | None, known: Mapping[str, LiveRun] = {}
) -> list[LiveRun]:
    """The unfinished runs, oldest first. One in `known` is read again only if it has changed."""
    found: dict[str, LiveRun] = {}
    for status in UNFINISHED:
        for info in await journal.runs(workspace, status=status):
            if info.id in known and known[info.id].info == info:
                found[info.id] = known[info.id]
            # It may have been deleted since it was listed.
            elif not info.imported and (state := await if_stored(summary.load(journal, info.id))):
                found[info.id] = LiveRun(info, state)
    return sorted(found.values(), key=lambda run: run.info.started)


def decidable(
    state: State, step: str | None = None, tool: str | None = None, *, approving: bool = True
) -> list[RequestOpened]:
    """The approvals and checkpoints that wait now, narrowed by globs on their step and their tool.

    Limits, questions and unknown outcomes are left out, as each needs a decision of its own. So is, for
    `approving`, what a person has rejected before.
    """

    def fits(request: RequestOpened) -> bool:
        task = state.tasks[request.task]
        called = state.calls[request.call].tool if request.call else task.spec.tool
        return (
            request.approvable
            and not (approving and rejections.on_request(state, request))
            and (step is None or any(fnmatchcase(each.step, step) for each in state.lineage(task)))
            and (tool is None or fnmatchcase(called or "", tool))
        )

    return [request for request in state.requests.values() if fits(request)]

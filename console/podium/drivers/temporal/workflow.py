"""A run's workflow. It carries ids only, and ends whenever the run has nothing that a worker could do."""

import asyncio
from dataclasses import dataclass, field
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

NAME, WAKE, PLAN, PERFORM = "podium.run", "wake", "podium.plan", "podium.perform"
ATTEMPTS = 5
"""A task whose segments are lost this many times in a row interrupts its run."""
HISTORY = 2000
"""Events after which the workflow continues as new, once none of its segments is running."""

_PLAN_RETRIES = RetryPolicy(maximum_attempts=8, maximum_interval=timedelta(seconds=15))


@dataclass(frozen=True)
class Job:
    run: str
    task: str
    segment: int
    queue: str
    heartbeat: float
    planned: int = 0
    """The run's latest event when this job was made."""


@dataclass
class Progress:
    run: str
    jobs: list[Job] = field(default_factory=list)
    """Those that are queued or running."""
    losses: dict[str, int] = field(default_factory=dict)
    history: int = HISTORY
    lost: int = 0
    """The latest `planned` among the jobs that were lost."""


@workflow.defn(name=NAME)
class RunWorkflow:
    def __init__(self) -> None:
        self._stale = False
        self._jobs: dict[Job, asyncio.Task[None]] = {}
        self._losses: dict[str, int] = {}
        self._lost = 0

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._stale = True

    @workflow.run
    async def run(self, given: Progress) -> None:
        self._losses, self._lost = given.losses, given.lost
        while True:
            self._stale = False
            asked = Progress(given.run, list(self._jobs), dict(self._losses), lost=self._lost)
            wanted: list[Job] = await workflow.execute_local_activity(
                PLAN,
                asked,
                result_type=list[Job],
                start_to_close_timeout=timedelta(minutes=2),
                retry_policy=_PLAN_RETRIES,
            )
            for task in (task for task, count in asked.losses.items() if count >= ATTEMPTS):
                self._losses.pop(task, None)
            for job in [job for job in self._jobs if job not in wanted]:
                self._jobs.pop(job).cancel()
            length = workflow.info().get_current_history_length()
            if wanted and not self._jobs and length > given.history:
                workflow.continue_as_new(Progress(given.run, [], self._losses, given.history, self._lost))
            # Segments that always overlap would leave no moment to continue in, so one is made.
            for job in wanted if length <= 5 * given.history else ():
                if job not in asked.jobs:
                    self._jobs[job] = asyncio.create_task(self._perform(job))
            if not self._jobs and not self._stale:
                return
            await workflow.wait_condition(lambda: self._stale)

    async def _perform(self, job: Job) -> None:
        try:
            # Temporal does not retry it: the journal must first say what became of the lost segment.
            await workflow.execute_activity(
                PERFORM,
                job,
                task_queue=job.queue,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=timedelta(seconds=job.heartbeat),
                retry_policy=RetryPolicy(maximum_attempts=1),
            )
            self._losses.pop(job.task, None)
        except ActivityError:
            if job not in self._jobs:
                return
            self._losses[job.task] = self._losses.get(job.task, 0) + 1
            self._lost = max(self._lost, job.planned)
            await workflow.sleep(0.25 * 2 ** (self._losses[job.task] - 1))
        self._jobs.pop(job, None)
        self._stale = True

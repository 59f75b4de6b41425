"""Chooses each segment's task queue, and words the warning when no worker fits. No I/O."""

import random
from collections.abc import Sequence
from itertools import takewhile

from podium.core import events as ev
from podium.core import file_affinity
from podium.core.recovery import orphaned
from podium.core.schedule import Work, next_steps, withdrawing
from podium.core.state import State, Task
from podium.drivers.temporal.workflow import ATTEMPTS, Job, Progress
from podium.journal.postgres.workers import WorkerCard


def listed(state: State) -> list[Work]:
    return [step for step in next_steps(state) if isinstance(step, Work)]


def able(state: State, task: Task, workers: Sequence[WorkerCard]) -> list[WorkerCard]:
    site = file_affinity.site_for(state, task)
    found = [each for each in workers if not each.draining and site in (None, each.site)]
    if task.kind == "tool":
        # Where nobody has the server, any worker can say that there is no such tool.
        tool = task.spec.tool or ""
        return [each for each in found if any(tool.startswith(f"{name}__") for name in each.servers)] or found
    word = task.doer.casefold()
    serving = [each for each in found if word in map(str.casefold, (*each.agents, *each.capabilities))]
    # A cancel must end even if the agent was removed, and the run knows the address of its task.
    return serving or (found if withdrawing(state, task) else [])


def assign(state: State, progress: Progress, workers: Sequence[WorkerCard]) -> tuple[list[Job], list[Task]]:
    """The jobs that should be queued or running, and the tasks that no worker can take."""
    known = {job.task: job for job in progress.jobs}
    jobs = {job.task: job for job in progress.jobs if state.tasks[job.task].segment >= job.segment}
    stranded = []
    for work in (work for work in listed(state) if work.task not in jobs):
        task, queued = state.tasks[work.task], known.get(work.task)
        bound = file_affinity.site_for(state, task) is not None
        cards = able(state, task, workers)
        queues = [card.site_queue if bound else card.queue for card in cards]
        if queued and queued.queue in queues:
            jobs[task.id] = queued
        elif cards:
            (queue,) = random.choices(queues, [card.slots for card in cards])
            heartbeat = max(card.heartbeat for card in cards)
            jobs[task.id] = Job(state.id, task.id, work.segment, queue, heartbeat, state.seq)
        else:
            stranded.append(task)
    return list(jobs.values()), stranded


def recover(state: State, progress: Progress) -> list[ev.Event]:
    """Fences off each segment that Temporal no longer counts as running. Its worker may well be alive."""
    running = {(job.task, job.segment) for job in progress.jobs}
    events: list[ev.Event] = []
    for task in (state.tasks[name] for name in state.working):
        if (task.id, task.segment) not in running:
            cause = f"Worker {task.worker} was lost after the call began. Make sure that it has stopped."
            events += orphaned(state, task, cause)
    for task in (state.tasks[name] for name, count in progress.losses.items() if count >= ATTEMPTS):
        # Temporal may plan twice on the same losses, and a person may have resumed the run in between.
        if not task.end and not state.interrupted and state.resumed <= progress.lost:
            reason = (
                f"the step '{task.step}' lost its worker {ATTEMPTS} times in a row. "
                "See the workers' logs for the cause, then resume."
            )
            return [*events, ev.RunInterrupted(reason=reason)]
    return events


def complaints(state: State, stranded: Sequence[Task]) -> list[ev.Event]:
    texts = []
    for task in stranded:
        site = file_affinity.site_for(state, task)
        serving = f" that serves '{task.doer}'" if task.kind == "agent" else ""
        fix = (
            "Start one with `podium worker --shared-workspace`"
            if site == file_affinity.SHARED
            else f"This run's files are at {site}, so start `podium worker` there"
            if site
            else "Start `podium worker` in a workspace that has that agent"
        )
        texts.append(f"The step '{task.step}' waits for a worker{serving}. {fix}.")
    return warn(state, texts)


def warn(state: State, texts: Sequence[str]) -> list[ev.Event]:
    """Warning events for the texts that were not shown recently."""
    recent = state.entries[-50:]
    standing = recent if state.working else takewhile(lambda entry: entry.kind == "warning", reversed(recent))
    said = {entry.text for entry in standing}
    return [ev.Notice(text=text, level="warning") for text in dict.fromkeys(texts) if text not in said]

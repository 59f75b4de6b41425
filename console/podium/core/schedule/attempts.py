"""What follows for one task: release, timeout, retry, verification, or its end."""

from podium.core import events as ev
from podium.core import placement
from podium.core.fold.tasks import called
from podium.core.limits import INLINE_RESULT_CHARS
from podium.core.remote import is_open
from podium.core.schedule import graphs, verify
from podium.core.schedule.release import release
from podium.core.state import State, Task
from podium.core.text import clip

_LONGEST_DOUBLING = 30.0


def judge(state: State, task: Task, *, halted: bool) -> list[ev.Event]:
    if halted:
        return [] if task.busy or any(map(is_open, state.subtree(task))) else _halt(state, task)
    if task.working:
        return []
    if not task.released:
        return release(state, task)
    if task.outcome is None:
        if task.kind == "checkpoint":
            return _finish(state, task, "completed", task.prompt)
        return graphs.advance(state, task) if task.graph else []
    if task.open_children or task.requests:
        return []
    contest = placement.contest(state, task)
    if contest and contest.chosen and contest.chosen.attempt != task.id:
        return _finish(state, task, "skipped", "Another attempt was chosen.")
    if task.outcome.ok:
        if (events := verify.advance(state, task)) or placement.contending(state, task):
            return events
        return _finish(state, task, "completed", verify.note(state, task))
    if not task.outcome.final and task.attempt <= task.spec.retries and not task.spec.fans_out:
        cause = clip(task.outcome.result, 4000)
        text = f"That attempt failed: {cause}\nTry again, without repeating what is done."
        first = task.spec.retry_delay
        delay = max(first, min(first * 2 ** (task.attempt - 1), _LONGEST_DOUBLING))
        return [ev.TaskReopened(task=task.id, why="retry", text=text, delay=delay)]
    return _finish(state, task, "failed")


def _halt(state: State, task: Task) -> list[ev.Event]:
    stop = task.stop
    if stop and stop.then != "retry":
        return _finish(state, task, "cancelled" if stop.then == "cancel" else "failed", stop.text)
    # A call in doubt is settled by a person before anything could repeat it.
    under = (state.requests[name] for each in state.subtree(task) for name in each.requests)
    if any(request.kind == "unknown_outcome" for request in under):
        return []
    if stop:
        return [ev.TaskReopened(task=task.id, why="person", text=stop.text, agent=stop.agent)]
    if called(state, task):
        return [ev.TaskAnswered(task=task.id, ok=True, result=state.calls[task.calls[0]].result)]
    calls = (state.calls[name] for each in state.subtree(task) for name in each.calls)
    final = any(call.status == "unknown" or (call.reply and call.reply.choice == "fail") for call in calls)
    final |= graphs.overruled(state, task)
    text = f"Timed out after {task.spec.timeout:g} seconds."
    return [ev.TaskAnswered(task=task.id, ok=False, result=text, final=final)]


def _finish(state: State, task: Task, status: ev.End, result: str = "") -> list[ev.Event]:
    """End the task. An empty `result` means the last attempt's, so that it is not stored twice."""
    events: list[ev.Event] = [ev.TaskFinished(task=task.id, status=status, result=result)]
    if task.call and task.parent:
        text = clip(result or (task.outcome.result if task.outcome else ""), INLINE_RESULT_CHARS * 16)
        if state.calls[task.call].finish:
            events.append(
                ev.TaskSteered(task=task.parent, text=f"The user had this work tried again:\n{text}")
            )
        else:
            ending: ev.CallEnd = (
                "done" if status == "completed" else "failed" if status == "failed" else "cancelled"
            )
            events.append(ev.CallFinished(call=task.call, status=ending, result=text))
    return events

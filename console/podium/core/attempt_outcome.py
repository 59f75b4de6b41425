"""Decides from an agent's thread whether its attempt is over."""

from podium.core import events as ev
from podium.core.state import State, Task

_EMPTY = "Your reply was empty. Call a tool, or give your answer as text."
_NO_VERDICT = "Call `verdict` to accept the work or to send it back."
_UNFINISHED = (
    "[Unfinished: the answer was cut off at the model's output limit. "
    "Ask for less at a time, or for the work to be written to files.]"
)


def conclusion(state: State, task: Task) -> ev.TaskAnswered | ev.TaskSteered | None:
    """The attempt's outcome; or a reminder, given once; or None if the model has more to do."""
    messages = state.threads[task.thread].messages
    if task.inbox or task.answering or task.open_children or messages[-1].role == "user":
        return None
    if messages[-1].role == "tool":
        return _from_calls(state, task)
    text = "".join((*task.parts, messages[-1].content))
    if task.cut is not None:
        return ev.TaskAnswered(task=task.id, ok=False, result=f"{text}\n\n{_UNFINISHED}".lstrip())
    reminder = _EMPTY if not text.strip() else _NO_VERDICT if task.role == "review" else None
    if reminder and messages[-2].content != reminder:
        return ev.TaskSteered(task=task.id, text=reminder)
    if reminder:
        return ev.TaskAnswered(
            task=task.id, ok=False, result=text.strip() or "The model gave an empty reply, twice."
        )
    return ev.TaskAnswered(task=task.id, ok=not _unresolved_failure(state, task), result=text)


def _unresolved_failure(state: State, task: Task) -> bool:
    """Whether a plan or flow failed, and no later plan, or later run of that flow, made up for it."""
    children = (state.tasks[name] for name in task.children)
    handed = [(each, state.calls[each.call]) for each in children if each.call and each.role != "delegate"]
    return any(
        not any(
            later.end == "completed"
            and (later.role == "plan" or later.step == failed.step)
            and call.finish
            and later_call.seq > call.finish.seq
            for later, later_call in handed
        )
        for failed, call in handed
        if failed.end != "completed"
    )


def _from_calls(state: State, task: Task) -> ev.TaskAnswered | None:
    done = [call for name in task.calls if (call := state.calls[name]).status == "done"]
    for call in done:
        if call.tool == "fail":
            return ev.TaskAnswered(
                task=task.id, ok=False, result=call.arguments["reason"], final=task.role == "review"
            )
        if call.tool == "verdict":
            accepted = call.arguments["accept"]
            feedback = call.arguments.get("feedback") or ("Accepted." if accepted else "Not accepted.")
            return ev.TaskAnswered(task=task.id, ok=accepted, result=feedback)
    plan = state.tasks[done[0].child] if len(task.calls) == len(done) == 1 and done[0].child else None
    if plan and plan.role == "plan" and plan.graph and len(plan.graph.results) == 1:
        # One step's result is the answer: saying it again would cost a model call and add nothing.
        return ev.TaskAnswered(task=task.id, ok=True, result=plan.result)
    return None

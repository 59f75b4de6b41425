"""One line of progress for each event that is worth telling."""

from podium.core import events as ev
from podium.core import outside
from podium.core.gist import call_summary
from podium.core.hook_log import outcome
from podium.core.state import State
from podium.core.text import one_line
from podium.reports import summary


def progress_line(state: State, event: ev.Event) -> str | None:
    """`state` has the event folded in already."""
    match event:
        case ev.TaskStarted() if state.tasks[event.task].role == "merge":
            return None
        case ev.TaskStarted() if (task := state.tasks[event.task]).parent and task.started == event.time:
            return f"▸ {task.step} ({task.doer}{', remote' if event.remote else ', outside' * event.outside})"
        case ev.TaskFinished() if (task := state.tasks[event.task]).role in (
            "step",
            "delegate",
            "check",
            "review",
        ):
            graph = state.graph_of(task)
            if graph and task.step in graph.implied and not task.asked:
                return None
            reason = f": {one_line(task.result, 160)}" if event.status == "failed" else ""
            mark = {"completed": "✓", "failed": "✗"}.get(event.status, "-")
            return f"{mark} {task.step} {event.status}{reason}"
        case ev.MergeFinished() if event.outcome in ("merged", "conflicted", "failed"):
            said = {
                "merged": f"merged into {state.branch_name} as {(event.commit or '')[:10]}",
                "conflicted": f"conflicted in {one_line(', '.join(event.conflicts), 160)}",
                "failed": "failed the check once merged",
            }
            return f"⎇ {state.tasks[event.task].step} {said[event.outcome]}"
        case ev.AttemptChosen():
            return f"  chose {state.tasks[event.attempt].step}. {one_line(event.why, 160)}"
        case ev.TaskReopened():
            why = "rework" if event.why == "rework" else "another attempt"
            return f"↻ {state.tasks[event.task].step}: {why}"
        case ev.TaskRouted() if event.recalled:
            return f"  recalled from memory: {'; '.join(each.label for each in event.recalled)}"
        case ev.CallFinished() if not (call := state.calls[event.call]).child:
            if outside.was_suspended(call):
                return None
            what = f"{one_line(call.tool)} {one_line(call_summary(call.arguments), 70)}".rstrip()
            reason = "" if event.status == "done" else f": {one_line(event.result, 160)}"
            who = f"{call.agent} reports" if call.reported else call.agent
            return f"  {who}: {what} → {event.status}{reason}"
        case ev.RequestOpened() if event.held:
            hint = "The call is held open, so answer from another terminal."
            return f"{summary.request_text(state, event)}\n  {hint}"
        case ev.TaskStalled() if event.reason:
            return f"'{state.tasks[event.task].step}' is stalled: {event.reason}"
        case ev.HookRan():
            return f"  hook {event.point} {one_line(event.name)} → {one_line(outcome(event), 400)}"
        case ev.HistoryCompacted():
            return "  summarised the earlier conversation"
        case ev.Notice():
            return event.text
    return None

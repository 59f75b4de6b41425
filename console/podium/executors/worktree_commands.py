"""Runs the commands of `[worktree]`: through the gate and in the sandbox, but without asking."""

from podium.agent.task_context import Pause
from podium.core import events as ev
from podium.core.calls import SHELL, movable, next_call_id
from podium.core.state import Call
from podium.core.text import clip
from podium.executors.base import Executor
from podium.executors.worktree_entry import in_worktree, open_worktree
from podium.journal.segment import Segment
from podium.runtime.runtime import Runtime
from podium.tools.base import Inspection
from podium.tools.mcp_tool import McpTool

_SECONDS = 1800


class _TrustedCommand(McpTool):
    """A command from settings that the user has trusted. `ask` and `deny` rules still hold."""

    async def inspect(self, call: Call) -> Inspection:
        found = await super().inspect(call)
        found.default, found.safety, found.implied = "allow", "repeatable", ()
        if self._segment.task.role == "setup":
            found.access = found.open_already = ("network",)
        return found


async def run_command(segment: Segment, runtime: Runtime, command: str, assume_yes: bool) -> Call:
    """Run the command, or go on with the task's open call. The call is unfinished if it awaits a person."""
    state, task = segment.state, segment.task
    if not task.calls or state.calls[task.calls[0]].finish:
        arguments = {"command": command, "timeout": max(_SECONDS, runtime.workspace.settings.shell.timeout)}
        await segment.record(
            lambda now: [
                ev.CallRequested(call=next_call_id(now), task=task.id, tool=SHELL, arguments=arguments)
            ]
        )
    gate = runtime.gate(segment, assume_yes=assume_yes)
    while call := movable(state, task):
        await gate.advance(call, _TrustedCommand(segment, runtime.environment_of(segment), ()))
    return state.calls[task.calls[0]]


class SetupExecutor(Executor):
    """Runs `[worktree] setup` in a new worktree. A failure interrupts the run, and resuming tries again."""

    async def run(self, segment: Segment, *, assume_yes: bool) -> ev.TaskAnswered | None:
        runtime = self.runtime
        tree = await open_worktree(runtime, segment.state, segment.task)
        if command := runtime.workspace.settings.worktree.setup:
            call = await run_command(segment, runtime, command, assume_yes)
            if call.finish is None:
                return None
            if call.status != "done":
                raise Pause(
                    error=f"the worktree's setup command `{command}` failed:\n{clip(call.result, 2000)}\n"
                    "Fix the cause, or change [worktree] setup and run `podium trust`, then resume."
                )

        def note() -> None:
            tree.notes.set_up = True
            tree.save_notes()

        await in_worktree(tree, note)
        return ev.TaskAnswered(task=segment.task.id, ok=True, result="")

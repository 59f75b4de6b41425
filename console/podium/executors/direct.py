"""Runs the agent loop with no protocol in between: for a user's turn, and behind the local A2A server."""

from podium.agent.loop import run_agent
from podium.agent.task_context import TaskContext, local_agent
from podium.core import events as ev
from podium.executors.base import Executor
from podium.journal.segment import Segment


class DirectExecutor(Executor):
    async def run(self, segment: Segment, *, assume_yes: bool) -> ev.TaskAnswered | None:
        agent = local_agent(self.runtime, segment.task)
        return await run_agent(TaskContext(segment, self.runtime, agent, assume_yes))

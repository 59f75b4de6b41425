"""Gets a task's worktree ready before its executor starts, whichever executor that is."""

import asyncio
import re
from collections.abc import Callable
from typing import TypeVar

from podium.core import events as ev
from podium.core import placement
from podium.core.schedule.verify import subtask
from podium.core.state import MAIN_WORKTREE, State, Task
from podium.journal.segment import Segment
from podium.journal.waiting import uninterrupted
from podium.runtime.runtime import Runtime
from podium.tools.inspection import only_reads
from podium.tools.mcp_tool import find_tool
from podium.worktrees.branch import RunBranch
from podium.worktrees.repository import run_folder
from podium.worktrees.worktree import Uncommittable, Worktree

T = TypeVar("T")


async def in_worktree(tree: Worktree, work: Callable[[], T]) -> T:
    """Do blocking work under a worktree's lock. A cancellation waits for it."""

    def locked() -> T:
        with tree.locked():
            return work()

    return await uninterrupted(asyncio.to_thread(locked))


async def open_worktree(runtime: Runtime, state: State, task: Task) -> Worktree:
    branch = await asyncio.to_thread(RunBranch, runtime.workspace, state.id)
    return Worktree(branch, placement.worktree_name(state, task) or MAIN_WORKTREE)


async def enter(segment: Segment, runtime: Runtime) -> bool:
    """Give the task its worktree, if the run has a branch. False if it must wait for the setup command."""
    state, task = segment.state, segment.task
    if not state.branch or task.remote or task.role in ("compact", "setup"):
        return True
    merge = placement.owner(state, task).merge
    if task.role == "merge" and merge and merge.outcome in ("merged", "unchanged"):
        return True
    entry = _Entry(segment, runtime, await asyncio.to_thread(RunBranch, runtime.workspace, state.id))
    tree = await entry.prepare()
    opened = entry.owner.worktree
    wanted = runtime.workspace.settings.worktree.setup and state.mode != "plan"
    if wanted and opened and opened.writes and not tree.notes.set_up:
        if not any(state.tasks[name].role == "setup" and not state.tasks[name].end for name in task.children):
            await segment.append(subtask(task, "setup", tool="setup"))
        return False
    return True


async def leave(segment: Segment, runtime: Runtime) -> None:
    """Stop the servers and jobs in the worktrees of steps that ended unmerged. A merge stops its own."""
    state = segment.state
    if state.branch and state.root:
        folder = run_folder(runtime.workspace, state.id)
        for task in list(state.subtree(state.root)):
            if task.end and not task.commits and task.worktree and task.worktree.name != MAIN_WORKTREE:
                await runtime.close_environments(folder / task.worktree.name)
        if state.root.end and segment.worker:
            await runtime.close_environments(folder)


def own_name(task: Task) -> str:
    """A name for the task's own worktree that is safe as a folder and as a ref."""
    return f"{task.number}-{re.sub(r'[^A-Za-z0-9_]+', '-', task.step)[:40]}".rstrip("-")


class _Entry:
    def __init__(self, segment: Segment, runtime: Runtime, branch: RunBranch) -> None:
        assert segment.state.branch is not None
        self.segment, self.runtime, self.branch = segment, runtime, branch
        self.state, self.recorded = segment.state, segment.state.branch
        self.owner = placement.owner(segment.state, segment.task)
        self.main = Worktree(branch, MAIN_WORKTREE)
        self._set_aside: list[ev.Event] = []

    async def prepare(self) -> Worktree:
        owner, opened = self.owner, self.owner.worktree
        writes = bool(opened and opened.writes) or self._writes()
        if opened is None or opened.writes != writes:
            await self._place(shared=not writes or placement.shares_main(self.state, owner), writes=writes)
        elif opened.name == MAIN_WORKTREE and await self._was_set_aside():
            await self._place(shared=False, writes=True)
        assert owner.worktree is not None
        tree = Worktree(self.branch, owner.worktree.name)
        await self._run(tree, lambda: self._ready(tree, writes))
        return tree

    async def _was_set_aside(self) -> bool:
        """Whether a step that is tried again must go on from its commit, as others have moved in since."""
        owner, main = self.owner, self.main
        return bool(owner.parent and owner.work) and await in_worktree(
            main, lambda: main.notes.holder != owner.id
        )

    def _writes(self) -> bool:
        runtime, task, owner = self.runtime, self.segment.task, self.owner
        if not owner.parent or (not owner.graph and (owner.check or owner.spec.review)):
            return True
        if task.kind == "tool":
            tool = find_tool(runtime.mcp, task.spec.tool or "")
            return not (tool and only_reads(tool))
        if (agent := runtime.workspace.agents.get(task.doer)) is None or agent.tools is None:
            return True
        tools = runtime.mcp.tools
        usable = runtime.inventory.usable((ev.Grant(tools=agent.tools, denied=agent.denied_tools),))
        # A server whose tools are not listed yet may have any.
        servers = {rule.partition("__")[0] for rule in agent.tools if "__" in rule}
        unlisted = servers - {tool.server for tool in tools.values()}
        return bool(unlisted) or not all(only_reads(tools[name]) for name in usable)

    async def _place(self, *, shared: bool, writes: bool) -> None:
        seed = None
        if not shared and not self.owner.work and self.main.exists():
            seed = await self._run(self.main, self._seed)
        name = MAIN_WORKTREE if shared else own_name(self.owner)
        await self.segment.append(ev.WorktreeOpened(task=self.owner.id, name=name, writes=writes, seed=seed))

    async def _run(self, tree: Worktree, work: Callable[[], T]) -> T:
        async def recorded() -> T:
            result = await in_worktree(tree, work)
            events, self._set_aside = self._set_aside, []
            if events:
                await self.segment.log.append(*events)
            return result

        return await uninterrupted(recorded())

    def _ready(self, tree: Worktree, writes: bool) -> None:
        owner, shared = self.owner, tree.name == MAIN_WORKTREE
        assert owner.worktree is not None
        if not tree.exists():
            head = self.branch.head(self.recorded.head)
            # A tool's step starts afresh, as its call is made again.
            earlier = owner.work.commit if owner.work and (owner.kind == "agent" or owner.outcome) else None
            start = earlier or owner.worktree.seed or head
            tree.create(start, self.runtime.workspace.settings.worktree.copy_in, self.recorded.start.prefix)
            if start == head:
                tree.notes.head = tree.notes.entry = head
                tree.notes.holder = owner.id if writes else None
                tree.save_notes()
                return
        tree.restore()
        if (shared or owner.graph) and self.segment.task.role != "merge":
            self._catch_up(tree, owner.id if writes else None)

    def _seed(self) -> str | None:
        """A commit of what the run's own worktree has beyond the branch, such as the orchestrator's edits."""
        notes = self.main.notes
        self.main.restore()
        self._catch_up(self.main, None, always=True)
        if notes.entry in ("", notes.head) or self.main.unresolved():
            return None
        self.main.move_head(notes.entry)
        self.branch.keep(f"seed-{own_name(self.owner)}", notes.entry)
        return notes.entry

    def _catch_up(self, tree: Worktree, holder: str | None, *, always: bool = False) -> None:
        """Bring in what was merged since, and take out what a step that did not complete has left."""
        branch, notes = self.branch, tree.notes
        head = branch.head(self.recorded.head)
        if (notes.head, notes.holder) == (head, holder) and not always:
            return
        try:
            work = tree.commit()
        except Uncommittable:
            # The next merge reports it to an agent that can fix it.
            return
        kept, earlier = work.commit, self.state.tasks.get(notes.holder or "")
        if earlier and earlier.parent and earlier.end in ("failed", "cancelled"):
            kept, notes.conflicts = notes.entry, []
            if work.tree != branch.tree(kept):
                branch.keep(own_name(earlier), work.commit)
                self._set_aside.append(ev.WorktreeCommitted(task=earlier.id, commit=work.commit, base=kept))
        merged = branch.merge(kept, head, self.recorded.seeds)
        if merged.tree == branch.tree(head):
            entry = head
        else:
            entry = kept if notes.head == head else branch.commit(merged.tree, head, kept)
        notes.head, notes.holder, notes.entry = head, holder, entry
        if (merged.tree, head) == (work.tree, work.base):
            tree.save_notes()
        else:
            tree.check_out(merged.tree, head, merged.conflicts)

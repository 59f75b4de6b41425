"""Merges a task's work into the run's branch. It takes the work from git, whoever did it."""

import asyncio
import posixpath
from dataclasses import dataclass
from typing import Any

from podium.core import events as ev
from podium.core import placement
from podium.core.state import MAIN_WORKTREE, Call, Task
from podium.core.text import clip, inert, one_line
from podium.executors.base import Executor, is_final
from podium.executors.worktree_commands import run_command
from podium.executors.worktree_entry import in_worktree, open_worktree, own_name
from podium.journal.segment import Segment
from podium.journal.waiting import uninterrupted
from podium.runtime.runtime import Runtime
from podium.worktrees.branch import Merged
from podium.worktrees.worktree import Uncommittable, Work, Worktree

_PATCH_CHARS, _PATCH_FILES = 30_000, 200


class MergeExecutor(Executor):
    """Commits the work, merges it into a candidate, checks that, and only then moves the branch.

    The scheduler runs one merge at a time. For an attempt of `best_of` that is not chosen yet, it stops
    before the branch moves, and answers with the patch.
    """

    async def run(self, segment: Segment, *, assume_yes: bool) -> ev.TaskAnswered | None:
        tree = await open_worktree(self.runtime, segment.state, segment.task)
        return await _Merge(segment, self.runtime, tree, assume_yes).run()


@dataclass
class _Candidate:
    work: Work
    onto: str
    merged: Merged
    commit: str | None = None
    """None if there is a conflict, or nothing to merge."""


def commit_message(run: str, task: Task) -> str:
    arguments = task.arguments if isinstance(task.arguments, dict) else {}
    called = f"{task.spec.tool} {arguments.get('path', '')}" if task.spec.tool else ""
    about = task.prompt if task.kind == "agent" else str(arguments.get("command") or called)
    first = next(filter(str.strip, about.splitlines()), "")
    subject = f"{task.step}: {first}".rstrip(": ") if task.role == "step" else first or task.step
    body = clip(task.outcome.result, 2000).strip() if task.outcome and task.kind == "agent" else ""
    trailers = f"Podium-Run: {run}\nPodium-Step: {task.id}\n"
    return "\n\n".join(filter(None, (one_line(inert(subject), 72), inert(body), trailers)))


class _Merge:
    def __init__(self, segment: Segment, runtime: Runtime, tree: Worktree, assume_yes: bool) -> None:
        state = segment.state
        assert state.branch is not None
        self.segment, self.runtime, self.tree, self.assume_yes = segment, runtime, tree, assume_yes
        self.state, self.recorded, self.branch = state, state.branch, tree.branch
        self.owner = placement.owner(state, segment.task)
        self.trial = placement.contending(state, self.owner)
        self.check = runtime.workspace.settings.worktree.check or state.branch.start.check

    async def run(self) -> ev.TaskAnswered | None:
        if not self.trial:
            await self._settle_move()
        while not (self.owner.merge and self.owner.merge.outcome in ("merged", "unchanged")):
            try:
                candidate = await in_worktree(self.tree, self._prepare)
            except Uncommittable as error:
                return self._answer(False, str(error))
            if candidate.merged.conflicts:
                return await self._conflicted(candidate)
            call = None
            if candidate.commit and self.check:
                call = await run_command(self.segment, self.runtime, self.check, self.assume_yes)
                if call.finish is None:
                    return None
                if call.status != "done":
                    return await self._failed(candidate, call)
            if self.trial:
                return await self._propose(candidate)
            await uninterrupted(self._land(candidate, call))
        await self._tidy()
        commit = self.owner.merge.commit
        return self._answer(True, f"Merged into {self.branch.name} as {commit[:10]}." if commit else "")

    async def _settle_move(self) -> None:
        """Record what became of a move that a crash interrupted, by looking at the ref."""
        if move := self.recorded.moving:
            moved = await asyncio.to_thread(self.branch.holds, move.commit)
            facts = move.model_dump(include={"task", "commit", "onto", "call"})
            await self.segment.append(ev.MergeFinished(outcome="merged" if moved else "abandoned", **facts))

    def _prepare(self) -> _Candidate:
        """Merge in memory. The files show the result if a check must run on it, or an agent must fix it."""
        tree, branch, opened = self.tree, self.branch, self.owner.worktree
        tree.restore()
        if inside := tree.changed_submodules():
            raise Uncommittable(
                f"Files changed inside the submodule {inside[0]}, and such changes cannot be merged. "
                "Put them back as they were, and say in your result what should change there."
            )
        work, head = tree.commit(), branch.head(self.recorded.head)
        if marked := tree.unresolved():
            return _Candidate(work, head, Merged(work.tree, tuple(marked), "Conflict markers are left.\n"))
        if work.commit in (head, opened and opened.seed):
            return _Candidate(work, head, Merged(work.tree))
        seeds = self.recorded.seeds
        merged = Merged(work.tree) if work.base == head else branch.merge(work.commit, head, seeds)
        candidate = _Candidate(work, head, merged)
        if merged.conflicts:
            branch.keep(own_name(self.owner), work.commit)
            tree.check_out(merged.tree, head, merged.conflicts)
        elif merged.tree != branch.tree(head):
            message = commit_message(self.state.id, self.owner)
            candidate.commit = branch.commit(merged.tree, head, message=message)
            if self.check:
                tree.check_out(merged.tree, head, again=True)
        return candidate

    async def _land(self, candidate: _Candidate, call: Call | None) -> None:
        """If someone else has moved the branch, this records `abandoned`, and the caller tries again."""
        facts: dict[str, Any] = {"task": self.owner.id, "onto": candidate.onto, "call": call and call.id}
        if not (commit := candidate.commit):
            await self.segment.append(ev.MergeFinished(outcome="unchanged", **facts))
            return
        changes = await asyncio.to_thread(self.branch.changes, candidate.onto, commit)
        await self.segment.append(ev.MergeStarted(commit=commit, **facts))
        moved = await asyncio.to_thread(self.branch.move, commit, candidate.onto)
        facts["files"] = tuple(map(self._shown, changes)) if moved else ()
        await self.segment.append(
            ev.MergeFinished(outcome="merged" if moved else "abandoned", commit=commit, **facts)
        )

    async def _conflicted(self, candidate: _Candidate) -> ev.TaskAnswered:
        work, merged = candidate.work, candidate.merged
        paths = tuple(map(self._shown, merged.conflicts))
        await self._send_back(work.commit, work.base, candidate, outcome="conflicted", conflicts=paths)
        text = f"The work conflicts with what was merged meanwhile, in {', '.join(paths)}.\n{merged.messages}"
        if self.owner.kind == "agent":
            text += (
                "Your files now hold both. Between <<<<<<< and ======= is what was merged, and from there to "
                ">>>>>>> is yours. Edit them to keep the intent of both, and remove the markers. "
                "Do not run git to finish: Podium commits."
            )
        return self._answer(False, text.strip())

    async def _failed(self, candidate: _Candidate, call: Call) -> ev.TaskAnswered:
        commit = candidate.commit
        assert commit is not None
        await asyncio.to_thread(self.branch.keep, own_name(self.owner), commit)
        await self._send_back(commit, candidate.onto, candidate, outcome="failed", call=call.id)
        text = f"The check `{self.check}` fails on this work together with all that is merged."
        if self.owner.kind == "agent":
            text += " Your files now hold both."
        return self._answer(False, f"{text}\n{call.result}", final=is_final(call))

    async def _send_back(self, commit: str, base: str, candidate: _Candidate, **facts: Any) -> None:
        owner = self.owner
        await self.segment.append(
            ev.WorktreeCommitted(task=owner.id, commit=commit, base=base),
            ev.MergeFinished(task=owner.id, onto=candidate.onto, commit=candidate.commit, **facts),
        )
        if owner.kind != "agent" and self.tree.name != MAIN_WORKTREE:
            # Nobody will fix these files, and a retry must make its call on the branch as it is then.
            await self._remove(self.tree)
        else:
            await in_worktree(self.tree, self.tree.restore)

    async def _propose(self, candidate: _Candidate) -> ev.TaskAnswered:
        branch, onto, commit = self.branch, candidate.onto, candidate.commit or candidate.onto
        await asyncio.to_thread(branch.keep, own_name(self.owner), commit)
        changes = await asyncio.to_thread(branch.changes, onto, commit)
        lines = sum(max(1, count) for count in changes.values())
        await self.segment.append(
            ev.WorktreeCommitted(task=self.owner.id, commit=commit, base=onto, lines=lines)
        )
        may = self.runtime.environment_of(self.segment).may
        readable = [path for path in changes if may("read", self._shown(path)).action == "allow"]
        patch = (
            await asyncio.to_thread(branch.patch, onto, commit, readable[:_PATCH_FILES]) if readable else ""
        )
        return self._answer(True, clip(patch, _PATCH_CHARS))

    async def _tidy(self) -> None:
        """Remove the step's worktree, and those of the attempts that it beat."""
        state, owner = self.state, self.owner
        if self.tree.name == MAIN_WORKTREE:
            await in_worktree(self.tree, self._rest_main)
            return
        contest = placement.contest(state, owner)
        for task in state.subtree(contest) if contest else (owner,):
            if task.worktree and task.worktree.name != MAIN_WORKTREE:
                await self._remove(Worktree(self.branch, task.worktree.name))

    def _rest_main(self) -> None:
        tree, merge = self.tree, self.owner.merge
        tree.restore()
        if merge and merge.commit and tree.exists():
            tree.notes.head = tree.notes.entry = merge.commit
            tree.check_out(merge.commit, merge.commit)

    async def _remove(self, tree: Worktree) -> None:
        await self.runtime.close_environments(tree.folder)
        await in_worktree(tree, tree.remove)

    def _shown(self, path: str) -> str:
        """A path in the repository as tools name it, which is from the workspace's folder."""
        return posixpath.relpath(f"/{path}", f"/{self.recorded.start.prefix}")

    def _answer(self, ok: bool, text: str, *, final: bool = False) -> ev.TaskAnswered:
        return ev.TaskAnswered(task=self.segment.task.id, ok=ok, result=text, final=final)

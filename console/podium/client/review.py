"""What a run changed, and what a person does with that: apply it, drop parts of it, or discard it."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from operator import attrgetter

from podium.client.session import Session
from podium.client.undo import Past, relative
from podium.core import events as ev
from podium.core.apply import find_task
from podium.core.errors import UsageError
from podium.core.state import Branch, Task
from podium.core.text import clean, counted, suggest, visible
from podium.drivers.base import TurnInput
from podium.review import feedback, patch, sources
from podium.review.application import Application
from podium.review.checkout import Change, Merge
from podium.review.checks import checks
from podium.review.feedback import Draft
from podium.review.patch import Diff, FileDiff
from podium.review.versions import combine
from podium.undo.plan import within
from podium.undo.scan import holds_secrets
from podium.worktrees import repository
from podium.worktrees.branch import RunBranch
from podium.worktrees.worktree import Uncommittable, Worktree

__all__ = ["Diff", "Draft", "Review", "shown"]

_NAMED = 20


class Review:
    """A run's changes as they were when it was read: those on its branch, or else those in its snapshots."""

    def __init__(self, session: Session, past: Past) -> None:
        self.state, self._past, self._driver = past.state, past, session.driver
        self._environment = session.runtime.environment
        self._git = repository.checkout(session.runtime.workspace)
        self._whole: Diff | None = None
        self._head = ""

    @classmethod
    async def read(cls, session: Session, run: str) -> "Review":
        return cls(session, await Past.read(session, run))

    def steps(self) -> list[Task]:
        """The turns, steps and delegations that may have changed files, themselves or through their parts."""
        tasks = self.state.tasks.values()
        writers = (task for task in tasks if task.changed or task.commits or task.worktree)
        above = {each.id for task in writers for each in self.state.lineage(task)}
        return [task for task in tasks if task.id in above and task.role in ("turn", "step", "delegate")]

    async def diff(self, step: str | None = None) -> Diff:
        """All the changes, or those of one step, given by its name or its task's id."""
        if step is not None:
            return await asyncio.to_thread(self._diff, self._tasks_of(step))
        self._whole = self._whole or await asyncio.to_thread(self._diff, None)
        return self._whole

    def _tasks_of(self, step: str) -> set[str]:
        """Every visit of the step, in any turn, with the tasks under them."""
        state = self.state
        named = (
            [state.tasks[step]]
            if step in state.tasks
            else [t for t in state.tasks.values() if t.step == step]
        )
        return {each.id for task in named or [find_task(state, step)] for each in state.subtree(task)}

    def _diff(self, tasks: set[str] | None) -> Diff:
        edits = self._on_branch(self.state.branch, tasks) if self.state.branch else self._in_place(tasks)
        combined = {}
        for path, each in edits.by_path.items():
            combined[path], pure = combine(self._git, each)
            edits.notes += [f"{path}: this also shows edits that others made in between"] * (not pure)
        place = self._git("rev-parse", "--show-object-format", "--show-prefix", ok=(0, 128))
        hashes, _, prefix = place.partition("\n")
        files = patch.diff(self._git, combined, prefix, hashes or "sha1")
        for file in files:
            if why := self._withheld(file):
                file.hidden, file.patch, file.hunks = why, b"", []
        return Diff(files, checks(self.state, tasks), edits.notes)

    def _withheld(self, file: FileDiff) -> str:
        paths = {file.path, file.old_path}
        if any(self._environment.may("read", path).action != "allow" for path in paths):
            return "a rule restricts reading this file"
        contents = [version.data for version in (file.old, file.new) if version]
        keys = (key.encode(errors="replace") for key in self._environment.workspace.secrets)
        secret = any(map(holds_secrets, paths)) or any(key in data for key in keys for data in contents)
        return "it holds secrets" if secret else ""

    def _in_place(self, tasks: set[str] | None) -> sources.Edits:
        effects = self._past.effects(tasks=tasks)
        edits = sources.from_snapshots(self._environment.snapshots, effects.spans)
        edits.notes += effects.unknown
        if undone := {path for restore in self.state.restores for path in restore.paths}:
            edits.notes.append(f"Undo has restored {counted(len(undone), 'file')} of this run.")
        return edits

    def _on_branch(self, branch: Branch, tasks: set[str] | None) -> sources.Edits:
        state, unmerged = self.state, self._unmerged(tasks)
        notes = [
            f"Some work of {state.tasks[name].step} is not on the branch. See it with --step {name}"
            for name in unmerged
        ]
        if tasks is None:
            self._head = self._git.commit_id(f"refs/heads/{state.branch_name}") or branch.head
            ranges = [(branch.base, self._head)]
        else:
            merged = (each for each in branch.merges if each.task in tasks and each.outcome == "merged")
            ranges = [(each.onto, each.commit) for each in merged if each.commit]
            if own := next((name for name in unmerged if state.tasks[name].parent not in tasks), None):
                ranges, notes = [unmerged[own]], ["This work is not on the run's branch."]
        notes += ["The run is working. What it has not merged yet is not shown."] * bool(state.working)
        edits = sources.from_commits(self._git, ranges, branch.start.prefix)
        edits.notes += notes
        return edits

    def _unmerged(self, tasks: set[str] | None) -> dict[str, tuple[str, str]]:
        """By task, the commits before and after its work that is not on the branch."""
        state = self.state
        found = {task.id: (task.work.base, task.work.commit) for task in state.tasks.values() if task.work}
        opened = sorted(
            (task.worktree for task in state.tasks.values() if task.worktree), key=attrgetter("seq")
        )
        holders = {each.name: each.task for each in opened if each.writes}
        branch = RunBranch(self._environment.workspace, state.id)
        for name, task in () if state.working else holders.items():
            if (tasks is None or task in tasks) and (worktree := Worktree(branch, name)).exists():
                with suppress(Uncommittable), worktree.locked():
                    work = worktree.commit()
                    found |= {task: (work.base, work.commit)} if work.base != work.commit else {}
        # The attempts that `best_of` passed over are shown only on request.
        passed_over = {
            name for name in found if any(each.chosen for each in state.lineage(state.tasks[name]))
        }
        return {name: found[name] for name in found if (name in tasks if tasks else name not in passed_over)}

    async def apply(
        self, paths: Sequence[str] = (), dropped: Collection[str] = (), by: str = "user"
    ) -> list[str]:
        """Merge the branch's changes, or those under `paths`, into the checkout. Returns the paths written.

        `dropped` holds the keys of parts to leave out. On a conflict it raises, and nothing is changed.
        """
        state, branch = self.state, self.state.branch
        if branch is None:
            raise UsageError(
                f"Run {state.id} has no branch to apply: it changed your files directly. "
                f"`podium undo {state.id}` takes its changes out."
            )
        if state.discarded:
            raise UsageError(f"Run {state.id} was discarded, so there is nothing to apply.")
        await self._driver.amend(state.id)
        files = (await self.diff()).files
        earlier = {path: entry for each in state.applied for path, entry in each.files.items()}
        chosen = self._chosen(files, earlier, paths)

        def write() -> tuple[ev.ChangesApplied, list[str]]:
            plan = Application(self._git, branch.start, files, dropped, chosen, earlier)
            fix = f"Apply the other files by name, or commit your work and run: git merge {state.branch_name}"
            _refuse_conflicts(plan.conflicts, "The run's changes conflict with yours", fix)
            names = {clean(path): name for path, name in plan.write().items()}
            return ev.ChangesApplied(commit=self._head, files=names, whole=plan.whole, by=by), plan.paths

        event, written = await asyncio.to_thread(write)
        if written or event.files or (event.whole and state.unapplied):
            await self._driver.amend(state.id, event)
            state.applied.append(event)
        return written

    def _chosen(self, files: list[FileDiff], earlier: Iterable[str], paths: Sequence[str]) -> set[str]:
        """The changed paths that the given ones cover. A rename goes whole."""
        groups = [*({file.path, file.old_path} for file in files), *({path} for path in earlier)]
        every = set[str]().union(*groups)
        chosen = set[str]() if paths else every
        for name in relative(self._environment.root, paths):
            if not (covered := [group for group in groups if any(within(path, name) for path in group)]):
                raise UsageError(
                    f"The run did not change {name!r}.{suggest(name, every)} "
                    f"`podium diff {self.state.id} --stat` lists what it did."
                )
            chosen.update(*covered)
        return chosen

    async def feedback(self, draft: Draft) -> TurnInput:
        """The draft as a turn for the agent that the run last addressed, held to the same `--until`."""
        text = draft.message(await self.diff(), on_branch=self.state.branch is not None)
        began = self.state.root and self.state.root.began
        last = began.turn if began else ev.Turn()
        return TurnInput(ev.Turn(text=text, agent=last.agent, until=last.until))

    async def take_out(self, draft: Draft, by: str = "user") -> list[str]:
        """For a run with no branch, take the dropped parts out of the files. Returns the paths written."""
        assert self.state.branch is None
        dropped = draft.dropped
        run, snapshots = self.state.id, self._environment.snapshots
        await self._driver.amend(run)
        files = [file for file in (await self.diff()).files if any(key in dropped for key in file.keys)]

        def revert() -> ev.ChangesDropped | None:
            merge = Merge(self._git, self._environment.root)
            kept = ((file, *file.without(dropped)) for file in files)
            merge.add(Change(file.path, path, file.new, version) for file, path, version in kept)
            _refuse_conflicts(
                merge.conflicts, "Dropping would overwrite later edits", "Keep those, and drop the rest."
            )
            if not merge.paths:
                return None
            before = snapshots.begin(run, merge.paths)
            merge.write()
            after = snapshots.end(run, before, merge.paths)
            return ev.ChangesDropped(paths=tuple(map(clean, merge.paths)), before=before, after=after, by=by)

        if event := await asyncio.to_thread(revert):
            await self._driver.amend(run, event)
        draft.taken_out += feedback.describe(files, dropped)
        draft.dropped = set()
        return list(event.paths) if event else []


def _refuse_conflicts(found: dict[str, str], what: str, fix: str) -> None:
    if conflicts := sorted(found.items()):
        listed = "".join(f"\n  {shown(path)}: {why}" for path, why in conflicts[:_NAMED])
        more = f"\n  and {len(conflicts) - _NAMED:,} more" * (len(conflicts) > _NAMED)
        raise UsageError(f"{what}, so nothing was changed:{listed}{more}\n{fix}")


def shown(path: str) -> str:
    """A path on one line, with nothing in it that a terminal would act on."""
    return visible(path).replace("\n", "\\n")

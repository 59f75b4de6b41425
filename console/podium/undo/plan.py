"""Deciding what an undo would change, and showing it."""

import difflib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from podium.core.text import clean, visible
from podium.undo import scan
from podium.undo.attribution import Span
from podium.undo.history import UNSEEN, Move, same
from podium.undo.store import ABSENT, FILE, FOLDER, LINK, SKIPPED, SKIPPED_FOLDER, Entry, Store
from podium_servers.shared.gitignore import CACHES

# difflib is quadratic at worst.
_MAX_DIFF_LINES = 3000
_MAX_DIFF_BYTES = 2**20
_RESTRICTED = "not shown: a rule restricts reading this file"


class Change(NamedTuple):
    path: str
    """Ends with a slash for a folder, which is listed only if nothing inside it is."""
    action: Literal["restore", "delete", "recreate"]
    diff: str
    doubt: str = ""
    """Why the change that this reverses may not be the run's."""


class Conflict(NamedTuple):
    path: str
    why: str

    def __str__(self) -> str:
        return f"{self.path}: {self.why}"


class Step(NamedTuple):
    now: Entry
    target: Entry
    doubt: str = ""


class Selection(NamedTuple):
    """Paths relative to the workspace. A folder stands for all that it holds."""

    only: tuple[str, ...] = ()
    """Empty means every path."""
    keep: tuple[str, ...] = ()

    def covers(self, path: str) -> bool:
        chosen = not self.only or any(within(path, each) for each in self.only)
        return chosen and not any(within(path, each) for each in self.keep)


def within(path: str, folder: str) -> bool:
    return folder == "." or f"{path}/".startswith(f"{folder}/")


@dataclass
class UndoPlan:
    changes: list[Change] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    unrecoverable: list[str] = field(default_factory=list)
    """Lines of "path: why", for what changed and will stay changed."""
    left: list[str] = field(default_factory=list)
    """The same for changes that may be another's. They are undone only if their path is named."""
    spans: tuple[Span, ...] = ()
    selection: Selection = field(default_factory=Selection)
    steps: dict[str, Step] = field(default_factory=dict, repr=False)

    def diff(self) -> str:
        """From the files as they are to the files as they would be. Safe to print."""
        return "".join(change.diff for change in self.changes)


def decide(root: Path, history: dict[str, list[Move]], limit: int, selection: Selection) -> UndoPlan:
    """A plan without its `changes`, which cost a diff each."""
    plan = UndoPlan(selection=selection)
    # Deepest first, so that a folder is judged after what it holds.
    for path in sorted(filter(selection.covers, history), reverse=True):
        _decide_path(plan, root, path, history[path], limit)
    for path, step in plan.steps.items():
        if step.target.kind != ABSENT and (above := blocker(plan.steps, root, path)):
            plan.conflicts.append(Conflict(_shown(path), f"{_shown(above)} is no longer a folder"))
    plan.conflicts.sort()
    plan.unrecoverable.sort()
    plan.left.sort()
    return plan


def _decide_path(plan: UndoPlan, root: Path, path: str, moves: list[Move], limit: int) -> None:
    target, last = moves[0].before, moves[-1].after
    if target.kind in (SKIPPED, SKIPPED_FOLDER, UNSEEN.kind):
        plan.unrecoverable.append(f"{_shown(path)}: changed, but not stored ({target.ref or 'ignored'})")
        return
    now = scan.look(root, path, limit)
    if same(now, target):
        return
    if last.kind == SKIPPED_FOLDER and now.kind == target.kind == FOLDER:
        return
    if last == UNSEEN or last.kind == SKIPPED_FOLDER or (last.kind == SKIPPED and target.kind == ABSENT):
        verb = "created" if target.kind == ABSENT else "changed"
        plan.unrecoverable.append(f"{_shown(path)}: {verb}, and left as it is ({last.ref or 'now ignored'})")
        return
    if path not in plan.selection.only and (other := next((m for m in moves if not m.own), None)):
        plan.left.append(f"{_shown(path)}: {other.doubt}")
        return
    loses_folder = now.kind == FOLDER and target.kind != FOLDER
    if loses_folder and not will_be_empty(plan.steps, root, path):
        if target.kind != ABSENT:
            plan.conflicts.append(Conflict(_shown(path), "it is now a folder that holds other files"))
    elif why := _edited(moves, now):
        # A folder that the user has made again, or whose mode they set, stands in nobody's way.
        if not (now.kind == FOLDER and target.kind in (FOLDER, ABSENT)):
            plan.conflicts.append(Conflict(_shown(path), why))
    else:
        plan.steps[path] = Step(now, target, next((move.doubt for move in moves if move.doubt), ""))


def _edited(moves: list[Move], now: Entry) -> str:
    """Why the file counts as edited by the user, or "". States that the run left are not edits."""
    states = [moves[0].before]
    for move in moves:
        if not any(same(move.before, state) for state in reversed(states)):
            return "it was changed between two of the run's calls, by you, another run or a background job"
        states.append(move.after)
    if any(same(now, state) for state in states):
        return ""
    return f"it was {'deleted' if now.kind == ABSENT else 'changed'} after the run last wrote it"


def will_be_empty(steps: dict[str, Step], root: Path, folder: str) -> bool:
    try:
        inside = [steps.get(f"{folder}/{name}") for name in {*os.listdir(root / folder)} - CACHES]
    except OSError:
        return False
    return all(step and step.target.kind == ABSENT for step in inside)


def blocker(steps: dict[str, Step], root: Path, path: str) -> str:
    """The file or link that, after the steps, stands where a folder of the path should be."""
    for folder in map(str, PurePosixPath(path).parents[:-1]):
        entry = steps[folder].target if folder in steps else scan.look(root, folder, -1)
        if entry.kind not in (FOLDER, ABSENT):
            return folder
    return ""


def describe(
    root: Path, steps: dict[str, Step], store: Store, readable: Callable[[str], bool]
) -> list[Change]:
    """A diff for each step. A file that is not `readable` is named, and its content is left out."""
    holders = {str(folder) for path in steps for folder in PurePosixPath(path).parents}
    changes = []
    for path, (now, target, doubt) in sorted(steps.items()):
        is_folder = {now.kind, target.kind} <= {FOLDER, ABSENT}
        if is_folder and path in holders and now.kind != target.kind:
            continue
        name = _shown(path) + "/" * is_folder
        action: Literal["restore", "delete", "recreate"] = (
            "delete" if target.kind == ABSENT else "recreate" if now.kind == ABSENT else "restore"
        )
        lines = [
            "--- /dev/null" if now.kind == ABSENT else f"--- a/{name}",
            "+++ /dev/null" if target.kind == ABSENT else f"+++ b/{name}",
            *(_body(root / path, now, target, store) if is_folder or readable(path) else [_RESTRICTED]),
        ]
        changes.append(Change(name, action, visible("\n".join(lines)) + "\n", doubt))
    return changes


def _body(file: Path, now: Entry, target: Entry, store: Store) -> list[str]:
    notes = []
    if now.kind == target.kind and now.mode != target.mode:
        notes.append(f"mode {now.mode:o} becomes {target.mode:o}")
    elif now.kind != target.kind and ABSENT not in (now.kind, target.kind) and now.kind != SKIPPED:
        notes.append(f"a {now.kind} becomes a {target.kind}")
    if now.kind == SKIPPED:
        return [f"not shown: the present file is {now.ref}"]
    try:
        old = scan.read(file, _MAX_DIFF_BYTES) if now.kind == FILE else _link_text(now)
    except OSError:
        return [*notes, "not shown: too large"]
    new = store.get(target.ref) if target.kind == FILE else _link_text(target)
    if old == new:
        return notes
    if b"\0" in old or b"\0" in new:
        return [*notes, f"binary: {len(old):,} bytes become {len(new):,}"]
    if len(new) > _MAX_DIFF_BYTES:
        return [*notes, "not shown: too large"]
    return notes + _hunks(_lines(old), _lines(new))


def _hunks(old: list[str], new: list[str]) -> list[str]:
    # Trimming what both ends share keeps a small edit to a long file cheap.
    head = max(_shared(old, new) - 3, 0)
    tail = max(_shared(old[head:][::-1], new[head:][::-1]) - 3, 0)
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if max(len(old), len(new)) > _MAX_DIFF_LINES:
        return [f"not shown: from line {head + 1:,}, {len(old):,} lines become {len(new):,}"]
    lines = []
    for group in difflib.SequenceMatcher(None, old, new).get_grouped_opcodes():
        a, b = group[0][1], group[0][3]
        removed, added = group[-1][2] - a, group[-1][4] - b
        lines.append(f"@@ -{head + a + bool(removed)},{removed} +{head + b + bool(added)},{added} @@")
        for tag, i, j, k, m in group:
            if tag == "equal":
                lines += [" " + line for line in old[i:j]]
            else:
                lines += ["-" + line for line in old[i:j]] + ["+" + line for line in new[k:m]]
    return lines


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (a, b) in pairs if a != b), min(len(old), len(new)))


def _lines(data: bytes) -> list[str]:
    *lines, rest = data.decode(errors="backslashreplace").split("\n")
    return [*lines, rest + "\n\\ No newline at end of file"] if rest else lines


def _link_text(entry: Entry) -> bytes:
    return b"link to " + os.fsencode(entry.ref) + b"\n" if entry.kind == LINK else b""


def _shown(path: str) -> str:
    return visible(clean(path)).replace("\n", "\\n")

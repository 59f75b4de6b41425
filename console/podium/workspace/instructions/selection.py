"""Chooses the instructions that an agent is given: each text once, under the file rules, within a budget."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from podium.core import rules
from podium.core.policy import Policy, Verdict, strictest
from podium.core.text import digest, one_line
from podium.workspace.file_reader import Reader
from podium.workspace.instructions.finding import Bounds, Finder, Source
from podium.workspace.problems import Problem
from podium.workspace.settings import Settings

BUDGET_CHARS = 32_000
NEAREST_CHARS = 128_000
"""The nearest file may exceed the budget, but not a whole context window."""
LABEL = "instructions from "
"""Followed by `origin`, it names a file's part of a prompt."""
_LEAST_CHARS = 200
"""Less of a file than this would only mislead."""
_SPENT = f"Skipped. Nearer instructions fill the budget of {BUDGET_CHARS:,} characters."
_FIX = "Shorten your instructions, limit rules to fewer paths, or move detail into skills."
_TITLE = re.compile(r"\A# .*\n")

May = Callable[[str], Verdict]
"""The verdict on reading a path."""


@dataclass
class Selection:
    sources: list[Source] = field(default_factory=list)
    """In the order of the prompt, each with its text cut to fit."""
    problems: list[Problem] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)
    """The labels of those that did not fit."""

    @property
    def text(self) -> str:
        parts = [f"From {origin(source)}:\n{source.text}" for source in self.sources]
        if self.left_out:
            parts.insert(
                0, f"[These instruction files did not fit: {one_line(', '.join(self.left_out), 300)}]"
            )
        return "\n\n".join(
            ["Where these instructions disagree, the later one wins."] * (len(parts) > 1) + parts
        )

    @property
    def nearest_first(self) -> list[Source]:
        return sorted(self.sources, key=_priority)


def origin(source: Source) -> str:
    """Which file a text came from, and why."""
    notes = [f"imported by {source.importer}"] * bool(source.importer)
    notes += [f"for {one_line(', '.join(source.scope.globs), 100)}"] if source.scope else []
    return ", ".join([source.label, *notes])


class Instructions:
    """The instruction files of a workspace and of its user."""

    def __init__(self, reader: Reader, own: Sequence[Path], bounds: Bounds, settings: Settings) -> None:
        """`own` are the user's files and folders of rules. What is skipped is reported to `reader`."""
        permissions = settings.permissions
        opened = [*permissions.folders, *_named_files(permissions.allow)]
        self._root = reader.root
        self._bounds = replace(bounds, opened=tuple(_real(each, reader.root, bounds.home) for each in opened))
        finder = Finder(reader, self._bounds)
        self.sources = [*finder.own(own), *finder.standing()]
        """All that were read, with copies and those limited to paths."""
        may = _judge(permissions.ask, permissions.deny, self._root)
        self.selected = self.standing(self._root, may)
        """What an agent with no limits of its own is given at the start."""
        self.scoped, refused = _permitted([each for each in self.sources if each.scope], may)
        """Those that arrive with the files that they are for."""
        reader.problems[:] = dict.fromkeys([*reader.problems, *self.selected.problems, *refused])

    def standing(self, root: Path, may: May) -> Selection:
        """What goes into the system prompt of an agent that works in `root`."""
        return _standing(self._sources_in(root), may)

    def touched(self, root: Path, paths: Iterable[str], may: May, known: Collection[str] = ()) -> Selection:
        """What else applies to these files or folders: their folders' instructions, and rules for them.

        `known` has the digests of texts that the agent was given before.
        """
        reader, sources = Reader(root), self._sources_in(root)
        finder, found, folders = Finder(reader, self._bounds), list[Source](), dict[str, list[Source]]()
        for path in paths:
            is_folder = os.path.isdir(root / path)
            if (folder := path if is_folder else os.path.dirname(path)) not in folders:
                folders[folder] = list(finder.below(folder))
                found += [each for each in folders[folder] if not each.scope]
            candidates = () if is_folder else (*sources, *folders[folder])
            found += [each for each in candidates if each.scope and each.scope.covers(path)]
        if not found:
            return Selection(problems=reader.problems)
        # A rule that hides a folder hides the names of its instructions too, so these are not reported.
        distinct = _distinct(_permitted(found, may)[0], _standing(sources, may).sources, sources)
        chosen = _fit(distinct)
        # The budget is for all that applies to a file, so touching it again does not bring in what was cut.
        new = [each for each in chosen.sources if digest(each.text) not in known]
        problems = chosen.problems
        if len(chosen.left_out) > 1:
            # One warning, however many rules a file matches.
            problems = [each for each in problems if each.source not in chosen.left_out]
            problems.append(Problem(one_line(", ".join(chosen.left_out), 200), f"{_SPENT} {_FIX}"))
        return Selection(new, [*reader.problems, *problems])

    def _sources_in(self, root: Path) -> list[Source]:
        """A worktree's own files, and those of the checkout that it lacks, which were never committed."""
        if root == self._root:
            return self.sources
        own = list(Finder(Reader(root), self._bounds).standing())
        tops = {each.top for each in own}
        return [*own, *(each for each in self.sources if each.top not in tops)]


def _standing(sources: Iterable[Source], may: May) -> Selection:
    # A rule without a pattern restricts the tool `files__read`, and leaves the files themselves in force.
    blanket = may("").action != "allow"
    always = [each for each in sources if not each.scope]
    exempt = [each for each in always if blanket and not each.importer]
    permitted, refused = _permitted([each for each in always if each not in exempt], may)
    chosen = _fit(_distinct([*exempt, *permitted]))
    return replace(chosen, problems=[*refused, *chosen.problems])


def _permitted(sources: Iterable[Source], may: May) -> tuple[list[Source], list[Problem]]:
    kept, problems = [], []
    for source in sources:
        *above, own = map(may, source.reached)
        if any(each.action != "allow" for each in above):
            continue
        if own.action == "allow":
            kept.append(source)
        else:
            what = f"Skipped the import of {source.label}." if source.importer else "Skipped."
            problems.append(Problem(source.importer or source.label, f"{what} {own.why}"))
    return kept, problems


def _priority(source: Source) -> tuple[int, int]:
    return -source.order[0], source.priority


def _key(text: str) -> str:
    """Copies for other tools often differ in their title and their line endings alone."""
    return digest(" ".join(_TITLE.sub("", text).split()))


def _distinct(
    sources: Iterable[Source], given: Iterable[Source] = (), whole: Iterable[Source] = ()
) -> list[Source]:
    """Nearest first, without copies, and without the texts of `given`, which `whole` has uncut."""
    labels = {each.label for each in given}
    seen = {_key(each.text) for each in whole if each.label in labels}
    kept = []
    for source in sorted(sources, key=_priority):
        if source.text and (key := _key(source.text)) not in seen:
            seen.add(key)
            kept.append(source)
    return kept


def _fit(nearest_first: Sequence[Source]) -> Selection:
    chosen, left = Selection(), BUDGET_CHARS
    for source in nearest_first:
        text, heading = source.text, len(origin(source)) + len("From :\n\n\n")
        room = left - heading if chosen.sources else NEAREST_CHARS
        if room < min(len(text), _LEAST_CHARS):
            chosen.left_out.append(source.label)
            chosen.problems.append(Problem(source.label, f"{_SPENT} {_FIX}"))
            continue
        if len(text) > room:
            kept = text[:room].rpartition("\n")[0] or text[:room]
            cut = f"The last {len(text) - len(kept):,} of its {len(text):,} characters were cut to fit"
            chosen.problems.append(Problem(source.label, f"{cut}. {_FIX}", kept.count("\n") + 1))
            text = f"{kept}\n[{cut}.]"
        left -= heading + len(text)
        chosen.sources.append(replace(source, text=text))
    chosen.sources.sort(key=lambda source: source.order)
    return chosen


def _judge(ask: Sequence[str], deny: Sequence[str], root: Path) -> May:
    """The rules as the settings spell them, for reporting. An agent's prompt is built with the gate's own."""
    relative = Policy(ask=ask, deny=deny)
    rooted = Policy(ask=[each for each in ask if "(/" in each], deny=[each for each in deny if "(/" in each])

    def may(path: str) -> Verdict:
        spellings = (f"/{path}", str(root / path), f"/{root / path}") if path else ()
        judged = ((relative, path), *((rooted, each) for each in spellings))
        return strictest(policy.judge(rules.READ, each, default="allow") for policy, each in judged)

    return may


def _named_files(allow: Iterable[str]) -> list[str]:
    """The absolute paths that allow rules for reading name exactly."""
    patterns = (rule.pattern for rule in map(rules.parse, allow) if rule.tool == rules.READ and rule.pattern)
    return [each for each in patterns if each.startswith(("/", "~/")) and not rules.has_wildcard(each)]


def _real(text: str, root: Path, home: Path | None) -> Path:
    start, rest = (
        (home or Path.home(), text[2:]) if text.startswith("~/") else (root, re.sub("^/+", "/", text))
    )
    return Path(os.path.realpath(start / rest.replace("\0", "")))

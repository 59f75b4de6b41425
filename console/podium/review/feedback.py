"""A person's comments and dropped changes, and the message that they make for the agent."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from podium.core.text import as_data, clean, clip
from podium.review.patch import Diff, FileDiff


class Place(NamedTuple):
    """A line of a diff, or with no line the whole file."""

    path: str
    line: int = 0
    sign: str = ""
    text: str = ""


@dataclass
class Draft:
    """A review that has not been sent."""

    dropped: set[str] = field(default_factory=set)
    """Keys of parts of the whole diff; see `FileDiff.keys`."""
    comments: dict[Place, str] = field(default_factory=dict)
    taken_out: list[str] = field(default_factory=list)
    """Dropped changes that are gone from the files, described for the agent."""
    revision: int = 0
    """Grows with every change."""

    def toggle(self, whole: Diff, keys: Collection[str]) -> bool:
        """Drop the parts, or keep them if all are dropped. False if the whole diff lacks one of them."""
        if not whole.keys.issuperset(keys):
            return False
        self.dropped = self.dropped - {*keys} if self.dropped.issuperset(keys) else self.dropped | {*keys}
        self.revision += 1
        return True

    def forget_absent(self, whole: Diff) -> None:
        self.dropped &= whole.keys
        self.revision += 1

    def comment(self, place: Place, text: str) -> None:
        """An empty text removes the comment."""
        self.comments = {at: said for at, said in (self.comments | {place: text}).items() if said}
        self.revision += 1

    def sent(self) -> None:
        self.comments, self.taken_out = {}, []
        self.revision += 1

    def message(self, whole: Diff, *, on_branch: bool) -> str:
        parts = ["I have reviewed your changes."]
        for place, comment in sorted(self.comments.items()):
            where = f", line {place.line}" + " of the old version" * (place.sign == "-") if place.line else ""
            quote = f"\n{as_data('line', clip(place.sign + place.text, 400))}" if place.sign else ""
            parts.append(f"{place.path}{where}:{quote}\n{comment}")
        if dropped := [*self.taken_out, *describe(whole.files, self.dropped)]:
            told = "I took the changes below out of the files. Do not make them again."
            parts += ["I do not want the changes below. Take them out." if on_branch else told, *dropped]
        return clean("\n\n".join(parts))


def describe(files: Iterable[FileDiff], dropped: Collection[str]) -> Iterator[str]:
    for file in files:
        if all(key in dropped for key in file.keys):
            yield f"{file.path}: the whole change ({file.status})."
            continue
        for hunk in (hunk for hunk in file.hunks if hunk.key in dropped):
            lines = clip(b"".join(hunk.lines).decode(errors="replace").rstrip("\n"), 2000)
            yield f"{file.path}, from line {hunk.new_start}:\n{as_data('hunk', lines)}"

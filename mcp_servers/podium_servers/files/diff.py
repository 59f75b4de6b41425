"""A unified diff that stays quick on large files."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

from podium_servers.files.text import lines

MAX_DIFF_CHARS = 200_000
_MAX_COMPARED = 3_000 * 3_000


class _Matcher(SequenceMatcher[str]):
    """difflib is quadratic, so it sees only the changed middle, and only when that is small."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self.old, self.new = old, new

    def get_opcodes(self) -> list[Any]:
        old, new = self.old, self.new
        shortest = min(len(old), len(new))
        head = next((i for i in range(shortest) if old[i] != new[i]), shortest)
        tail = next((i for i in range(shortest - head) if old[~i] != new[~i]), shortest - head)
        a, b = old[head : len(old) - tail], new[head : len(new) - tail]
        middle: list[Any] = []
        if len(a) * len(b) <= _MAX_COMPARED:
            middle = SequenceMatcher(None, a, b).get_opcodes()
        elif len(a) == len(b):
            for same, run in groupby(range(len(a)), lambda i: a[i] == b[i]):
                span = list(run)
                middle.append(("equal" if same else "replace", *(span[0], span[-1] + 1) * 2))
        else:
            middle = [("replace", 0, len(a), 0, len(b))]
        codes = [
            ("equal", 0, head, 0, head),
            *((tag, *(index + head for index in span)) for tag, *span in middle),
            ("equal", len(old) - tail, len(old), len(new) - tail, len(new)),
        ]
        return [code for code in codes if code[1] < code[2] or code[3] < code[4]]


def _span(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    for group in _Matcher(old, new).get_grouped_opcodes(3):
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@\n"
        for tag, a1, a2, b1, b2 in group:
            sides = [(" ", old[a1:a2])] if tag == "equal" else [("-", old[a1:a2]), ("+", new[b1:b2])]
            for sign, side in sides:
                for line in side:
                    yield sign + line + ("" if line.endswith("\n") else "\n\\ No newline at end of file\n")


def unified(shown: str, before: str | None, after: str) -> str:
    """`before` is None for a new file. CRLF is shown as LF, since line ends are kept as they were."""
    old, new = (lines(text.replace("\r\n", "\n")) for text in (before or "", after))
    source = "/dev/null" if before is None else f"a/{shown}"
    diff = f"--- {source}\n+++ b/{shown}\n" + "".join(_hunks(old, new))
    if (more := len(diff) - MAX_DIFF_CHARS) > 0:
        diff = f"{diff[:MAX_DIFF_CHARS]}\n[Diff cut: {more:,} more characters are not shown.]\n"
    return diff

"""Explains why an edit's `old` text was not found."""

import re

from podium_servers.shared.near_match import odd_characters, plain

MAX_SHOWN_LINES = 40
MAX_SHOWN_LINE_CHARS = 400
_COMPARED_CHARS = 300
_LINE_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)


def nearest(text: str, old: str) -> str:
    """Sentences that show the lines of `text` most like `old`, and say how they differ."""
    if (bare := _LINE_NUMBER.sub("", old)) != old and bare.strip() and bare in text:
        return "Leave out the line numbers and the tab after each: they are not in the file."
    every, wanted = text.split("\n"), old.strip("\n").split("\n")
    if (start := _best_start(every, wanted)) is None:
        return "Nothing in it is close. Read the file and copy the text exactly."
    found = every[start : start + len(wanted)]
    real = "\n".join(found)
    how = odd_characters(real, old)
    if not how and "".join(old.split()) in "".join(real.split()):
        how = " It has other spacing or indentation" + (", with tabs." if "\t" in real else ".")
    differs = next(
        (n for n, pair in enumerate(zip(found, wanted, strict=False)) if pair[1] not in pair[0]), 0
    )
    if not how and len(found) > 1:
        how = f" The first difference is in line {start + differs + 1}."
    skipped = max(0, min(differs - 3, len(found) - MAX_SHOWN_LINES))
    shown = (
        f"{number}\t{_excerpt(line, like)}"
        for number, (line, like) in enumerate(zip(found, wanted, strict=False), start + 1)
    )
    return "\n".join([f"Copy from the nearest match, below.{how}", *list(shown)[skipped:][:MAX_SHOWN_LINES]])


def _best_start(every: list[str], wanted: list[str]) -> int | None:
    """Find lines like the longest of those wanted, then choose among them by the lines around."""
    from rapidfuzz import fuzz, process

    keys, wanted = ([" ".join(plain(line).split()) for line in each] for each in (every, wanted))
    starts = set[int]()
    for index in sorted(range(len(wanted)), key=lambda index: -len(wanted[index]))[:3]:
        # `old` may be only a piece of a line, but a short line must not match as a piece of `old`.
        piece = wanted[index][:_COMPARED_CHARS]
        long_enough = [key if 2 * len(key) >= len(piece) else "" for key in keys]
        alike = process.extract(piece, long_enough, scorer=fuzz.partial_ratio, limit=50, score_cutoff=70)
        starts |= {max(at - index, 0) for _, _, at in alike if piece}

    def likeness(start: int) -> tuple[float, float]:
        pairs = list(zip(wanted, keys[start : start + len(wanted)], strict=False))
        whole = sum(fuzz.ratio(a[:_COMPARED_CHARS], b[:_COMPARED_CHARS]) for a, b in pairs)
        return sum(a in b for a, b in pairs if a), whole

    return max(sorted(starts), key=likeness, default=None)


def _excerpt(line: str, like: str) -> str:
    if len(line) <= MAX_SHOWN_LINE_CHARS:
        return line
    from rapidfuzz import fuzz

    place = fuzz.partial_ratio_alignment(like[:_COMPARED_CHARS], line)
    low = max((place.dest_start if place else 0) - 40, 0)
    high = low + MAX_SHOWN_LINE_CHARS
    return "…" * (low > 0) + line[low:high] + "…" * (high < len(line))

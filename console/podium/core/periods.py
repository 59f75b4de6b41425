"""Reading a moment in the past, as `--since` and `--older-than` take it."""

import re
from datetime import datetime

from podium.core.errors import UsageError

DAY = 86_400
_UNITS = {
    spelling: seconds
    for seconds, spellings in {
        1: "s sec second",
        60: "min minute",
        3600: "h hr hour",
        DAY: "d day",
        7 * DAY: "w wk week",
        30 * DAY: "mo month",
        365 * DAY: "y yr year",
    }.items()
    for word in spellings.split()
    for spelling in (word, f"{word}s")
}
_AMOUNT = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([a-z]+)(?: ago)?")


def moment(text: str, now: float) -> float:
    """The Unix time that a length of time before `now`, or a date in local time, stands for."""
    if match := _AMOUNT.fullmatch(" ".join(text.lower().split())):
        if match[2] == "m":
            raise UsageError(f"'{text}' could be minutes or months. Write {match[1]}min or {match[1]}mo.")
        if match[2] in _UNITS:
            return now - float(match[1]) * _UNITS[match[2]]
    try:
        return datetime.fromisoformat(text.strip().replace("/", "-")).timestamp()
    except (ValueError, OverflowError):
        raise UsageError(
            f"'{text:.80}' is not a length of time or a date. Write it like 12h, 7d, 2w or 2026-01-31."
        ) from None

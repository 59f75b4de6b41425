"""Making outside text safe to store and to show."""

import difflib
import hashlib
import json
import math
import re
from collections.abc import Collection, Iterable
from typing import Any

REDACTED = "[redacted]"
_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_HIDDEN = re.compile(f"{_CONTROL.pattern}|[\u200b\u200e\u200f\u2028\u2029\u2060\ufeff]")


def clean(text: str) -> str:
    """Valid Unicode: split surrogate pairs are joined and lone ones replaced."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clean_data(value: Any) -> Any:
    """`clean`, applied to every string in a JSON-like value."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, dict):
        return {clean_data(key): clean_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [clean_data(item) for item in value]
    return value


def redact(text: str, secrets: Iterable[str]) -> str:
    """Remove each of `secrets`, plain or JSON-escaped."""
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, REDACTED).replace(json.dumps(secret, ensure_ascii=False)[1:-1], REDACTED)
    return text


def redact_unfinished(text: str, secrets: Collection[str]) -> str:
    """For text that is still growing: an ending that may be the start of a secret is held back too."""
    if not (text := text and redact(text, secrets)):
        return ""
    starts = (size for each in secrets for size in range(1, len(each)) if text.endswith(each[:size]))
    return text[: len(text) - max(starts, default=0)]


def inert(text: str) -> str:
    """Text without terminal control characters. Newlines and tabs stay."""
    # Nearly all text has none, and this tells so several times faster than a pattern does.
    if text.replace("\n", " ").isprintable():
        return text
    return _CONTROL.sub("", _ESCAPE.sub("", clean(text)))


def visible(text: str) -> str:
    """Text with control and invisible characters spelled out, for a person about to approve it."""
    return _HIDDEN.sub(lambda match: match[0].encode("unicode_escape").decode(), clean(text))


def one_line(text: str, width: int = 80) -> str:
    line = " ".join(inert(text[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def clip(text: str, size: int) -> str:
    """At most about `size` characters: the head and the tail, where causes and conclusions are."""
    if len(text) <= size:
        return text
    head = size * 2 // 3
    return f"{text[:head]}\n[… {len(text) - size:,} characters cut …]\n{text[head - size :]}"


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known name, with a leading space; empty if none is near."""
    near = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean '{near[0]}'?" if near else ""


def as_data(tag: str, text: str, **attributes: str) -> str:
    """Wrap text in a tag that marks it as data for a model. The text cannot close the tag."""
    inner = re.sub(rf"</(?=\s*{tag})", r"<\\/", text, flags=re.I)
    labels = "".join(
        f' {key}="{one_line(value, 200).replace(chr(34), chr(39))}"' for key, value in attributes.items()
    )
    return f"<{tag}{labels}>\n{inner}\n</{tag}>"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()


def read_json(text: str) -> Any:
    """Parse JSON, allowing raw newlines in strings. Raises `ValueError` for NaN or very deep nesting."""
    try:
        value = json.loads(text, strict=False, parse_constant=_finite, parse_float=_finite)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    level = [value]
    for _ in range(100):
        level = [
            item
            for outer in level
            if isinstance(outer, dict | list)
            for item in (outer.values() if isinstance(outer, dict) else outer)
        ]
        if not level:
            return clean_data(value)
    raise ValueError("nested too deeply")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a JSON number")
    return number


def fenced(text: str, language: str = "") -> str:
    """A Markdown code block in which the text stays text, whatever it holds."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    body = text.removesuffix("\n")
    return f"{fence}{language}\n{body}\n{fence}"

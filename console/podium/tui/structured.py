"""JSON as text for a person: labelled values, lists and tables."""

import json
from typing import Any

from textual.content import Content

from podium.core.gist import scalar
from podium.core.text import read_json, visible
from podium.tui import markdown, styles

_MOST_COLUMNS, _LEAST_WIDTH = 8, 16
Data = dict[str, Any] | list[Any]


def parse(text: str) -> Data | None:
    """The object or list that `text` is, with or without a code fence around it."""
    text = text.strip()
    if text.startswith("```json\n") and text.endswith("```"):
        text = text[8:-3].strip()
    if len(text) > markdown.MAX_STYLED or text[:1] + text[-1:] not in ("{}", "[]"):
        return None
    try:
        return read_json(text) or None
    except ValueError:
        return None


def written(text: str, width: int) -> list[Content]:
    """An agent's answer, which is Markdown unless it is data."""
    return lines(data, width) if (data := parse(text)) else markdown.markdown(text, width)


def lines(value: Any, width: int) -> list[Content]:
    if _flat(value):
        style = "" if isinstance(value, str) else "$text-accent"
        return styles.wrap(styles.plain(scalar(value), style), width, words=False)
    if width < _LEAST_WIDTH:
        return styles.wrap(styles.plain(visible(json.dumps(value, ensure_ascii=False))), width, words=False)
    if isinstance(value, dict):
        return _fields(value, width)
    if _tabular(value):
        rows = [[styles.plain(scalar(cell)) for cell in row.values()] for row in value]
        return markdown.table([[_label(key) for key in value[0]], *rows], width)
    bullet = Content.styled("• ", "$text-primary")
    return [line for each in value for line in styles.hang(bullet, lines(each, width - 2))]


def _fields(value: dict[str, Any], width: int) -> list[Content]:
    labels = {key: _label(key).stylize(styles.MUTED) for key in value}
    size = min(max(label.cell_length for label in labels.values()), width // 2)
    found: list[Content] = []
    for key, each in value.items():
        if _flat(each) and labels[key].cell_length <= size:
            found += styles.hang(styles.fit(labels[key], size + 2), lines(each, width - size - 2))
        else:
            found += styles.wrap(labels[key], width) + styles.hang(Content("  "), lines(each, width - 2))
    return found


def _label(key: str) -> Content:
    return styles.plain(scalar(key).replace("\n", "\\n"))


def _flat(value: Any) -> bool:
    return not (value and isinstance(value, dict | list))


def _tabular(rows: list[Any]) -> bool:
    keys = list(rows[0]) if isinstance(rows[0], dict) else []
    alike = (isinstance(row, dict) and list(row) == keys and all(map(_flat, row.values())) for row in rows)
    return len(rows) > 1 and 0 < len(keys) <= _MOST_COLUMNS and all(alike)

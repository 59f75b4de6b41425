"""A run as one HTML page. It has no script and loads nothing, and all run text is escaped as it is added."""

from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from statistics import fmean

from podium.core.state import State
from podium.core.text import inert, one_line
from podium.reports import audit, facts, summary, timing
from podium.reports.diagram import Diagram, caption, diagrams

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_BOX_WIDTH, _BOX_HEIGHT, _GAP_X, _GAP_Y, _MARGIN = 210, 48, 28, 40, 8


class _Html(str):
    """Markup that this module made. Any other string is text."""

    __slots__ = ()


def _tag(name: str, *content: str, **attributes: object) -> _Html:
    given = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items()
    )
    inner = "".join(part if isinstance(part, _Html) else escape(inert(part)) for part in content)
    return _Html(f"<{name}{given}>{inner}</{name}>")


def _section(heading: str, parts: Iterable[_Html]) -> list[_Html]:
    return [_tag("h2", heading), *found] if (found := list(parts)) else []


def render(state: State) -> str:
    title = state.title or state.id
    waiting = (_tag("pre", summary.request_text(state, request)) for request in state.requests.values())
    body = [
        _tag("h1", title),
        _tag(
            "dl",
            *(
                _tag(kind, text)
                for row in facts.of_run(state)
                for kind, text in zip(("dt", "dd"), row, strict=True)
            ),
        ),
        *_section("Graph", (_tag("figure", _drawing(state, each)) for each in diagrams(state))),
        *_section("Steps", _steps(state)),
        *_section("Conversation", _conversation(state)),
        *_section("Waiting", waiting),
        *_section("Decisions", (_tag("p", str(entry)) for entry in audit.personal(state))),
        *_section("Tool calls", _calls(state)),
        *_section("Time", _waterfall(state)),
    ]
    head = (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _tag("title", f"{title} · Podium"),
        f"<style>\n{Path(__file__).with_suffix('.css').read_text()}</style>",
    )
    return "\n".join([*head, "<body>", *body, "</body>\n</html>\n"])


def _steps(state: State) -> Iterator[_Html]:
    if steps := summary.steps(state):
        rows = (_tag("tr", *(_tag("td", cell) for cell in facts.of_step(state, task))) for task in steps)
        yield _tag("table", _tag("tr", *(_tag("th", name) for name in facts.STEP_COLUMNS)), *rows)


def _conversation(state: State) -> Iterator[_Html]:
    for entry in state.entries:
        if speaker := facts.speaker(state, entry):
            yield _tag("div", _tag("h3", speaker), _tag("pre", entry.text), class_=entry.kind)
        else:
            yield _tag("p", entry.text, class_=f"remark {entry.kind}")


def _calls(state: State) -> Iterator[_Html]:
    for call in state.calls.values():
        parts = (each for name, text in facts.details(call) for each in (_tag("h4", name), _tag("pre", text)))
        yield _tag("details", _tag("summary", facts.of_call(state, call)), *parts, class_=call.status)


def _waterfall(state: State) -> Iterator[_Html]:
    words = {"model": "model", "tool": "tools", "person": "waiting for you"}
    legend = (part for use in timing.USES for part in (_tag("i", class_=use), f"{words[use]}\u2003"))
    yield _tag("p", *legend, "★ critical path", class_="remark")
    for turn in timing.waterfalls(state):
        origin, length = turn[0].start, max(turn[0].end - turn[0].start, 1e-6)
        yield _tag("h3", one_line(turn[0].task.prompt))
        for bar in turn:
            pieces = [("whole", bar.start, bar.end), *((s.use, s.start, s.end) for s in bar.spans)]
            track = (
                _tag("i", class_=use, style=f"left:{(a - origin) / length:.2%};width:{(b - a) / length:.2%}")
                for use, a, b in pieces
            )
            name = _tag("span", "   " * bar.depth + summary.label(state, bar.task) + " ★" * bar.critical)
            took = _tag("span", f"{bar.end - bar.start:.1f} s")
            yield _tag("div", name, _tag("div", *track, class_="track"), took, class_="bar")


def _drawing(state: State, diagram: Diagram) -> _Html:
    places = _places(diagram)
    right = max(x for x, _ in places.values()) + _BOX_WIDTH
    height = max(y for _, y in places.values()) + _BOX_HEIGHT + _MARGIN
    tip = _tag("path", d="M0 0L8 4L0 8z")
    size = {"markerWidth": 8, "markerHeight": 8, "markerUnits": "userSpaceOnUse"}
    parts = [_tag("marker", tip, id="tip", refX=8, refY=4, orient="auto", **size)]
    for arrow in diagram.arrows:
        (x1, y1), (x2, y2) = places[arrow.source], places[arrow.target]
        if arrow.kind == "loop" or (x1 == x2 and y2 - y1 > _BOX_HEIGHT + _GAP_Y):
            # A straight line would run behind the boxes in between, so it goes round their side.
            side, bow = (_BOX_WIDTH, 56) if arrow.kind == "loop" else (0, -56)
            x1, x2, y1, y2 = x1 + side, x2 + side, y1 + _BOX_HEIGHT - 14, y2 + 14
            path = f"M{x1} {y1}C{x1 + bow} {y1} {x2 + bow} {y2} {x2} {y2}"
        else:
            x1, x2, y1 = x1 + _BOX_WIDTH // 2, x2 + _BOX_WIDTH // 2, y1 + _BOX_HEIGHT
            path = f"M{x1} {y1}V{y2 - _GAP_Y}C{x1} {y2 - 14} {x2} {y2 - 30} {x2} {y2 - 4}V{y2}"
        parts.append(_tag("path", d=path, class_=arrow.kind, marker_end="url(#tip)"))
    for task in diagram.tasks:
        x, y = places[task.id]
        box = _tag("rect", x=x, y=y, width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=8)
        name = _tag("text", _short(task.step, 22), x=x + _BOX_WIDTH // 2, y=y + 20)
        about = _tag("text", _short(caption(state, task), 32), x=x + _BOX_WIDTH // 2, y=y + 38)
        whole = _tag("title", f"{task.step}: {caption(state, task)}")
        parts.append(_tag("g", whole, box, name, about, class_=task.status))
    left = min(x for x, _ in places.values()) - 50
    width = right + 50 - left
    return _tag("svg", *parts, viewBox=f"{left} 0 {width} {height}", width=width, height=height, role="img")


def _short(text: str, cells: int) -> str:
    return one_line(text, cells if text.replace("·", "").isascii() else cells * 2 // 3)


def _places(diagram: Diagram) -> dict[str, tuple[int, int]]:
    depths, places = diagram.depths(), dict[str, tuple[int, int]]()
    layers: list[list[str]] = [[] for _ in range(max(depths.values()) + 1)]
    sources: dict[str, list[str]] = {task.id: [] for task in diagram.tasks}
    for task in diagram.tasks:
        layers[depths[task.id]].append(task.id)
    for arrow in diagram.arrows:
        sources[arrow.target] += [arrow.source] * (arrow.kind != "loop")
    for depth, layer in enumerate(layers):
        wanted = {name: fmean([places[each][0] for each in sources[name]] or [0]) for name in layer}
        first = fmean(wanted.values()) - (len(layer) - 1) * (_BOX_WIDTH + _GAP_X) / 2
        for index, name in enumerate(sorted(layer, key=wanted.__getitem__)):
            places[name] = (
                round(first) + index * (_BOX_WIDTH + _GAP_X),
                _MARGIN + depth * (_BOX_HEIGHT + _GAP_Y),
            )
    return places

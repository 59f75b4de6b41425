"""A run as Markdown, with a Mermaid graph. Run text is fenced or escaped, so a viewer never interprets it."""

import re
from collections.abc import Iterable, Sequence

from podium.core.state import State
from podium.core.text import fenced, inert, one_line
from podium.reports import audit, facts, summary
from podium.reports.diagram import Diagram, caption, diagrams

_ARROWS = {
    "needs": "-->",
    "next": "==>",
    "on_fail": "-. on failure .->",
    "loop": "-. loop .->",
    "owns": "---",
}
_STROKES = {"completed": "#23893d", "failed": "#cc3344", "waiting": "#c27400", "running": "#2563c9"}
_SPECIAL = re.compile(r"[\\`*\[\]<>&|~#$!@]|(?<!\w)_+|(?<!_)_+(?!\w)|:(?=//)|(?<=www)\.")


def render(state: State) -> str:
    blocks = [f"# {_inline(state.title or state.id)}"]
    blocks.append("\n".join(f"- **{name}:** {_inline(value)}" for name, value in facts.of_run(state)))
    if graphs := [f"```mermaid\n{_mermaid(state, each)}\n```" for each in diagrams(state)]:
        blocks += ["## Graph", *graphs]
    if steps := summary.steps(state):
        blocks += ["## Steps", _table(facts.STEP_COLUMNS, (facts.of_step(state, task) for task in steps))]
    blocks.append("## Conversation")
    for entry in state.entries:
        speaker = facts.speaker(state, entry)
        blocks += [f"### {_inline(speaker)}", _fence(entry.text)] if speaker else [f"> {_inline(entry.text)}"]
    blocks += ["## Tool calls"] * bool(state.calls)
    for call in state.calls.values():
        blocks.append(f"### {_inline(facts.of_call(state, call))}")
        languages = {"Arguments": "json", "Change": "diff"}
        blocks += [_fence(text, languages.get(name, "text")) for name, text in facts.details(call)]
    if decisions := audit.personal(state):
        blocks += ["## Decisions", "\n".join(f"- {_inline(str(entry))}" for entry in decisions)]
    blocks += ["## Waiting"] * bool(state.requests)
    blocks += [_fence(summary.request_text(state, request)) for request in state.requests.values()]
    return "\n\n".join(blocks) + "\n"


def _inline(text: str) -> str:
    return _SPECIAL.sub(lambda found: "".join(f"\\{char}" for char in found[0]), one_line(text, 2000))


def _fence(text: str, language: str = "text") -> str:
    return fenced(inert(text).rstrip("\n"), language)


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *([_inline(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _label(text: str) -> str:
    """Escape text for Mermaid, except letters, digits and harmless punctuation."""
    return re.sub(r"[^\w .,·-]", lambda found: f"#{ord(found[0])};", one_line(text))


def _mermaid(state: State, diagram: Diagram) -> str:
    names = {task.id: f"n{index}" for index, task in enumerate(diagram.tasks)}
    lines = [f'{names[t.id]}["{_label(t.step)}<br>{_label(caption(state, t))}"]' for t in diagram.tasks]
    lines += [f"{names[a.source]} {_ARROWS[a.kind]} {names[a.target]}" for a in diagram.arrows]
    for status, colour in _STROKES.items():
        if nodes := [names[task.id] for task in diagram.tasks if task.status == status]:
            lines += [
                f"classDef {status} stroke:{colour},stroke-width:2px",
                f"class {','.join(nodes)} {status}",
            ]
    return "\n    ".join(["flowchart TD", *lines])

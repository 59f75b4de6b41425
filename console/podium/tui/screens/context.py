"""What fills an agent's prompt."""

from textual.content import Content

from podium.core.text import counted
from podium.drivers.desk import Context
from podium.tui import look, reader

_CHARACTERS_A_TOKEN = 4


def context_page(context: Context) -> reader.Reader:
    characters = sum(context.parts.values()) or 1
    total = context.measured or characters // _CHARACTERS_A_TOKEN
    share = f" of {look.tokens(context.window)} ({total / context.window:.0%})" if context.window else ""
    basis = "counted by the provider" if context.measured else "estimated"

    def bars(width: int) -> list[Content]:
        room, lines = min(width - 40, 50), []
        for name, size in sorted(context.parts.items(), key=lambda part: -part[1]):
            filled = max(1, round(room * size / characters))
            figures = f"{look.tokens(round(total * size / characters)):>6} {size / characters:>4.0%} "
            bar = Content.assemble(("━" * filled, "$text-primary"), ("─" * (room - filled), look.FAINT))
            lines.append(Content.assemble(look.fit(look.line(name), 26), figures, bar))
        return lines

    parts = [
        reader.fields([("Model", context.model), ("Tokens", f"{look.tokens(total)}{share}, {basis}")]),
        reader.title("Parts, with tokens shared out by length"),
        bars,
        reader.title(f"{counted(len(context.tools), 'tool')} offered"),
        reader.paragraph(", ".join(context.tools)),
    ]
    if context.why:
        parts += [reader.title("Picked by search"), reader.fields(list(context.why.items()), "")]
    parts.append(reader.paragraph("\n/compact summarises the conversation to make room.", look.MUTED))
    return reader.Reader(f"Context · {context.agent}", parts)

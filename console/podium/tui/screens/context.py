"""The page that shows what fills an agent's prompt."""

from textual.content import Content

from podium.client.conversation import Conversation
from podium.core.text import counted
from podium.reports.context_usage import context_usage
from podium.tui import styles
from podium.tui.widgets import text_viewer
from podium.workspace.instructions.selection import Instructions, origin

_CHARACTERS_A_TOKEN = 4


def _instructions(instructions: Instructions, sizes: dict[str, int]) -> list[text_viewer.Part]:
    """Where each text in the prompt came from, and the rules that wait for a file."""
    rows = [(f"{size:>7,}", name) for name, size in sizes.items()]
    scoped = (origin(each) for each in instructions.scoped if each.text)
    rows += [("  later", name) for name in scoped if name not in sizes]
    if not rows:
        return [text_viewer.title("Instructions"), text_viewer.paragraph("None. /init writes an AGENTS.md.")]
    return [text_viewer.title("Instructions, in characters"), text_viewer.fields(rows)]


async def context_page(conversation: Conversation, task: str | None = None) -> text_viewer.TextViewer:
    instructions = conversation.workspace.instructions
    if conversation.current is None:
        sizes = {origin(each): len(each.text) for each in instructions.selected.sources}
        later = text_viewer.paragraph(
            "\nThe rest of the prompt is put together with your first message.", styles.MUTED
        )
        return text_viewer.TextViewer("Context", [*_instructions(instructions, sizes), later])
    context = await context_usage(conversation.run.log, conversation.model, task)
    characters = sum(context.parts.values()) or 1
    total = context.measured or characters // _CHARACTERS_A_TOKEN
    share = f" of {styles.tokens(context.window)} ({total / context.window:.0%})" if context.window else ""
    basis = "counted by the provider" if context.measured else "estimated"

    def bars(width: int) -> list[Content]:
        room, lines = min(width - 40, 50), []
        for name, size in sorted(context.parts.items(), key=lambda part: -part[1]):
            filled = max(1, round(room * size / characters))
            figures = f"{styles.tokens(round(total * size / characters)):>6} {size / characters:>4.0%} "
            bar = Content.assemble(("━" * filled, "$text-primary"), ("─" * (room - filled), styles.FAINT))
            lines.append(Content.assemble(styles.fit(styles.line(name), 26), figures, bar))
        return lines

    parts = [
        text_viewer.fields([("Model", context.model), ("Tokens", f"{styles.tokens(total)}{share}, {basis}")]),
        text_viewer.title("Parts, with tokens shared out by length"),
        bars,
        *_instructions(instructions, context.instructions),
        text_viewer.title(f"{counted(len(context.tools), 'tool')} offered"),
        text_viewer.paragraph(", ".join(context.tools)),
    ]
    if context.why:
        parts += [text_viewer.title("Picked by search"), text_viewer.fields(list(context.why.items()), "")]
    parts.append(text_viewer.paragraph("\n/compact summarises the conversation to make room.", styles.MUTED))
    return text_viewer.TextViewer(f"Context · {context.agent}", parts)

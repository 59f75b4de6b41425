"""Fills in the text of a command or a skill: its arguments, its variables and its shell lines."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from podium.core import events as ev
from podium.core import markdown, rules, shell_quoting
from podium.core.errors import UsageError
from podium.core.state import State, Task

PROJECT_DIR = "CLAUDE_PROJECT_DIR"
MAX_SHELL_LINES = 50
_APPENDED_CHARS = 2_000
"""Longer arguments are not repeated, as the message itself has them."""
_WORD = re.compile(r'"([^"]*)"(?!\S)|\'([^\']*)\'(?!\S)|“([^”]*)”(?!\S)|((?:[^\s"]*"[^"]*")*\S*)')
_INLINE = r"(?<!\S)(?:!`(?P<line>[^`\n]+)`|```![ \t]*(?P<short>[^`\n]+)```)"
_SHELL = re.compile(f"{markdown.FENCE}|{_INLINE}", re.MULTILINE)
_SHELL_INLINE = re.compile(_INLINE)
_FIRST = re.compile(r"(?<!\\)(?<!print )\$1(?![.,]?\d)")
"""Not a price, and not awk's first field."""
_EXAMPLES = ("markdown", "md")


def words(text: str) -> list[str]:
    """Split at spaces outside quotes. An apostrophe or an odd quote is only a character."""
    found = (match for match in _WORD.finditer(text) if match[0])
    return [
        match[4].replace('"', "") if _paired(match[4]) else match[match.lastindex or 0] for match in found
    ]


def _paired(word: str | None) -> bool:
    return word is not None and word.count('"') % 2 == 0


def counts_from_one(template: str) -> bool:
    """Whether a file was written when `$1` was the first argument: it has that, and nothing numbered 0."""
    return bool(_FIRST.search(template)) and not re.search(r"\$0|\$ARGUMENTS\[", template)


def split(template: str) -> list[str]:
    """Text and shell lines in turn, beginning and ending with text."""
    parts, position = [], 0
    for start, end, line in _shell_lines(template):
        parts += [template[position:start], line.replace("\xa0", " ")]
        position = end
    return [*parts, template[position:]]


def _shell_lines(template: str) -> Iterator[tuple[int, int, str]]:
    for match in _SHELL.finditer(template):
        if not match["fence"]:
            yield match.start(), match.end(), match["line"] or match["short"]
        elif match["info"].strip() == "!":
            if match["code"].strip():
                yield match.start("fence"), match.end(), textwrap.dedent(match["code"]).strip()
        # A block of Markdown shows how a command is written. Any other block frames a line's output.
        elif match["info"].strip().lower() not in _EXAMPLES:
            for each in _SHELL_INLINE.finditer(template, *match.span("code")):
                yield each.start(), each.end(), each["line"] or each["short"]


class Filler:
    """Replaces placeholders in one pass, so that nothing in a value is taken for one."""

    def __init__(self, invocation: ev.Invocation, variables: Mapping[str, str]) -> None:
        self._invocation, self._variables = invocation, {**invocation.variables, **variables}
        self._words = words(invocation.arguments)
        self._used = False
        names = "".join(f"|{re.escape(name)}(?![\\w-])" for name in invocation.names)
        self._placeholder = re.compile(
            rf"(?P<escape>(?<!\\)\\)?\$(?P<name>ARGUMENTS\[\d{{1,4}}\]|ARGUMENTS|\d{{1,4}}(?!\w){names})"
            r"|\$\{(?P<variable>[\w.-]+)\}"
        )

    def parts(self, template: str) -> list[str]:
        """Like `split`, filled in. Arguments that no placeholder took are appended."""
        name, arguments = self._invocation.name, self._invocation.arguments
        if len(found := split(template)) // 2 > MAX_SHELL_LINES:
            raise UsageError(f"/{name} has over {MAX_SHELL_LINES} shell lines. Move them into a script.")
        filled = [self._command(part) if index % 2 else self.text(part) for index, part in enumerate(found)]
        if arguments and not self._used:
            shown = (
                arguments if len(arguments) <= _APPENDED_CHARS else f"all that follows /{name} in the message"
            )
            filled[-1] += f"\n\nARGUMENTS: {shown}"
        return filled

    def text(self, template: str) -> str:
        return "".join(self._pieces(template))

    def _command(self, template: str) -> str:
        try:
            return shell_quoting.join(self._pieces(template))
        except shell_quoting.Unsafe as error:
            raise UsageError(
                f"/{self._invocation.name} puts a value into a shell comment, or after a here-document, "
                "backquote, arithmetic or ${…} operator, where it cannot be quoted. Give plain words, or "
                'have the line begin with v="$ARGUMENTS" and use "$v" there.'
            ) from error

    def _pieces(self, template: str) -> list[str]:
        """The author's text and values in turn."""
        pieces, position = [""], 0
        for match in self._placeholder.finditer(template):
            pieces[-1] += template[position : match.start()]
            position = match.end()
            if match["escape"]:
                pieces[-1] += match[0][1:]
            elif (value := self._value(match)) is None:
                pieces[-1] += match[0]
            else:
                pieces += [value, ""]
                self._used |= not match["variable"]
        pieces[-1] += template[position:]
        return pieces

    def _value(self, match: re.Match[str]) -> str | None:
        name, invocation = match["name"], self._invocation
        if not name:
            return self._variables.get(match["variable"])
        if name == "ARGUMENTS":
            return shell_quoting.Words(invocation.arguments, self._words)
        if name in invocation.names:
            return _at(self._words, invocation.names.index(name)) or ""
        if name.isdigit():
            return _at(self._words, int(name) - invocation.first)
        return _at(self._words, int(name[len("ARGUMENTS[") : -1])) or ""


def _at(items: Sequence[str], index: int) -> str | None:
    return items[index] if 0 <= index < len(items) else None


def pending(task: Task) -> ev.Invocation | None:
    """The command that began the task, until its text has been filled in."""
    return task.began.turn.invocation if task.began and not task.expansion else None


def allowed(state: State, task: Task, folder: str) -> list[str]:
    """The allow rules that the turn's command gives to a task that works in `folder`."""
    *_, turn = state.lineage(task)
    invocation = turn.began and turn.began.turn.invocation
    given = invocation.allow if invocation else ()
    return [rule.replace(f"${{{PROJECT_DIR}}}", rules.escape(folder)) for rule in given]

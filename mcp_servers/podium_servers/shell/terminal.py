"""Turns a command's output into the text that a terminal would be left showing."""

import codecs
import re

_ROWS = 200
"""How far up a program may move to redraw."""
_MAX_ROW = 20_000
_CONTROL = re.compile(
    r"([\r\n\b])|\x1b\[([0-?]{0,64})[ -/]{0,8}([@-~])"
    r"|\x1b\][^\a\x1b\n]{0,2000}(?:\a|\x1b\\)|\x1b[ -/]{0,8}[0-~]"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,8}|\][^\a\x1b\n]{0,2000}\x1b?|[ -/]{0,8})\Z")
_MOVES = re.compile(r"[\r\b\x1b]")


class Excerpt:
    """The start and the end of a long text, `kept` characters of each."""

    def __init__(self, kept: int) -> None:
        self.head, self.tail, self.size, self.kept = "", "", 0, kept

    def add(self, text: str) -> None:
        self.size += len(text)
        room = self.kept - len(self.head)
        self.head += text[:room]
        self.tail = (self.tail + text[room:])[-self.kept :]

    @property
    def cut(self) -> str:
        lost = self.size - len(self.head) - len(self.tail)
        return f"[{lost:,} characters of output left out]" if lost else ""

    def text(self) -> str:
        return self.head + (f"\n{self.cut}\n" if self.cut else "") + self.tail


class Terminal:
    """Follows carriage returns, erasing and cursor moves, and drops colours. Lines never wrap."""

    def __init__(self, kept: int) -> None:
        self._scrolled, self._rows = Excerpt(kept), [""]
        self._row = self._column = 0
        self._decoder, self._pending = codecs.getincrementaldecoder("utf-8")("replace"), ""

    def feed(self, data: bytes, *, final: bool = False) -> None:
        text = self._pending + self._decoder.decode(data, final)
        unfinished = None if final else _UNFINISHED.search(text, max(0, len(text) - 2100))
        text, self._pending = (text[: unfinished.start()], unfinished[0]) if unfinished else (text, "")
        at_end = self._row == len(self._rows) - 1 and self._column == len(self._rows[-1])
        if at_end and not _MOVES.search(text):
            self._rows[-1:] = (self._rows[-1] + text).rsplit("\n", _ROWS + 1)
            self._row, self._column = len(self._rows) - 1, len(self._rows[-1])
        else:
            start = 0
            for control in _CONTROL.finditer(text):
                self._write(text[start : control.start()])
                self._move(control[1] or control[3] or "", control[2] or "")
                start = control.end()
            self._write(text[start:])
        self._scroll()

    def excerpt(self) -> Excerpt:
        whole = Excerpt(0)
        vars(whole).update(vars(self._scrolled))
        whole.add("\n".join(self._rows))
        return whole

    def latest(self) -> str:
        """The last lines, to show while the command runs."""
        return "\n".join(row[:400] for row in self._rows[-40:]).strip("\n")

    def _write(self, text: str) -> None:
        if text:
            row, at = self._rows[self._row], self._column
            self._rows[self._row] = row[:at].ljust(at) + text + row[at + len(text) :]
            self._column += len(text)

    def _move(self, code: str, argument: str) -> None:
        rows, number = self._rows, min(int(argument), _ROWS) if argument.isdigit() else 0
        count = number or 1
        match code:
            case "\n":
                self._row, self._column = self._row + 1, 0
                rows += [""] * (self._row == len(rows))
            case "\r" | "G":
                self._column = count - 1
            case "\b" | "D":
                self._column = max(0, self._column - count)
            case "C":
                self._column += count
            case "A" | "F":
                self._row, self._column = max(0, self._row - count), self._column * (code == "A")
            case "B" | "E":
                self._row, self._column = min(len(rows) - 1, self._row + count), self._column * (code == "B")
            case "K":
                row, at = rows[self._row], self._column
                rows[self._row] = row[:at] if number == 0 else " " * at + row[at:] if number == 1 else ""
            case "J" if number == 0:
                rows[self._row :] = [rows[self._row][: self._column]]

    def _scroll(self) -> None:
        long = len(self._rows[self._row]) > _MAX_ROW
        if (gone := self._row if long else min(len(self._rows) - _ROWS, self._row)) > 0:
            self._scrolled.add("\n".join(self._rows[:gone]) + "\n")
            del self._rows[:gone]
            self._row -= gone
        if long:
            self._scrolled.add(self._rows[0])
            self._rows[0], self._column = "", 0

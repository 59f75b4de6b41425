"""Follows a page of the manual as a reader would, in a scratch workspace.

Every fenced block of a page is one of these:

    ```sh                    Runs in bash. The folder and exported variables carry over to the next block.
    ```yaml title="a.yaml"   Is saved under that name, which the page's prose must also give.
    ```text                  Is the last command block's output. Each line must appear. `…` is any text.

A comment on the line above a block changes that:

    <!-- exits 3 -->         The block must exit with that code, not 0.
    <!-- not run: REASON --> The block is skipped.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"
_PART = re.compile(
    r"^#+ (?P<heading>[^\n]+)$"
    r"|^(?:<!-- (?:exits (?P<code>\d+)|not run: (?P<excuse>[^\n]+)) -->\n)?"
    r'```(?P<language>\w*)(?: title="(?P<title>[^"]+)")?\n(?P<text>.*?)^```$',
    re.M | re.S,
)


@dataclass(frozen=True)
class Block:
    section: str
    language: str
    title: str | None
    text: str
    code: int


def blocks(page: Path) -> list[Block]:
    """The blocks to follow. Fails on one that could be neither run, saved nor compared."""
    found, section, source = [], "", page.read_text()
    for part in _PART.finditer(source):
        section = part["heading"] or section
        if part["heading"] or part["excuse"]:
            continue
        block = Block(section, part["language"], part["title"], part["text"], int(part["code"] or 0))
        if block.title:
            # GitHub does not show a block's title.
            assert f"`{block.title}`" in source, f"{page.name} never says to save {block.title}."
        else:
            assert block.language in ("sh", "text"), f"Give this a title or mark it not run:\n{block.text}"
        found.append(block)
    return found


class Reader:
    def __init__(self, place, page: str):
        self.place, self.left = place, blocks(DOCS / page)
        self.folder, self.exported, self.output = place.root, {}, ""

    def follow(self, until: str | None = None, *, typed: str = "", **placeholders: str) -> str:
        """Follow the page up to the heading `until`, or to its end, and return what was printed.

        `typed` is each block's stdin. `RUN="1a2b"` replaces that word in the commands.
        """
        assert until is None or until in (block.section for block in self.left), f"No blocks under {until}."
        printed = ""
        while self.left and self.left[0].section != until:
            block = self.left.pop(0)
            if block.title:
                self._save(block)
            elif block.language == "sh":
                printed += self._run(block, typed, placeholders)
            else:
                self._compare(block)
        return printed

    def _save(self, block):
        path = self.folder / block.title
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block.text)

    def _run(self, block, typed, placeholders):
        script = re.sub(r"\b[A-Z]+\b", lambda word: placeholders.get(word[0], word[0]), block.text)
        env = self.place.env | self.exported
        env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), self.place.env["PATH"]])
        state = self.place.home.with_name("shell-state")
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", f"trap 'env -0 > \"$0\"' EXIT\n{script}", state],
            cwd=self.folder,
            env=env,
            input=typed,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=170,
        )
        assert done.returncode == block.code, f"{script}exited {done.returncode}:\n{done.stdout}"
        assert "Traceback" not in done.stdout, done.stdout
        after = dict(entry.split("=", 1) for entry in state.read_text().split("\0") if entry)
        self.exported |= {name: value for name, value in after.items() if env.get(name) != value}
        self.folder, self.output = Path(after["PWD"]), done.stdout
        return done.stdout

    def _compare(self, block):
        for line in block.text.splitlines():
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert re.search(pattern, self.output), f"The page shows\n{line}\nbut it printed\n{self.output}"

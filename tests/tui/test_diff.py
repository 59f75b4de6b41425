"""The `/diff` screen, in the real console."""

import pytest

from tests.support.endpoint import call, calls, say
from tests.support.repository import Repository
from tests.tui.kit import console

SOURCE = "".join(f'def step_{n}(host: str) -> int:\n    """Count."""\n    return {n}\n\n\n' for n in range(9))
PLAN = [
    {"step": "code", "agent": "coder", "task": "Edit app.py", "check": "grep -c 'return 100' app.py"},
    {"step": "notes", "agent": "writer", "task": "Write notes", "needs": ["code"]},
]


def script(seen):
    if "I have reviewed" in seen.user:
        return say("Understood.")
    if seen.last_role == "tool":
        return say("Done.")
    if seen.first_user.startswith("Edit"):
        edits = ({"path": "app.py", "old": f"return {n}", "new": f"return {n}00"} for n in (1, 7))
        return calls(*(("files__edit", edit) for edit in edits))
    if seen.first_user.startswith("Write"):
        return call("files__write", path="[b]notes.md", content="# Notes\n\x1b[2J[red]x")
    return call("plan", steps=PLAN)


@pytest.mark.parametrize("worktree", [False, pytest.param(True, marks=pytest.mark.slow)])
async def test_a_hunk_and_a_file_are_dropped_and_comments_go_to_the_agent(place, worktree):
    Repository(place).init({"app.py": SOURCE})
    async with console(place, script, size=(80, 24), assume_yes=True, worktree=worktree) as ui:
        await ui.ask("Build it")
        await ui.send("/diff")
        screen = await ui.opened("DiffScreen")
        await ui.sees("2 files · whole run", "A [b]notes.md", "+2 -2", r"\x1b[2J[red]x (no line end)", "✓ 1")
        await ui.sees("c Comment")
        await ui.press("space", "right_square_bracket", "n", "space", "n", "j", "j", "j", "j", "j", "enter")
        await ui.opened("TextDialog")
        await ui.paste("Why @app.py 700?")
        await ui.press("enter")
        await ui.sees("✗ A [b]notes.md", "◐ M app.py", "✎ Why @app.py 700?", "2 dropped · 1 comment")
        line = next(line for _, line, _ in screen.lines._rows if "def step_7" in line.plain)
        assert len({span.style for span in line.spans}) > 3
        await ui.picture(f"diff-{worktree}")

        await ui.press("escape")
        await ui.opened("MainScreen")
        await ui.press("ctrl+q")
        await ui.sees("Lose 1 unsent comment?")
        await ui.press("n")
        await ui.opened("MainScreen")
        await ui.send("/diff code")
        await ui.sees("1 file · code", "◐ M app.py")
        await ui.press("down")
        await ui.sees("✓ code  grep -c 'return 100' app.py")
        await ui.picture(f"checks-{worktree}")
        await ui.press("s")
        await ui.opened("ChoiceDialog")
        await ui.picture(f"steps-{worktree}")
        await ui.press("enter")
        await ui.sees("whole run")
        if worktree:
            assert place.read("app.py") == SOURCE
            await ui.press("a")
            await ui.opened("ChoiceDialog")
            await ui.press("y")
            await ui.told("Applied changes to 1 file")
        await ui.press("m")
        await ui.opened("ChoiceDialog")
        await ui.picture(f"send-{worktree}")
        await ui.press("y")
        await ui.sees("Understood.")
        told = ui.endpoint.requests[-1].user
        assert "app.py, line 38:\n<line>\n+    return 700\n</line>\nWhy @app.py 700?" in told
        assert "[b]notes.md: the whole change" in told and "+    return 100" in told
        assert place.read("app.py") == SOURCE.replace("return 7", "return 700")
        assert not (place.root / "[b]notes.md").exists()


async def test_without_a_run_or_with_an_unknown_step_it_says_so(place):
    async with console(place, [say("Hello.")]) as ui:
        await ui.send("/diff")
        await ui.told("No run is open")
        ui.composer.clear()
        await ui.ask("Hello")
        await ui.send("/diff nonesuch")
        await ui.told("has no step 'nonesuch'")
        await ui.opened("MainScreen")
        await ui.send("/diff")
        await ui.sees("0 files", "No check or review ran")

import shlex
import sys

import pytest

from tests.support.endpoint import say
from tests.tui.kit import console


def echo(seen):
    return say("Noted.")


async def test_a_paste_is_inserted_whole_and_not_sent(place):
    big = "\n".join(f"line {number} " + "x" * 90 for number in range(1000))
    async with console(place, echo) as c:
        await c.paste("one\r\ntwo\rthree\x1b[2J\n")
        assert c.composer.text == "one\ntwo\nthree\n"
        await c.paste(big)
        await c.press("ctrl+j", "a", "\\", "enter", "b")
        assert c.main.run is None
        await c.press("enter")
        await c.sees("Noted.", "enter opens them")
        assert c.endpoint.requests[0].user == f"one\ntwo\nthree\n{big}\na\nb"


@pytest.mark.slow
async def test_completion_of_commands_agents_and_files(place):
    place.write("docs/my notes.md", "The code is 4711.")
    place.write("build/notes.o", "")
    place.write(".gitignore", "build/")
    async with console(place, echo) as c:
        await c.press("/")
        await c.sees("/new", "Start a new run")
        await c.picture("completion")
        await c.press("escape")
        assert not c.composer.completions.items
        await c.press("backspace", *"@cod", "tab", *"read", "space", *"@note")
        await c.sees("docs/my notes.md")
        assert len(c.composer.completions.items) == 1
        await c.press("enter")
        await c.until(lambda: c.composer.text == '@coder read @"docs/my notes.md" ')
        await c.ask("now")
        assert c.state.root.agent == "coder"
        assert "4711" in c.endpoint.requests[0].user


@pytest.mark.slow
async def test_what_cannot_be_sent_is_explained_and_given_back(place):
    async with console(place, echo) as c:
        for text, cause in (("/modell", "Did you mean 'model'"), ("@codr hi", "coder"), ("/limit", "WHICH")):
            await c.send(text)
            await c.told(cause)
            await c.until(lambda text=text: c.composer.text == text)
            c.composer.clear()
        await c.ask("/tmp/x is a path")
        assert c.endpoint.requests[0].user == "/tmp/x is a path"


@pytest.mark.slow
async def test_history_reaches_earlier_consoles_and_keeps_the_draft(place):
    async with console(place, echo) as c:
        await c.ask("@coder oldest")
    async with console(place, echo) as c:
        await c.ask("newest")
        await c.paste("draft")
        for key, text in (("up", "newest"), ("up", "@coder oldest"), ("down", "newest"), ("down", "draft")):
            await c.press(key)
            await c.until(lambda text=text: c.composer.text == text)


@pytest.mark.slow
async def test_the_draft_goes_through_the_users_editor(place):
    code = "import sys; open(sys.argv[1], 'a').write(' and more\\n')"
    async with console(place, env={"EDITOR": shlex.join([sys.executable, "-c", code])}) as c:
        await c.paste("some")
        await c.press("ctrl+g")
        await c.until(lambda: c.composer.text == "some and more")
    async with console(place, env={"EDITOR": "no-such-editor"}) as c:
        await c.paste("some")
        await c.press("ctrl+g")
        await c.told("no-such-editor")
        assert c.composer.text == "some"

import ast
from pathlib import Path

import pytest

from podium.tui import keymap
from tests.support.endpoint import call, say
from tests.tui.kit import console


def test_the_names_are_those_of_the_bindings_and_all_are_documented():
    sources = Path(keymap.__file__).parent.rglob("*.py")
    nodes = (node for path in sources for node in ast.walk(ast.parse(path.read_text())))
    made = (node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "Binding")
    assert {each.value.value for node in made for each in node.keywords if each.arg == "id"} == keymap.NAMES
    page = (Path(__file__).parents[2] / "docs" / "reference" / "keys.md").read_text()
    assert not [name for name in keymap.NAMES if f"`{name}`" not in page]


@pytest.mark.parametrize(
    "key", ["x", "?", "question_mark", "slash", "f5", "ctrl+shift+up", "ctrl+j,alt+enter"]
)
def test_real_keys_are_kept(key):
    assert keymap.usable({"newline": key}) == ({"newline": key}, [])


@pytest.mark.parametrize("key", ["", "ctrl-n", "control+n", "ctrl+", "f5,nonesuch"])
def test_other_keys_are_named(key):
    kept, (problem,) = keymap.usable({"reject": key})
    assert not kept and f"'{key}' is not a key" in problem


@pytest.mark.slow
async def test_a_mistyped_remapping_is_named_and_the_usual_key_still_works(place):
    place.configure('[console.keys]\naprove = "f5"\nreject = "ctrl-n"')
    async with console(place, [call("files__write", path="a", content=""), say("Left alone.")]) as c:
        await c.told("'approve'")
        await c.send("Write")
        await c.request()
        await c.press("ctrl+n")
        await c.sees("Left alone.")

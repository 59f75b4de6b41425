"""The page of slash commands and keys, from the console's table and its widgets' bindings."""

import inspect
import pkgutil
from collections.abc import Iterator
from importlib import import_module

from textual.binding import Binding
from textual.keys import key_to_character

import podium.tui
from podium.core.slash_commands import ALIASES, COMMANDS
from scripts.reference.markdown import code, table

_KEYS = """\
## Keys

```toml
[console.keys]
approve = "f5"
newline = "ctrl+j,alt+enter"
```

A key that has a name can be changed in `podium.toml`. An unknown name or key gets a warning, and the usual
key stays."""
_PLACES = {
    "base": "Anywhere",
    "screens.main": "The main screen",
    "panes.layout": "The main screen",
    "widgets.composer": "The message box",
    "widgets.virtual_list": "Lists and panes",
    "graph.pane": "The graph",
    "screens.base": "Any other screen",
    "review.screen": "Review",
    "review.lists": "Review: files and lines",
    "screens.transcript": "A step's transcript",
    "screens.overview": "Inbox",
    "history.browser": "Runs",
    "history.undo": "Rewind",
}
"""The headings that come first, by module. Any other module gets its own name."""


def blocks() -> Iterator[str]:
    yield "# Console commands and keys"
    yield "## Slash commands"
    rows = []
    for name, command in COMMANDS.items():
        aliases = (alias for alias, meant in ALIASES.items() if meant == name)
        spellings = [f"{name} {command.usage}".strip(), *aliases]
        rows.append((", ".join(code(f"/{each}") for each in spellings), command.about))
    yield table(("Command", "Does"), rows)
    yield _KEYS
    for place, bindings in _bindings():
        yield f"### {place}"
        yield table(("Keys", "Does", "Name"), dict.fromkeys(map(_row, bindings)))


def _bindings() -> Iterator[tuple[str, list[Binding]]]:
    """The described keys of each module of the console, under the name of the place that it draws."""
    places: dict[str, list[Binding]] = {title: [] for title in _PLACES.values()}
    for found in pkgutil.walk_packages(podium.tui.__path__, "podium.tui."):
        members = inspect.getmembers(import_module(found.name), inspect.isclass)
        classes = [kind for _, kind in members if kind.__module__ == found.name]
        listed = (each for kind in classes for each in vars(kind).get("BINDINGS", ()))
        name = found.name.removeprefix("podium.tui.")
        title = _PLACES.get(name) or name.rpartition(".")[2].replace("_", " ").capitalize()
        places.setdefault(title, []).extend(
            each for each in listed if isinstance(each, Binding) and each.description
        )
    return ((title, bindings) for title, bindings in places.items() if bindings)


def _row(binding: Binding) -> tuple[str, str, str]:
    keys = ", ".join(code(_typed(name)) for name in binding.key.split(","))
    return keys, binding.tooltip or binding.description, code(binding.id) if binding.id else ""


def _typed(key: str) -> str:
    character = (key_to_character(key) or "").strip()
    return character if character and character.isprintable() else key

"""The page of settings, from the models of podium.toml and the code that withholds untrusted ones."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from podium.workspace.settings import Settings
from podium.workspace.settings_loader import split_by_trust
from scripts.reference.markdown import code, prose, table

_INTRODUCTION = """\
# Settings

```toml
model = "anthropic/claude-sonnet-5-5"

[permissions]
allow = ["shell__run(pytest*)"]

[limits]
cost = 5.0
```

Podium reads your own `podium.toml`, then the workspace's. `podium config` shows where both are and what
applies. The workspace's values override yours, and its lists are added to yours. Relative paths start at the
workspace. A syntax error or an unknown key stops Podium with exit code 2, because carrying on would drop the
file's `deny` rules.

A key that needs trust is left out of a workspace's file until you run `podium trust` there."""
_TYPES = {str: "text", int: "whole number", float: "number", bool: "true or false", dict: "table"}
_ROOT = Path("/workspace")
_ORDINARY = str(_ROOT / "name")
_SPECIAL = {"outside the workspace": "/elsewhere", "`local/…`": "local/name", "`none`": "none"}
"""The kinds of text that trust tells apart, the widest first."""
_READ_APART = {("hooks",): "Yes, each one", ("mcp", "import"): "Read only from your own file"}
"""The keys that `Workspace` takes out before `split_by_trust` sees the rest."""


def blocks() -> Iterator[str]:
    yield _INTRODUCTION
    yield "## Top level"
    yield from _section(Settings, ())


def _section(model: type[BaseModel], place: tuple[str, ...]) -> Iterator[str]:
    about, rows = _docstrings(model), []
    tables: list[tuple[Any, tuple[str, ...], str | None]] = []
    for name, field in model.model_fields.items():
        key, kind = field.alias or name, _plain(field.annotation)
        if _is_model(kind):
            tables.append((kind, (key,), about.get(name)))
        elif get_origin(kind) is dict and _is_model(get_args(kind)[1]):
            tables.append((get_args(kind)[1], (key, "NAME"), about.get(name)))
        elif name not in about:
            raise ValueError(f"Give {model.__name__}.{name} a docstring. It is its entry in the manual.")
        else:
            default = "" if field.default in (None, (), {}) else code(json.dumps(field.default))
            rows.append((code(key), _type(kind), default, _trust((*place, key), kind), about[name]))
    yield table(("Key", "Type", "Default", "Needs trust", "Meaning"), rows)
    for kind, inner, text in tables:
        yield f"## `[{'.'.join(inner)}]`"
        if text:
            yield prose(text)
        yield from _section(kind, inner)


def _docstrings(model: type[BaseModel]) -> dict[str, str]:
    """Python keeps no docstring of a field, and having pydantic read them would slow every start."""
    (definition,) = ast.parse(inspect.getsource(model)).body
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = text
    return found


def _is_model(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, BaseModel)


def _plain(kind: Any) -> Any:
    """A type without its validators and without None."""
    if get_origin(kind) in (Annotated, Union, UnionType):
        return _plain(next(each for each in get_args(kind) if each is not NoneType))
    return kind


def _type(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return ", ".join(map(code, get_args(kind)))
    return "list of texts" if get_origin(kind) is tuple else _TYPES[get_origin(kind) or kind]


def _trust(place: tuple[str, ...], kind: Any) -> str:
    """Try each sort of value on the code that decides, and say which of them it withholds."""
    if place in _READ_APART:
        return _READ_APART[place]
    if kind is bool or get_origin(kind) is Literal:
        values = get_args(kind) or (True, False)
        held = [code(str(value).lower()) for value in values if _withheld(place, value)]
        return "Yes" if len(held) == len(values) else f"If {' or '.join(held)}" if held else "No"

    def withheld(text: str) -> bool:
        shapes = {str: text, tuple: [text], dict: {"name": text}}
        return _withheld(place, shapes.get(get_origin(kind) or kind, 1))

    usually = withheld(_ORDINARY)
    others = next((label for label, text in _SPECIAL.items() if withheld(text) != usually), "")
    if usually:
        return f"Unless {others}" if others else "Yes"
    return f"If {others}" if others else "No"


def _withheld(place: tuple[str, ...], value: Any) -> bool:
    for key in reversed(place):
        value = {key: value}
    return bool(split_by_trust(value, _ROOT)[1])

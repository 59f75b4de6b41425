"""What every edit shares: checking a name, writing a file safely, and keeping the workspace trusted."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from podium.core.errors import UsageError
from podium.storage.atomic_write import locked, write_text
from podium.workspace import frontmatter, settings_loader
from podium.workspace.file_reader import read_text
from podium.workspace.problems import Unreadable
from podium.workspace.trust import trust
from podium.workspace.workspace import Workspace


def yaml_value(value: Any) -> str:
    plain = isinstance(value, str) and value[:1].isalpha() and all(c.isalnum() or c in " ,.-_" for c in value)
    return value if plain else json.dumps(value, ensure_ascii=False)


def check_name(name: str, kind: str) -> None:
    if not name or (usable := frontmatter.slug(name)) != name:
        example = f", such as '{usable}'" if name and usable else ""
        raise UsageError(f"'{name}' cannot name {kind}. Use up to 64 letters, digits, - and _{example}.")


@contextmanager
def keeping_trust(workspace: Workspace) -> Iterator[None]:
    """Keep a trusted workspace trusted across the user's own edit. An untrusted one stays so."""
    before = workspace.reload().claims
    yield
    if not (after := workspace.reload()).trusted:
        trust(after.paths, before.carried_to(after.claims))


def existing_text(path: Path) -> str:
    try:
        return read_text(path) if os.path.lexists(path) else ""
    except Unreadable as error:
        raise error.fatal(str(path)) from error


def edit_toml(workspace: Workspace, path: Path, change: Callable[[Any], object]) -> Path:
    import tomlkit

    with locked(workspace.paths, path):
        text = existing_text(path)
        settings_loader.check_config(text, str(path))
        document = tomlkit.parse(settings_loader.plain_spaces(text))
        change(document)
        text = tomlkit.dumps(document)
        settings_loader.check_config(text, f"Cannot save this change to {path}")
        write(workspace, path, text)
    return path


def toml_table(document: Any, section: str, name: str) -> Any:
    import tomlkit
    from tomlkit.items import InlineTable

    if section not in document:
        document[section] = tomlkit.table(is_super_table=True)
    if name not in document[section]:
        inline = isinstance(document[section], InlineTable)
        document[section][name] = tomlkit.inline_table() if inline else tomlkit.table()
    return document[section][name]


def write(workspace: Workspace, path: Path, text: str, *, private: bool = False) -> None:
    own = path.is_relative_to(workspace.paths.config)
    # A cloned repository could link its podium.toml or .podium to a file of the user's.
    if not own and not Path(os.path.realpath(path)).is_relative_to(workspace.root):
        raise UsageError(
            f"{path} links to a place outside the workspace. Remove the link, or edit it yourself."
        )
    write_text(path, text, private=private or own)

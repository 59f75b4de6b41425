"""The names of a plugin's items: `PLUGIN:NAME`, and plain `NAME` where that is unique."""

from collections import Counter
from collections.abc import Collection


def qualified(plugin: str, name: str) -> str:
    return f"{plugin}:{name}"


def meanings(name: str, known: Collection[str]) -> list[str]:
    """The known names that `name` may stand for. An item with exactly that name hides the plugins' own."""
    return [name] if name in known else [each for each in known if each.endswith(f":{name}")]


def full_name(name: str, known: Collection[str]) -> str:
    """The one known name that `name` stands for. If there is none, or several, it is returned as it is."""
    found = meanings(name, known)
    return found[0] if len(found) == 1 else name


def plain_names(known: Collection[str]) -> dict[str, str]:
    """The full name for each plain name that stands for just one."""
    short = [(name.rpartition(":")[2], name) for name in known if ":" in name]
    uses = Counter(plain for plain, _ in short)
    return {plain: name for plain, name in short if uses[plain] == 1 and plain not in known}


def option_variable(key: str) -> str:
    """The environment variable that holds one of a plugin's options."""
    return f"CLAUDE_PLUGIN_OPTION_{key.upper()}"

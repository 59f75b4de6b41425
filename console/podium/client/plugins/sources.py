"""What `podium plugin add` can be given: a folder or a git URL, holding a plugin or a marketplace."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from podium.client.plugins.fetching import Snapshot, commit_of, fetch, is_remote
from podium.core.errors import UsageError
from podium.core.text import counted, one_line, suggest
from podium.workspace.environment import hide_credentials
from podium.workspace.file_reader import Reader
from podium.workspace.frontmatter import slug
from podium.workspace.mcp_config import dig
from podium.workspace.plugins.manifest import MANIFEST, MARKETPLACE, read_object
from podium.workspace.problems import Unreadable

_SIGNS = (MANIFEST, "commands", "agents", "skills", "SKILL.md", "hooks/hooks.json", ".mcp.json")
_REFUSED = {
    "command": "is made by running a command, and adding runs nothing. Run it yourself, and add its folder",
    "npm": "is an npm package, which has no commit to pin. Unpack it, and add its folder",
    "archive": "is a zip file, which has no commit to pin. Unpack it, and add its folder",
}
_LISTED = 400


@dataclass(frozen=True)
class Offer:
    """One plugin of a source, ready to be copied."""

    name: str
    folder: Path
    commit: str
    entry: dict[str, Any]
    submodules: tuple[Path, ...]


def settle(typed: str, cwd: Path) -> str:
    """A source as it is stored: a URL as typed, or an absolute folder, either with any `#ref`."""
    typed = typed.strip()
    if is_remote(typed) or typed.lower().startswith("file://"):
        return typed
    place, ref = _split(os.path.join(cwd, os.path.expanduser(typed)))
    path = Path(os.path.realpath(place))
    # A person may name the manifest, or its folder, for the plugin.
    path = next((each.parent for each in (path, path.parent) if each.name == ".claude-plugin"), path)
    if not typed or not os.path.isdir(path):
        short = re.fullmatch(r"\w[\w-]*/[\w.-]+(#.*)?", typed)
        hint = f"For a repository on GitHub, write https://github.com/{typed}" if short else "Give one."
        raise UsageError(f"'{hide_credentials(typed)}' is neither a folder nor a git URL. {hint}")
    return f"{path}#{ref}" if ref else str(path)


def address(source: str) -> str:
    return _split(source)[0].rstrip("/").removesuffix(".git")


def _split(source: str) -> tuple[str, str]:
    place, mark, ref = source.rpartition("#")
    return (place, ref) if mark and not os.path.exists(source) else (source, "")


class Source:
    """A fetched source. Its files last as long as `scratch`."""

    def __init__(self, source: str, scratch: Path, env: Mapping[str, str]) -> None:
        self._place, ref = _split(source)
        self._shown, self._scratch, self._env = hide_credentials(source), scratch, env
        folder = Path(self._place)
        bare = os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "objects")
        if folder.is_absolute() and not os.path.isdir(folder):
            raise UsageError(f"{folder} is no longer there. Remove its plugins, or add them from elsewhere.")
        plain = folder.is_absolute() and not ref and not bare
        self._top = Snapshot(folder.resolve(), "") if plain else fetch(self._place, ref, scratch, env)
        self._catalogue = self._read(MARKETPLACE)
        listed = self._catalogue.get("plugins", [])
        if not isinstance(listed, list):
            raise UsageError(f"{self._shown}: in {MARKETPLACE}, 'plugins' must be a list.")
        named = (each for each in listed if isinstance(each, dict) and slug(str(each.get("name") or "")))
        self._entries = {slug(str(each["name"])): each for each in named}

    def offers(self, names: Sequence[str], *, everything: bool = False) -> list[Offer]:
        """The plugins with these names. With none, the source's only plugin."""
        alone = self._alone()
        known = list(dict.fromkeys([*self._entries, *filter(None, [alone])]))
        if not known:
            raise UsageError(
                f"{self._shown} holds no plugin. A plugin has {MANIFEST}, or a folder of commands, agents or "
                f"skills. A marketplace lists plugins in {MARKETPLACE}."
            )
        if not names and not everything and not alone and len(known) > 1:
            raise UsageError(
                f"{self._shown} is a marketplace of {counted(len(known), 'plugin')}. "
                f"Name those that you want, or pass --all: {', '.join(known[:_LISTED])}"
            )
        chosen = [self._named(name, known) for name in names] or (
            [alone] if alone and not everything else known
        )
        return [self._offer(name) for name in dict.fromkeys(chosen)]

    def _alone(self) -> str:
        """The name of the plugin that the source itself is, if it is one."""
        signs = [MANIFEST] if self._entries else _SIGNS
        if not any(os.path.exists(self._top.folder / sign) for sign in signs):
            return ""
        itself = (name for name, entry in self._entries.items() if entry.get("source") in (".", "./"))
        last = re.split("[/:]", address(self._place))[-1]
        return next(itself, "") or slug(str(self._read(MANIFEST).get("name") or "")) or slug(last)

    def _named(self, typed: str, known: list[str]) -> str:
        name = slug(typed.partition("@")[0])
        renamed = slug(str(dig(self._catalogue, ("renames", name)) or ""))
        for each in (name, *(each for each in known if each.casefold() == name.casefold())):
            if each in known:
                return each
        hint = f" It is now called '{renamed}'." if renamed else suggest(name, known)
        raise UsageError(
            f"{self._shown} has no plugin '{typed}'.{hint or ' It has: ' + ', '.join(known[:20])}"
        )

    def _offer(self, name: str) -> Offer:
        entry = self._entries.get(name, {})
        source, top, path = entry.get("source") if entry else ".", self._top, ""
        if isinstance(source, str):
            base = dig(self._catalogue, ("metadata", "pluginRoot"))
            path = f"{base}/{source}" if base and "/" not in source and source != "." else source
        elif isinstance(source, dict):
            path = str(source.get("path") or ".")
        else:
            raise UsageError(f"The marketplace gives no source for '{name}'. Its entry needs one.")
        path = os.path.normpath(path.replace("\\", "/").replace("\0", ""))
        outside = UsageError(
            f"The source of '{name}', {path}, is outside its repository, so it is not added."
        )
        if os.path.isabs(path) or path.split("/")[0] == "..":
            raise outside
        if isinstance(source, dict):
            ref = str(source.get("sha") or source.get("ref") or "")
            top = fetch(self._url(name, source), ref, self._scratch, self._env, only=path)
        folder = Path(os.path.realpath(top.folder / path))
        if not folder.is_relative_to(top.folder):
            raise outside
        if not folder.is_dir():
            why = "is a submodule, and those are not fetched" if folder in top.submodules else "is no folder"
            raise UsageError(f"The source of '{name}', {path}, {why}. Its marketplace needs fixing.")
        submodules = tuple(each.relative_to(folder) for each in top.submodules if folder in each.parents)
        return Offer(name, folder, top.commit or commit_of(folder, self._env), entry, submodules)

    def _url(self, name: str, source: Mapping[str, Any]) -> str:
        kind = one_line(str(source.get("source")))
        if kind not in ("github", "url", "git-subdir"):
            raise UsageError(f"'{name}' {_REFUSED.get(kind, f'has an unknown kind of source, {kind}')}.")
        url = str(source.get("repo" if kind == "github" else "url") or "").strip().replace("\0", "")
        if re.fullmatch(r"\w[\w-]*/[\w.-]+", url):
            return f"https://github.com/{url.removesuffix('.git')}.git"
        # Only a marketplace on this machine may name a repository on it.
        if is_remote(url) or (not is_remote(self._place) and url.startswith(("/", "file://"))):
            return url
        raise UsageError(
            f"The source of '{name}', '{hide_credentials(url)}', is not a git URL that it may use."
        )

    def _read(self, name: str) -> dict[str, Any]:
        path = self._top.folder / name
        try:
            if not Path(os.path.realpath(path)).is_relative_to(self._top.folder):
                raise Unreadable("This is a link to a file outside the source.")
            return read_object(Reader(self._top.folder), path)
        except Unreadable as error:
            raise error.fatal(f"{self._shown}: {name}") from error

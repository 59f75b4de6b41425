"""Finding agents and skills: the bundled ones, the user's, the workspace's, other makers' and plugins'."""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, TypeVar

from podium.core.names import qualified
from podium.workspace.file_reader import Reader
from podium.workspace.frontmatter import slug
from podium.workspace.plugins.manifest import Plugin
from podium.workspace.problems import Unreadable
from podium.workspace.specs import BUNDLED, AgentSpec, SkillSpec

Spec = TypeVar("Spec", AgentSpec, SkillSpec)
_SYMBOLS = {ord("#"): "sharp", ord("+"): "p", ord("&"): " and "}


def bundled_folder() -> Path:
    package = Path(__file__).resolve().parents[1]
    checkout = package.parents[1]
    # An editable install also holds a copy, which goes stale as the checkout is edited.
    if package.parent.name == "console" and (checkout / "agents" / "orchestrator.md").is_file():
        return checkout
    return package.parent / "podium_bundled"


@dataclass(frozen=True)
class Source:
    path: Path
    label: str
    maker: str = ""
    """Set for a file in another maker's own folder."""
    plugin: Plugin | None = None


class Collector(Generic[Spec]):
    """Gathers agents or skills in `found`, and gives each a name of its own."""

    def __init__(
        self, reader: Reader, wanted: Callable[[Path], bool], load: Callable[[Source], Spec]
    ) -> None:
        self._reader, self._wanted = reader, wanted
        self._load: Callable[[Source], Spec] = load
        self._paths: dict[str, Path] = {}
        self.found: dict[str, Spec] = {}

    def add_tiers(self, tiers: Iterable[Iterable[Path]]) -> None:
        """A later tier overrides an earlier one, and within a tier the first of a name wins.

        The first tier is the bundled one. Names that differ only in their symbols do not hide each other.
        """
        displaced: list[tuple[Spec, Path]] = []
        for level, folders in enumerate(tiers):
            tier: dict[str, tuple[Spec, Path]] = {}
            repeats: list[tuple[Spec, Path]] = []
            for spec, path in self._specs(self._in(folders), bundled=not level):
                if tier.setdefault(spec.name, (spec, path))[0] is not spec:
                    repeats.append((spec, path))
            for name, (spec, path) in tier.items():
                held = self.found.get(name)
                if held and held.source != BUNDLED and _spelling(held) != _spelling(spec):
                    repeats.append((held, self._paths[name]))
                elif held and not _same_file(path, self._paths[name]):
                    self._reader.note(path, f"This is used in place of another '{name}' ({held.source}).")
                self.found[name], self._paths[name] = spec, path
            displaced = repeats + displaced
        for spec, path in displaced:
            self._add(spec, path, spec.name)

    def add_maker(self, maker: str, folders: Iterable[Path]) -> None:
        """Another maker's files never replace anything: one whose name is taken is `MAKER:NAME`."""
        for spec, path in self._specs(self._in(folders), maker=maker):
            held = self.found.get(spec.name)
            if held is None or _spelling(held) != _spelling(spec):
                self._add(spec, path, spec.name)
            elif _same_text(path, self._paths[spec.name]):
                continue
            elif self._add(spec, path, name := qualified(maker, spec.name)):
                self._reader.report(
                    path, f"The name '{spec.name}' is taken ({held.source}), so this is '{name}'."
                )

    def add_plugin(self, plugin: Plugin, files: Iterable[Path]) -> None:
        for spec, path in self._specs(files, plugin=plugin):
            self._add(replace(spec, plugin=plugin.name), path, qualified(plugin.name, spec.name))

    def _in(self, folders: Iterable[Path]) -> Iterator[Path]:
        return (path for folder in folders for path in self._reader.walk(folder))

    def _specs(
        self, files: Iterable[Path], *, bundled: bool = False, maker: str = "", plugin: Plugin | None = None
    ) -> Iterator[tuple[Spec, Path]]:
        for path in filter(self._wanted, files):
            try:
                spec = self._load(
                    Source(path, BUNDLED if bundled else self._reader.label(path), maker, plugin)
                )
            except Unreadable as error:
                self._reader.report(path, f"Skipped. {error}", error.line)
            else:
                yield spec, path

    def _add(self, spec: Spec, path: Path, name: str) -> bool:
        """Add it under `name`, or with its symbols spelled out if a different one has that name."""
        prefix, spelled = name.removesuffix(spec.name), slug(spec.title.translate(_SYMBOLS)) or spec.name
        numbered = (f"{prefix}{spelled[:60]}-{number}" for number in itertools.count(2))
        for choice in itertools.chain((name, prefix + spelled), numbered):
            if (held := self.found.get(choice)) is None:
                break
            if _spelling(held) == _spelling(spec):
                if not _same_file(path, self._paths[choice]):
                    self._reader.report(
                        path, f"Skipped. The name '{choice}' is taken by {held.source}. Rename one."
                    )
                return False
        if choice != name:
            self._reader.note(path, f"'{spec.title}' is called '{choice}', as '{name}' is another's name.")
        self.found[choice] = spec if choice == spec.name else replace(spec, name=choice)
        self._paths[choice] = path
        return True


def _spelling(spec: AgentSpec | SkillSpec) -> list[str]:
    """The words of its name, with the symbols that a slug drops and that tell `C#` from `C++`."""
    return spec.title.replace("-", " ").split()


def _same_file(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _same_text(one: Path, other: Path) -> bool:
    """People copy one file into each maker's folder."""
    try:
        return one.read_bytes() == other.read_bytes()
    except OSError:
        return False

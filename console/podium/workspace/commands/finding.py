"""Finds what `/NAME` can start: command files in Claude Code's format, skills, and `/init`."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from podium.core.names import qualified
from podium.core.slash_commands import BUILT_IN
from podium.workspace import claude_rules, frontmatter
from podium.workspace.commands.parsing import parse_command, tool_rules
from podium.workspace.file_reader import Reader
from podium.workspace.instructions.finding import AGENTS_NAMES
from podium.workspace.plugins.manifest import Plugin
from podium.workspace.problems import Unreadable
from podium.workspace.specs import BUNDLED, SkillSpec
from podium.workspace.trust import Claims

SCOPES = ("project", "user")
_UNASKED = ("files__read", "files__list", "files__search", "delegate", "ask_user", "load_skill", "find_tools")
"""Tools that ask only where a rule says so, which no grant overrides."""
_PROMPTS = Path(__file__).with_name("prompts")


@dataclass(frozen=True)
class CommandSpec:
    """What lists and trust need to know. The rest is read when it is invoked: see `CommandFile`."""

    name: str
    path: Path
    source: str
    description: str = ""
    hint: str = ""
    skill: str | None = None
    """The skill that it is, if any."""
    given: Mapping[str, str] = field(default_factory=dict)
    """Variables, such as its plugin's."""
    allow: tuple[str, ...] = ()
    """Its `allowed-tools` as rules, if they are trusted."""
    withheld: bool = False
    """Whether it has `allowed-tools` that are not."""

    @property
    def variables(self) -> dict[str, str]:
        """What `${NAME}` stands for. The project's folder is filled in later, as it may be a worktree."""
        given = {name: value for name, value in self.given.items() if name != "CLAUDE_PROJECT_DIR"}
        return given | {"CLAUDE_SKILL_DIR": str(self.path.parent)}

    @property
    def kind(self) -> Literal["command", "skill"]:
        return "skill" if self.skill else "command"


@dataclass(frozen=True)
class _Origin:
    """Whose a command or a skill is."""

    scope: str
    """`project`, `user` or a plugin's name."""
    granted: Callable[[str], bool]
    """Asks for trust in what the label says."""
    variables: Mapping[str, str] = field(default_factory=dict)


def load_commands(
    reader: Reader,
    anchors: claude_rules.Anchors,
    claims: Claims,
    own_folders: Sequence[Path],
    plugins: Sequence[Plugin],
    skills: Iterable[SkillSpec],
) -> dict[str, CommandSpec]:
    """The workspace's commands replace the user's, and both replace what is bundled."""
    project, user = (_Origin(scope, partial(claims.granted, own=scope == "user")) for scope in SCOPES)
    origins = {
        each.name: _Origin(each.name, partial(each.granted, claims), each.variables) for each in plugins
    }
    invocable = [skill for skill in skills if skill.user_invocable]
    loader = _Loader(
        reader, anchors, {each.name: each.source for each in invocable if each.source != BUNDLED}
    )

    def add_skills(*, bundled: bool) -> None:
        for skill in (each for each in invocable if (each.source == BUNDLED) == bundled):
            origin = origins.get(skill.plugin or "") or (user if os.path.isabs(skill.source) else project)
            about = (skill.source, skill.description, skill.argument_hint, skill.name, origin.variables)
            loader.add(
                CommandSpec(skill.name, skill.folder / skill.entry, *about), origin, skill.allowed_tools
            )

    loader.add_init()
    add_skills(bundled=True)
    for plugin in plugins:
        files = (
            (path.parent if path == place else place, path)
            for place in plugin.commands
            for path in plugin.files(reader, (place,))
        )
        loader.add_files(files, origins[plugin.name], qualified(plugin.name, ""))
    here = [reader.root / name for name in (".podium/commands", ".claude/commands")]
    for origin, folders in (
        (user, own_folders),
        (project, [each for each in here if each not in own_folders]),
    ):
        loader.add_files(((folder, path) for folder in folders for path in reader.walk(folder)), origin)
    add_skills(bundled=False)
    return loader.found


class _Loader:
    """Gathers the commands in `found`. What is added later replaces what has the same name."""

    def __init__(self, reader: Reader, anchors: claude_rules.Anchors, skills: Mapping[str, str]) -> None:
        """`skills` has the file of each skill that keeps its name from a command."""
        self._reader, self._anchors, self._skills = reader, anchors, skills
        self.found: dict[str, CommandSpec] = {}

    def add_init(self) -> None:
        paths = (self._reader.root / name for name in AGENTS_NAMES)
        name = next((path.name for path in paths if os.path.isfile(path) and os.path.getsize(path)), None)
        path = _PROMPTS / ("init-existing.md" if name else "init-new.md")
        file = parse_command(path.read_text("utf-8"), self._anchors)
        self.found["init"] = CommandSpec(
            "init", path, BUNDLED, file.description, file.hint, given={"AGENTS_FILE": name or ""}
        )

    def add_files(self, files: Iterable[tuple[Path, Path]], origin: _Origin, prefix: str = "") -> None:
        """Add command files, each with the folder that its name starts at. The first of a name wins."""
        reader, first = self._reader, dict[str, Path]()
        for path, name in self._named(files, prefix):
            if (other := first.setdefault(name, path)) != path:
                if os.path.realpath(other) != os.path.realpath(path):
                    reader.report(
                        path, f"Skipped. The name '{name}' is taken by {reader.label(other)}. Rename one."
                    )
                continue
            try:
                text = frontmatter.head(reader.markdown(path))
                file = parse_command(
                    text, self._anchors, partial(reader.report, path), partial(reader.note, path)
                )
            except Unreadable as error:
                reader.report(path, f"Skipped. {error}", error.line)
                continue
            if file.invocable:
                spec = CommandSpec(
                    name, path, reader.label(path), file.description, file.hint, given=origin.variables
                )
                self.add(spec, origin, file.allowed)
            else:
                reader.report(
                    path, "Skipped. It is not user-invocable, and agents load only skills. Make it one."
                )

    def add(self, spec: CommandSpec, origin: _Origin, allowed: Sequence[str]) -> None:
        """A name that the console or a skill has taken gets its scope in front, as in `project:diff`."""
        if spec.name in BUILT_IN:
            spec = self._renamed(spec, origin.scope, "a command of the console")
        elif not spec.skill and spec.name in self._skills:
            where = f"in {self._skills[spec.name]}" if origin.scope in SCOPES else "of the same plugin"
            spec = self._renamed(spec, origin.scope, f"the skill {where}")
        if allowed and (grants := dict(self._grants(spec.path, allowed, spec.variables))):
            if origin.granted(f"let /{spec.name} use {', '.join(grants)} without asking"):
                spec = replace(spec, allow=tuple(rule for each in grants.values() for rule in each))
            else:
                spec = replace(spec, withheld=True)
        self.found[spec.name] = spec

    def _renamed(self, spec: CommandSpec, scope: str, holder: str) -> CommandSpec:
        # Where a skill has the name with the scope in front too, the command says what it is.
        shared = not spec.skill and spec.name in self._skills
        kind = "commands:" if shared and (scope not in SCOPES or spec.name in BUILT_IN) else ""
        name = f"{scope}:{kind}{spec.name.removeprefix(f'{scope}:')}"
        self._reader.report(spec.path, f"/{spec.name} is {holder}, so this one is /{name}.")
        return replace(spec, name=name)

    def _grants(
        self, path: Path, items: Iterable[str], variables: Mapping[str, str]
    ) -> Iterator[tuple[str, list[str]]]:
        for item in items:
            text = re.sub(r"\$\{(CLAUDE_\w+)\}", lambda match: variables.get(match[1], match[0]), item)
            try:
                if found := [
                    rule for rule in tool_rules(text, "allow", self._anchors) if rule not in _UNASKED
                ]:
                    yield item, found
            except Unreadable as error:
                self._reader.report(path, f"'{item}' in allowed-tools is not applied. {error}")

    def _named(self, files: Iterable[tuple[Path, Path]], prefix: str) -> Iterator[tuple[Path, str]]:
        for top, path in files:
            parts = (*path.parts[len(top.parts) : -1], path.stem)
            if path.stem.lower() == "readme" or path.name.startswith("."):
                continue
            if path.suffix.lower() not in (".md", ".markdown"):
                if path.suffix.lower() in (".txt", ".toml", ".mdc", ""):
                    self._reader.report(path, "Skipped. A command is a Markdown file. End its name with .md.")
                continue
            if path.stem.lower() == "skill":
                parts = parts[:-1] or (path.parent.name,)
            if all(names := [frontmatter.slug(part) for part in parts]):
                yield path, prefix + ":".join(names)
            else:
                self._reader.report(path, "Skipped. Its name has no letters or digits. Rename it.")

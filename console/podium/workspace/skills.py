"""Skill folders, as the Agent Skills specification has them, read leniently."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from podium.core.errors import UsageError
from podium.core.text import inert, one_line, suggest
from podium.storage.paths import Paths
from podium.workspace import codex_config, frontmatter
from podium.workspace.discovery import Collector, Source, bundled_folder
from podium.workspace.file_reader import Reader, read_text
from podium.workspace.plugins.manifest import Plugin, expand
from podium.workspace.problems import Unreadable
from podium.workspace.specs import SkillSpec
from podium_servers.shared.gitignore import SKIPPED_FOLDERS

MAX_DESCRIPTION = 1024
MAX_SKILL_FILES = 200
KEYS = ("name", "description", "userinvocable", "disablemodelinvocation")
_FOLDERS = (".podium/skills", ".agents/skills", ".claude/skills")
MAKERS_FOLDERS = (".codex/skills", ".github/skills")
_UNUSED = ("hooks", "paths")
_CODEX_POLICY = r"(?im)^\s*allow_implicit_invocation:\s*false\b"


def load_skills(
    reader: Reader, paths: Paths, home: Path | None, env: Mapping[str, str], plugins: Sequence[Plugin]
) -> dict[str, SkillSpec]:
    tiers = [
        [bundled_folder() / "skills"],
        [home / name for name in _FOLDERS[1:]] if home and home != paths.root else [],
        [paths.config / "skills"],
        [paths.root / name for name in _FOLDERS],
    ]
    codex = codex_config.codex_folder(home, env)
    makers = {
        "codex": [paths.root / MAKERS_FOLDERS[0], *([codex / "skills"] if codex else [])],
        "copilot": [paths.root / MAKERS_FOLDERS[1], *([home / ".copilot/skills"] if home else [])],
    }
    tops = {folder for tier in (*tiers, *makers.values()) for folder in tier}
    tops |= {plugin.root / "skills" for plugin in plugins}
    plugins_files = [[*plugin.files(reader, plugin.skills)] for plugin in plugins]
    # A plugin may lie in a skills folder. Its skills then load once, as the plugin's.
    passed_over = {path for files in plugins_files for path in files}
    if codex and os.path.isdir(own := codex / "skills/.system"):
        reader.note(own, "Skipped. These skills come with Codex, for its own use.")
        passed_over.update(reader.walk(own))

    off = codex_config.skills_switched_off(reader, codex / "config.toml") if codex else set()

    def wanted(path: Path) -> bool:
        name = path.name.lower()
        if passed_over and path in passed_over:
            return False
        if name == "skill.md":
            if (
                off
                and any(map(path.is_relative_to, makers["codex"]))
                and os.path.realpath(path.parent) in off
            ):
                reader.note(path, "Skipped. Codex's config.toml switches it off.")
                return False
            return True
        loose = name.endswith((".md", ".zip", ".skill")) and name != "readme.md" and path.parent in tops
        if loose or name in ("skill.md.txt", "skills.md"):
            reader.report(path, "Skipped. A skill is a folder with a file named SKILL.md. Move it into one.")
        return False

    def load(source: Source) -> SkillSpec:
        skill = parse_skill(reader.markdown(source.path), source.path, source.label, reader)
        if plugin := source.plugin:
            # A plugin's own folder is named by its version.
            unnamed = skill.folder == plugin.root and skill.title == plugin.root.name
            return replace(skill, name=plugin.name if unnamed else skill.name, variables=plugin.variables)
        return (
            _for_codex(reader, skill) if source.maker == "codex" or "/.agents/" in str(source.path) else skill
        )

    skills = Collector(reader, wanted, load)
    skills.add_tiers(tiers)
    for maker, folders in makers.items():
        skills.add_maker(maker, folders)
    passed_over.clear()
    for plugin, files in zip(plugins, plugins_files, strict=True):
        skills.add_plugin(plugin, files)
    return skills.found


def _for_codex(reader: Reader, skill: SkillSpec) -> SkillSpec:
    """Codex keeps a skill from its model by a setting in a file beside it."""
    policy = skill.folder / "agents/openai.yaml"
    if reader.exists(policy) and re.search(_CODEX_POLICY, read_text(policy)):
        return replace(skill, disable_model_invocation=True)
    return skill


def parse_skill(text: str, path: Path, source: str, reader: Reader | None = None) -> SkillSpec:
    header, body = frontmatter.split(frontmatter.head(text))
    entries = frontmatter.parse(header or "", KEYS)
    named, described, invocable, hidden = (entries.get(key) for key in KEYS)
    title = named.text() if named and frontmatter.slug(named.text()) else path.parent.name
    name, hint, allowed = frontmatter.slug(title), entries.get("argumenthint"), entries.get("allowedtools")
    description = inert(described.text()) if described else ""
    if not name:
        raise Unreadable("The skill has no usable name. Add `name:` with letters or digits.", 1)
    if not body and not description:
        raise Unreadable("The skill is empty. Give it a description and instructions.", 1)
    for key in _UNUSED:
        if reader and (entry := entries.get(key)):
            reader.note(path, f"Podium does not use a skill's '{entry.key}'.", entry.line)
    return SkillSpec(
        name=name,
        description=one_line(description, MAX_DESCRIPTION) or one_line(body.lstrip("# "), 160),
        folder=path.parent,
        source=source,
        user_invocable=invocable.flag() if invocable else True,
        disable_model_invocation=hidden.flag() if hidden else False,
        entry=path.name,
        title=title,
        argument_hint=one_line(hint.as_typed(), 120) if hint else "",
        allowed_tools=tuple(allowed.items()) if allowed else (),
    )


def skill_body(skill: SkillSpec) -> str:
    try:
        return expand(frontmatter.split(read_skill_file(skill, skill.entry))[1], skill.variables)
    except Unreadable as error:
        raise error.fatal(str(skill.folder / skill.entry)) from error


def skill_files(skill: SkillSpec) -> list[str]:
    """The other files in the skill's folder, as `read_skill_file` takes them."""
    found: list[str] = []
    home = skill.folder.resolve()
    for folder, folders, names in os.walk(home):
        folders[:] = sorted(n for n in folders if n[0] != "." and n not in SKIPPED_FOLDERS)
        paths = (Path(folder, name) for name in sorted(names) if name[0] != ".")
        found += [p.relative_to(home).as_posix() for p in paths if p.resolve().is_relative_to(home)]
        if len(found) > MAX_SKILL_FILES:
            break
    return [name for name in found if name != skill.entry][:MAX_SKILL_FILES]


def read_skill_file(skill: SkillSpec, file: str) -> str:
    home = skill.folder.resolve()
    path = home / file.strip().replace("\\", "/").replace("\0", "")
    # The main file may itself be a link, as dotfile managers make them.
    if file != skill.entry:
        path = Path(os.path.realpath(path))
        if not path.is_relative_to(home):
            raise UsageError(f"'{file}' is outside the skill '{skill.name}'. Name one of its own files.")
        if any(part.startswith(".") for part in path.relative_to(home).parts):
            raise UsageError(f"'{file}' is hidden in the skill '{skill.name}'. Name another of its files.")
    if not os.path.isfile(path):
        names = skill_files(skill)
        hint = suggest(file, names) or f" Its files: {', '.join(names[:20]) or 'none'}."
        raise UsageError(f"The skill '{skill.name}' has no file '{file}'.{hint}")
    try:
        return read_text(path)
    except Unreadable as error:
        raise UsageError(f"Cannot load '{file}' of the skill '{skill.name}'. {error}") from error

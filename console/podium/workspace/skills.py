"""Skill folders, as the Agent Skills specification has them, read leniently."""

import os
from pathlib import Path

from podium.core.errors import UsageError
from podium.core.text import inert, one_line, suggest
from podium.storage.paths import Paths
from podium.workspace import frontmatter
from podium.workspace.discovery import bundled_folder, collect
from podium.workspace.file_reader import Reader, read_text
from podium.workspace.problems import Unreadable
from podium.workspace.specs import SkillSpec
from podium_servers.shared.gitignore import SKIPPED_FOLDERS

MAX_DESCRIPTION = 1024
MAX_SKILL_FILES = 200
KEYS = ("name", "description", "userinvocable", "disablemodelinvocation")
_FOLDERS = (".podium/skills", ".agents/skills", ".claude/skills")


def load_skills(reader: Reader, paths: Paths, home: Path | None) -> dict[str, SkillSpec]:
    tiers = [
        [bundled_folder() / "skills"],
        [home / name for name in _FOLDERS[1:]] if home and home != paths.root else [],
        [paths.config / "skills"],
        [paths.root / name for name in _FOLDERS],
    ]
    tops = {folder for tier in tiers for folder in tier}

    def wanted(path: Path) -> bool:
        name = path.name.lower()
        if name == "skill.md":
            return True
        loose = name.endswith((".md", ".zip", ".skill")) and name != "readme.md" and path.parent in tops
        if loose or name in ("skill.md.txt", "skills.md"):
            reader.report(path, "Skipped. A skill is a folder with a file named SKILL.md. Move it into one.")
        return False

    return collect(
        reader, tiers, wanted, lambda path, source: parse_skill(reader.markdown(path), path, source)
    )


def parse_skill(text: str, path: Path, source: str) -> SkillSpec:
    header, body = frontmatter.split(text)
    entries = frontmatter.parse(header or "", KEYS)
    named, described, invocable, hidden = (entries.get(key) for key in KEYS)
    name = frontmatter.slug(named.text() if named else "") or frontmatter.slug(path.parent.name)
    description = inert(described.text()) if described else ""
    if not name:
        raise Unreadable("The skill has no usable name. Add `name:` with letters or digits.", 1)
    if not body and not description:
        raise Unreadable("The skill is empty. Give it a description and instructions.", 1)
    return SkillSpec(
        name=name,
        description=one_line(description, MAX_DESCRIPTION) or one_line(body.lstrip("# "), 160),
        folder=path.parent,
        source=source,
        user_invocable=invocable.flag() if invocable else True,
        disable_model_invocation=hidden.flag() if hidden else False,
        entry=path.name,
    )


def skill_body(skill: SkillSpec) -> str:
    try:
        return frontmatter.split(read_skill_file(skill, skill.entry))[1]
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

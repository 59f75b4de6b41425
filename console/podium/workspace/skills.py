"""Skill folders, as the Agent Skills specification has them, read leniently."""

from pathlib import Path

from podium.core.text import inert, one_line
from podium.storage.paths import Paths
from podium.workspace import frontmatter
from podium.workspace.discovery import bundled_folder, collect
from podium.workspace.file_reader import Reader
from podium.workspace.problems import Unreadable
from podium.workspace.specs import SkillSpec

MAX_DESCRIPTION = 1024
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

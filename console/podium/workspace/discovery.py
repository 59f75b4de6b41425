"""Finding agents and skills: the bundled ones, then the user's, then the workspace's."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from podium.workspace.file_reader import Reader
from podium.workspace.problems import Unreadable
from podium.workspace.specs import BUNDLED, AgentSpec, SkillSpec

Spec = TypeVar("Spec", AgentSpec, SkillSpec)


def bundled_folder() -> Path:
    package = Path(__file__).resolve().parents[1]
    checkout = package.parents[1]
    # An editable install also holds a copy, which goes stale as the checkout is edited.
    if package.parent.name == "console" and (checkout / "agents" / "orchestrator.md").is_file():
        return checkout
    return package.parent / "podium_bundled"


def collect(
    reader: Reader,
    tiers: Iterable[Iterable[Path]],
    wanted: Callable[[Path], bool],
    load: Callable[[Path, str], Spec],
) -> dict[str, Spec]:
    """A later tier overrides an earlier one. Within a tier, the first of a name wins."""
    found: dict[str, Spec] = {}
    for level, folders in enumerate(tiers):
        tier: dict[str, tuple[Spec, Path]] = {}
        for path in (path for folder in folders for path in reader.walk(folder) if wanted(path)):
            try:
                spec = load(path, reader.label(path) if level else BUNDLED)
            except Unreadable as error:
                reader.report(path, f"Skipped. {error}", error.line)
                continue
            first, first_path = tier.setdefault(spec.name, (spec, path))
            if first is not spec and os.path.realpath(path) != os.path.realpath(first_path):
                reader.report(
                    path, f"Skipped. The name '{spec.name}' is taken by {first.source}. Rename one."
                )
        found |= {name: spec for name, (spec, _) in tier.items()}
    return found

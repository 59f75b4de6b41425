"""A repository's branch and changed files, in a few lines for a prompt."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from podium.core.text import as_data, one_line

_SECONDS = 3.0
_MOST_FILES = 20
_STATUS = ("status", "--short", "--branch", "--no-renames", "--ignore-submodules=all", "--", ".")
_SETTINGS = {
    "core.fsmonitor": "false",
    "core.quotePath": "false",
    "color.status": "false",
    "status.relativePaths": "true",
}


def git_status(folder: Path, env: Mapping[str, str]) -> str:
    """Blocks. It changes nothing, and runs no program that the repository's configuration names."""
    if not any((each / ".git").exists() for each in (folder, *folder.parents)):
        return "Git: not a repository"

    def git(settings: Mapping[str, str], *arguments: str) -> subprocess.CompletedProcess[str]:
        extra = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_CONFIG_COUNT": str(len(settings))}
        for index, (key, value) in enumerate(settings.items()):
            extra |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return subprocess.run(
            ["git", *arguments],
            cwd=folder,
            env={name: value for name, value in env.items() if not name.startswith("GIT_")} | extra,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            timeout=_SECONDS,
            check=False,
        )

    try:
        # `git status` runs clean filters, and this is outside the sandbox, perhaps before trust.
        filters = git({}, "config", "--null", "--name-only", "--get-regexp", r"^filter\.").stdout
        status = git(_SETTINGS | {key: "" for key in filters.split("\0") if key}, *_STATUS)
    except (OSError, subprocess.TimeoutExpired):
        status = None
    if status is None or status.returncode or not status.stdout:
        return "Git: a repository, whose status could not be read"
    branch, *changed = status.stdout.splitlines()
    branch = one_line(branch.removeprefix("## "), 120)
    head = "Git: a detached HEAD" if branch == "HEAD (no branch)" else f"Git: branch {branch}"
    if not changed:
        return f"{head}, no uncommitted changes"
    lines = [line[:3] + one_line(line[3:], 120) for line in changed[:_MOST_FILES]]
    lines += [f"… and {len(changed) - _MOST_FILES:,} more"] * (len(changed) > _MOST_FILES)
    return f"{head}, with uncommitted changes:\n" + as_data("git_status", "\n".join(lines))

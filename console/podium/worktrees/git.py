"""Runs the git program. Every call blocks, so make it off the event loop."""

import os
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from podium.core.errors import PodiumError, UsageError

# A hook or an editor that starts Podium sets these, and they would point every command at the user's index.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR", "GIT_NAMESPACE")
_FIXED = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
# A hook can be a tracked file, which an agent may have changed, and it would run outside the sandbox.
_SETTINGS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")


class GitError(PodiumError):
    pass


@dataclass(frozen=True)
class Git:
    """Git in one folder. It runs no hooks, and takes no optional locks on the user's index."""

    folder: Path
    env: Mapping[str, str]
    locks: tuple[int, ...] = ()
    """Locked file descriptors that git inherits, so that they stay locked if git outlives Podium."""

    def at(self, folder: Path) -> "Git":
        return replace(self, folder=folder)

    def __call__(self, *arguments: str, stdin: bytes = b"", ok: Collection[int] = (0,)) -> str:
        """The command's output, without its last line end. Raises unless its exit code is in `ok`."""
        return os.fsdecode(self.run(*arguments, stdin=stdin, ok=ok).stdout).removesuffix("\n")

    def run(
        self, *arguments: str, stdin: bytes = b"", ok: Collection[int] = (0,)
    ) -> subprocess.CompletedProcess[bytes]:
        try:
            done = subprocess.run(
                ["git", "-C", self.folder, *_SETTINGS, *arguments],
                env={name: value for name, value in self.env.items() if name not in _LOCATING} | _FIXED,
                input=stdin,
                capture_output=True,
                pass_fds=self.locks,
                # Ctrl+C must not stop git halfway.
                start_new_session=True,
            )
        except FileNotFoundError as error:
            raise UsageError("git is not installed, or not on PATH. Install it, then try again.") from error
        if done.returncode not in ok:
            said = done.stderr.decode(errors="replace").strip()
            raise GitError(f"git {arguments[0]} failed in {self.folder}: {said}")
        return done

    def commit_id(self, name: str) -> str | None:
        """The commit that a ref or an id stands for, or None if there is none."""
        return self("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}", ok=(0, 1)) or None

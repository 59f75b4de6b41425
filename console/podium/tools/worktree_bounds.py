"""How the bundled tools are confined in a worktree."""

import os
import sys
from dataclasses import replace
from pathlib import Path

from podium.workspace.workspace import Workspace
from podium.worktrees.repository import git_folder, worktrees_folder
from podium_servers.config import ServerConfig


def worktree_top(workspace: Workspace, root: Path) -> Path | None:
    """The top of the run's worktree that `root` is in, if it is in one."""
    if root == workspace.root or not root.is_relative_to(home := worktrees_folder(workspace)):
        return None
    return home.joinpath(*root.relative_to(home).parts[:2])


def confined(config: ServerConfig, workspace: Workspace, top: Path) -> ServerConfig:
    """Put the worktree in place of the user's checkout.

    The sandbox hides the checkout, so that a command cannot run its code by mistake, as an editable install
    would, or read there what a rule closes here. Programs that were installed in it stay usable.
    """
    checkout, env = workspace.root, dict(config.env)

    def moved(path: str | Path) -> Path:
        inside = Path(path).is_relative_to(checkout)
        return config.root / Path(path).relative_to(checkout) if inside else Path(path)

    folders = [each for each in env.get("PATH", "").split(os.pathsep) if Path(each).is_relative_to(checkout)]
    if folders:
        env["PATH"] = os.pathsep.join([*(str(moved(each)) for each in folders), env["PATH"]])
    if python := env.get("PYTHONPATH"):
        env["PYTHONPATH"] = os.pathsep.join(str(moved(each)) for each in python.split(os.pathsep))
    venvs = [Path(each).parent for each in folders if (Path(each).parent / "pyvenv.cfg").exists()]
    programs = (Path(sys.prefix), *venvs, *map(Path, folders))
    return replace(
        config,
        env=env,
        hidden=(*config.hidden, checkout),
        exposed=(*config.exposed, *(path for path in programs if checkout in path.parents)),
        surrounding=(top, git_folder(workspace)),
        extra_roots=tuple(map(moved, config.extra_roots)),
        database=config.database and moved(config.database),
    )

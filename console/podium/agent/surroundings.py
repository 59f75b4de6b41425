"""Tells a model where it is: the folder, the date, the system, the repository and its limits."""

import asyncio
import datetime
import os
import platform
import shutil
from functools import cache, partial
from pathlib import Path

from podium.agent.git_status import git_status
from podium.agent.task_context import TaskContext
from podium.core.calls import SHELL
from podium.core.text import one_line
from podium.tools.limits_prompt import describe_limits
from podium.workspace.instructions.selection import Selection

_LIST = "files__list"
_PROGRAMS = "git python python3 uv pytest node npm pnpm go cargo java make gcc rg jq curl"


async def conditions(ctx: TaskContext) -> dict[str, str]:
    """The prompt sections that are cheap enough to check before every request."""
    shell = SHELL in ctx.inventory.usable(ctx.grants)
    system = "macOS" if platform.system() == "Darwin" else platform.system()
    return {
        "mode": await asyncio.to_thread(describe_limits, ctx.environment, ctx.state.mode, shell=shell),
        "folder": f"Working folder: {ctx.environment.root} (relative paths and commands start here)\n"
        f"System: {system}, {platform.machine()}",
        "worktree": _worktree(ctx),
        "date": f"Date: {datetime.date.today():%A %Y-%m-%d}",
        "time limits": _time_limits(ctx),
        "until": _until(ctx),
    }


async def contents(ctx: TaskContext) -> dict[str, str]:
    """The prompt sections on the folder's files and the installed programs, if the agent may list files."""
    environment = ctx.environment
    usable = ctx.inventory.usable(ctx.grants)
    if _LIST not in usable or environment.restriction(_LIST, ".", ctx.grants).action != "allow":
        return {}

    def look() -> dict[str, str]:
        return {
            "programs": _programs(ctx.workspace.child_env.get("PATH")) if SHELL in usable else "",
            "python environment": _python_environment(environment.root) if SHELL in usable else "",
            "files": f"Top level at the start: {', '.join(top_level(environment.root, 40)) or '(empty)'}",
            "git": git_status(environment.root, ctx.workspace.child_env),
        }

    return await asyncio.to_thread(look)


@cache
def _programs(path: str | None) -> str:
    found = [name for name in _PROGRAMS.split() if shutil.which(name, path=path)]
    return f"Programs on PATH include: {', '.join(found)}" if found else ""


def _python_environment(root: Path) -> str:
    """The list of files leaves out `.venv`, so a model would run the tests with the wrong Python."""
    name = next((each for each in (".venv", "venv") if os.path.isfile(root / each / "pyvenv.cfg")), None)
    return f"The project has a Python environment: run {name}/bin/python." if name else ""


def top_level(root: Path, most: int) -> list[str]:
    """The first `most` names in a folder, without hidden ones."""
    paths = sorted(root.glob("[!.]*"))
    names = [one_line(path.name, 60) + ("/" if path.is_dir() else "") for path in paths[:most]]
    return names + ["…"] * (len(paths) > most)


def _worktree(ctx: TaskContext) -> str:
    if not (branch := ctx.state.branch):
        return ""
    check = ctx.workspace.settings.worktree.check or branch.start.check
    return (
        "This folder is a git worktree, not the user's checkout, so name files by relative paths. When you "
        f"answer, Podium commits your changes and merges them into {ctx.state.branch_name}"
        f"{f' if `{check}` passes' if check else ''}. Do not commit, merge or switch branches yourself."
    )


async def standing_instructions(ctx: TaskContext) -> Selection:
    """The instruction files as the working folder has them, less those that this agent may not read."""
    environment = ctx.environment
    may = partial(environment.may, "read", grants=ctx.grants)
    choose = partial(ctx.workspace.instructions.standing, environment.root, may)
    # Only a worktree's files are read now.
    return await asyncio.to_thread(choose) if ctx.state.branch else choose()


def _until(ctx: TaskContext) -> str:
    until = ctx.task.began and ctx.task.began.turn.until
    return f"The work is done only when `{until}` passes. Podium runs it when you answer." if until else ""


def _time_limits(ctx: TaskContext) -> str:
    limits = {"this step": ctx.task.spec.timeout, "the whole run": ctx.state.limits.seconds}
    stated = [f"{seconds:g} s for {what}" for what, seconds in limits.items() if seconds]
    return f"Time limit: {', '.join(stated)}" if stated else ""

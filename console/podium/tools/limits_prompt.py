"""Tells a model what its mode and its sandbox allow, so that it wastes no call on finding out."""

from podium.core.modes import Mode
from podium.tools.environment import ToolEnvironment
from podium_servers.config import MAX_SECONDS

_MODES: dict[Mode, str] = {
    "ask": "Mode: ask. The user approves each file change and command, so make each one count.",
    "edit": "Mode: edit. File changes and sandboxed commands run without asking.",
    "plan": "Mode: plan. Nothing may be changed: investigate, then answer with what you would do.",
}
_LOCALHOST = " but a localhost that your commands share (the user can open only a server that has `network`)"


def describe_limits(environment: ToolEnvironment, mode: Mode, *, shell: bool = True) -> str:
    """The mode and, for an agent with the `shell`, the sandbox's limits, how to ask for more, and time caps.

    The text changes only with the mode or the settings. The first call probes the sandbox, so it blocks.
    """
    if not shell:
        return _MODES[mode]
    from podium_servers.preview import sandbox

    config = environment.config
    cap = config.shell_cap or MAX_SECONDS
    time = f"Commands are killed after {min(config.shell_timeout, cap):g} s; `timeout` may be up to {cap:g}."
    if not sandbox.confines(config):
        limits = "Commands cannot run." if mode == "plan" else f"No sandbox, so every command asks. {time}"
    elif mode == "plan":
        limits = f"Commands run in a sandbox with the workspace read-only and no network. {time}"
    else:
        online, shared = sandbox.has_network(config), sandbox.shares_loopback()
        offline = "There is no network" + _LOCALHOST * shared
        limits = (
            "Commands run in a sandbox. They can write only to the workspace, $TMPDIR and package caches, "
            "which last between commands. .env files are hidden. "
            + ("" if online else f"{offline}. ")
            + "For more, give one command `access`, which the user approves: "
            + ("" if online else "`network` (installs, downloads), ")
            + "`git` (implied by git add, commit and the like; chain them in one command) or "
            + f"`host` (no sandbox: push, docker, credentials). {time}"
        )
    return f"{_MODES[mode]}\n{limits}"

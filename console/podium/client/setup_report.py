"""What `podium doctor` says of a workspace's files: what was loaded, what was not, and why."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal

from podium.core.text import counted, one_line
from podium.workspace import mcp_config
from podium.workspace.file_reader import Reader
from podium.workspace.problems import Problem
from podium.workspace.settings import MCP_IMPORTS
from podium.workspace.workspace import Workspace

_SHOWN = 10
_UNREAD = {
    ".claude/output-styles": "Podium has no output styles. Put the text in AGENTS.md.",
    ".codex/agents": "Codex's agents are not read. Write each as Markdown in .podium/agents.",
    ".codex/prompts": "Copy them to .podium/commands.",
    ".codex/hooks.json": "Put its hooks in .claude/settings.json.",
    ".codex/rules": "Put its rules under [permissions] in podium.toml.",
    ".cursor/commands": "Copy them to .podium/commands.",
    ".cursor/hooks.json": "Cursor's hooks have another format. Put them in .claude/settings.json.",
    ".github/chatmodes": "Move each to .github/agents/NAME.agent.md.",
    ".github/hooks": "Copilot's hooks have another format. Put them in .claude/settings.json.",
    ".github/prompts": "Copy them to .podium/commands.",
}
"""Other makers' files that Podium does not read, in a workspace or a home folder."""
_SHORTENED = {
    "trust": "{} more wait for `podium trust`.",
    "file": "{} more files or entries were skipped or changed.",
    "note": "{} more notes say what loaded in another form, or has no use here.",
}


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "fault"]
    detail: str


def setup_findings(workspace: Workspace, *, verbose: bool = False) -> list[Finding]:
    """`verbose` adds a finding for each thing that was loaded."""
    loaded = _loaded(workspace)
    problems = sorted(workspace.problems, key=lambda each: not _skips(each))
    notes = [*_unread(workspace), *workspace.notes]
    first = f"{len(workspace.agents)} agents, {len(workspace.skills)} skills, {len(workspace.flows)} flows."
    rest = ", ".join(counted(len(items), kind) for kind, items in list(loaded.items())[3:])
    left_out = [f"{sum(map(_skips, (*problems, *notes))):,} skipped"]
    left_out += [f"{len(workspace.withheld):,} waiting for trust"] * bool(workspace.withheld)
    return [
        *(
            Finding(f"loaded {kind}", "ok", item)
            for kind, items in loaded.items()
            for item in items
            if verbose
        ),
        *(
            Finding("trust", "warning", f"Left out until `podium trust`: {line}")
            for line in workspace.withheld
        ),
        *(Finding("file", "warning", _shown(workspace, problem)) for problem in problems),
        *(Finding("note", "ok", _shown(workspace, note)) for note in notes),
        Finding("workspace", "ok", first),
        Finding("set-up", "ok", f"{rest}; {', '.join(left_out)}."),
    ]


def shortened(findings: Sequence[Finding]) -> list[Finding]:
    """The findings, with the tail of each long list as one line. Notes get the room that warnings leave."""
    groups = {name: [each for each in findings if each.name == name] for name in _SHORTENED}
    room = dict.fromkeys(groups, _SHOWN) | {"note": max(1, _SHOWN - len(groups["file"]))}
    short, seen = [], dict.fromkeys(groups, 0)
    for each in findings:
        if each.name in groups:
            seen[each.name] += 1
            more = len(groups[each.name]) - room[each.name]
            if more > 1 and seen[each.name] > room[each.name]:
                if seen[each.name] == len(groups[each.name]):
                    detail = f"{_SHORTENED[each.name].format(f'{more:,}')} See `podium doctor --verbose`."
                    short.append(Finding(each.name, each.status, detail))
                continue
        short.append(each)
    return short


def _skips(problem: Problem) -> bool:
    return "skipped" in problem.message.partition(".")[0].lower()


def _loaded(workspace: Workspace) -> dict[str, list[str]]:
    permissions, instructions = workspace.settings.permissions, workspace.instructions
    rules = {"deny": permissions.deny, "ask": permissions.ask, "allow": permissions.allow}
    commands = (each for each in workspace.commands.values() if each.kind == "command")
    return {
        "agent": [f"{each.name} ({each.source})" for each in workspace.agents.values()],
        "skill": [f"{each.name} ({each.source})" for each in workspace.skills.values()],
        "flow": [*workspace.flows],
        "command": [f"/{each.name} ({each.source})" for each in commands],
        "hook": [f"{each.point}: {each.name} ({each.source})" for each in workspace.hooks],
        "rule": [f"{action} {rule}" for action, texts in rules.items() for rule in texts],
        "instruction file": [each.label for each in (*instructions.selected.sources, *instructions.scoped)],
        "server": [
            f"{each.name} ({each.source})" for each in workspace.servers.values() if not each.disabled
        ],
        "plugin": [f"{each.name} ({each.origin})" for each in workspace.plugins],
    }


def _shown(workspace: Workspace, problem: Problem) -> str:
    """A plugin's folder has a long name that says nothing."""
    text = str(problem)
    for plugin in workspace.plugins:
        text = text.replace(f"{plugin.root}{os.sep}", f"plugin {plugin.name}, ")
    return text


def _unread(workspace: Workspace) -> Iterator[Problem]:
    """Other makers' files that are not read, and their own servers, which start only once imported."""
    env = workspace.process_env
    home = Path(env.get("HOME") or env.get("USERPROFILE") or workspace.root)
    for top, (name, fix) in product(dict.fromkeys((workspace.root, home)), _UNREAD.items()):
        if os.path.exists(top / name):
            yield Problem(name if top == workspace.root else str(top / name), f"Skipped. {fix}")
    for client in (each for each in MCP_IMPORTS if each not in workspace.settings.mcp.imports):
        path = mcp_config.client_file(client, home, env)
        found = mcp_config.declared_in(Reader(workspace.root), path, other_settings=True)
        if names := [each.name for each in found if each.name not in workspace.servers]:
            yield Problem(
                str(path),
                f'Skipped its servers ({one_line(", ".join(names), 200)}). To use them, add "{client}" to '
                f"`import` under [mcp] in {workspace.paths.config / 'podium.toml'}.",
            )

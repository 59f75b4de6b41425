"""Where tools act, and under which rules."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import unquote

from podium.core import rules
from podium.core.events import Grant
from podium.core.policy import Policy, Verdict, strictest
from podium.tools.mcp.manager import McpManager
from podium.tools.shell_runs import ShellRuns
from podium.tools.worktree_bounds import confined, worktree_top
from podium.workspace.workspace import Workspace
from podium_servers.config import ServerConfig

if TYPE_CHECKING:
    from podium.undo.snapshots import Snapshots

_TOOLS = {"read": rules.READ, "write": rules.WRITES[0]}


class ToolEnvironment:
    """The tools of one working folder. Get one from `Runtime.environment_for`, which reloads and closes it.

    `root` is the folder: paths in calls and rules are relative to it, commands and servers start in it, and
    `snapshots` cover it. `workspace` is the project, which supplies the settings and keeps its identity for
    trust, memory and runs, whatever the folder. `policy` judges calls, `may` judges files, `config` confines
    the bundled servers, `mcp` holds the connections, and `shells` the runs' background jobs.
    """

    def __init__(self, workspace: Workspace, root: Path, **mcp_options: Any) -> None:
        self.root = root
        self._load(workspace)
        self.shells = ShellRuns(keep=bool(mcp_options.get("interactive")))
        self.mcp = McpManager(
            workspace.paths, self.config, workspace.servers, workspace.child_env, **mcp_options
        )

    async def reconfigure(self, workspace: Workspace) -> None:
        self._load(workspace)
        vars(self).pop("snapshots", None)
        await self.mcp.reconfigure(self.config, workspace.servers, workspace.child_env)

    async def close(self) -> None:
        await self.shells.close()
        await self.mcp.close()

    def may(
        self,
        access: Literal["read", "write"],
        path: str,
        grants: Sequence[Grant] = (),
        *,
        secret: bool = False,
    ) -> Verdict:
        """Whether the rules, and an agent's `grants`, let a file be read or written by any route.

        `path` has its links resolved, and is relative to `root` if it is inside. "allow" means that no rule
        restricts the file; a call may still need approval. `secret` marks a file such as .env.
        """
        return self.restriction(_TOOLS[access], path, grants, secret=secret)

    def may_fetch(self, server: str, uri: str, grants: Sequence[Grant] = ()) -> Verdict:
        """The same for an MCP resource: rules on its server apply, and for a file: URI those on the file."""
        verdicts = [self.restriction(f"{server}__read_resource", uri, grants)]
        if uri.lower().startswith("file:"):
            path = unquote(re.sub(r"(?is)\Afile:(//[^/]*)?|[?#].*", "", uri)).replace("\0", "")
            real = os.path.realpath(self.root / path)
            verdicts.append(self.may("read", real.removeprefix(f"{self.root}/"), grants))
        return strictest(verdicts)

    def restriction(
        self, tool: str, subject: str, grants: Sequence[Grant] = (), *, secret: bool = False
    ) -> Verdict:
        """The verdict on reaching by another route what `tool` gives."""
        own = self._withheld(grants).judge(tool, subject, default="allow")
        if own.action == "deny":
            return Verdict("deny", "agent", f"This agent's file has {own.rule} among its disallowed tools.")
        return self.policy.judge(tool, subject, default="allow", secret=secret)

    def restricted(
        self, tools: Sequence[str], grants: Sequence[Grant], *, asking: bool = True, start: str | None = None
    ) -> list[str]:
        """Globs for the paths that rules keep from `tools`, for a server that meets many files in one call.

        `asking` includes the ask rules. Rules that catch `start` are left out, as the gate applied those.
        """
        return [
            glob
            for rule in (*self.policy.deny, *self._withheld(grants).deny, *self.policy.ask * asking)
            if rule.pattern
            and any(rules.matches(rule.tool, tool) for tool in tools)
            and not (start and rules.catches(rule.pattern, rules.READ, start))
            for glob in rules.caught_paths(rule.pattern)
        ]

    @cached_property
    def snapshots(self) -> "Snapshots":
        from podium.undo.snapshots import Snapshots

        return Snapshots(
            replace(self.workspace.paths, root=self.root),
            secrets=self.workspace.secrets,
            readable=lambda path: self.may("read", path).action == "allow",
        )

    def _load(self, workspace: Workspace) -> None:
        self.workspace, settings = workspace, workspace.settings
        permissions = settings.permissions
        own = (path for path in workspace.protected if path.is_relative_to(workspace.root))
        mirrored = (self.root / path.relative_to(workspace.root) for path in own)
        plugins = [plugin.root for plugin in workspace.plugins]
        self.config = ServerConfig(
            root=self.root,
            extra_roots=tuple(self._path(folder) for folder in permissions.folders),
            protected=tuple(dict.fromkeys((*workspace.protected, *mirrored))),
            hidden=tuple(dict.fromkeys((workspace.paths.data, workspace.paths.config))),
            exposed=(*(skill.folder for skill in workspace.skills.values() if not skill.plugin), *plugins),
            readable=tuple(root for root in plugins if not root.is_relative_to(workspace.root)),
            env=workspace.child_env,
            sandbox=settings.sandbox.enabled,
            network=settings.sandbox.network,
            ledger=workspace.paths.folder("children"),
            shell_timeout=settings.shell.timeout,
            shell_cap=settings.shell.cap,
            scratch=workspace.paths.data / "scratch",
            database=self._path(settings.database.path) if settings.database.path else None,
            database_url=workspace.env.get(settings.database.url_env, "")
            if settings.database.url_env
            else settings.database.url,
            search_url=settings.web.search_url,
            allow_private=settings.web.allow_private,
        )
        self.worktree = worktree_top(workspace, self.root)
        """The top of the run's worktree that this is in, if any."""
        if self.worktree:
            self.config = confined(self.config, workspace, self.worktree)
        self.policy = Policy(
            self.anchored(permissions.allow, restrict=False),
            self.anchored(permissions.ask),
            self.anchored(permissions.deny),
            permissions.idempotent,
        )

    def _path(self, text: str) -> Path:
        return (self.workspace.root / Path(text).expanduser()).resolve()

    def _withheld(self, grants: Sequence[Grant]) -> Policy:
        return Policy(deny=self.anchored(text for grant in grants for text in grant.denied))

    def anchored(self, texts: Iterable[str], *, restrict: bool = True) -> list[str]:
        """The rules, plus each file rule respelled as calls' paths are: resolved, and relative if inside."""
        found = list(texts)
        for rule in map(rules.parse, tuple(found)):
            pattern = rule.pattern or ""
            # A link in the workspace must not widen an allow rule.
            if pattern and rule.tool.startswith(rules.FILES) and (restrict or pattern[0] in "/~"):
                found.append(str(replace(rule, pattern=self._anchor(pattern))))
        return list(dict.fromkeys(found))

    def _anchor(self, pattern: str) -> str:
        folder, rest = rules.split_literal(pattern)
        if folder.startswith("~/"):
            folder = os.path.join(self.workspace.env.get("HOME") or Path.home(), folder[2:])
        project = self.workspace.root
        real = Path(os.path.realpath(project / folder.replace("\0", "")))
        if real.is_relative_to(project):
            inside = real.relative_to(project).parts
            return rules.escape("".join(f"{part}/" for part in inside)) + rest or "*"
        added = self.config.extra_roots
        if folder != "/" and any(real.is_relative_to(each) or real in each.parents for each in added):
            return rules.escape(f"{real}/") + rest
        if pattern.startswith(("//", "~/")):
            # Only commands can reach that folder. Two slashes tell the sandbox to look outside for it.
            return rules.escape(f"/{real}/") + rest if real.name else pattern
        # Tools cannot reach that folder, so a leading slash stands for the workspace, as in .gitignore.
        return pattern.lstrip("/") or "*"

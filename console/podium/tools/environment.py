"""What the gate needs from a workspace."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from podium.core.policy import Policy
from podium.workspace.workspace import Workspace
from podium_servers.config import ServerConfig

if TYPE_CHECKING:
    from podium.undo.snapshots import Snapshots


@dataclass
class ToolEnvironment:
    workspace: Workspace

    @cached_property
    def policy(self) -> Policy:
        rules = self.workspace.settings.permissions
        return Policy(rules.allow, rules.ask, rules.deny, rules.idempotent)

    @cached_property
    def config(self) -> ServerConfig:
        """For the bundled servers."""
        workspace, settings = self.workspace, self.workspace.settings
        return ServerConfig(
            root=workspace.root,
            extra_roots=tuple(self._path(folder) for folder in settings.permissions.folders),
            protected=workspace.protected,
            hidden=tuple(dict.fromkeys((workspace.paths.data, workspace.paths.config))),
            exposed=tuple(skill.folder for skill in workspace.skills.values()),
            env=workspace.child_env,
            sandbox=settings.sandbox.enabled,
            network=settings.sandbox.network,
            ledger=workspace.paths.folder("children"),
            shell_timeout=settings.shell.timeout,
            database=self._path(settings.database.path) if settings.database.path else None,
            search_url=settings.web.search_url,
            allow_private=settings.web.allow_private,
        )

    @cached_property
    def snapshots(self) -> "Snapshots":
        from podium.undo.snapshots import Snapshots

        return Snapshots(self.workspace.paths, secrets=self.workspace.secrets)

    def _path(self, text: str) -> Path:
        return (self.workspace.root / Path(text).expanduser()).resolve()

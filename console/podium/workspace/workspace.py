"""Loads a workspace: its settings, agents, skills, servers and flows, with the user's own."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from podium.core.errors import UsageError
from podium.core.steps import ORCHESTRATOR, Flow, FlowBundle
from podium.core.text import visible
from podium.storage.paths import Paths
from podium.workspace import (
    claude_rules,
    claude_settings,
    codex_config,
    environment,
    mcp_config,
    saved_keys,
    settings_loader,
)
from podium.workspace.agents import COPILOT_FOLDER, load_agents, split_agents
from podium.workspace.commands.finding import CommandSpec, load_commands
from podium.workspace.commands.parsing import CommandFile, parse_command
from podium.workspace.file_reader import Reader
from podium.workspace.hooks.config import HookLoader
from podium.workspace.instructions.finding import Bounds
from podium.workspace.instructions.selection import Instructions
from podium.workspace.model_labels import ModelLabels
from podium.workspace.plugins.finding import load_plugins
from podium.workspace.problems import Problem, Unreadable
from podium.workspace.server_loader import ServerLoader
from podium.workspace.settings import Settings
from podium.workspace.skills import MAKERS_FOLDERS, load_skills
from podium.workspace.specs import RemoteSpec, ServerSpec
from podium.workspace.trust import Claims, own_record_path, read_decisions, record_path

if TYPE_CHECKING:
    from podium.workspace.flows import FlowLibrary

_PROTECTED = (
    *("podium.toml", ".podium", ".claude", ".agents/skills", *mcp_config.WORKSPACE_FILES[:-1]),
    *(COPILOT_FOLDER, *MAKERS_FOLDERS, codex_config.WORKSPACE_FILE),
)


class Workspace:
    """The configuration at one moment. Call `reload()` when `changed()` is true."""

    @classmethod
    def load(
        cls, root: Path, env: Mapping[str, str] = os.environ, servers: Sequence[ServerSpec] = ()
    ) -> "Workspace":
        """Load a workspace. A broken podium.toml raises UsageError; other faults go to `problems`.

        `servers` come from the program that Podium works for, such as an editor. They need no trust.
        """
        return cls(Paths.find(root, env), env, servers)

    def __init__(self, paths: Paths, env: Mapping[str, str], servers: Sequence[ServerSpec] = ()) -> None:
        self._given_servers = servers
        self.paths = paths
        self.root = paths.root
        self.process_env: Mapping[str, str] = dict(env)
        home = env.get("HOME") or env.get("USERPROFILE")
        self._home = Path(home).resolve() if home else None
        self._reader = reader = Reader(self.root)

        reader.exists(record_path(paths))
        reader.exists(own_record_path(paths))
        decisions = read_decisions(paths)
        self.claims = Claims(decisions, read_decisions(paths, own=True))
        self.claude_folder = claude_settings.claude_folder(self._home, env)
        self.claude_settings = claude_settings.load_settings(reader, self.claude_folder)
        self.plugins = load_plugins(reader, paths, self.claude_folder, self.claude_settings, env)
        users = settings_loader.load_config(reader, paths.config / "podium.toml", self._home)
        local = settings_loader.load_config(reader, self.root / "podium.toml", self._home)
        if local.pop("mcp", None):
            message = f"[mcp] is ignored in a workspace. Move it to {paths.config / 'podium.toml'}."
            reader.report(self.root / "podium.toml", message)
        loader = HookLoader(reader, self.claims, self._home)
        tables = {
            paths.config / "podium.toml": users.pop("hooks", None),
            self.root / "podium.toml": local.pop("hooks", None),
        }
        self.hooks = loader.load(tables, self.claude_settings, self.plugins)
        dotenv = environment.load_dotenv(reader)
        expanded = environment.expand(dotenv, env)
        full_env = expanded | dict(env)
        server_loader = ServerLoader(reader, self._home, env, dotenv, full_env)

        kept = saved_keys.load_keys(reader, paths, full_env)
        saved_env = {name: key for name, key in kept.items() if not full_env.get(name, "").strip()}
        self.saved_variables = frozenset(saved_env)
        """The variables in `env` whose values `podium login` saved."""

        safe, claims = settings_loader.split_by_trust(local, self.root)
        self.skills = load_skills(reader, paths, self._home, env, self.plugins)
        self.model_labels = ModelLabels(
            {*users.get("models", ()), *local.get("models", ())}, full_env | saved_env
        )
        agents = load_agents(
            reader, paths, self._home, self.model_labels, self.skills, self.plugins, self.claims
        )
        safe_agents, agent_claims = split_agents(agents)
        claims += _dotenv_claims(dotenv) + server_loader.claims + agent_claims
        trusted = self.claims.granted_together(claims)

        table = settings_loader.merge(users, local if trusted else safe)
        imported = claude_rules.load_permissions(reader, self.claude_settings, self._home, self.claims)
        table = settings_loader.merge(table, {"permissions": imported})
        saved = {"permissions": {"allow": list(decisions.allow)}}
        self.settings = Settings.model_validate(settings_loader.merge(table, saved))
        agents = agents if trusted else safe_agents
        off = claude_rules.denied_agents(imported["deny"], agents) - {ORCHESTRATOR}
        self.agents = {name: agent for name, agent in agents.items() if name not in off}
        headers = [each.headers or {} for each in self.settings.model_options.values()]
        header_tables = [*headers, *(agent.headers for agent in self.agents.values())]
        named = _named_variables(self.settings) | environment.header_variables(header_tables)
        self.env: Mapping[str, str] = (full_env if trusted else _without_redirects(dotenv, env)) | saved_env
        self.child_env: Mapping[str, str] = {
            name: value for name, value in env.items() if not environment.key_like(name) and name not in named
        }
        self.model = self.env.get("PODIUM_MODEL", "").strip() or self.settings.model or None

        server_loader.add_own(paths, self.settings.mcp.imports, self.env)
        server_loader.add_guests(self.plugins, self.claims)
        self.servers = server_loader.offered(trusted)
        self.servers |= {spec.name: spec for spec in servers}
        self.secrets = frozenset[str]().union(
            *map(mcp_config.credentials, servers),
            environment.secrets_in(env, named),
            environment.secrets_in(expanded, named),
            environment.secrets_in(kept, kept),
            *map(environment.secrets_in, header_tables),
            server_loader.credentials,
        )
        self.remotes = _remotes(self.settings)

        if ORCHESTRATOR not in self.agents:
            raise UsageError("Podium's bundled agents are missing. Install Podium again.")
        self.instructions = self._load_instructions()
        self._anchors = claude_rules.Anchors(self.root, self.root, self._home)
        own = [folder / "commands" for folder in (paths.config, self.claude_folder) if folder]
        self.commands = load_commands(
            reader, self._anchors, self.claims, own, self.plugins, self.skills.values()
        )
        """All that `/NAME` starts from a file, skills included."""
        self._flow_files = [*reader.walk(self.root / ".podium/flows")]
        for path in self._flow_files:
            reader.exists(path)
        self.protected = self._protect([*loader.closed, *server_loader.env_files])

    @property
    def fingerprint(self) -> str:
        return self.claims.fingerprint

    @property
    def grants(self) -> list[str]:
        """What `podium trust` gives here."""
        return list(dict.fromkeys(map(_shown, self.claims.labels())))

    @property
    def withheld(self) -> list[str]:
        """Those of `grants` that are not trusted yet."""
        return list(dict.fromkeys(map(_shown, self.claims.labels(withheld=True))))

    @property
    def trusted(self) -> bool:
        """Also true when nothing here needs trust."""
        return not self.claims.labels(withheld=True)

    def env_for(self, command: str) -> dict[str, str]:
        """The environment of a command that the user configured. It gets no keys but those that it names."""
        names = re.findall(r"\$\{?(\w+)", command)
        return {**self.child_env, **{name: self.env[name] for name in names if name in self.env}}

    def reload(self) -> "Workspace":
        return Workspace(self.paths, self.process_env, self._given_servers)

    def changed(self) -> bool:
        """Whether any file or folder that was read, or looked for, differs now."""
        return self._reader.changed()

    def read_command(self, spec: CommandSpec) -> CommandFile:
        try:
            return parse_command(Reader(self.root).markdown(spec.path), self._anchors)
        except Unreadable as error:
            raise error.fatal(spec.source) from error

    @property
    def problems(self) -> list[Problem]:
        return [*self._reader.problems, *(self._library.problems if self._flow_files else ())]

    @property
    def notes(self) -> list[Problem]:
        """What was changed or left unused on loading, and is no mistake."""
        return self._reader.notes

    @property
    def flows(self) -> dict[str, Flow]:
        """The saved flows that can run."""
        return self._library.flows if self._flow_files else {}

    def flow(self, name_or_path: str | Path) -> FlowBundle:
        """A saved flow, or any flow file, read afresh with all that it calls."""
        from podium.workspace.flows import FlowLibrary

        return FlowLibrary(self.root, Reader(self.root).walk(self.root / ".podium/flows")).bundle(
            name_or_path
        )

    @cached_property
    def _library(self) -> "FlowLibrary":
        from podium.workspace.flows import FlowLibrary

        return FlowLibrary(self.root, self._flow_files)

    def _load_instructions(self) -> Instructions:
        codex = self.process_env.get("CODEX_HOME") or (self._home and self._home / ".codex")
        own = [Path(codex, "AGENTS.md")] if codex else []
        own += [self.claude_folder / name for name in ("CLAUDE.md", "rules")] if self.claude_folder else []
        listed = (file.table.get("claudeMdExcludes") for file in self.claude_settings)
        excluded = tuple(str(glob) for globs in listed if isinstance(globs, list) for glob in globs)
        bounds = Bounds(self._home, hidden=(self.paths.data, self.paths.config), excluded=excluded)
        return Instructions(self._reader, [*own, self.paths.config / "AGENTS.md"], bounds, self.settings)

    def _protect(self, files: list[Path]) -> tuple[Path, ...]:
        named = [self.root / name for name in _PROTECTED]
        folders = [
            self.root / top / name
            for top in (".podium", ".claude")
            for name in ("agents", "skills", "commands")
        ]
        # Configuration that is a link could otherwise be rewritten through its target.
        linked = [*named, *folders, self.root / ".podium/flows", self.root / ".podium/mcp.json"]
        others = [*linked, *self._reader.links, *files, self.paths.config, self.paths.data]
        real = dict.fromkeys(Path(os.path.realpath(path)) for path in others)
        real |= dict.fromkeys(files)
        inside = [path for path in real if path.is_relative_to(self.root) and path != self.root]
        # Plugins may lie outside the workspace, in a folder that was added to it.
        inside += [Path(os.path.realpath(plugin.root)) for plugin in self.plugins]
        return (*named, *(path for path in inside if not any(map(path.is_relative_to, named))))


def _shown(grant: str) -> str:
    return visible(environment.hide_credentials(grant)).replace("\n", "\\n")


def _dotenv_claims(dotenv: Mapping[str, str]) -> list[tuple[str, Any]]:
    return [
        (
            f"set {name}={'***' if environment.key_like(name) else value} from .env",
            environment.without_keys(environment.with_references([name], dotenv)),
        )
        for name, value in dotenv.items()
        if value and environment.needs_trust(name, value)
    ]


def _without_redirects(dotenv: Mapping[str, str], env: Mapping[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in dotenv.items() if not environment.needs_trust(name, value)}
    return environment.expand(kept, env) | dict(env)


def _named_variables(settings: Settings) -> set[str]:
    names = [options.api_key_env for options in settings.model_options.values()]
    names += [
        name for remote in settings.remote_agents.values() for name in (remote.token_env, remote.api_key_env)
    ]
    return {"PODIUM_DATABASE_URL", *filter(None, [*names, settings.database.url_env])}


def _remotes(settings: Settings) -> dict[str, RemoteSpec]:
    return {
        name: RemoteSpec(
            name=name,
            urls=tuple(dict.fromkeys(filter(None, (remote.url, *remote.urls)))),
            token_env=remote.token_env,
            api_key_env=remote.api_key_env,
            capabilities=remote.capabilities,
            draining=remote.draining,
            push_url=remote.push_url,
        )
        for name, remote in settings.remote_agents.items()
    }

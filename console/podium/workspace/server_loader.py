"""Gathers the MCP servers of a workspace, of its user and of plugins, and says which of them are offered."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from podium.storage.paths import Paths
from podium.workspace import codex_config, environment, mcp_config
from podium.workspace.file_reader import Reader
from podium.workspace.mcp_config import Declared, Resolved
from podium.workspace.plugins.manifest import Plugin
from podium.workspace.plugins.servers import plugin_servers
from podium.workspace.problems import Unreadable
from podium.workspace.specs import ServerSpec
from podium.workspace.trust import Claims

_Servers = list[tuple[Declared, Resolved]]


class ServerLoader:
    """Reads the workspace's servers at once. The others depend on its trust, and are added afterwards."""

    def __init__(
        self,
        reader: Reader,
        home: Path | None,
        env: Mapping[str, str],
        dotenv: Mapping[str, str],
        full_env: Mapping[str, str],
    ) -> None:
        self._reader, self._home, self._process_env, self._dotenv = reader, home, env, dotenv
        self._full_env = full_env
        self._own_env = env
        self._local = self._read((reader.root / name for name in mcp_config.WORKSPACE_FILES), self._full_env)
        self._own: _Servers = []
        self._guests: _Servers = []
        self._granted: _Servers = []

    @property
    def claims(self) -> list[tuple[str, Any]]:
        """What the workspace's own servers need trust for."""
        return [self._claim(*each) for each in _last_of_each_name(self._local)]

    def add_own(self, paths: Paths, clients: Iterable[str], env: Mapping[str, str]) -> None:
        """Read the user's servers. They start in every workspace, so a .env may give them only keys."""
        keys = {name: value for name, value in env.items() if environment.key_like(name)}
        self._own_env = keys | dict(self._process_env)
        for client in clients:
            path = mcp_config.client_file(client, self._home or Path.home(), self._process_env)
            if not self._reader.exists(path):
                self._reader.report(path, f"There is no such file. Remove '{client}' from [mcp] import.")
            self._own += self._read([path], self._own_env, other_settings=True)
        self._own += self._read([paths.config / "mcp.json"], self._own_env)

    def add_guests(self, plugins: Sequence[Plugin], claims: Claims) -> None:
        """Read the servers of plugins and of the workspace's Codex settings. Each is trusted by itself."""
        codex = self._reader.root / codex_config.WORKSPACE_FILE
        own = codex.parent == codex_config.codex_folder(self._home, self._process_env)
        self._guests = self._read([] if own else [codex], self._full_env)
        self._granted = [each for each in self._guests if claims.granted(*self._claim(*each))]
        taken = {server.name for server, _ in self._own + self._local + self._guests}
        for plugin, server, name in plugin_servers(self._reader, plugins, taken):
            self._guests += (resolved := self._resolve([replace(server, name=name)], self._own_env))
            if resolved and plugin.granted(claims, mcp_config.describe(server), server.entry):
                self._granted += resolved

    def offered(self, trusted: bool) -> dict[str, ServerSpec]:
        found = _last_of_each_name(self._own + self._granted + (self._local if trusted else []))
        for server, resolved in found:
            if resolved.spec.disabled and not mcp_config.switched_off(server.entry):
                message = f"The server '{resolved.spec.name}' is off. {resolved.spec.disabled}"
                self._reader.report(server.path, message, server.line)
        return {server.name: resolved.spec for server, resolved in found}

    @property
    def credentials(self) -> set[str]:
        """Those of every server, offered or not."""
        found = self._own + self._guests + self._local
        return {secret for _, resolved in found for secret in mcp_config.credentials(resolved.spec)}

    @property
    def env_files(self) -> list[Path]:
        return [resolved.env_file for _, resolved in self._guests + self._local if resolved.env_file]

    def _claim(self, server: Declared, resolved: Resolved) -> tuple[str, Any]:
        drawn = environment.with_references(resolved.variables, self._dotenv) | dict(resolved.from_file)
        settings = {name: value for name, value in environment.without_keys(drawn).items() if value}
        return mcp_config.describe(server), [server.entry, dict(server.inputs), settings]

    def _read(self, files: Iterable[Path], env: Mapping[str, str], other_settings: bool = False) -> _Servers:
        listed = (mcp_config.declared_in(self._reader, path, other_settings=other_settings) for path in files)
        return self._resolve((server for servers in listed for server in servers), env)

    def _resolve(self, servers: Iterable[Declared], env: Mapping[str, str]) -> _Servers:
        found = []
        for server in servers:
            try:
                found.append((server, mcp_config.resolve(self._reader, server, env, self._home)))
            except Unreadable as error:
                self._reader.report(server.path, f"Skipped the server '{server.name}'. {error}", server.line)
        return found


def _last_of_each_name(found: _Servers) -> _Servers:
    return list({server.name: (server, resolved) for server, resolved in found}.values())

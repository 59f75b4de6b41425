"""Edits configuration files. Reload the workspace after each edit."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from podium.core import rules
from podium.core.errors import UsageError
from podium.core.steps import Flow
from podium.core.text import suggest
from podium.storage.atomic_write import locked, write_text
from podium.workspace import frontmatter, mcp_config, settings_loader
from podium.workspace.file_reader import Reader, normalise, read_text
from podium.workspace.problems import Unreadable
from podium.workspace.skills import parse_skill
from podium.workspace.specs import BUNDLED
from podium.workspace.tool_aliases import BUNDLED_TOOLS
from podium.workspace.trust import trust, update_decisions
from podium.workspace.workspace import Workspace
from podium.workspace.yaml_json import KeyPath, parse_json


def save_rule(workspace: Workspace, rule: str | rules.Rule) -> None:
    """Always allows `rule` in this workspace. It is the user's own decision, so it needs no trust."""
    try:
        text = str(rules.parse(str(rule)))
    except ValueError as error:
        raise UsageError(str(error)) from error
    update_decisions(workspace.paths, lambda old: replace(old, allow=(*old.allow, text)))


def save_model(
    workspace: Workspace,
    model: str,
    base_url: str | None = None,
    api_key_env: str | None = None,
    *,
    window: int | None = None,
    default: bool = True,
) -> Path:
    """Saves a model's address and window in the user's podium.toml. An empty `base_url` removes one."""
    if not (model := model.strip()):
        raise UsageError("The model's name is empty. Give a litellm name, such as openai/gpt-4.1, or local.")

    def change(document: Any) -> None:
        if default:
            document["model"] = model
        if base_url is None and not window:
            return
        options = _table(document, "model_options", model)
        if base_url is not None:
            # What was set for one address does not hold for another.
            if options.get("base_url", base_url.strip()) != base_url.strip():
                options.pop("window", None)
            for key, value in (("base_url", base_url.strip()), ("api_key_env", base_url and api_key_env)):
                options.pop(key, None)
                options.update({key: value} if value else {})
        if window:
            options.setdefault("window", window)

    return _edit_toml(workspace, workspace.paths.config / "podium.toml", change)


def save_console_mode(workspace: Workspace, mode: str) -> Path:
    """Makes `mode` the one that the user's consoles start in."""

    def change(document: Any) -> None:
        document.setdefault("console", {})["mode"] = mode

    return _edit_toml(workspace, workspace.paths.config / "podium.toml", change)


def add_remote(
    workspace: Workspace,
    name: str,
    url: str,
    *,
    token_env: str | None = None,
    api_key_env: str | None = None,
    capabilities: Sequence[str] = (),
    push_url: str | None = None,
    user: bool = False,
    alone: bool = False,
) -> Path:
    """Adds a remote agent, or a replica of one, to the workspace's podium.toml or the user's.

    With `alone`, the address replaces those that the agent had.
    """
    _check_name(name, "an agent")
    if name in workspace.agents:
        raise UsageError(f"'{name}' is a local agent ({workspace.agents[name].source}). Choose another name.")
    path = (workspace.paths.config if user else workspace.root) / "podium.toml"
    # The files are not merged, so an entry in one hides the other's addresses and credentials.
    if name in workspace.remotes and not alone and (known := _remote_file(workspace, name)) != path:
        raise UsageError(
            f"'{name}' is set in {known}. To add a replica there, {'drop' if user else 'pass'} --user. "
            "For another agent, choose another --name."
        )
    options = {"token_env": token_env, "api_key_env": api_key_env, "push_url": push_url}

    def change(document: Any) -> None:
        table = _table(document, "remote_agents", name)
        for key in ("url", "urls") if alone else ():
            table.pop(key, None)
        replicas = table.get("urls", [])
        replicas = [replicas] if isinstance(replicas, str) else list(replicas)
        if "url" not in table and not replicas:
            table["url"] = url
        elif url not in (table.get("url"), *replicas):
            table["urls"] = [*replicas, url]
        table.update({key: value for key, value in options.items() if value})
        if capabilities:
            table["capabilities"] = list(capabilities)

    with _keeping_trust(workspace):
        return _edit_toml(workspace, path, change)


def add_outside(
    workspace: Workspace, name: str, description: str, command: Sequence[str], *, user: bool
) -> Path:
    """Writes the file of an agent that is another program."""
    _check_name(name, "an agent")
    path = (workspace.paths.config if user else workspace.root / ".podium") / "agents" / f"{name}.md"
    if name in workspace.agents or name in workspace.remotes or os.path.lexists(path):
        source = workspace.agents[name].source if name in workspace.agents else "remote"
        where = path if os.path.lexists(path) else source
        raise UsageError(f"There is an agent '{name}' already ({where}). Choose another --name.")
    with _keeping_trust(workspace):
        _write(
            workspace,
            path,
            f"---\ndescription: {_yaml_value(description)}\nacp: [{', '.join(command)}]\n---\n",
        )
    return path


def set_draining(workspace: Workspace, name: str, draining: bool) -> Path:
    """A draining agent finishes its tasks and gets no new ones."""
    path = _remote_file(workspace, name)
    return _edit_toml(
        workspace, path, lambda document: document["remote_agents"][name].update(draining=draining)
    )


def remove_remote(workspace: Workspace, name: str) -> Path:
    path = _remote_file(workspace, name)
    with _keeping_trust(workspace):
        return _edit_toml(workspace, path, lambda document: document["remote_agents"].pop(name, None))


def _remote_file(workspace: Workspace, name: str) -> Path:
    known: list[str] = []
    for path in (workspace.root / "podium.toml", workspace.paths.config / "podium.toml"):
        known += settings_loader.check_config(_existing(path), str(path)).get("remote_agents", {})
        if name in known:
            return path
    if name in workspace.agents and (source := workspace.agents[name].source) != BUNDLED:
        raise UsageError(f"'{name}' is not a remote agent. To take it off the team, delete {source}.")
    raise UsageError(f"There is no remote agent '{name}'.{suggest(name, known) or ' See `podium agents`.'}")


def add_server(
    workspace: Workspace, name: str, entry: dict[str, Any], *, user: bool = False, overwrite: bool = False
) -> Path:
    """Adds a server to Podium's own file."""
    _check_name(name, "a server")
    path = _server_file(workspace, user)
    try:
        mcp_config.resolve(
            Reader(workspace.root), mcp_config.Declared(name, entry, path, None, {}), workspace.env, None
        )
    except Unreadable as error:
        raise UsageError(f"Cannot add the server '{name}'. {error}") from error

    def change(tables: list[dict[str, Any]]) -> None:
        table = next((table for table in reversed(tables) if name in table), tables[-1])
        if not overwrite and table.get(name, entry) != entry:
            raise UsageError(f"{path} has a server '{name}' already. Choose another name, or pass --replace.")
        table[name] = entry

    with _keeping_trust(workspace):
        return _edit_servers(workspace, path, change)


def remove_server(workspace: Workspace, name: str, *, user: bool | None = None) -> Path:
    """Remove a server from the workspace's file, or else the user's. `user` picks one of them."""
    reader = Reader(workspace.root)

    def change(tables: list[dict[str, Any]]) -> None:
        for table in tables:
            table.pop(name, None)

    def declares(path: Path) -> bool:
        return any(server.name == name for server in mcp_config.declared_in(reader, path))

    for path in [_server_file(workspace, each) for each in (False, True) if user in (None, each)]:
        if declares(path):
            # A namesake in another of the workspace's files takes its place, and nobody has trusted that one.
            others = {workspace.root / file for file in mcp_config.WORKSPACE_FILES} - {path}
            with nullcontext() if any(map(declares, others)) else _keeping_trust(workspace):
                return _edit_servers(workspace, path, change)
    if reader.problems:
        raise UsageError(str(reader.problems[0]))
    sources = {spec.name: spec.source for spec in workspace.servers.values()}
    for file in mcp_config.WORKSPACE_FILES:
        sources |= {server.name: file for server in mcp_config.declared_in(reader, workspace.root / file)}
    if name in sources:
        raise UsageError(
            f"'{name}' is set in {sources[name]}, which this command does not change. Remove it there."
        )
    if any(tool.startswith(f"{name}__") for tool in BUNDLED_TOOLS):
        raise UsageError(
            f"'{name}' is bundled. To forbid it, add \"{name}__*\" to permissions.deny in podium.toml."
        )
    raise UsageError(f"There is no server '{name}'.{suggest(name, sources) or ' See `podium mcp list`.'}")


def _server_file(workspace: Workspace, user: bool) -> Path:
    return workspace.paths.config / "mcp.json" if user else workspace.root / ".podium/mcp.json"


def _edit_servers(workspace: Workspace, path: Path, change: Callable[[list[dict[str, Any]]], None]) -> Path:
    if os.path.islink(path):
        raise UsageError(f"{path} is a link, perhaps to another tool's file. Edit that file yourself.")
    with locked(workspace.paths, path):
        text = _existing(path)
        try:
            document = parse_json(text)
            top = document.value = document.value or {}
            places: list[KeyPath] = mcp_config.server_tables(document, workspace.root)
        except Unreadable as error:
            raise error.fatal(str(path)) from error
        if document.has_comments:
            raise UsageError(
                f"{path} has comments, which rewriting would lose. Make this change in an editor."
            )
        change([mcp_config.dig(top, place) for place in places] or [top.setdefault("mcpServers", {})])
        _write(workspace, path, json.dumps(top, indent=2, ensure_ascii=False) + "\n", private=True)
    return path


def init(workspace: Workspace) -> Path:
    """Writes a starter podium.toml, in which every setting is a comment."""
    path = workspace.root / "podium.toml"
    if os.path.lexists(path):
        raise UsageError(f"{path} already exists. Edit it, or move it away and run `podium init` again.")
    _write(workspace, path, Path(__file__).with_name("starter.toml").read_text(encoding="utf-8"))
    return path


def save_flow(workspace: Workspace, flow: Flow, *, overwrite: bool = False) -> Path:
    """Saves a plan's steps under .podium/flows. Their text is taken literally, never as templates."""
    from podium.core import graph
    from podium.core.limits import MAX_FLOW_STEPS
    from podium.workspace.flowfile import to_yaml
    from podium.workspace.flows import FlowLibrary

    _check_name(flow.flow, "a flow")
    if flaws := graph.flaws(flow.steps, limit=MAX_FLOW_STEPS):
        raise UsageError(f"Cannot save the flow '{flow.flow}'. {flaws[0].message}")
    folder = workspace.root / ".podium/flows"
    path = folder / f"{flow.flow}.yaml"
    for taken in [
        *FlowLibrary(workspace.root, Reader(workspace.root).walk(folder)).saved_as(flow.flow),
        path,
    ]:
        if os.path.lexists(taken) and not (overwrite and taken == path):
            raise UsageError(f"The flow '{flow.flow}' already exists in {taken}. Choose another name.")
    _write(workspace, path, to_yaml(flow))
    return path


def save_skill(workspace: Workspace, name: str, text: str, *, overwrite: bool = False) -> Path:
    """Saves a SKILL.md under .podium/skills. Its front matter is given `name`, whatever the draft said."""
    _check_name(name, "a skill")
    path = workspace.root / ".podium/skills" / name / "SKILL.md"
    if not overwrite and (os.path.lexists(path) or name in workspace.skills):
        raise UsageError(f"The skill '{name}' already exists. Choose another name.")
    text = normalise(text).strip()
    if text.startswith("```") and text.endswith("```"):
        text = text.partition("\n")[2].removesuffix("```")
    try:
        header, body = frontmatter.split(text)
        parse_skill(text, path, str(path))
        entries = frontmatter.parse(header or "", ())
    except Unreadable as error:
        raise UsageError(f"Cannot save the skill '{name}'. {error}") from error
    if not body or "description" not in entries or not entries["description"].text():
        raise UsageError(
            f"Cannot save the skill '{name}'. It needs a description in front matter, and a body."
        )
    # Strict YAML, so that other clients can read it too.
    values: dict[str, Any] = {"name": name}
    values |= {entry.key: entry.value for key, entry in entries.items() if key != "name"}
    lines = "".join(f"{key}: {_yaml_value(value)}\n" for key, value in values.items())
    _write(workspace, path, f"---\n{lines}---\n{body}\n")
    return path


def _yaml_value(value: Any) -> str:
    plain = isinstance(value, str) and value[:1].isalpha() and all(c.isalnum() or c in " ,.-_" for c in value)
    return value if plain else json.dumps(value, ensure_ascii=False)


def _check_name(name: str, kind: str) -> None:
    if not name or (usable := frontmatter.slug(name)) != name:
        example = f", such as '{usable}'" if name and usable else ""
        raise UsageError(f"'{name}' cannot name {kind}. Use up to 64 letters, digits, - and _{example}.")


@contextmanager
def _keeping_trust(workspace: Workspace) -> Iterator[None]:
    """Keep a trusted workspace trusted across the user's own edit. An untrusted one stays so."""
    before = workspace.reload().claims
    yield
    if not (after := workspace.reload()).trusted:
        trust(after.paths, before.carried_to(after.claims))


def _existing(path: Path) -> str:
    try:
        return read_text(path) if os.path.lexists(path) else ""
    except Unreadable as error:
        raise error.fatal(str(path)) from error


def _edit_toml(workspace: Workspace, path: Path, change: Callable[[Any], object]) -> Path:
    import tomlkit

    with locked(workspace.paths, path):
        text = _existing(path)
        settings_loader.check_config(text, str(path))
        document = tomlkit.parse(settings_loader.plain_spaces(text))
        change(document)
        text = tomlkit.dumps(document)
        settings_loader.check_config(text, f"Cannot save this change to {path}")
        _write(workspace, path, text)
    return path


def _table(document: Any, section: str, name: str) -> Any:
    import tomlkit
    from tomlkit.items import InlineTable

    if section not in document:
        document[section] = tomlkit.table(is_super_table=True)
    if name not in document[section]:
        inline = isinstance(document[section], InlineTable)
        document[section][name] = tomlkit.inline_table() if inline else tomlkit.table()
    return document[section][name]


def _write(workspace: Workspace, path: Path, text: str, *, private: bool = False) -> None:
    own = path.is_relative_to(workspace.paths.config)
    # A cloned repository could link its podium.toml or .podium to a file of the user's.
    if not own and not Path(os.path.realpath(path)).is_relative_to(workspace.root):
        raise UsageError(
            f"{path} links to a place outside the workspace. Remove the link, or edit it yourself."
        )
    write_text(path, text, private=private or own)

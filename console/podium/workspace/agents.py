"""Agent files, in Podium's format, Claude Code's or Copilot's."""

import difflib
import os
import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from podium.core.names import full_name, qualified
from podium.core.reasoning import reasoning_level
from podium.core.steps import ORCHESTRATOR
from podium.core.text import inert, one_line, suggest
from podium.storage.paths import Paths
from podium.workspace import agent_tools, frontmatter
from podium.workspace.discovery import Collector, Source, bundled_folder
from podium.workspace.environment import loads_weights
from podium.workspace.file_reader import Reader
from podium.workspace.frontmatter import Entry
from podium.workspace.model_labels import ModelLabels
from podium.workspace.plugins.manifest import Plugin
from podium.workspace.problems import Unreadable
from podium.workspace.settings import check_body, check_headers
from podium.workspace.settings_loader import Table, request_claims
from podium.workspace.specs import BUNDLED, AcpSpec, AgentSpec
from podium.workspace.trust import Claims

COPILOT_FOLDER = ".github/agents"
_SETTINGS = (
    "name", "description", "model", "tools", "disallowed_tools", "skills",
    "capabilities", "temperature", "max_turns", "max_tokens", "max_cost",
    "fallback", "permissionMode",
    "reasoning", "headers", "extra_body",
    "acp", "acp_env", "acp_folders",
)  # fmt: skip
_KEYS = {frontmatter.fold(name): name for name in _SETTINGS} | {
    "allowedtools": "tools",
    "deniedtools": "disallowed_tools",
    "effort": "reasoning",
    "reasoningeffort": "reasoning",
}
_UNSUPPORTED = {
    "hooks": "Hooks are not read from agent files. Put them in .claude/settings.json.",
    "mcpservers": "Servers are not read from agent files. Put them in .mcp.json.",
    "permission": "This table is not applied. Use tools and disallowed_tools.",
}
_COPILOT_KEYS = ("mode", "agents")
"""Keys that would pass for a slip in one of Podium's."""
_LIMITS = ("tools", "disallowed_tools")

Report = Callable[[str, int], None]


def load_agents(
    reader: Reader,
    paths: Paths,
    home: Path | None,
    models: ModelLabels,
    skills: Collection[str],
    plugins: Sequence[Plugin],
    claims: Claims,
) -> dict[str, AgentSpec]:
    agents = Collector(
        reader,
        lambda path: _is_agent_file(reader, path),
        lambda source: _agent(reader, source, models, skills),
    )
    agents.add_tiers(
        [
            [bundled_folder() / "agents"],
            [home / ".claude/agents"] if home and home != paths.root else [],
            [paths.config / "agents"],
            [paths.root / ".podium/agents", paths.root / ".claude/agents"],
        ]
    )
    agents.add_maker("copilot", [paths.root / COPILOT_FOLDER, *([home / ".copilot/agents"] if home else [])])
    for plugin in plugins:
        agents.add_plugin(plugin, plugin.files(reader, plugin.agents))
    by_name = {plugin.name: plugin for plugin in plugins}
    for name, agent in agents.found.items():
        granted = (
            [by_name[agent.plugin].granted(claims, *each) for each in _claims(agent)] if agent.plugin else []
        )
        if not all(granted):
            agents.found[name] = _untrusted(agent)
    return agents.found


def split_agents(agents: dict[str, AgentSpec]) -> tuple[dict[str, AgentSpec], list[tuple[str, str]]]:
    """Return the agents as used without the workspace's trust, and the settings that need it."""
    safe, claims = dict(agents), []
    for name, agent in agents.items():
        local = agent.source != BUNDLED and not agent.plugin and not os.path.isabs(agent.source)
        if local and (needed := _claims(agent)):
            safe[name] = _untrusted(agent)
            claims += needed
    return safe, claims


def _weights(agent: AgentSpec) -> list[str]:
    return [model for model in (agent.model, *agent.fallback) if model and loads_weights(model)]


def _claims(agent: AgentSpec) -> list[tuple[str, str]]:
    return [
        *((f"load the model {model}", model) for model in _weights(agent)),
        *request_claims(f"the agent {agent.name}", agent.headers, agent.extra_body),
        *(_program_claims(agent.name, agent.acp) if agent.acp else ()),
    ]


def _untrusted(agent: AgentSpec) -> AgentSpec:
    loaded = _weights(agent)
    return replace(
        agent,
        acp=agent.acp and replace(agent.acp, trusted=False),
        headers={},
        extra_body={},
        model=None if agent.model in loaded else agent.model,
        fallback=tuple(model for model in agent.fallback if model not in loaded),
    )


def _program_claims(name: str, acp: AcpSpec) -> list[tuple[str, str]]:
    labels = [f"run `{shlex.join(acp.command)}` as the agent {name}"]
    labels += [f"give the agent {name} the variable {variable}" for variable in acp.variables]
    labels += [f"let the agent {name} read and write {folder}" for folder in acp.folders]
    return [(label, label) for label in labels]


def _is_agent_file(reader: Reader, path: Path) -> bool:
    if path.name.lower().endswith((".md.txt", ".yaml", ".yml")):
        reader.report(path, "Skipped. An agent is a Markdown file. End its name with .md.")
    return path.suffix.lower() in (".md", ".markdown") and path.stem.lower() != "readme"


def _agent(reader: Reader, source: Source, models: ModelLabels, skills: Collection[str]) -> AgentSpec:
    path, plugin = source.path, source.plugin
    report, note = partial(reader.report, path), partial(reader.note, path)
    stem = re.sub(r"(?i)\.agent$", "", path.stem)
    copilot = bool(source.maker) or stem != path.stem
    header, body = frontmatter.split(reader.markdown(path))
    if header is None and body and (stem != path.stem or plugin):
        # Their own programs take such a file as a prompt alone.
        header = ""
    if header is None:
        raise Unreadable("There is no front matter. Start with ---, a name and a description, then ---.", 1)
    entries = _recognise(frontmatter.parse(header, _KEYS), report, note)

    def get(key: str) -> Entry:
        return entries.get(key) or Entry(key, "", 1)

    title = get("name").text() if frontmatter.slug(get("name").text()) else stem
    if not (name := frontmatter.slug(title)):
        raise Unreadable("The agent has no usable name. Add `name:` with letters or digits.", 1)
    if plugin and plugin.root / "agents" in path.parents:
        name = ":".join([*map(frontmatter.slug, path.relative_to(plugin.root).parts[1:-1]), name])
    tools, denied = agent_tools.tools(entries.get("tools"), report, note, copilot=copilot)
    denied += agent_tools.denied(get("disallowed_tools"))
    if get("permissionMode").text() == "plan":
        denied += ("files__write", "files__edit", "shell__run", "database__execute")
    known = []
    for skill in get("skills").items():
        own = qualified(plugin.name, skill) if plugin else skill
        if (meant := own if own in skills else full_name(skill, skills)) in skills:
            known.append(meant)
        else:
            hint = suggest(skill, skills) or " Add it, or remove it from the list."
            report(f"There is no skill '{skill}'.{hint}", get("skills").line)
    usable = _models(get("model"), models, note, copilot=copilot)
    turns = _number(get("max_turns"), 1, 100_000, report)
    return AgentSpec(
        name=name,
        description=inert(get("description").text()) or one_line(body.lstrip("# "), 160),
        prompt=plugin.expand(body) if plugin else body,
        source=source.label,
        model=usable[0] if usable else None,
        tools=tools,
        denied_tools=tuple(dict.fromkeys(denied)),
        skills=tuple(known),
        capabilities=_phrases(get("capabilities")),
        temperature=_number(get("temperature"), 0, 2, report),
        max_turns=None if turns is None else int(turns),
        max_tokens=_number(get("max_tokens"), 1, 10**12, report),
        max_cost=_number(get("max_cost"), 0, 10**9, report),
        fallback=tuple(filter(None, [*usable[1:], *map(models.model, _phrases(get("fallback")))])),
        reasoning=_reasoning(get("reasoning"), report),
        headers=_table(get("headers"), get("headers").value, check_headers, report),
        extra_body=_table(get("extra_body"), get("extra_body").typed(), check_body, report),
        acp=_program(name, entries),
        title=title,
    )


def _models(entry: Entry, models: ModelLabels, note: Report, *, copilot: bool) -> list[str]:
    """The models that can be used, best first. Copilot takes a list of them."""
    listed = entry.value if isinstance(entry.value, list) else entry.text().split(" | ")
    names = [str(each).strip(" '\"") for each in listed]
    found = list(dict.fromkeys(filter(None, (models.model(name, label=copilot) for name in names))))
    if not found and entry.text().lower() not in ("", "inherit", "default"):
        note(f"The model '{entry.text()}' is not set up here, so the run's model is used.", entry.line)
    return found


def _program(name: str, entries: Mapping[str, Entry]) -> AcpSpec | None:
    """A mistake is fatal, as the agent would otherwise run on Podium's own model."""
    if (entry := entries.get("acp")) is None:
        if stray := entries.get("acp_env") or entries.get("acp_folders"):
            raise Unreadable(f"{stray.key} needs `acp: [program, arguments…]` beside it.", stray.line)
        return None
    if name == ORCHESTRATOR:
        raise Unreadable("The orchestrator cannot be an outside agent. Use another name.", entry.line)
    command = _words(entry, "[qwen, --acp]")
    if not command:
        raise Unreadable(f"{entry.key} names no program. Write it as [qwen, --acp].", entry.line)
    variables = entries["acp_env"].items() if "acp_env" in entries else []
    if wrong := [each for each in variables if not re.fullmatch(r"\$?[A-Za-z_]\w*", each)]:
        shown = re.split("[=:]", wrong[0])[0]
        raise Unreadable(
            f"acp_env takes only names, as in [{shown}]. Set the values in your shell or .env.",
            entries["acp_env"].line,
        )
    folders = _words(entries["acp_folders"], "[~/.my-agent]") if "acp_folders" in entries else ()
    return AcpSpec(command, tuple(each.lstrip("$") for each in variables), folders)


def _words(entry: Entry, example: str) -> tuple[str, ...]:
    """A list of text, or one line that is split as a shell would."""
    value = entry.value
    # YAML refuses an unquoted word that starts with @, as an npm package does.
    if isinstance(value, str) and (listed := re.fullmatch(r"""\[([^"'\[\]]*)\]\s*(#.*)?""", value)):
        value = [word.strip() for word in listed[1].split(",") if word.strip()]
    with suppress(ValueError):
        if isinstance(value, str) and not value.lstrip().startswith(("[", "{")):
            return tuple(shlex.split(value, comments=True))
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            return tuple(value)
    raise Unreadable(
        f"{entry.key} cannot be read. Write a list such as {example}, and close each quote.", entry.line
    )


def _reasoning(entry: Entry, report: Report) -> str | None:
    try:
        return reasoning_level(entry.text()) if entry.text() else None
    except ValueError as error:
        report(f"{entry.key} is ignored. {error}", entry.line)
        return None


def _table(entry: Entry, value: Any, check: Callable[[Table], Table], report: Report) -> Table:
    try:
        if entry.text() and not isinstance(value, dict):
            raise ValueError("Write each `name: value` on an indented line below it.")
        return check(value) if value else {}
    except ValueError as error:
        report(f"{entry.key} is ignored. {error}", entry.line)
        return {}


def _recognise(entries: dict[str, Entry], report: Report, note: Report) -> dict[str, Entry]:
    """Entries by setting. A mistyped limit still counts: ignoring it would grant every tool."""
    found: dict[str, Entry] = {}
    unused: list[Entry] = []
    for key, entry in entries.items():
        setting = _KEYS.get(key)
        if key in _UNSUPPORTED:
            report(f"'{entry.key}' is ignored. {_UNSUPPORTED[key]}", entry.line)
        elif not setting and (near := _near(key)):
            meant = _KEYS[near[0]]
            setting = meant if meant in _LIMITS and near[0] not in entries else None
            outcome = f"was read as '{meant}'. Fix it." if setting else f"is ignored. Did you mean '{meant}'?"
            report(f"'{entry.key}' is not a setting and {outcome}", entry.line)
        elif not setting:
            unused.append(entry)
        if setting and (first := found.setdefault(setting, entry)).value != entry.value:
            raise Unreadable(
                f"'{entry.key}' repeats '{first.key}' on line {first.line}. Keep one.", entry.line
            )
    if unused:
        note(f"Podium does not use these keys: {', '.join(each.key for each in unused)}.", unused[0].line)
    return found


@lru_cache(maxsize=256)
def _near(key: str) -> list[str]:
    return [] if key in _COPILOT_KEYS else difflib.get_close_matches(key, _KEYS, n=1, cutoff=0.75)


def _phrases(entry: Entry) -> tuple[str, ...]:
    parts = (part.strip(" \"'[]") for part in re.split("[,;，、]", entry.text()))
    return tuple(dict.fromkeys(filter(None, parts)))


def _number(entry: Entry, low: float, high: float, report: Report) -> float | None:
    if not entry.text():
        return None
    try:
        if low <= (value := float(re.sub(r"^([01]),(\d\d?)$", r"\1.\2", entry.text()))) <= high:
            return value
    except ValueError:
        pass
    report(f"{entry.key} '{entry.text()}' is ignored. Give a number from {low} to {high}.", entry.line)
    return None

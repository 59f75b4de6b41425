"""Agent files, in Podium's format or Claude Code's."""

import difflib
import re
import shlex
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from podium.core.reasoning import reasoning_level
from podium.core.steps import ORCHESTRATOR
from podium.core.text import inert, one_line, suggest
from podium.storage.paths import Paths
from podium.workspace import frontmatter, tool_aliases
from podium.workspace.discovery import bundled_folder, collect
from podium.workspace.environment import loads_weights
from podium.workspace.file_reader import Reader
from podium.workspace.frontmatter import Entry
from podium.workspace.problems import Unreadable
from podium.workspace.settings import check_body, check_headers
from podium.workspace.settings_loader import Table, request_claims
from podium.workspace.specs import BUNDLED, AcpSpec, AgentSpec

ANTHROPIC_MODELS = {
    "sonnet": "anthropic/claude-sonnet-5-5",
    "opus": "anthropic/claude-opus-5-5",
    "haiku": "anthropic/claude-haiku-5-5",
}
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
_LIMITS = ("tools", "disallowed_tools")

Report = Callable[[str, int], None]


def load_agents(
    reader: Reader,
    paths: Paths,
    home: Path | None,
    aliases: Collection[str],
    env: Mapping[str, str],
    skills: Collection[str],
) -> dict[str, AgentSpec]:
    def model(name: str) -> str | None:
        family = name.lower().removesuffix("[1m]").removesuffix("plan")
        if name in aliases:
            return name
        if family in ("", "inherit", "default", "null", "~"):
            return None
        if family not in ANTHROPIC_MODELS:
            return name
        if family in aliases:
            return family
        return ANTHROPIC_MODELS[family] if env.get("ANTHROPIC_API_KEY") else None

    def load(path: Path, source: str) -> AgentSpec:
        def report(message: str, line: int) -> None:
            reader.report(path, message, line)

        stem = re.sub(r"(?i)\.agent$", "", path.stem)
        return _agent(reader.markdown(path), stem, source, model, skills, report)

    tiers = [
        [bundled_folder() / "agents"],
        [home / ".claude/agents"] if home and home != paths.root else [],
        [paths.config / "agents"],
        [paths.root / ".podium/agents", paths.root / ".claude/agents"],
    ]
    return collect(reader, tiers, lambda path: _is_agent_file(reader, path), load)


def split_agents(agents: dict[str, AgentSpec]) -> tuple[dict[str, AgentSpec], list[tuple[str, str]]]:
    """Return the agents as used without trust, and the settings that need trust."""
    safe, claims = dict(agents), []
    for name, agent in agents.items():
        if agent.source != BUNDLED and not Path(agent.source).is_absolute():
            loaded = [model for model in (agent.model, *agent.fallback) if model and loads_weights(model)]
            claims += [(f"load the model {model}", model) for model in loaded]
            claims += request_claims(f"the agent {name}", agent.headers, agent.extra_body)
            claims += _program_claims(name, agent.acp) if agent.acp else []
            safe[name] = replace(
                agent,
                acp=agent.acp and replace(agent.acp, trusted=False),
                headers={},
                extra_body={},
                model=None if agent.model in loaded else agent.model,
                fallback=tuple(model for model in agent.fallback if model not in loaded),
            )
    return safe, claims


def _program_claims(name: str, acp: AcpSpec) -> list[tuple[str, str]]:
    labels = [f"run `{shlex.join(acp.command)}` as the agent {name}"]
    labels += [f"give the agent {name} the variable {variable}" for variable in acp.variables]
    labels += [f"let the agent {name} read and write {folder}" for folder in acp.folders]
    return [(label, label) for label in labels]


def _is_agent_file(reader: Reader, path: Path) -> bool:
    if path.name.lower().endswith((".md.txt", ".yaml", ".yml")):
        reader.report(path, "Skipped. An agent is a Markdown file. End its name with .md.")
    return path.suffix.lower() in (".md", ".markdown") and path.stem.lower() != "readme"


def _agent(
    text: str,
    stem: str,
    source: str,
    model: Callable[[str], str | None],
    skills: Collection[str],
    report: Report,
) -> AgentSpec:
    header, body = frontmatter.split(text)
    if header is None:
        raise Unreadable("There is no front matter. Start with ---, a name and a description, then ---.", 1)
    entries = _recognise(frontmatter.parse(header, _KEYS), report)

    def get(key: str) -> Entry:
        return entries.get(key) or Entry(key, "", 1)

    name = frontmatter.slug(get("name").text()) or frontmatter.slug(stem)
    if not name:
        raise Unreadable("The agent has no usable name. Add `name:` with letters or digits.", 1)
    tools, denied = _tools(entries.get("tools"), report)
    denied += _rules(get("disallowed_tools"), report, restrict=True)
    if get("permissionMode").text() == "plan":
        denied += ("files__write", "files__edit", "shell__run", "database__execute")
    for skill in get("skills").items():
        if skill not in skills:
            hint = suggest(skill, skills) or " Add it, or remove it from the list."
            report(f"There is no skill '{skill}'.{hint}", get("skills").line)
    turns = _number(get("max_turns"), 1, 100_000, report)
    return AgentSpec(
        name=name,
        description=inert(get("description").text()) or one_line(body.lstrip("# "), 160),
        prompt=body,
        source=source,
        model=model(get("model").text()),
        tools=tools,
        denied_tools=tuple(dict.fromkeys(denied)),
        skills=tuple(skill for skill in get("skills").items() if skill in skills),
        capabilities=_phrases(get("capabilities")),
        temperature=_number(get("temperature"), 0, 2, report),
        max_turns=None if turns is None else int(turns),
        max_tokens=_number(get("max_tokens"), 1, 10**12, report),
        max_cost=_number(get("max_cost"), 0, 10**9, report),
        fallback=tuple(filter(None, map(model, _phrases(get("fallback"))))),
        reasoning=_reasoning(get("reasoning"), report),
        headers=_table(get("headers"), get("headers").value, check_headers, report),
        extra_body=_table(get("extra_body"), get("extra_body").typed(), check_body, report),
        acp=_program(name, entries),
    )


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
        return check(value or {})
    except ValueError as error:
        report(f"{entry.key} is ignored. {error}", entry.line)
        return {}


def _recognise(entries: dict[str, Entry], report: Report) -> dict[str, Entry]:
    """Entries by setting. A mistyped limit still counts: ignoring it would grant every tool."""
    found: dict[str, Entry] = {}
    for key, entry in entries.items():
        setting = _KEYS.get(key)
        if key in _UNSUPPORTED:
            report(f"'{entry.key}' is ignored. {_UNSUPPORTED[key]}", entry.line)
        elif not setting and (near := difflib.get_close_matches(key, _KEYS, n=1, cutoff=0.75)):
            meant = _KEYS[near[0]]
            setting = meant if meant in _LIMITS and near[0] not in entries else None
            outcome = f"was read as '{meant}'. Fix it." if setting else f"is ignored. Did you mean '{meant}'?"
            report(f"'{entry.key}' is not a setting and {outcome}", entry.line)
        if setting and (first := found.setdefault(setting, entry)).value != entry.value:
            raise Unreadable(
                f"'{entry.key}' repeats '{first.key}' on line {first.line}. Keep one.", entry.line
            )
    return found


def _tools(entry: Entry | None, report: Report) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
    """Return the allowed and denied tools. Some clients write a table of booleans, not a list."""
    if entry is None or entry.text().lower() in ("*", "all", "all tools"):
        return None, ()
    if entry.text().lower() in ("none", "null", "~"):
        return (), ()
    if not isinstance(entry.value, dict):
        return _rules(entry, report), ()
    on = [name for name, value in entry.value.items() if Entry(name, value, entry.line).flag()]
    off = [name for name in entry.value if name not in on]
    allowed = _rules(Entry(entry.key, on, entry.line), report) if on or not off else None
    return allowed, _rules(Entry(entry.key, off, entry.line), report, restrict=True)


def _rules(entry: Entry, report: Report, *, restrict: bool = False) -> tuple[str, ...]:
    from podium.core.rules import parse

    rules: list[str] = []
    for item in entry.items():
        found = tool_aliases.translate(item, restrict=restrict)
        try:
            for rule in found or ():
                parse(rule)
        except ValueError:
            found = None
        if found is None and restrict:
            raise Unreadable(
                f"{tool_aliases.unknown(item)} The agent would keep what this denies.", entry.line
            )
        if found is None or any(map(tool_aliases.misspelt, found)):
            report(f"{tool_aliases.unknown(item)} The agent goes without it.", entry.line)
        rules += found or ()
    return tuple(dict.fromkeys(rules))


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

"""Reads hooks in Claude Code's format, and names each part of them that cannot be honoured."""

import json
import math
import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from podium.core.text import digest, one_line, suggest
from podium.workspace import claude_rules, tool_aliases
from podium.workspace.claude_settings import SettingsFile
from podium.workspace.file_reader import Reader
from podium.workspace.hooks.scripts import find_scripts, holder, programs
from podium.workspace.hooks.specs import BLOCKING, MATCHED, TOOL_POINTS, Hook
from podium.workspace.plugins.manifest import Plugin
from podium.workspace.problems import Unreadable
from podium.workspace.settings import check_url
from podium.workspace.trust import Claims

_ELSEWHERE = (
    "Setup", "InstructionsLoaded", "UserPromptExpansion", "MessageDisplay", "PostToolBatch",
    "PermissionDenied", "StopFailure", "TeammateIdle", "ConfigChange", "CwdChanged", "DirectoryAdded",
    "FileChanged", "WorktreeCreate", "WorktreeRemove", "Elicitation", "ElicitationResult",
)  # fmt: skip
"""Claude Code's events that Podium does not have."""
_FIELDS: Mapping[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("type", "command", "url", "if", "shell", "statusMessage", "onFailure"), str),
    **dict.fromkeys(("description", "rewakeMessage", "rewakeSummary"), str),
    **dict.fromkeys(("async", "asyncRewake"), bool),
    **dict.fromkeys(("args", "allowedEnvVars"), list),
    "headers": dict,
    "timeout": (int, float),
}
_KINDS = {str: "text in quotes", bool: "true or false", list: "a list of texts", dict: "a table of texts"}
_SECONDS = {"UserPromptSubmit": 30.0, "Notification": 30.0, "SessionEnd": 10.0}
_HANDED_ON = ("Agent", "Task", "AskUserQuestion", "plan", "delegate", "run_flow", "ask_user")
"""Tools whose result comes from an agent or a person, and so never passes the gate."""
_INSTALLED = {"node_modules", ".venv", "venv"}
_SHAPE = '[{"matcher": "Bash", "hooks": [{"type": "command", "command": "./check.sh"}]}]'
Place = tuple[str | int, ...]


@dataclass(frozen=True)
class HookSource:
    """The `hooks` table of one file."""

    path: Path
    table: Any
    own: bool
    """Whether it is the user's rather than the workspace's."""
    line: Callable[..., int | None] = lambda *_: None
    """Gives the line of a place in the table."""
    plugin: Plugin | None = None


class HookLoader:
    def __init__(self, reader: Reader, claims: Claims, home: Path | None) -> None:
        self._reader, self._claims, self._home = reader, claims, home
        self._said: set[tuple[Path, str]] = set()
        self.closed: list[Path] = []
        """The code of every hook, trusted or not, that lies in the workspace."""

    def load(
        self, tables: Mapping[Path, Any], files: Sequence[SettingsFile], plugins: Sequence[Plugin]
    ) -> tuple[Hook, ...]:
        """The trusted hooks, in the order that they run. `tables` are those of each podium.toml."""
        sources = [
            HookSource(path, table, path.parent != self._reader.root) for path, table in tables.items()
        ]
        for file in files:
            line = partial(file.document.line, "hooks")
            sources.append(HookSource(file.path, file.table.get("hooks"), file.own, line))
            self.closed += [file.path] * file.path.is_symlink()
        sources.sort(key=lambda source: not source.own)
        sources += [
            HookSource(part.path, part.table, each.own, plugin=each)
            for each in plugins
            for part in each.hooks
        ]
        hooks: dict[tuple[str, str], Hook] = {}
        for source in self._enabled([each for each in sources if each.table], files):
            for point, matcher, entry, place in self._entries(source):
                try:
                    hook = self._hook(source, point, matcher, entry, place)
                except Unreadable as error:
                    self._report(source, f"Skipped a {point} hook. {error}", place)
                    continue
                if self._trusted(hook, source, entry):
                    hooks.setdefault((hook.key, matcher), hook)
        return tuple(hooks.values())

    def _enabled(self, sources: list[HookSource], files: Sequence[SettingsFile]) -> list[HookSource]:
        """Apply `disableAllHooks`. A workspace needs trust to switch off the user's own guards."""
        file = next((each for each in reversed(files) if "disableAllHooks" in each.table), None)
        if not (sources and file and file.table["disableAllHooks"] is True):
            return sources
        kept = [] if file.own else [each for each in sources if each.own]
        label = f"switch off your own hooks ({self._reader.label(file.path)})"
        kept = [] if kept and self._claims.granted(label) else kept
        if len(kept) < len(sources):
            line = file.document.line("disableAllHooks")
            self._reader.report(file.path, "Skipped hooks, since disableAllHooks is true.", line)
        return kept

    def _trusted(self, hook: Hook, source: HookSource, entry: dict[str, Any]) -> bool:
        when = hook.point if hook.matcher in ("", "*") else f"{hook.point} of {hook.matcher}"
        command = hook.command if hook.args is None else shlex.join([hook.command, *hook.args])
        keys = "".join(f", with ${name}" for name in hook.allowed_variables)
        label = (
            f"post each {when} to {hook.url}{keys}"
            if hook.url
            else f"run outside the sandbox, on {when}: {command}"
        )
        if source.plugin:
            return source.plugin.granted(self._claims, label, entry)
        return self._claims.granted(f"{label} ({hook.source})", entry, own=source.own)

    def _report(self, source: HookSource, message: str, place: Place) -> None:
        if (source.path, message) not in self._said:
            self._said.add((source.path, message))
            self._reader.report(source.path, message, source.line(*place))

    def _entries(self, source: HookSource) -> Iterator[tuple[str, str, dict[str, Any], Place]]:
        if not isinstance(source.table, dict):
            self._report(source, f'Skipped its hooks. Write "hooks" as {{"PreToolUse": {_SHAPE}}}.', ())
            return
        points = {point.lower(): point for point in MATCHED}
        for name, groups in source.table.items():
            if not (point := points.get(re.sub("[_-]", "", name.lower()))):
                hint = "" if name in _ELSEWHERE else suggest(name, MATCHED)
                hint = hint or f" It has {', '.join(MATCHED)}."
                self._report(source, f"Skipped its {name} hooks: Podium has no such event.{hint}", (name,))
                continue
            for index, group in enumerate(groups if isinstance(groups, list) else [groups]):
                yield from self._group(source, point, group, (name, index))

    def _group(
        self, source: HookSource, point: str, group: Any, place: Place
    ) -> Iterator[tuple[str, str, dict[str, Any], Place]]:
        """A group's hooks. One that has a single hook may hold its fields itself."""
        rest = dict(group) if isinstance(group, dict) else {"hooks": None}
        matcher = rest.pop("matcher", None) or ""
        entries = rest.pop("hooks") if "hooks" in rest else [rest]
        if not (isinstance(entries, list) and all(isinstance(each, dict) for each in entries)):
            self._report(source, f"Skipped a {point} hook. Write the event's hooks as {_SHAPE}.", place)
        elif not isinstance(matcher, str):
            self._report(source, f'Skipped a {point} hook. Write "matcher" as "Edit|Write".', place)
        else:
            if "hooks" in group and (unused := [key for key in rest if key != "description"]):
                message = f"'{unused[0]}' is not used beside a list of hooks. Put it in each of them."
                self._report(source, message, place)
            for index, entry in enumerate(entries):
                yield point, matcher.strip(), entry, (*place, "hooks", index)

    def _hook(self, source: HookSource, point: str, matcher: str, entry: dict[str, Any], at: Place) -> Hook:
        kind, root = _checked(entry), self._reader.root
        plugin = source.plugin
        variables = {"CLAUDE_PROJECT_DIR": str(root), **(plugin.variables if plugin else {})}
        command, args = entry.get("command", "") if kind == "command" else "", entry.get("args")
        if plugin and args is not None:
            command, args = plugin.expand(command), [plugin.expand(each) for each in args]
        words = programs(command, args) if command else []
        scripts = find_scripts(words, variables, root, self._home)
        name = scripts[-1].name if scripts else one_line(command or str(urlsplit(entry["url"]).hostname), 40)
        hook = Hook(
            point=point,
            key=digest(json.dumps([point, plugin and plugin.name, entry], sort_keys=True, default=str))[:12],
            name=f"{plugin.name}:{name}" if plugin else name,
            source=f"plugin {plugin.name}" if plugin else self._reader.label(source.path),
            matcher=_matcher(matcher) if MATCHED[point] != () else "",
            rules=self._condition(source, point, entry["if"]) if entry.get("if") else None,
            command=command,
            args=None if args is None else tuple(args),
            url=entry["url"] if kind == "http" else "",
            headers=entry.get("headers", {}),
            allowed_variables=tuple(entry.get("allowedEnvVars", ())),
            timeout=float(entry.get("timeout") or _SECONDS.get(point, Hook.timeout)),
            guard=entry.get("onFailure", "").lower() == "block" and point in BLOCKING,
            advisory=entry.get("async", False) and not entry.get("asyncRewake"),
            status=entry.get("statusMessage", ""),
            variables=variables,
            scripts=tuple(scripts),
        )
        for remark in (*_remarks(hook, matcher, entry), *self._close(scripts, source)):
            self._report(source, remark, at)
        return hook

    def _condition(self, source: HookSource, point: str, text: str) -> tuple[str, ...]:
        if point not in TOOL_POINTS:
            raise Unreadable('"if" is only for the events of a tool call. Remove it.')
        root = self._reader.root
        try:
            return tuple(
                claude_rules.translate(text.strip(), "ask", claude_rules.Anchors(root, root, self._home))
            )
        except Unreadable as error:
            raise Unreadable(f"Its condition '{text}' cannot be checked. {error}") from error

    def _close(self, scripts: list[Path], source: HookSource) -> Iterator[str]:
        """Note the scripts that agents must not write, and yield a warning for any that stays exposed."""
        root = self._reader.root
        for script in scripts:
            # Closing one file of an installed package would break installs, and leave the rest open.
            if root in script.parents and (folders := _INSTALLED & {*script.relative_to(root).parts}):
                yield f"A hook runs {script.name} outside the sandbox, and agents can write {min(folders)}."
                continue
            for each in dict.fromkeys((script, Path(os.path.realpath(script)))):
                if root not in each.parents or each.is_dir():
                    continue
                self.closed.append(held := holder(each, root))
                safe = source.plugin or each.relative_to(root).parts[0] in (".claude", ".podium")
                if held == each and each.suffix == ".py" and not safe:
                    yield (
                        f"A hook runs {each.relative_to(root)} outside the sandbox, and Python imports from "
                        "its folder, where agents can write. Move it to .claude/hooks/."
                    )


def _checked(entry: dict[str, Any]) -> str:
    """The entry's type. Raises `Unreadable` if it cannot run."""
    for key, value in entry.items():
        kind = _FIELDS.get(key, object)
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if key == "timeout" and not (type(value) in (int, float) and 0 <= value < math.inf):
            raise Unreadable('Write "timeout" as a number of seconds, such as 30.')
        if key in _FIELDS and not (isinstance(value, kind) and all(isinstance(each, str) for each in items)):
            raise Unreadable(f'Write "{key}" as {_KINDS[kind]}.')  # type: ignore[index]
    name = str(entry.get("type") or ("http" if "url" in entry else "command")).lower()
    if name not in ("command", "http"):
        raise Unreadable(f"Podium runs hooks of the types command and http, and this one is '{name}'.")
    if entry.get("onFailure", "block").lower() not in ("block", "continue"):
        raise Unreadable('Write "onFailure" as "block" or "continue".')
    if name == "http":
        try:
            check_url(entry.get("url", ""))
        except ValueError as error:
            raise Unreadable(str(error)) from error
    elif not entry.get("command", "").strip():
        raise Unreadable('Give it a "command".')
    elif entry.get("shell", "bash").lower() != "bash" and "args" not in entry:
        raise Unreadable(f"Podium runs hooks with bash, and this one asks for {entry['shell']}.")
    elif "${user_config." in entry["command"] and "args" not in entry:
        raise Unreadable('A shell would run what ${user_config.…} holds. Give "args", or use a variable.')
    elif "\0" in "".join([entry["command"], *entry.get("args", ())]):
        raise Unreadable("Its command holds a NUL character. Remove that.")
    return name


def _matcher(text: str) -> str:
    # JavaScript names a group without the P.
    pattern = re.sub(r"\(\?<(?=\w)", "(?P<", text)
    try:
        re.compile(pattern if pattern != "*" else "")
    except (re.error, RecursionError, OverflowError) as error:
        raise Unreadable(f"Its matcher '{text}' is not a regular expression: {error}.") from error
    return pattern


def _remarks(hook: Hook, matcher: str, entry: dict[str, Any]) -> Iterator[str]:
    """What is not as it was written, in a hook that does run."""
    point, values = hook.point, MATCHED[hook.point]
    for key in entry:
        if key not in _FIELDS:
            yield f"Podium does not use '{key}' in a hook.{suggest(key, _FIELDS)}"
    if entry.get("async") or entry.get("asyncRewake"):
        yield "Its async hooks run in the foreground here, so the agent waits for them."
    if entry.get("onFailure", "").lower() == "block" and not hook.guard:
        yield f"A {point} hook cannot block, so its onFailure has no effect."
    if matcher in ("", "*"):
        return
    if values == ():
        yield f"{point} takes no matcher, so its hook runs every time."
    elif values and not hook.matches(values):
        yield f"The {point} hook for '{matcher}' never runs. Podium has {', '.join(values)}."
    elif point.startswith("PostToolUse") and {*re.split(r"[|,\s]+", matcher)} & {*_HANDED_ON}:
        yield f"{point} does not follow a delegation or a question. Use SubagentStop or UserPromptSubmit."
    elif point in TOOL_POINTS and re.fullmatch(r"\w+\([^|]*\)", matcher):
        yield f"The matcher '{matcher}' is compared with tools' names only. Write a rule as \"if\"."
    elif point in TOOL_POINTS:
        for name in re.split(r"[|,\s]+", matcher):
            meant = re.fullmatch(r"\w+\.?", name) and tool_aliases.meant(name)
            if meant and not hook.matches([meant]):
                yield f"No tool is called '{name}', so the hook does not run for it. Did you mean '{meant}'?"

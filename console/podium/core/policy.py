"""Whether a tool call runs, asks or is refused. Deny beats ask beats allow beats the default."""

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from podium.core import rules, shell_parse
from podium.core.rules import SHELL, Rule
from podium.core.shell_parse import Part
from podium.core.text import one_line

Action = Literal["allow", "ask", "deny"]

# Subcommands that are about as safe with any arguments as with those that a person has just seen.
_SUBCOMMANDS = {
    "git": {"status", "log", "diff", "show", "blame", "add", "commit", "ls-files", "rev-parse", "shortlog"},
    "cargo": {"build", "check", "test", "clippy", "fmt", "doc", "tree"},
    "go": {"build", "test", "vet", "fmt", "list", "doc"},
    "npm": {"test", "ls", "outdated"},
    "pnpm": {"test", "ls", "outdated"},
    "yarn": {"test"},
    "pip": {"list", "show", "freeze"},
    "ruff": {"check", "format"},
    "docker": {"ps", "images", "logs"},
    "kubectl": {"get", "describe", "logs"},
}
# Options with which a program that is allowed for reading writes a file or runs another.
_EFFECTS = {
    "find": shell_parse.FIND_RUNS | {"-delete", "-fprint", "-fprint0", "-fprintf", "-fls"},
    "git": {"--output", "--open-files-in-pager"},
    "rg": {"--pre"},
}
_VERBS = {"deny": "denies that access", "ask": "asks first", "allow": "allows it"}
_INTERPRETER = re.compile(r"python[\d.]*|node|deno|bun|ruby|perl|php")
_NAME = re.compile(r"[\w./][\w./:@+-]*")
_DESTRUCTIVE = frozenset({"rm", "mv", "dd", "chmod", "chown", "kill", "curl", "wget", "awk", "sed"})
_ORIGIN = re.compile(r"https?://[\w.:-]+(?=/|\Z)")


@dataclass(frozen=True)
class Verdict:
    action: Action
    rule: str
    """The rule that decided, or several separated by commas, or "default"."""
    why: str
    """One line, for the approval or for the model."""


class Policy:
    def __init__(
        self,
        allow: Iterable[str] = (),
        ask: Iterable[str] = (),
        deny: Iterable[str] = (),
        idempotent: Iterable[str] = (),
    ) -> None:
        self._allow, self.ask, self.deny, self._idempotent = (
            tuple(map(rules.parse, texts)) for texts in (allow, ask, deny, idempotent)
        )

    def with_rules(self, allow: Iterable[str]) -> "Policy":
        """A copy that also allows these."""
        policy = copy.copy(self)
        policy._allow = tuple(dict.fromkeys((*self._allow, *map(rules.parse, allow))))
        return policy

    def judge(
        self, tool: str, subject: str | None, *, default: Literal["allow", "ask"], secret: bool = False
    ) -> Verdict:
        """`default` applies when no rule matches. A `secret` file is denied unless a rule names it."""
        allow = _for_tool(self._allow, tool)
        ask, deny = (_restricting(group, tool) for group in (self.ask, self.deny))
        if rule := _first_hit(deny, tool, subject):
            return Verdict("deny", str(rule), f"Denied by the rule {_shown(rule)}.")
        if secret and not any(_names_secret(rule, tool, subject) for rule in (*allow, *_for_tool(ask, tool))):
            needed = Rule(tool, rules.escape(subject or ".env"))
            return Verdict(
                "deny", "default", f"This file holds secrets. It needs a rule like {_shown(needed)}."
            )
        if rule := _first_hit(ask, tool, subject):
            return Verdict("ask", str(rule), f"The rule {_shown(rule)} asks first.")
        if secret:
            allow = [rule for rule in allow if _names_secret(rule, tool, subject)]
        used, gap = _cover(allow, tool, subject)
        if not used and default == "ask":
            return Verdict("ask", "default", gap)
        if tool == SHELL and subject and (deny or ask) and (reason := shell_parse.parse(subject).opaque):
            guard = (deny or ask)[0]
            return Verdict("ask", str(guard), f"The rule {_shown(guard)} cannot be checked: {reason}.")
        if not used:
            return Verdict("allow", "default", "Allowed by default.")
        names = ", ".join(map(str, used))
        return Verdict("allow", names, f"Allowed by {one_line(names, 200)}.")

    def access(self, kind: str) -> Verdict:
        """The verdict on opening the sandbox for a command. Only a rule that names `access` counts."""
        # Leaving the sandbox gives everything else too, so a rule that restricts any kind restricts that.
        reached = rules.ACCESS_KINDS if kind == "host" else (kind,)
        groups: tuple[tuple[Action, Sequence[Rule], Sequence[str]], ...] = (
            ("deny", self.deny, reached),
            ("ask", self.ask, reached),
            ("allow", self._allow, (kind,)),
        )
        for action, group, kinds in groups:
            for rule in (each for each in group if each.tool == rules.ACCESS):
                if any(rules.matches((rule.pattern or "*").lower(), name) for name in kinds):
                    return Verdict(action, str(rule), f"The rule {_shown(rule)} {_VERBS[action]}.")
        return Verdict("ask", "default", "")

    def is_idempotent(self, tool: str, subject: str | None) -> bool:
        """Whether the call may run again when nobody knows if it ran."""
        return bool(_cover(_for_tool(self._idempotent, tool), tool, subject)[0])


def strictest(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: ("deny", "ask", "allow").index(verdict.action))


def suggest_rules(tool: str, subject: str | None) -> tuple[str, ...]:
    """The narrow rules that would allow this call from now on. Empty if no narrow rule can."""
    if tool == SHELL:
        script = shell_parse.parse(subject or "")
        patterns = [] if script.doubt else [_suggest_pattern(part) for part in script.parts]
    elif subject is None or tool == "web__search":
        return (tool,)
    elif tool == "web__fetch" and (origin := _ORIGIN.match(subject)):
        patterns = [origin[0] + "/*"]
    else:
        patterns = [rules.escape(subject)] if subject else []
    return tuple(dict.fromkeys(str(Rule(tool, pattern)) for pattern in patterns))


def suggest_wide_rules(tool: str, subject: str | None) -> tuple[str, ...]:
    """Rules for the call's whole program, or its file's folder. Empty if that would allow anything."""
    if tool in rules.WRITES and subject:
        folder = subject[: subject.rfind("/") + 1]
        return tuple(str(Rule(name, rules.escape(folder) + "*")) for name in rules.WRITES)
    script = shell_parse.parse(subject or "") if tool == SHELL else None
    if script is None or script.doubt:
        return ()
    patterns = (_program_pattern(part) for part in script.parts)
    return tuple(dict.fromkeys(str(Rule(tool, pattern)) for pattern in patterns))


def _program_pattern(part: Part) -> str:
    """The words that name the program and its subcommand, then `*`. Else the narrow pattern."""
    words, at = [word.value or "" for word in part.words], 0
    while at + 2 < len(words) and (
        words[at + 1] == "-m" if _INTERPRETER.fullmatch(shell_parse.program(words[at])) else
        words[at] in shell_parse.RUNNERS and words[at + 1] in ("run", "exec")
    ):  # fmt: skip
        at += 2
    name = shell_parse.program(words[at])
    # An interpreter is named with its script, and a program of many parts with its subcommand.
    at += bool(_INTERPRETER.fullmatch(name) or name in _SUBCOMMANDS or name in shell_parse.RUNNERS)
    wide = " ".join(words[: at + 1]) + " *"
    named = at < len(words) and all(map(_NAME.fullmatch, (words[0], words[at])))
    risky = name in _DESTRUCTIVE or shell_parse.runs_others(name) or words[at:] in (["run"], ["exec"])
    usable = named and not risky and not rules.has_wildcard(wide[:-1]) and _grants_part(wide, part)
    return wide if usable else _suggest_pattern(part)


def permits(tools: Sequence[str] | None, tool: str, subject: str | None = None) -> bool:
    """Whether an agent's tool list admits a call or, with no subject, any call of the tool."""
    if tools is None:
        return True
    names, others = _tool_list(tuple(tools))
    if tool in names:
        return True
    listed = _for_tool(others, tool)
    return bool(listed if subject is None else _cover(listed, tool, subject)[0])


@lru_cache(maxsize=256)
def _tool_list(entries: tuple[str, ...]) -> tuple[frozenset[str], tuple[Rule, ...]]:
    parsed = []
    for entry in entries:
        # An entry that cannot be read grants nothing.
        with suppress(ValueError):
            parsed.append(rules.parse(entry))
    names = frozenset(rule.tool for rule in parsed if not rule.pattern and not rules.has_wildcard(rule.tool))
    return names, tuple(rule for rule in parsed if rule.tool not in names)


def _for_tool(group: Iterable[Rule], tool: str) -> list[Rule]:
    return [rule for rule in group if rules.matches(rule.tool, tool)]


def _restricting(group: Iterable[Rule], tool: str) -> list[Rule]:
    """A rule with a path pattern is about the file, so it covers both tools that write."""
    twins = rules.WRITES if tool in rules.WRITES else (tool,)
    return [
        rule
        for rule in group
        if any(rules.matches(rule.tool, name) for name in (twins if rule.pattern else (tool,)))
    ]


def _shown(rule: Rule) -> str:
    return one_line(str(rule), 120)


def _names_secret(rule: Rule, tool: str, subject: str | None) -> bool:
    if rule.pattern is None or subject is None or not rules.grants(rule.pattern, tool, subject):
        return False
    return ".env" in rule.pattern.rpartition("/")[2].lower() or not rules.has_wildcard(rule.pattern)


def _first_hit(group: Sequence[Rule], tool: str, subject: str | None) -> Rule | None:
    """The first deny or ask rule that matches any part of the call."""
    spellings: set[str] = set()
    for rule in group:
        if rule.pattern is None or rule.pattern == "*":
            return rule
        if subject is None:
            continue
        if tool != SHELL:
            if rules.catches(rule.pattern, tool, subject):
                return rule
            continue
        spellings = spellings or set(_spellings(subject))
        # `rm`, `rm *` and `rm*` all stop rm, with or without arguments.
        globs = (rule.pattern, rule.pattern.removesuffix(" *"), rule.pattern + " *")
        if any(rules.matches(glob, text) for glob in globs for text in spellings):
            return rule
    return None


def _spellings(command: str) -> Iterator[str]:
    script = shell_parse.parse(command)
    yield command.strip()
    for part in script.parts:
        yield from (part.source, part.text)
    for first, *rest in script.reached:
        name = shell_parse.program(first)
        yield " ".join((first, *rest))
        yield " ".join((name, *rest))
        # `git -C repo push` is `git push`.
        if name in _SUBCOMMANDS:
            for at, word in enumerate(rest[:16]):
                if not word.startswith("-"):
                    yield " ".join((name, *rest[at:]))
                    if not (at and rest[at - 1].startswith("-")):
                        break


def _cover(group: Sequence[Rule], tool: str, subject: str | None) -> tuple[list[Rule], str]:
    """The allow rules that together cover the whole call, or an empty list and the reason."""
    if whole := next((rule for rule in group if rule.pattern in (None, "*")), None):
        return [whole], ""
    if subject is None or not group:
        return [], "No rule allows this call."
    if tool != SHELL:
        used = [rule for rule in group if rules.grants(rule.pattern or "", tool, subject)]
        return used[:1], "No rule allows this call."
    script = shell_parse.parse(subject)
    if script.doubt or not script.parts:
        return [], f"No pattern can allow this command: {script.doubt or 'it runs no program'}."
    used = []
    for part in script.parts:
        match = next((rule for rule in group if _grants_part(rule.pattern or "", part)), None)
        if match is None:
            return [], f"No rule allows `{one_line(part.source)}`."
        used.append(match)
    return list(dict.fromkeys(used)), ""


def _grants_part(pattern: str, part: Part) -> bool:
    text = part.text
    if pattern in (text, part.source) and not rules.has_wildcard(pattern):
        return True
    if effects := _EFFECTS.get(shell_parse.program(part.words[0].loose)):
        used = {word.loose.partition("=")[0] for word in part.words} & effects
        if not used.issubset(word.partition("=")[0].rstrip("*") for word in pattern.split()):
            return False
    stem = pattern.removesuffix("*")
    if stem == pattern:
        return rules.matches(pattern, text)
    if stem.endswith(" "):
        return rules.matches(pattern, text + " ")
    if not stem[-1:].isalnum():
        return rules.matches(pattern, text)
    # A last `*` does not turn a name into another: `ls*` is not lsof, nor `git diff*` difftool.
    # Past the program's name, `npm run test*` still takes in test:unit, and `cat README*` README.md.
    return rules.matches(stem + ("[ .:/=_]*" if " " in stem else " *"), text + " ")


def _suggest_pattern(part: Part) -> str:
    name, action, *_ = (*(word.value for word in part.words), None)
    wide = f"{name} {action}*"
    usual = action in _SUBCOMMANDS.get(name or "", ()) and _grants_part(wide, part)
    return wide if usual else rules.escape(part.text)

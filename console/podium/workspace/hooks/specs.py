"""A hook as it was configured, and the points at which hooks can run."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

TOOL_POINTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
MATCHED: Mapping[str, tuple[str, ...] | None] = {
    **dict.fromkeys(TOOL_POINTS),
    "UserPromptSubmit": (),
    "SessionStart": ("startup", "compact"),
    "SessionEnd": ("other", "prompt_input_exit"),
    "SubagentStart": None,
    "SubagentStop": None,
    "TaskCreated": (),
    "TaskCompleted": (),
    "Stop": (),
    "PreCompact": ("manual", "auto"),
    "PostCompact": ("manual", "auto"),
    "Notification": ("permission_prompt", "agent_needs_input", "idle_prompt", "agent_completed"),
}
"""Each point, with what its matcher can meet: None for any name, and nothing if it takes no matcher."""
STOP_POINTS = ("Stop", "SubagentStop", "TaskCompleted")
BLOCKING = (*TOOL_POINTS, *STOP_POINTS, "UserPromptSubmit", "TaskCreated", "PreCompact")
"""The points at which a hook can object."""
_NAMES = re.compile(r"[\w ,|-]+")


@dataclass(frozen=True)
class Hook:
    point: str
    key: str
    """A digest of the definition, by which the journal knows it."""
    name: str
    source: str
    matcher: str = ""
    rules: tuple[str, ...] | None = None
    """Its `if`, as Podium's rules."""
    command: str = ""
    args: tuple[str, ...] | None = None
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    allowed_variables: tuple[str, ...] = ()
    timeout: float = 600.0
    guard: bool = False
    """It objects when it fails."""
    advisory: bool = False
    """It was written to run in the background, so it decides nothing."""
    status: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    """CLAUDE_PROJECT_DIR, and a plugin's own."""
    scripts: tuple[Path, ...] = ()
    """The files and folders that hold its code."""
    sandboxed: bool = False

    def matches(self, names: Iterable[str]) -> bool:
        """Whether the matcher takes any of the names. It is a list of names, or else a regular expression."""
        if self.matcher in ("", "*"):
            return True
        if _NAMES.fullmatch(self.matcher):
            listed = {each.strip().lower() for each in re.split("[|,]", self.matcher)}
            return any(name.lower() in listed for name in names)
        return any(re.search(self.matcher, name) for name in names)


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Fill in those of `$NAME` and `${NAME}` that are known."""
    return re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda found: variables.get(found[1] or found[2], found[0]), text)

"""Outside agents that Podium knows: how each starts, where it keeps its credentials, and how to log in."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class KnownAgent:
    name: str
    title: str
    command: tuple[str, ...]
    package: str
    """The package that has the command."""
    folders: tuple[str, ...]
    """Its settings, credentials and conversations. `$NAME` is a folder that a variable names."""
    variables: tuple[str, ...]
    """The keys that it reads."""
    login: str
    aliases: tuple[str, ...] = ()
    """Other names of the program or its package."""
    confined: tuple[str, ...] = ()
    """More arguments, for when it runs in Podium's sandbox."""
    installer: str = "npm install -g"

    @property
    def install(self) -> str:
        return f"{self.installer} {self.package}"


KNOWN_AGENTS = (
    KnownAgent(
        "codex",
        "Codex",
        ("codex-acp",),
        "@zed-industries/codex-acp",
        ("~/.codex", "$CODEX_HOME"),
        ("OPENAI_API_KEY", "CODEX_API_KEY"),
        "Run `codex login`.",
        # Its own sandbox cannot start inside another. In its place, it asks about all but plain reads.
        confined=("-c", "sandbox_mode=danger-full-access", "-c", "approval_policy=untrusted"),
    ),
    KnownAgent(
        "claude",
        "Claude Code",
        ("claude-agent-acp",),
        "@agentclientprotocol/claude-agent-acp",
        ("~/.claude", "~/.claude.json", "$CLAUDE_CONFIG_DIR"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        "Run `claude` and log in, or set ANTHROPIC_API_KEY.",
        ("claude-code-acp",),
    ),
    KnownAgent(
        "gemini",
        "Gemini CLI",
        ("gemini", "--acp"),
        "@google/gemini-cli",
        ("~/.gemini",),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "Run `gemini` and log in, or set GEMINI_API_KEY.",
        ("gemini-cli",),
    ),
    KnownAgent(
        "qwen",
        "Qwen Code",
        ("qwen", "--acp"),
        "@qwen-code/qwen-code",
        ("~/.qwen",),
        ("OPENAI_API_KEY", "DASHSCOPE_API_KEY", "BAILIAN_CODING_PLAN_API_KEY"),
        "Run `qwen` and log in, or set OPENAI_API_KEY.",
        ("qwen-code",),
    ),
    KnownAgent(
        "copilot",
        "GitHub Copilot",
        ("copilot", "--acp"),
        "@github/copilot",
        ("~/.copilot",),
        ("COPILOT_GITHUB_TOKEN",),
        "Run `copilot login`, or set COPILOT_GITHUB_TOKEN.",
    ),
    KnownAgent(
        "opencode",
        "OpenCode",
        ("opencode", "acp"),
        "opencode-ai",
        ("~/.config/opencode", "~/.local/share/opencode", "~/.local/state/opencode", "~/.cache/opencode"),
        (),
        "Run `opencode auth login`.",
        ("opencode-ai",),
    ),
    KnownAgent(
        "vibe",
        "Mistral Vibe",
        ("vibe-acp",),
        "mistral-vibe",
        ("~/.vibe",),
        ("MISTRAL_API_KEY",),
        "Run `vibe` and log in, or set MISTRAL_API_KEY.",
        installer="uv tool install",
    ),
)
_LAUNCHERS = ("npx", "bunx", "pnpx", "node")


def recognise(command: Sequence[str]) -> KnownAgent | None:
    """The known agent that a command starts, by itself or through a launcher such as npx."""
    names = [
        re.sub(r"@[^@]*$|\.[cm]?js$", "", word.rpartition("/")[2]) for word in command if word[:1] != "-"
    ]
    program = names[1:2] if names and names[0] in _LAUNCHERS else names[:1]
    return next((each for each in KNOWN_AGENTS if {each.command[0], *each.aliases} & {*program}), None)

"""Explains a failure that the sandbox may have caused, and how to get past it."""

import re

from podium_servers.config import ServerConfig
from podium_servers.shell import sandbox
from podium_servers.shell.layout import Layout, Permit

_READ_ONLY = re.compile(
    r"(?i)read-only file ?system|\bEROFS\b|Operation not permitted|Device or resource busy"
    r"|could not (?:lock|write) config"
)
_OFFLINE = re.compile(
    r"(?i)could not resolve|failure in name resolution|name or service not known|network is unreachable"
    r"|\b(?:EAI_AGAIN|ENOTFOUND|ENETUNREACH)\b|dns error|failed to lookup address|no such host"
    r"|dial (?:tcp|udp)|nodename nor servname|tunnel (?:connection )?failed|blocked by network allowlist"
)
_REFUSED = re.compile(r"(?i)connection refused|ECONNREFUSED|couldn't connect|failed to connect")
_UNREADABLE = re.compile(
    r"(?i)permission denied|\bEACCES\b|not permitted|no such file|unsupported file type|regular files"
)
_NEEDS_HOST = re.compile(
    r"(?i)docker\.sock|docker daemon|no new privileges|gpg failed to sign|\(publickey|host key verification"
    r"|could not read Username"
)


def explain(config: ServerConfig, permit: Permit, layout: Layout, output: str) -> list[str]:
    """Notes for the model, from the end of the output. Each states a limit that did apply."""
    output, notes = output[-8000:], []
    online = sandbox.has_network(config) or "network" in permit.access
    refusals = "\n".join(line for line in output.splitlines() if _READ_ONLY.search(line))
    if permit.frozen:
        hit = refusals or _OFFLINE.search(output) or _REFUSED.search(output)
        return ["[Sandbox: in plan mode the workspace is read-only, and there is no network.]"] * bool(hit)
    if ".git" in refusals and "git" not in permit.access:
        notes.append('.git is read-only. To write to it, run this again with access: ["git"]')
    elif ".git" in refusals:
        notes.append('git\'s hooks and config stay read-only. Changing them needs access: ["host"]')
    elif refusals:
        notes.append(
            "only the workspace, $TMPDIR and package caches are writable, and not Podium's configuration, "
            '.env files or paths that a rule protects. Anything else needs access: ["host"]'
        )
    if not online and _OFFLINE.search(output):
        notes.append('there is no network. If this needs it, run it again with access: ["network"]')
    elif _REFUSED.search(output) and not online:
        own = "your own background jobs" if sandbox.shares_loopback() else "this command's own servers"
        notes.append(
            f'localhost reaches only {own}. The user\'s services and proxies need access: ["network"]'
        )
    elif _REFUSED.search(output) and not config.network:
        notes.append("with network access, localhost is the user's machine, and not your sandboxed jobs")
    if _NEEDS_HOST.search(output):
        notes.append('credentials, keys and system services are hidden. They need access: ["host"]')
    denials = "\n".join(line for line in output.splitlines() if _UNREADABLE.search(line))
    hidden = (*layout.hidden_files, *layout.hidden_folders, *layout.env_files)
    if names := sorted({p.name for p in hidden if re.search(rf"(?<![\w.-]){re.escape(p.name)}\b", denials)}):
        notes.append(f"{', '.join(names[:5])} is hidden from commands, as secret or by a rule. Leave it out")
    return [f"[Sandbox: {note}.]" for note in notes]


def surprises(layout: Layout | None, command: str) -> list[str]:
    """Notes on what a command that seems to have worked did not do."""
    notes = []
    if layout and layout.env_files and re.search(r"\.env\b(?!\.(?:example|sample))", command):
        notes.append("[Sandbox: .env files hold secrets, so commands see them as empty.]")
    if re.search(r"(?<![&\\])&\s*(?:disown\s*)?\Z", command):
        notes.append("[What it left running with & has been ended. To keep a process, use background: true.]")
    return notes

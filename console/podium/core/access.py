"""What a command may be given beyond the sandbox, and when it plainly needs `git`."""

from collections.abc import Iterable, Sequence

from podium.core import shell_parse

_GRANTS = {
    "git": "write to git: commits, branches and the index, but not hooks or config",
    "network": "reach the network: any host, and the services on this machine",
    "host": "run OUTSIDE the sandbox, with all your files, credentials and the network",
}
_GIT_WRITES = frozenset(
    {"add", "am", "checkout", "cherry-pick", "commit", "fetch", "gc", "merge", "mv", "pull", "rebase"}
    | {"reset", "restore", "revert", "rm", "switch", "update-index", "update-ref"}
)
_LISTING = frozenset(
    {"-l", "--list", "--contains", "--merged", "--no-merged", "--points-at", "--sort", "--format", "-a", "-r"}
)
_TAKES_VALUE = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")


def describe(kinds: Iterable[str]) -> str:
    """What approving a command with this access grants, for the person who decides."""
    return f"Approving lets this one command {'; and '.join(_GRANTS[kind] for kind in kinds)}."


def writes_git(command: str) -> bool:
    """Whether the command's text shows that it changes a repository."""
    reached = shell_parse.parse(command).reached
    return any(_writes(rest) for first, *rest in reached if shell_parse.program(first) == "git")


def _writes(words: Sequence[str]) -> bool:
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 2 if words[at] in _TAKES_VALUE else 1
    action, *rest = words[at:] or ("",)
    options = {word.partition("=")[0] for word in rest if word.startswith("-")}
    operands = [word for word in rest if not word.startswith("-")]
    match action:
        case "branch" | "tag":
            return bool(operands) and not options & _LISTING - ({"-a"} if action == "tag" else set())
        case "stash" | "notes" | "bisect":
            return operands[:1] not in (["list"], ["show"], ["log"])
        case "apply":
            return bool(options & {"--index", "--cached", "--3way", "-3"})
    return action in _GIT_WRITES

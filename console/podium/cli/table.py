"""Every command, grouped by purpose with the most used first. `podium --help` is printed from this alone."""

from typing import NamedTuple


class Command(NamedTuple):
    module: str
    """The module of this package whose Typer `app` has it."""
    example: str
    """What follows `podium`. It shares a line of `podium --help` with `about`."""
    about: str
    more: tuple[str, ...] = ()
    """Further examples, with one for each subcommand."""

    @property
    def name(self) -> str:
        return self.example.split()[0]


GROUPS = {
    "Start work": (
        Command(
            "runs",
            'run "Fix the failing test"',
            "Run a request and print the answer",
            (
                'run "Fix the build" --worktree --mode edit --until make --detach',
                "run --flow refund --input '{\"order\": 7}'",
            ),
        ),
        Command("runs", "console --mode edit", "Open the console", ('console -c "Now add a test"',)),
        Command("runs", "resume last", "Carry on a run that stopped", ("resume --all --detach",)),
        Command(
            "batch",
            "batch a.csv --flow f --out b.csv",
            "Do one run for each row of a file",
            ('batch in.csv --prompt "Sum up {{ input.text }}" --out out.csv',),
        ),
        Command("demo", "demo team", "Try Podium without a model or a key", ("demo",)),
    ),
    "Set up": (
        Command(
            "login",
            "login anthropic",
            "Test a provider's key and keep it",
            ("login --url http://localhost:8000/v1",),
        ),
        Command("setup", "doctor", "Check the set-up and say what to fix"),
        Command("setup", "trust", "Trust this workspace's settings"),
        Command("login", "models", "List models, windows and prices"),
        Command("setup", "config", "Show the settings and their files"),
        Command("setup", "init", "Write a starter podium.toml"),
        Command("login", "logout anthropic", "Forget a key"),
        Command("about", "help run", "Explain a command", ("help mcp add",)),
        Command("about", "version", "Print the version"),
    ),
    "Review the changes": (
        Command("review", "diff last", "Print what a run changed", ("diff last --stat",)),
        Command("review", "apply last", "Merge its branch into your files", ("apply last src README.md",)),
        Command("review", "discard last", "Remove its branch and worktrees"),
        Command("history", "undo last", "Put files back as they were", ("undo last --keep notes.md --yes",)),
    ),
    "Decide and steer": (
        Command("oversight", "inbox", "List what waits for you"),
        Command(
            "decisions",
            "approve last",
            "Approve a call, plan or checkpoint",
            ("approve last --allow always", 'approve last --all --tool "files__*"'),
        ),
        Command("decisions", 'reject last --why "Too risky"', "Reject it, and say why"),
        Command("decisions", 'answer last "Use Postgres"', "Answer a question"),
        Command("decisions", 'steer last build "Skip the docs"', "Send a message to a step's agent"),
        Command("decisions", "retry last build", "Try a step again"),
        Command("decisions", "cancel last", "Cancel a run or a step", ("cancel last --step build",)),
        Command("decisions", "resolve last c3 done", "Settle a call of unknown outcome"),
    ),
    "Follow and look back": (
        Command("inspect_runs", "runs", "List runs", ("runs --search refund --since 7d",)),
        Command("inspect_runs", "show last", "Summarise a run"),
        Command("follow", "attach last", "Follow a run in the console"),
        Command("follow", "wait last", "Wait until it ends or needs you"),
        Command("history", "replay last", "Step through a run"),
        Command("history", "fork last --at 40", "Copy a run up to an event"),
        Command("oversight", "stats --by model", "Show cost, failures and latency"),
        Command("oversight", "audit --since 7d", "List every decision and effect"),
        Command("inspect_runs", "events last", "Print a run's events"),
        Command("history", "export last --format html", "Print a run as a document"),
        Command("history", "import run.json", "Read an exported run"),
        Command("history", "delete last", "Erase a run"),
        Command("oversight", "prune --older-than 30d", "Erase old finished runs"),
    ),
    "Build the team": (
        Command(
            "team",
            "agents",
            "List, add and remove agents",
            (
                "agents add codex",
                "agents add https://billing.example.com --token-env BILLING_TOKEN",
                "agents drain billing",
                "agents remove billing",
            ),
        ),
        Command(
            "servers",
            "mcp list",
            "Manage MCP servers, or be one",
            (
                "mcp add time -- uvx mcp-server-time",
                "mcp add tracker https://tracker.example.com/mcp",
                "mcp remove tracker",
                "mcp login tracker",
                "mcp logout tracker",
                "mcp serve --mode edit --worktree",
            ),
        ),
        Command(
            "plugins",
            "plugin list",
            "List, add and remove plugins",
            ("plugin add ../my-plugin", "plugin update", "plugin remove my-plugin"),
        ),
        Command(
            "memory",
            "memory search deploy",
            "Search and edit long-term memory",
            (
                'memory add "We deploy on Tuesdays"',
                "memory list",
                'memory edit 3f2a "We deploy on Mondays"',
                "memory forget 3f2a",
                "memory erase --scope customer-42",
                "memory index docs",
                "memory rebuild",
            ),
        ),
        Command("team", "tools", "List the tools", ('tools --for "find a customer"',)),
        Command("team", "skills", "List the skills"),
        Command("team", "commands", "List what /NAME starts"),
        Command("team", "flows", "List the saved flows"),
        Command("inspect_runs", "save-flow last release", "Save a run's plan as a flow"),
        Command("evaluation", "eval cases.jsonl", "Run test cases and judge them"),
        Command("evaluation", "save-case last cases.jsonl", "Save a run as a test case"),
    ),
    "Serve and scale": (
        Command("serve", "serve --port 8000", "Serve the team over A2A"),
        Command("editor", "acp", "Be an editor's agent"),
        Command("cluster", "cluster", "Run a trial cluster on this machine"),
        Command("cluster", "worker --slots 4", "Work on a cluster's runs"),
        Command("cluster", "workers", "List the cluster's workers"),
    ),
}
COMMANDS = {command.name: command for group in GROUPS.values() for command in group}
HELP_OPTIONS = ("-h", "--help")
ALONE = {
    "podium": "Open the console",
    'podium "Explain this project"': "Open it with a first message",
    "podium -c": "Open the last run in it",
    "podium --version": "Print the version",
    "podium --install-completion": "Make Tab complete commands and runs",
    "podium --show-completion": "Print the script that does so",
}
"""What `podium` does without a command."""
EXIT_CODES = {
    0: "Completed",
    1: "Failed, cancelled or interrupted",
    2: "Bad usage, configuration or file",
    3: "Waiting for a person",
}
RUNS = """The workspace is the current folder. `last` is its newest run; a run's id, or
the start of one, works too."""


def examples(*path: str) -> list[str]:
    """The command lines that show one command, such as ("mcp", "add"), or any of its subcommands."""
    command = COMMANDS[path[0]]
    lines = (command.example, *command.more)
    return [f"podium {line}" for line in lines if tuple(line.split()[: len(path)]) == path]


def overview() -> str:
    sections = {"Usage": ALONE}
    for title, group in GROUPS.items():
        sections[title] = {f"podium {command.example}": command.about for command in group}
    sections["Exit codes"] = {f"{code}  {meaning}": "" for code, meaning in EXIT_CODES.items()}
    width = max(len(example) for rows in sections.values() for example in rows)
    parts = ["Podium runs a team of agents that you can watch, steer, resume and replay."]
    for title, rows in sections.items():
        lines = (f"  {example:{width}}  {about}".rstrip() for example, about in rows.items())
        parts.append("\n".join([f"{title}:", *lines]))
    return "\n\n".join([*parts, f"{RUNS} `podium help COMMAND` lists its options."])

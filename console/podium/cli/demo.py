"""`podium demo`: the refund example, live in a scratch folder, or a recording of a team at work."""

import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from podium.cli.bootstrap import has_terminal, open_console, wait
from podium.cli.output import note
from podium.core.errors import UsageError

app = typer.Typer()

FLOW = ("refund-tools", {"order": 1002})
"""That order is large enough to need a manual review."""
_YOUR_OWN = (
    "Next, in a git repository of your own:\n"
    "  Connect a model:  podium login\n"
    "  Give it a task:   podium --worktree"
)


class Demo(StrEnum):
    REFUND = "refund"
    TEAM = "team"


def example(name: str) -> Path:
    from podium.workspace.discovery import bundled_folder

    if not (folder := bundled_folder() / "examples" / name).is_dir():
        raise UsageError(f"The bundled {name} example is missing. Install Podium again.")
    return folder


def prepare(folder: Path) -> None:
    """Copy the example into `folder`, and trust it: every file there is Podium's own."""
    import json
    import shutil

    from podium.workspace.trust import trust
    from podium.workspace.workspace import Workspace

    skipped = shutil.ignore_patterns("orders.db*", "__pycache__", ".env*")
    shutil.copytree(
        example("refund"), folder, ignore=skipped, copy_function=shutil.copyfile, dirs_exist_ok=True
    )
    # Folders keep their modes, and an installation may be read-only.
    for path in (folder, *filter(Path.is_dir, folder.rglob("*"))):
        path.chmod(0o700)
    config = folder / ".mcp.json"
    servers = json.loads(config.read_text())
    servers["mcpServers"]["orders"]["command"] = sys.executable
    config.write_text(json.dumps(servers, indent=2))
    workspace = Workspace.load(folder)
    trust(workspace.paths, workspace.fingerprint)


@app.command()
def demo(
    which: Annotated[
        Demo,
        typer.Argument(help="`refund` runs a flow that asks you twice. `team` plays a recording of coders."),
    ] = Demo.REFUND,
) -> None:
    """See Podium at work. Needs no model, key or download."""
    if not has_terminal():
        raise UsageError("The demo opens the console, which needs a terminal. Run it in one.")
    if which is Demo.TEAM:
        _team()
    else:
        _refund()


def _team() -> None:
    from podium.tui import recording

    code = wait(recording.play(example("recording")))
    if code:
        raise typer.Exit(code)
    note(f"That was a recording. To run a flow live, with no model:  podium demo\n{_YOUR_OWN}")


def _refund() -> None:
    import shlex
    import tempfile

    from podium.journal.factory import VARIABLES

    # The demo has nothing to search, so no embedding model should be downloaded for it.
    os.environ["PODIUM_EMBEDDER"] = "none"
    # No worker has the scratch folder, so it runs here.
    for name in VARIABLES:
        os.environ.pop(name, None)
    folder = Path(tempfile.mkdtemp(prefix="podium-demo-")).resolve()
    prepare(folder)
    try:
        open_console(root=folder, flow=FLOW)
    except SystemExit:
        note(f"Its flows and order book are in {shlex.quote(str(folder))}")
        note(f"\nTo watch a team of agents change code:  podium demo team\n{_YOUR_OWN}")
        raise

"""`podium demo`: the refund example, in a scratch folder."""

import os
import sys
from pathlib import Path

import typer

from podium.cli.bootstrap import has_terminal, open_console
from podium.cli.output import note
from podium.core.errors import UsageError

app = typer.Typer()

FLOW = ("refund-tools", {"order": 1002})
"""That order is large enough to need a manual review."""


def prepare(folder: Path) -> None:
    """Copy the example into `folder`, and trust it: every file there is Podium's own."""
    import json
    import shutil

    from podium.workspace.discovery import bundled_folder
    from podium.workspace.trust import trust
    from podium.workspace.workspace import Workspace

    example = bundled_folder() / "examples" / "refund"
    if not example.is_dir():
        raise UsageError("The bundled refund example is missing. Install Podium again.")
    skipped = shutil.ignore_patterns("orders.db*", "__pycache__", ".env*")
    shutil.copytree(example, folder, ignore=skipped, copy_function=shutil.copyfile, dirs_exist_ok=True)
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
def demo() -> None:
    """Watch a refund flow branch, stop at a checkpoint and ask to pay. Needs no model."""
    import shlex
    import tempfile

    from podium.journal.factory import VARIABLES

    if not has_terminal():
        raise UsageError("The demo opens the console, which needs a terminal. Run it in one.")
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
        raise

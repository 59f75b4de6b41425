"""Commands that set a workspace up and check it."""

from typing import Annotated

import typer

from podium.cli import bootstrap, output
from podium.cli.options import Json

app = typer.Typer()


@app.command()
def trust(revoke: Annotated[bool, typer.Option("--revoke", help="Withdraw trust.")] = False) -> None:
    """Trust this workspace's configuration, until those settings change."""
    from podium.workspace import trust as trusting

    workspace = bootstrap.workspace(quiet=True)
    if revoke:
        trusting.distrust(workspace.paths)
        output.result(f"{workspace.root} is no longer trusted.")
        return
    trusting.trust(workspace.paths, workspace.fingerprint)
    if grants := workspace.grants:
        output.result("\n  ".join([f"Trusted {workspace.root}. It may now:", *grants]))
    else:
        output.result(f"Nothing in {workspace.root} needs trust.")


@app.command()
def init() -> None:
    """Write a commented starter podium.toml."""
    from podium.workspace import config_writer

    output.result(
        f"Wrote {config_writer.init(bootstrap.workspace(quiet=True))}. Every setting in it is a comment."
    )


@app.command()
@bootstrap.blocking
async def doctor(
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="List all that was loaded or skipped.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check the model, servers, sandbox, memory and files, and say how to fix each fault."""
    from dataclasses import asdict

    from podium.client.diagnostics import examine
    from podium.client.setup_report import shortened

    async with bootstrap.session(quiet=True, runs=False) as session:
        findings = await examine(session, verbose=verbose)
    if as_json:
        output.data([asdict(finding) for finding in findings])
    else:
        shown = findings if verbose else shortened(findings)
        output.result("\n".join(f"{each.status:<8}{each.name}: {each.detail}" for each in shown))
    raise typer.Exit(int(any(finding.status == "fault" for finding in findings)))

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
def config() -> None:
    """Show the settings that apply in this workspace, and the files that they come from."""
    import tomlkit

    from podium.workspace.environment import hide_credentials

    workspace = bootstrap.workspace()
    paths = workspace.paths
    files = {"Your settings": paths.config / "podium.toml", "This workspace's": paths.root / "podium.toml"}
    lines = [
        f"# {whose}: {path}{'' if path.exists() else ' (no such file)'}" for whose, path in files.items()
    ]
    lines += [f"# Runs, memory and logs: {paths.data}", ""]
    settings = workspace.settings.model_copy(update={"model": workspace.model})
    table = settings.model_dump(mode="json", exclude_defaults=True, by_alias=True)
    text = tomlkit.dumps(table) or "# Every setting has its default. `podium init` writes a starter file."
    for secret in sorted(workspace.secrets, key=len, reverse=True):
        text = text.replace(tomlkit.string(secret).as_string()[1:-1], "[redacted]")
    output.result("\n".join([*lines, hide_credentials(text).rstrip()]))


@app.command()
def init() -> None:
    """Write a commented starter podium.toml."""
    from podium.workspace.edits import settings

    output.result(
        f"Wrote {settings.init(bootstrap.workspace(quiet=True))}. Every setting in it is a comment."
    )


@app.command()
@bootstrap.blocking
async def doctor(
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="List all that was loaded or skipped.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Check the model, servers, sandbox, memory and files, and say how to fix each fault.

    It sends one tiny request to each model but an embedded one, and tries each server, outside agent and
    remote agent. It lists skipped files, and deny or ask rules that match no tool. A fault exits 1.
    """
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

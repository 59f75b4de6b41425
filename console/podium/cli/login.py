"""Commands that connect to a provider and list its models."""

import shlex
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from podium.cli import bootstrap, output
from podium.cli.options import Json
from podium.core.errors import UsageError

app = typer.Typer()

_MOST_SHOWN = 20


@app.command()
def login(
    provider: Annotated[
        str | None, typer.Argument(help="Such as anthropic, openai, gemini or ollama.")
    ] = None,
    url: Annotated[str, typer.Option(help="The address of your own endpoint, or of a gateway.")] = "",
    model: Annotated[str, typer.Option(help="The model to test, and to make your default.")] = "",
) -> None:
    """Test a provider's key and keep it. The key is asked for, or read from stdin.

    The key goes into the system keyring. Where there is none, it goes into keys.json beside your settings,
    which only you can read. A wrong key or address exits 2.
    """
    from podium.client import login as connecting

    workspace, asks = bootstrap.workspace(), bool(sys.stdin and sys.stdin.isatty())
    choices = connecting.CHOICES
    if not (provider or url):
        about = {name: connecting.key_source(workspace, name) for name in choices}
        labels = [name + (f" ({source})" if source else "") for name, source in about.items()]
        if not asks:
            raise UsageError(f"Name a provider: podium login PROVIDER. There are {', '.join(labels)}.")
        provider = _pick("Provider", list(choices), labels)
    name = connecting.find_provider(provider or connecting.CUSTOM)
    source = choices[name]
    if asks and source.self_hosted and not url:
        usual = next(filter(None, map(workspace.env.get, source.bases)), source.url)
        url = typer.prompt("Address", default=usual or None, err=True)
        url = "" if url == usual else url
    if asks:
        prompt = f"Paste your {source.label} key" if source.needs_key else "Paste its key, if it has one"
        key = typer.prompt(f"{prompt} (it is not shown)", "", hide_input=True, show_default=False, err=True)
    else:
        key = bootstrap.stdin_text()
    connection = bootstrap.wait(connecting.connect(workspace, name, key, url))
    names, default = [each.name for each in connection.models], bool(model) or not workspace.model
    if asks and not model:
        model = _pick("Model", names, names[:_MOST_SHOWN], connection.suggested)
        if workspace.model not in (None, connection.full_name(model)):
            default = typer.confirm(f"Use it by default, in place of {workspace.model}?", True, err=True)
    if not (model := model or connection.suggested):
        raise UsageError(
            "That endpoint lists no models, so nothing was saved. Check its address, or pass --model NAME."
        )
    output.note(f"Testing {connection.full_name(model)}…")
    notes = bootstrap.wait(connecting.finish(workspace, connection, model, default=default))
    if not default and (full := connection.full_name(model)) != workspace.model:
        notes.append(f"Your default model is unchanged. To use this one: podium --model {shlex.quote(full)}")
    if len(names) > 1 and not asks:
        notes.append(f"It offers {', '.join(names[:5])}{', …' * (len(names) > 5)}. See `podium models`.")
    output.result("\n".join(notes))


def _pick(what: str, names: Sequence[str], labels: Sequence[str], default: str = "") -> str:
    """Show a numbered list in two columns, and return the name that was picked or typed."""
    cells = [f"{number:>3}  {label}" for number, label in enumerate(labels, 1)]
    rows = len(cells) if any(len(cell) > 38 for cell in cells) else -(-len(cells) // 2)
    for row in range(rows):
        output.note("".join(cell.ljust(40) for cell in cells[row::rows]).rstrip())
    if len(names) > len(labels):
        output.note(f"     and {len(names) - len(labels)} more, which `podium models` will list")
    while True:
        typed = str(typer.prompt(f"{what} (number or name)" if names else what, default or None, err=True))
        if not (typed := typed.strip()).isdecimal() or typed in names:
            return typed
        if 0 < int(typed[:9]) <= len(labels):
            return names[int(typed) - 1]
        output.note("There is no such number in the list.")


@app.command()
def logout(
    provider: Annotated[str | None, typer.Argument(help="A provider, or your endpoint's address.")] = None,
) -> None:
    """Forget a key that `podium login` kept."""
    from podium.client import login as connecting

    output.result("\n".join(connecting.logout(bootstrap.workspace(quiet=True), provider)))


@app.command()
@bootstrap.blocking
async def models(
    provider: Annotated[str | None, typer.Argument(help="List this provider's models alone.")] = None,
    as_json: Json = False,
) -> None:
    """List the models that you can use, with their windows and prices."""
    from dataclasses import asdict

    from podium.client.model_list import model_rows

    rows, warnings = await model_rows(bootstrap.workspace(), provider)
    for warning in warnings:
        output.note(f"Warning: {warning}")
    if as_json:
        output.data([asdict(row) for row in rows])
        return
    table = [
        {
            "model": row.name,
            "window": row.window and f"{row.window:,}",
            "$/M in": None if row.price_in is None else f"{row.price_in:g}",
            "$/M out": None if row.price_out is None else f"{row.price_out:g}",
            "note": ", ".join([*["default"] * row.default, *row.aliases, *["not set up"] * (not row.ready)]),
        }
        for row in rows
    ]
    output.listing(table, table[0] if table else (), as_json=False, empty="There are no such models.")
    if not any(row.ready for row in rows):
        output.note("Run `podium login` to connect to a provider.")

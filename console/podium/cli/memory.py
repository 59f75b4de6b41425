"""The `memory` commands."""

import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from podium.cli import bootstrap, output
from podium.cli.options import Json
from podium.core.errors import UsageError
from podium.core.text import clean, counted

if TYPE_CHECKING:
    from podium.client.memory import Item, Memory, Progress

T = TypeVar("T")

app = typer.Typer()
group = typer.Typer(help="Add, search, edit and forget long-term memories.", no_args_is_help=True)
app.add_typer(group, name="memory")

Id = Annotated[str, typer.Argument(help="A memory's id, or a unique prefix.")]


def _checked(scope: str | None) -> str | None:
    from podium.core.memory_scope import scope_named

    return None if scope is None else scope_named(scope)


Scope = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", callback=_checked, help="Work in this scope, which also sees the workspace's."
    ),
]
_SKIPS_SHOWN = 20


@bootstrap.blocking
async def _using(work: Callable[["Memory"], Awaitable[T]]) -> T:
    from podium.client.memory import standalone

    async with standalone(bootstrap.workspace(quiet=True), output.note) as memory:
        return await work(memory)


def _show(items: Iterable["Item"], as_json: bool, empty: str) -> None:
    keys = ("id", "text", "source", "kind", "scope", "run", "time", "score")
    rows = [{key: getattr(item, key) for key in keys} for item in items]
    output.listing(rows, ("id", "kind", "source", "text"), as_json=as_json, empty=empty)


def _progress() -> "Progress":
    last = time.monotonic()

    def show(done: int, total: int, what: str) -> None:
        nonlocal last
        if done == total or time.monotonic() - last > 1:
            last = time.monotonic()
            output.note(f"  {done:,} of {total:,} {what}")

    return show


@group.command()
def add(
    text: Annotated[str, typer.Argument(help="The fact; `-` reads it from stdin.")],
    user: Annotated[bool, typer.Option("--user", help="For all your workspaces.")] = False,
    replaces: Annotated[str | None, typer.Option(metavar="ID", help="The memory that this outdates.")] = None,
    scope: Scope = None,
    as_json: Json = False,
) -> None:
    """Remember a fact, and print its id."""
    if user and scope:
        raise UsageError("--user is for all your workspaces, and --scope for one part of this. Drop one.")
    text = bootstrap.stdin_text() if text == "-" else text
    item = _using(lambda memory: memory.add(clean(text), scope="user" if user else scope, replaces=replaces))
    if as_json:
        _show([item], True, "")
    else:
        output.result(item.id)


@group.command()
def search(
    text: Annotated[str, typer.Argument(help="What to look for.")],
    limit: Annotated[int, typer.Option(min=1, help="At most this many.")] = 10,
    scope: Scope = None,
    as_json: Json = False,
) -> None:
    """Find memories by meaning and by keyword."""
    _show(
        _using(lambda memory: memory.search(clean(text), limit=limit, scope=scope)),
        as_json,
        "Nothing matches.",
    )


@group.command("list")
def list_(scope: Scope = None, as_json: Json = False) -> None:
    """List memories, newest first."""
    _show(
        _using(lambda memory: memory.list(scope=scope)),
        as_json,
        "Nothing is remembered. Try: podium memory add TEXT",
    )


@group.command()
def edit(id: Id, text: Annotated[str, typer.Argument(help="The new text.")], scope: Scope = None) -> None:
    """Change a memory's text."""
    output.result(_using(lambda memory: memory.edit(id, clean(text), scope=scope)).id)


@group.command()
def forget(id: Id, scope: Scope = None) -> None:
    """Erase a memory, also from the runs that recalled it."""
    from podium.client.memory import forget as forget_memory

    async def erase(memory: "Memory") -> None:
        async with bootstrap.journal() as journal:
            item = await forget_memory(memory, journal, id, scope)
        output.note(f"Forgot {item.id}.")
        if item.run:
            output.note(
                f"The run that it came from keeps its own record. To erase that: podium delete {item.run}"
            )

    _using(erase)


@group.command("erase")
@bootstrap.blocking
async def erase_(
    scope: Annotated[str, typer.Option(metavar="NAME", help="The scope to erase.")],
    runs: Annotated[bool, typer.Option("--runs", help="Delete the scope's runs too.")] = False,
) -> None:
    """Erase everything that a scope remembers."""
    from podium.client.erase_scope import erase_scope

    async with bootstrap.session() as session:
        items, found = await erase_scope(session, scope, runs=runs)
    output.result(
        f"Erased {counted(items, 'item')}" + (f" and {counted(len(found), 'run')}." if runs else ".")
    )
    if found and not runs:
        output.note(f"What was said is still in {counted(len(found), 'run')}. Add --runs to erase that too.")
    if not (items or found):
        output.note("This workspace has nothing in that scope. Check its name, in which case counts.")


@group.command()
def index(path: Annotated[str, typer.Argument(help="A file or a folder.")], scope: Scope = None) -> None:
    """Index a file or folder of documents. Only what changed is read again."""
    report = _using(lambda memory: memory.index(path, _progress(), scope=scope))
    for name, why in list(report.reasons.items())[:_SKIPS_SHOWN]:
        output.note(f"Skipped {name}: {why}.")
    if report.skipped > _SKIPS_SHOWN:
        output.note(f"Skipped {report.skipped - _SKIPS_SHOWN:,} more. Index a subfolder to see which.")
    output.result(
        f"Indexed {counted(report.files, 'file')} as {counted(report.chunks, 'passage')}; "
        f"{report.unchanged} unchanged, {report.removed} removed, {report.skipped} skipped."
    )


@group.command()
def rebuild(scope: Scope = None) -> None:
    """Make the search index again from the stored text."""
    count = _using(lambda memory: memory.rebuild(_progress(), scope=scope))
    output.result(f"Rebuilt the index of {counted(count, 'item')}.")

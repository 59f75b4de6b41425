"""Finding files by name."""

import contextlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from pathspec import GitIgnoreSpec

from podium_servers.errors import Refused
from podium_servers.files.confine import Bounds, Located, is_git
from podium_servers.result import Result
from podium_servers.shared.file_listing import list_files, shallow_first
from podium_servers.shared.file_names import alternatives
from podium_servers.shared.near_match import lookalike, odd_characters, similar_names

MAX_ENTRIES = 1_000
SECONDS = 20.0
_BRACKETS = re.compile(r"(?<![\\\[])\[+[^\]/]*\]+")


def files_under(bounds: Bounds, start: Located, deadline: float) -> list[str]:
    """The paths from `start` that git would list, without those in Podium's own folders."""
    top = next(root for root in bounds.roots if start.real.is_relative_to(root))
    paths = list_files(top, start.real, deadline)
    hidden = tuple(
        f"{folder.relative_to(start.real)}/" for folder in bounds.hidden if start.real in folder.parents
    )
    return [path for path in paths if not path.startswith(hidden)] if hidden else paths


def prefix(start: Located) -> str:
    """What turns a path from `start` into the path that is shown."""
    return "" if start.shown == "." else os.path.join(start.shown, "")


def matching(glob: str, start: Located, paths: Iterable[str], known: list[str]) -> Iterator[str]:
    """The `paths` that match a glob, from `start` or from the workspace. A leading ! inverts it.

    Brackets are a set of characters, unless one of the `known` paths has them, as `shop/[sku]/page.tsx` does.
    """
    above = prefix(start)

    def literal_if_known(found: re.Match[str]) -> str:
        named = found[0] in above or any(found[0] in path for path in known)
        return re.sub(r"[\[\]]", r"\\\g<0>", found[0]) if named else found[0]

    try:
        patterns = alternatives(_BRACKETS.sub(literal_if_known, glob.removeprefix("!").removeprefix("./")))
        spec = GitIgnoreSpec.from_lines(patterns)
    except (ValueError, re.error) as error:
        raise Refused(f"{glob} is not a usable glob ({error}). Try one like *.py or src/**/*.ts.") from error
    wanted = not glob.startswith("!")
    return (path for path in paths if any(map(spec.match_file, {path, above + path})) == wanted)


def listing(bounds: Bounds, start: Located, glob: str) -> Result:
    if not os.path.lexists(start.real):
        raise missing(bounds, start)
    if not os.path.isdir(start.real):
        return Result(start.shown)
    try:
        paths = _matches(bounds, start, glob) if glob else _entries(bounds, start)
    except TimeoutError:
        note = f"[Stopped after {SECONDS:g} s. Narrow the path.]"
        return Result(note, "", note)
    found = [prefix(start) + path for path in islice(paths, MAX_ENTRIES + 1)]
    notes = [f"[Stopped at {MAX_ENTRIES} entries. Narrow the path or the glob.]"] * (len(found) > MAX_ENTRIES)
    found = sorted(found[:MAX_ENTRIES])
    text = "\n".join(found + notes) or ("No files match." if glob else "The folder is empty.")
    return Result(text, "\n".join(found), "".join(notes))


def _entries(bounds: Bounds, start: Located) -> list[str]:
    """One folder's entries, ignored ones included."""
    try:
        with os.scandir(start.real) as found:
            entries = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in found)
    except OSError as error:
        raise Refused(f"Cannot list {start.shown}: {error.strerror}.") from error
    return [
        name + "/" * is_folder
        for name, is_folder in entries
        if not is_git(name) and not (is_folder and bounds.hides(start.real / name))
    ]


def _matches(bounds: Bounds, start: Located, glob: str) -> Iterable[str]:
    files, folders = files_under(bounds, start, time.monotonic() + SECONDS), set[str]()
    for path in files:
        while (path := path.rpartition("/")[0]) and f"{path}/" not in folders:
            folders.add(f"{path}/")
    found = sorted(matching(glob, start, (*files, *folders), files), key=shallow_first)
    return (path for path in found if os.path.lexists(start.real / path))


def missing(bounds: Bounds, target: Located, advice: str = "List its folder to see what does.") -> Refused:
    """The refusal for a path that does not exist, with the paths that may have been meant."""
    said = f"{target.shown} does not exist."

    def usable(path: str) -> bool:
        real = Path(os.path.realpath(bounds.root / path))
        return bounds.contains(real) and not bounds.hides(real) and os.path.exists(real)

    if (alike := lookalike(bounds.root, target.shown)) and usable(alike):
        return Refused(f"{said} Did you mean {alike}?{odd_characters(alike, target.shown)}")
    folder, name = os.path.split(target.shown)
    near = list[str]()
    with contextlib.suppress(OSError):
        near += [os.path.join(folder, each) for each in similar_names(name, os.listdir(target.real.parent))]
    with contextlib.suppress(TimeoutError):
        every = files_under(bounds, Located(bounds.root, ".", False), time.monotonic() + 2)
        near += sorted((path for path in every if f"/{path}".endswith(f"/{name}")), key=shallow_first)[:3]
    near = list(filter(usable, near))
    return Refused(f"{said} Did you mean {' or '.join(near)}?" if near else f"{said} {advice}")

"""Reading the workspace into trees. The last snapshot serves as the stat cache."""

import os
import stat
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from podium.core.errors import PodiumError
from podium.undo.store import (
    FILE,
    FOLDER,
    LINK,
    NOTHING,
    SKIPPED,
    SKIPPED_FOLDER,
    Entry,
    Store,
    Tree,
    digest,
)
from podium_servers.shared.gitignore import CACHES, DEPENDENCIES, EXCLUDE, VERSION_CONTROL, Ignores

# A file changed this close to a snapshot may change again with the same times. FAT ticks every two seconds.
TICK_NS = 2_000_000_000
_OUTSIDE = "outside the workspace"
_MAX_DEPTH = 100
_IGNORED = "ignored by git"
_UNREADABLE = "unreadable"
_SECRET = "holds secrets"


class TooLarge(PodiumError):
    """The workspace is past the limits of a whole snapshot. Snapshots of single paths still work."""


@dataclass(frozen=True)
class Bounds:
    file_bytes: int = 10 * 2**20
    total_bytes: int = 512 * 2**20
    entries: int = 50_000
    seconds: float = 20
    retry_seconds: float = 600
    """How long to wait before scanning a workspace that was too large again."""


def stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def read(path: str | Path, limit: int) -> bytes:
    # The path may have become a link or a pipe since it was listed.
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode) or status.st_size > limit:
            raise OSError(f"{path} changed while it was read")
        return file.read(status.st_size)


def status_of(root: Path, path: str) -> os.stat_result | None:
    """The path's status, or None if it is missing or a link leads to it."""
    *folders, name = path.split("/")
    here = str(root)
    try:
        for folder in folders:
            here = os.path.join(here, folder)
            if not stat.S_ISDIR(os.lstat(here).st_mode):
                return None
        return os.lstat(os.path.join(here, name))
    except (FileNotFoundError, NotADirectoryError):
        return None


def look(
    root: Path, path: str, limit: int, store: Store | None = None, secrets: Sequence[bytes] = ()
) -> Entry:
    """What is at one path now. A file's content is kept if there is a store."""
    status = None
    try:
        status = status_of(root, path)
        if status is None:
            return NOTHING
        if stat.S_ISDIR(status.st_mode):
            return Entry(FOLDER, mode=stat.S_IMODE(status.st_mode))
        entry = _describe(str(root / path), status, limit)
        if entry.kind == FILE:
            data = read(root / path, limit)
            return _kept(entry, data, store, secrets) if store else entry._replace(ref=digest(data))
        return entry
    except OSError:
        return Entry(SKIPPED, _UNREADABLE, stamp=stamp(status) if status else "")


def _kept(entry: Entry, data: bytes, store: Store, secrets: Sequence[bytes]) -> Entry:
    if any(secret in data for secret in secrets):
        return Entry(SKIPPED, _SECRET, stamp=entry.stamp)
    return entry._replace(ref=store.put(data))


def _describe(full: str, status: os.stat_result, limit: int) -> Entry:
    """The entry for anything but a folder. The caller adds a file's hash."""
    if stat.S_ISLNK(status.st_mode):
        return Entry(LINK, os.readlink(full), stamp=stamp(status))
    if not stat.S_ISREG(status.st_mode):
        return Entry(SKIPPED, "not a regular file", stamp=stamp(status))
    if status.st_size > limit:
        return Entry(SKIPPED, f"larger than {limit:,} bytes", stamp=stamp(status))
    return Entry(FILE, "", stat.S_IMODE(status.st_mode), stamp(status))


def _private(path: str, is_folder: bool) -> str:
    """Why a path is never stored, not even on request."""
    name = path.rpartition("/")[2].lower()
    if name in VERSION_CONTROL:
        return "version control state"
    # One further down is not this workspace's, so nothing keeps a command from deleting it.
    if path.lower() == ".podium":
        return "Podium's configuration"
    return _SECRET if holds_secrets(name) and not is_folder else ""


def holds_secrets(path: str) -> bool:
    """Whether it has the name of an environment file."""
    name = path.rpartition("/")[2].lower()
    secret = name.endswith(".env") or name.startswith(".env.") or name == ".envrc"
    return secret and not name.endswith((".example", ".sample", ".template"))


def _key(rules: Ignores) -> str:
    if rules.parent is None:
        return ""
    return digest(f"{_key(rules.parent)}{len(rules.prefix)}".encode() + rules.text)[:16]


@dataclass
class _Listing:
    tree: Tree
    earlier: str
    folders: dict[str, "_Listing"] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)


class Scan:
    """Builds one snapshot."""

    def __init__(
        self, root: Path, hidden: frozenset[str], bounds: Bounds, store: Store, secrets: Sequence[bytes] = ()
    ) -> None:
        self._secrets = secrets
        self._root, self._hidden, self._bounds, self._store = root, hidden, bounds, store
        self._deadline = time.monotonic() + bounds.seconds
        self._entries = self._bytes = self._settled = 0

    def whole(self) -> str:
        # Everything is listed before anything is read, so a huge workspace is refused at the cost of stats.
        return self._keep(str(self._root), self.listing())

    def listing(self) -> _Listing:
        """Raises `TooLarge` if there are too many files or bytes."""
        latest = self._store.latest()
        self._settled = latest.started - TICK_NS if latest else 0
        ignores = Ignores().below("", self._root / EXCLUDE)
        return self._list(str(self._root), "", ignores, latest.tree if latest else "")

    def paths(self, only: Sequence[str]) -> str:
        entries: dict[str, Entry] = {}
        for given in only:
            # A write goes through links, so the file that changes is the one at their end.
            named = self._root / given
            for real in {Path(os.path.realpath(named)), Path(os.path.realpath(named.parent), named.name)}:
                entries |= self._path(Path(os.path.normpath(real)))
        return self._store.put_tree(Tree(entries))

    def _path(self, real: Path) -> dict[str, Entry]:
        if real == self._root or any(real.is_relative_to(folder) for folder in self._hidden):
            return {}
        if not real.is_relative_to(self._root):
            return {str(real): Entry(SKIPPED, _OUTSIDE, stamp=_stamp_at(str(real)))}
        path = PurePosixPath(real.relative_to(self._root).as_posix())
        reasons = [*(_private(str(folder), True) for folder in path.parents[:-1]), _private(str(path), False)]
        if reason := max(reasons):
            return {str(path): Entry(SKIPPED, reason, stamp=_stamp_at(str(real)))}
        found = {str(path): look(self._root, str(path), self._bounds.file_bytes, self._store, self._secrets)}
        for folder in map(str, path.parents[:-1]):
            # Only to learn which folders the call made.
            found[folder] = look(self._root, folder, -1)
        return found

    def _list(self, full: str, prefix: str, ignores: Ignores, earlier: str) -> _Listing:
        with os.scandir(full) as found:
            items = []
            for item in found:
                items.append(item)
                self._entries += 1
                if self._entries > self._bounds.entries:
                    raise TooLarge(f"it has more than {self._bounds.entries:,} files and folders")
        if any(item.name == ".gitignore" for item in items):
            ignores = ignores.below(prefix, f"{full}/.gitignore")
        before = self._store.tree(earlier) if earlier else Tree({})
        listing = _Listing(Tree({}, _key(ignores)), earlier)
        same_rules = before.ignores == listing.tree.ignores
        for item in items:
            # Caches are not even reported: every test run changes them.
            if item.name in CACHES or item.path in self._hidden:
                continue
            self._check_time()
            known = before.entries.get(item.name, NOTHING)
            try:
                entry = self._item(item, prefix, ignores, known, same_rules, listing)
            except FileNotFoundError:
                continue
            except OSError:
                kind = SKIPPED_FOLDER if item.is_dir(follow_symlinks=False) else SKIPPED
                entry = Entry(kind, _UNREADABLE, stamp=_stamp_at(item.path))
            listing.tree.entries[item.name] = entry
        return listing

    def _item(
        self,
        item: os.DirEntry[str],
        prefix: str,
        ignores: Ignores,
        known: Entry,
        same_rules: bool,
        into: _Listing,
    ) -> Entry:
        status = item.stat(follow_symlinks=False)
        is_folder = stat.S_ISDIR(status.st_mode)
        path = prefix + item.name + "/" * is_folder
        if same_rules and known.kind in ((FOLDER,) if is_folder else (FILE, LINK)):
            reason = ""
        elif same_rules and known[:2] == (SKIPPED_FOLDER if is_folder else SKIPPED, _IGNORED):
            reason = _IGNORED
        elif is_folder and item.name in DEPENDENCIES:
            reason = "dependencies"
        elif is_folder and path.count("/") > _MAX_DEPTH:
            reason = "nested too deeply"
        else:
            reason = _private(prefix + item.name, is_folder) or (_IGNORED if ignores.ignores(path) else "")
        if reason and item.name == ".git" and is_folder:
            # The folder's own times move with every `git status`; this log moves with commits and checkouts.
            return Entry(SKIPPED_FOLDER, reason, stamp=_stamp_at(f"{item.path}/logs/HEAD"))
        if reason:
            return Entry(SKIPPED_FOLDER if is_folder else SKIPPED, reason, stamp=stamp(status))
        if is_folder:
            into.folders[item.name] = self._list(item.path, path, ignores, known.ref * (known.kind == FOLDER))
            return Entry(FOLDER, mode=stat.S_IMODE(status.st_mode))
        entry = _describe(item.path, status, self._bounds.file_bytes)
        if entry.kind != FILE:
            return entry
        self._bytes += status.st_size
        if self._bytes > self._bounds.total_bytes:
            raise TooLarge(f"its files come to more than {self._bounds.total_bytes:,} bytes")
        settled = max(status.st_mtime_ns, status.st_ctime_ns) < self._settled
        if settled and known.kind == FILE and known[2:] == entry[2:]:
            return known
        into.unread.append(item.name)
        return entry

    def _keep(self, full: str, listing: _Listing) -> str:
        entries = listing.tree.entries
        for name, folder in listing.folders.items():
            entries[name] = entries[name]._replace(ref=self._keep(f"{full}/{name}", folder))
        for name in listing.unread:
            self._check_time()
            try:
                data = read(f"{full}/{name}", self._bounds.file_bytes)
            except FileNotFoundError:
                del entries[name]
            except OSError:
                entries[name] = Entry(SKIPPED, _UNREADABLE, stamp=entries[name].stamp)
            else:
                entries[name] = _kept(entries[name], data, self._store, self._secrets)
        if listing.earlier and self._store.tree(listing.earlier) == listing.tree:
            return listing.earlier
        return self._store.put_tree(listing.tree)

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise TooLarge(f"reading it took more than {self._bounds.seconds:g} seconds")


def _stamp_at(path: str) -> str:
    try:
        return stamp(os.lstat(path))
    except OSError:
        return ""

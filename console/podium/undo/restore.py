"""Writes planned steps. Folders are entered by descriptor, so not even a new link is followed."""

import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from podium.core.errors import PodiumError, UsageError
from podium.storage.paths import private_folder
from podium.undo import scan
from podium.undo.plan import Step
from podium.undo.store import ABSENT, FILE, FOLDER, LINK, Entry, digest
from podium_servers.shared.gitignore import CACHES


def set_aside(
    root: Path, steps: dict[str, Step], backups: Path, limit: int, keys: Sequence[bytes]
) -> Path | None:
    """Copies the files that are about to be deleted or overwritten into a new folder under `backups`.

    A call may have moved or packed into one of them something that no snapshot holds, such as ignored data.
    """
    folder = None
    try:
        for path, (now, target, _) in steps.items():
            if now.kind != FILE or now[:2] == target[:2]:
                continue
            data = scan.read(root / path, limit)
            if any(key in data for key in keys):
                continue
            if folder is None:
                folder = Path(tempfile.mkdtemp("", time.strftime("%Y%m%d-%H%M%S-"), private_folder(backups)))
            (folder / path).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            (folder / path).touch(mode=0o600)
            (folder / path).write_bytes(data)
    except OSError as error:
        raise UsageError(
            f"Cannot keep a copy of {path!r} in {backups}: {error.strerror or error}. Nothing was changed. "
            "Fix that and undo again."
        ) from error
    return folder


def restore(root: Path, steps: dict[str, Step], content: Callable[[str], bytes]) -> None:
    """Bring each path to its target. `content` gives a file's bytes by their hash."""
    staged: dict[str, PurePosixPath] = {}
    path = ""
    try:
        # Write temporary files first, so that a full disk or a damaged store changes nothing.
        try:
            for path, step in steps.items():
                folder = _nearest_folder(root, path)
                if not os.access(root / folder, os.W_OK | os.X_OK):
                    raise PermissionError(0, f"the folder {folder} is read-only")
                if step.target.kind in (FILE, LINK):
                    staged[path] = folder / _spare_name(path)
                    _remove_spares(root, path, folder)
                    _stage(root, staged[path], step.target, content)
            for path, (now, *_) in steps.items():
                status = scan.status_of(root, path)
                if now.kind != FOLDER and now.stamp != (scan.stamp(status) if status else ""):
                    raise OSError(0, "it was changed just now")
        except OSError as error:
            raise UsageError(
                f"Cannot write {path!r}: {error.strerror}. Nothing was changed. Fix that and try again."
            ) from error
        try:
            # Before any deletion, so that a crash never leaves a renamed file under neither name.
            free = {path for path in staged if not _obstructed(steps, path)}
            for path in sorted(free):
                _place(root, PurePosixPath(path), steps[path].target, staged[path])
                del staged[path]
            for path in sorted(steps.keys() - free, reverse=True):
                _clear(root, PurePosixPath(path), steps[path])
            for path in sorted(steps.keys() - free):
                _place(root, PurePosixPath(path), steps[path].target, staged.get(path))
                staged.pop(path, None)
            # Last, because a folder's old mode may forbid writing to it.
            for path in sorted(steps, reverse=True):
                if steps[path].target.kind == FOLDER:
                    with _enter(root, PurePosixPath(path)) as descriptor:
                        os.fchmod(descriptor, steps[path].target.mode)
        except OSError as error:
            raise PodiumError(
                f"Writing stopped at {path!r}: {error.strerror}. Fix that and try again to finish."
            ) from error
    finally:
        for spare in staged.values():
            with suppress(OSError), _enter(root, spare.parent) as descriptor:
                os.unlink(spare.name, dir_fd=descriptor)


def _obstructed(steps: dict[str, Step], path: str) -> bool:
    """Whether another step must go first, to remove a folder at the path or to change one above it."""
    return steps[path].now.kind == FOLDER or any(str(above) in steps for above in PurePosixPath(path).parents)


def _spare_name(path: str) -> str:
    return f".podium-undo-{digest(os.fsencode(path))[:16]}"


def _remove_spares(root: Path, path: str, nearest: PurePosixPath) -> None:
    """Remove the temporary file for this path that a killed process left."""
    for folder in (nearest, *nearest.parents):
        with suppress(FileNotFoundError), _enter(root, folder) as descriptor:
            os.unlink(_spare_name(path), dir_fd=descriptor)


@contextmanager
def _enter(root: Path, folder: PurePosixPath, create: bool = False) -> Iterator[int]:
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in folder.parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


def _nearest_folder(root: Path, path: str) -> PurePosixPath:
    return next(
        folder for folder in PurePosixPath(path).parents if scan.look(root, str(folder), -1).kind == FOLDER
    )


def _stage(root: Path, spare: PurePosixPath, target: Entry, content: Callable[[str], bytes]) -> None:
    with _enter(root, spare.parent) as folder:
        if target.kind == LINK:
            os.symlink(target.ref, spare.name, dir_fd=folder)
            return
        with open(
            os.open(spare.name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb"
        ) as file:
            file.write(content(target.ref))
            file.flush()
            os.fchmod(file.fileno(), target.mode)
            os.fsync(file.fileno())


def _clear(root: Path, path: PurePosixPath, step: Step) -> None:
    """Remove what a rename cannot replace."""
    now, target = step.now.kind, step.target.kind
    if now == ABSENT or (target != ABSENT and (now == FOLDER) == (target == FOLDER)):
        return
    with _enter(root, path.parent) as folder:
        if now == FOLDER:
            _clear_caches(root, path)
            os.rmdir(path.name, dir_fd=folder)
        else:
            os.unlink(path.name, dir_fd=folder)


def _clear_caches(root: Path, path: PurePosixPath) -> None:
    with _enter(root, path) as folder:
        for name in CACHES.intersection(os.listdir(folder)):
            if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
                shutil.rmtree(name, dir_fd=folder)
            else:
                os.unlink(name, dir_fd=folder)


def _place(root: Path, path: PurePosixPath, target: Entry, spare: PurePosixPath | None) -> None:
    if spare:
        with _enter(root, spare.parent) as source, _enter(root, path.parent, create=True) as folder:
            os.replace(spare.name, path.name, src_dir_fd=source, dst_dir_fd=folder)
    elif target.kind == FOLDER:
        with _enter(root, path.parent, create=True) as folder, suppress(FileExistsError):
            os.mkdir(path.name, 0o700, dir_fd=folder)

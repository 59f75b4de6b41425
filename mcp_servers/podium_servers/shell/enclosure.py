"""The sandbox of a program that stays running and has folders of its own, such as an outside agent."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from podium_servers.config import ServerConfig
from podium_servers.files.confine import Bounds
from podium_servers.shell import guarding, layout, sandbox, scratch
from podium_servers.shell.layout import Layout, Permit

_SCRIPTS = (".py", ".js", ".mjs", ".cjs")
_MAX_MODULES = 200
"""Each is a mount."""


@dataclass(frozen=True)
class Enclosure:
    config: ServerConfig
    permit: Permit
    layout: Layout
    own: tuple[Path, ...]
    locked: tuple[Path, ...]
    inode: int
    """Of the working folder. One that was removed and made again needs a new sandbox."""

    @classmethod
    def plan(
        cls,
        config: ServerConfig,
        permit: Permit,
        command: Sequence[str],
        *,
        own: Sequence[Path],
        foreign: Sequence[Path],
        locked: Sequence[Path],
    ) -> "Enclosure":
        """The program may write to `own`, but for `locked`, and does not see the rest of `foreign`."""
        base, bounds = layout.plan(config, permit), Bounds(config)
        for path in own:
            if not path.suffix and not path.exists():
                path.mkdir(mode=0o700, parents=True)
        opened = {path for path in own if path.exists() and not bounds.hides(path)}

        def within(path: Path, folders: set[Path]) -> bool:
            return not folders.isdisjoint((path, *path.parents))

        # What a rule names stays hidden, and so do Podium's own folders.
        folders, files = (
            {path for path in paths if not within(path, opened) or path in (*base.ruled, *bounds.hidden)}
            for paths in (base.hidden_folders, base.hidden_files)
        )
        others = {path for path in foreign if path.exists() and not within(path, opened | folders)}
        others -= {path for path in others for root in (*bounds.roots, *opened) if within(root, {path})}
        folders |= {path for path in others if path.is_dir()}
        files = {path for path in files | (others - folders) if not within(path, others & folders)}
        covers = folders | {Path(each).resolve() for each in layout.PRIVATE}
        parts = {path for path in _installed(command) if within(path.parent, covers)}
        settled = {*bounds.roots, *opened, *files, *base.read_only, *base.ruled}
        parts = {path for path in parts if not within(path, settled)}
        guarded = tuple(path for path in map(Path.resolve, locked) if within(path, opened))
        shown = replace(
            base,
            writable=base.writable | opened,
            read_only=(base.read_only - opened) | parts | {path for path in guarded if path.exists()},
            hidden_folders=folders,
            hidden_files=files,
        )
        return cls(config, permit, shown, tuple(sorted(opened)), guarded, os.stat(config.root).st_ino)

    @contextmanager
    def wrap(self, argv: list[str], run: str) -> Iterator[list[str]]:
        """`argv` as it runs in the sandbox, which it may do inside the block."""
        scratch.prepare(folder := scratch.folder_for(self.config, run))
        # The layout keeps a frozen program from writing, and it still needs its network.
        with sandbox.wrap(
            self.config, argv, replace(self.permit, frozen=False), self.layout, folder
        ) as words:
            yield words

    def guarded(self, moved: list[str]) -> AbstractContextManager[None]:
        """Let the program run only inside this block. See `guarding.guarded`."""
        return guarding.guarded(self.config, self.permit, self.layout, moved, self.own, self.locked)


def _installed(command: Sequence[str]) -> Iterator[Path]:
    """The files that a command names, each with the code that was installed with it."""
    for word in (word for word in command if os.path.isabs(word) and os.path.isfile(word)):
        for path in (
            Path(os.path.realpath(Path(word).parent), Path(word).name),
            Path(os.path.realpath(word)),
        ):
            if npm := [each for each in path.parents if each.name == "node_modules"]:
                yield npm[-1]
            elif os.path.isfile(path.parent.parent / "pyvenv.cfg"):
                yield path.parent.parent
            else:
                yield from (path, *_modules(path))


def _modules(script: Path) -> list[Path]:
    """What a script may import from its folder. The rest of that folder, such as sockets, stays hidden."""
    with suppress(OSError):
        found = (
            each
            for each in (script.parent.iterdir() if script.suffix in _SCRIPTS else ())
            if each.suffix in _SCRIPTS or each.name == "node_modules" or os.path.isfile(each / "__init__.py")
        )
        return sorted(each for each in found if not each.is_symlink())[:_MAX_MODULES]
    return []

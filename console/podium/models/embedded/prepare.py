"""Downloads a model and converts it to GGUF, once, under a lock."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from podium.models.embedded import download
from podium.models.embedded.installed import DEFAULT, FALLBACK, InstalledModel, InstalledModels, stamp
from podium.models.embedded.progress import REPEAT_SECONDS, Say
from podium.models.errors import ModelError


def prepare(source: str, installed: InstalledModels, say: Say) -> tuple[str, InstalledModel]:
    """Return the source used and its file. An empty `source` means the default model or its fallback."""
    if source:
        return source, _prepare(source, installed, say)
    if ready := installed.find(DEFAULT):
        return DEFAULT, ready
    if ready := installed.find(""):
        say(f"Using {FALLBACK}. To try the stronger default again, run once with --model local/{DEFAULT}")
        return FALLBACK, ready
    try:
        return DEFAULT, _prepare(DEFAULT, installed, say)
    except download.Unavailable as error:
        say(f"{error.problem} Falling back to the smaller {FALLBACK}.")
    ready = _prepare(FALLBACK, installed, say)
    installed.fell_back.touch(0o600)
    return FALLBACK, ready


def _prepare(source: str, installed: InstalledModels, say: Say) -> InstalledModel:
    if ready := installed.find(source):
        return ready
    for folder in (installed.folder.parent.parent, installed.folder.parent, installed.folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    with _locked(installed.file(source, ".lock"), Path(source).name, say):
        if ready := installed.find(source):
            return ready
        ready = _inspect(source, _obtain(source, installed.file(source, ".gguf"), say))
        installed.keep(source, ready)
        return ready


@contextmanager
def _locked(path: Path, label: str, say: Say) -> Iterator[None]:
    lock, patience = FileLock(path, mode=0o600), 0
    while not lock.is_locked:
        try:
            lock.acquire(timeout=patience)
        except Timeout:
            say(f"Waiting for another Podium to prepare {label}")
            patience = REPEAT_SECONDS
    try:
        yield
    finally:
        lock.release()


def _obtain(source: str, target: Path, say: Say) -> list[Path]:
    """The model's GGUF file, or its shards."""
    from podium.models.embedded.convert import check, convert

    path = Path(source)
    if path.is_absolute() and path.is_file():
        whole = download.SHARD.sub("", path.name)
        if whole == path.name:
            return [path]
        return sorted(
            file for file in path.parent.glob("*-of-*") if download.SHARD.sub("", file.name) == whole
        )
    if path.is_absolute() and path.is_dir():
        files = [file.name for file in path.iterdir()]
        if _has_gguf(files) or not any(file.endswith(".safetensors") for file in files):
            return [path / file for file in download.choose_gguf(files, None, source)]
        convert(path, target, path.name, say)
        return [target]
    named = download.REPOSITORY.fullmatch(source)
    if not named or named[1].endswith(".gguf"):
        raise ModelError(
            f"local/{source} is not a file, a folder or a repository (OWNER/NAME). "
            "An absolute path takes two slashes: local//path/to/model.gguf."
        )
    say(f"Looking up {named[1]}")
    repository = download.Repository(named[1], say)
    weights = sorted(filter(download.WEIGHTS.fullmatch, repository.files))
    if named[2] or _has_gguf(repository.files) or not weights or "config.json" not in repository.files:
        return repository.download(download.choose_gguf(repository.files, named[2], named[1]))
    folder = repository.download([file for file in download.DESCRIPTIONS if file in repository.files])[
        0
    ].parent
    check(folder, source)
    repository.download(weights)
    convert(folder, target, path.name, say)
    return [target]


def _has_gguf(files: Sequence[str]) -> bool:
    return any(file.endswith(".gguf") for file in files)


def _inspect(source: str, shards: Sequence[Path]) -> InstalledModel:
    import gguf

    try:
        readers = [gguf.GGUFReader(shard) for shard in shards]
        fields = readers[0].fields
        context = fields[f"{fields['general.architecture'].contents()}.context_length"].contents()
    except (ValueError, KeyError, IndexError) as error:
        raise ModelError(
            f"{shards[0]} is not a whole GGUF model. Download it again; for safetensors, name the folder."
        ) from error
    template = fields.get("tokenizer.chat_template")
    return InstalledModel(
        path=str(shards[0]),
        context=int(context),
        parameters=sum(int(tensor.n_elements) for reader in readers for tensor in reader.tensors),
        template_takes_tools=template is not None and "tools" in template.contents(),
        stamp=stamp(source, shards[0]),
    )

"""Finding an embedder in a folder or the Hugging Face cache, and downloading it there."""

from collections.abc import Mapping
from pathlib import Path

from podium.workspace.library_imports import importing

MODEL_FILES = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
MULTILINGUAL = "ibm-granite/granite-embedding-107m-multilingual"
"""The one model that is run from safetensors, which is half the download of its ONNX export."""
WEIGHTS = "model.safetensors"


def cache_folder(env: Mapping[str, str]) -> Path:
    if given := env.get("HF_HUB_CACHE") or env.get("HUGGINGFACE_HUB_CACHE"):
        return Path(given).expanduser()
    home = env.get("HF_HOME") or f"{env.get('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    return Path(home).expanduser() / "hub"


def model_file(folder: Path, repo: str | None = None) -> Path | None:
    """The model in a folder that also has its tokenizer."""
    if not (folder / "tokenizer.json").is_file():
        return None
    if repo == MULTILINGUAL:
        return (
            folder / WEIGHTS if all((folder / name).is_file() for name in (WEIGHTS, "config.json")) else None
        )
    return next((folder / name for name in MODEL_FILES if (folder / name).is_file()), None)


def cached(repo: str, env: Mapping[str, str]) -> Path | None:
    """Find a cached snapshot without the hub's client, whose import costs more than loading the model."""
    snapshots = cache_folder(env) / f"models--{repo.replace('/', '--')}" / "snapshots"
    return next((folder for folder in sorted(snapshots.glob("*")) if model_file(folder, repo)), None)


def download(repo: str, env: Mapping[str, str]) -> None:
    with importing("huggingface_hub"):
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url
        from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError, RemoteEntryNotFoundError
        from huggingface_hub.utils import tqdm

    class NoBar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: object, **options: object) -> None:
            super().__init__(*args, **options | {"disable": True})

    try:
        # One try, as a download would retry for over 20 s to learn that there is no network.
        url = hf_hub_url(repo, "tokenizer.json", endpoint=env.get("HF_ENDPOINT"))
        get_hf_file_metadata(url, endpoint=env.get("HF_ENDPOINT"))
    except (HfHubHTTPError, ValueError):
        pass  # The download says what is wrong.
    except Exception as error:
        raise ConnectionError("Hugging Face cannot be reached") from error

    def fetch(name: str) -> bool:
        try:
            hf_hub_download(
                repo, name, cache_dir=cache_folder(env), endpoint=env.get("HF_ENDPOINT"), tqdm_class=NoBar
            )
        except RemoteEntryNotFoundError:
            return False
        except LocalEntryNotFoundError as error:
            raise ConnectionError("it could not be downloaded") from error
        return True

    if not fetch("tokenizer.json"):
        raise FileNotFoundError("the repository has no tokenizer.json")
    if repo == MULTILINGUAL:
        if not (fetch("config.json") and fetch(WEIGHTS)):
            raise FileNotFoundError(f"the repository has no {WEIGHTS}")
        return
    # Before the model, whose arrival tells other processes that the download is whole.
    if not repo.startswith("Xenova/"):
        fetch("1_Pooling/config.json")
    if not any(fetch(name) for name in MODEL_FILES):
        raise FileNotFoundError("the repository has no ONNX model")

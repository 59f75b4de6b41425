"""Process-wide settings that make the `podium` command faster or quieter. The Python API applies none."""

import atexit
import gc
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import cast

from podium.workspace.library_imports import TUNING, importing


def tune_process() -> None:
    # A full collection walks every loaded library and stops all work for 100 ms or more, and by default comes
    # several times in one wide plan. The younger generations stay small, so that they never delay a key.
    gc.set_threshold(1_000, 5, 400)
    # At exit, Python would collect among every loaded module, only for the process to end.
    atexit.register(gc.freeze)
    # Half of httpx's import time is its optional command line (click, rich, pygments).
    # A None here makes that import fail, as it does where the extra is not installed.
    sys.modules.setdefault("httpx._main", cast(ModuleType, None))
    TUNING.update(sdk=_sdk, litellm=_litellm, numpy=_numpy, huggingface_hub=_huggingface_hub)


@contextmanager
def _litellm() -> Iterator[None]:
    # The import makes a million objects that live for good: collecting among them only stalls other threads.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
    warnings.filterwarnings("ignore", message="Pydantic serializer warnings")


@contextmanager
def _sdk() -> Iterator[None]:
    from pydantic import BaseModel

    # Half of these imports' time goes to validators for hundreds of messages, of which a run uses a few.
    BaseModel.model_config["defer_build"] = True
    try:
        yield
    finally:
        del BaseModel.model_config["defer_build"]


@contextmanager
def _numpy() -> Iterator[None]:
    from threadpoolctl import threadpool_limits

    # Our matrices are small: BLAS threads spend far longer spinning than multiplying, from the import on.
    with importing("openblas", OPENBLAS_NUM_THREADS="1"):
        yield
    threadpool_limits(1, "blas")


@contextmanager
def _huggingface_hub() -> Iterator[None]:
    import logging

    yield
    # Its warnings would paint over the console.
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)

"""The child process: prepares one model and serves it until its standard input closes.

It reads one JSON line of settings, and writes JSON lines: any number of `status`, then `url` or `error`.
Downloading and converting happen here too, so that ending the process cancels them at any point.
"""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any

from podium.core.errors import PodiumError
from podium.models.embedded.installed import InstalledModel, InstalledModels
from podium.models.embedded.prepare import prepare

PROMPT_CACHE_MIB = 1024
WARNINGS_AND_ERRORS = 2


def serve(ready: InstalledModel, settings: dict[str, Any]) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = ready.path
    params.hostnames = ["127.0.0.1"]
    params.port = 0
    params.api_keys = [settings["key"]]
    params.n_ctx = min(ready.context, settings["window"])
    params.n_predict = ready.max_output(params.n_ctx)
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"] or _cores()
    params.cache_prompt = True
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.ui = params.endpoint_slots = params.warmup = False
    params.verbosity = WARNINGS_AND_ERRORS
    return xllamacpp.Server(params)


def _cores() -> int:
    """The usable physical cores. llama.cpp slows down sharply with more threads than that."""
    import psutil

    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Two threads beat one even where they share a physical core.
    return min(allowed, max(2, psutil.cpu_count(logical=False) or allowed))


def _exit_with_parent() -> None:
    while os.read(0, 4096):
        pass
    os._exit(0)


def main() -> None:
    # Libraries print to descriptor 1, so the parent is spoken to on a copy of it.
    parent = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def tell(**message: str) -> None:
        parent.write(json.dumps(message) + "\n")

    settings = json.loads(sys.stdin.readline())
    watch = threading.Thread(target=_exit_with_parent, daemon=True)
    watch.start()
    try:
        source, ready = prepare(
            settings["source"], InstalledModels(Path(settings["cache"])), lambda line: tell(status=line)
        )
    except PodiumError as error:
        return tell(error=str(error))
    except OSError as error:
        return tell(error=f"Cannot prepare the model: {error}. Free some space, or set PODIUM_CACHE.")
    tell(status=f"Loading {Path(source).name}")
    server = serve(ready, settings)
    tell(url=server.listening_address)
    return watch.join()


if __name__ == "__main__":
    main()

"""Opens an ONNX model through a cached, optimised copy, which loads sooner and maps its weights from disk."""

import os
import platform
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from podium.core.text import digest
from podium.storage.paths import private_folder
from podium.workspace.library_imports import importing

with importing("onnxruntime", ORT_DISABLE_TELEMETRY="1"):
    import onnxruntime

    onnxruntime.disable_telemetry_events()

_GRAPH, _WEIGHTS = "model.onnx", "weights"


def open_session(model: Path, cache: Path) -> Any:
    """An inference session. If the copy is damaged or cannot be written, it runs the model itself."""
    levels, file = onnxruntime.GraphOptimizationLevel, model.stat()
    owner = digest(str(model))[:16]
    version = digest(f"{file.st_size} {file.st_mtime_ns} {onnxruntime.__version__} {platform.machine()}")
    copy = cache / "embedders" / f"{owner}-{version[:16]}"
    try:
        if not copy.exists():
            for outdated in set(copy.parent.glob(f"{owner}-*")) - {copy}:
                shutil.rmtree(outdated, ignore_errors=True)
            _optimise(model, copy)
        return _session(copy / _GRAPH, _options(levels.ORT_DISABLE_ALL))
    except Exception:  # onnxruntime's errors share no base class.
        shutil.rmtree(copy, ignore_errors=True)
        return _session(model, _options(levels.ORT_ENABLE_EXTENDED))


def _optimise(model: Path, copy: Path) -> None:
    with tempfile.TemporaryDirectory(dir=private_folder(copy.parent)) as draft:
        # A higher level would tie the copy to this processor.
        options = _options(onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED)
        options.optimized_model_filepath = os.path.join(draft, _GRAPH)
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", _WEIGHTS)
        _session(model, options)
        for path in Path(draft).iterdir():
            path.chmod(0o600)
            with path.open("rb") as written:
                os.fsync(written.fileno())
        with suppress(OSError):  # Another process was first.
            os.rename(draft, copy)


def _options(level: Any) -> Any:
    options = onnxruntime.SessionOptions()
    # A pool of threads spins while idle, and an arena never gives memory back.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4
    options.graph_optimization_level = level
    return options


def _session(model: Path, options: Any) -> Any:
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])

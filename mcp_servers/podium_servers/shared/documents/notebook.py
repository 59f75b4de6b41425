"""Jupyter notebooks, a part for each cell with its output as text."""

import json
import re
from collections.abc import Iterator
from typing import Any

from podium_servers.shared.documents.model import Part
from podium_servers.shared.text_encoding import decode

MAX_OUTPUT_CHARS = 4_000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def parts(data: bytes, name: str) -> Iterator[Part]:
    notebook = json.loads(decode(data).text)
    if "cells" not in notebook:
        raise ValueError("it has no `cells`, which format 4 requires")
    for number, cell in enumerate(notebook["cells"], 1):
        outputs = "\n".join(_output(each).rstrip("\n") for each in cell.get("outputs") or ())
        if (more := len(outputs) - MAX_OUTPUT_CHARS) > 0:
            half = MAX_OUTPUT_CHARS // 2
            outputs = f"{outputs[:half]}\n[{more:,} characters of output left out]\n{outputs[-half:]}"
        text = "".join(cell["source"]).rstrip("\n") + (f"\n[output]\n{outputs}" if outputs else "")
        yield Part(f"cell {number}", re.sub(r"(?<=;base64,)[\w+/=]{100,}", "…", text), cell["cell_type"])


def _output(output: dict[str, Any]) -> str:
    """Text is stored as a string or as a list of lines, and `join` takes either."""
    if output["output_type"] == "stream":
        return _COLOUR.sub("", "".join(output["text"]))
    if output["output_type"] == "error":
        return _COLOUR.sub("", "\n".join(output["traceback"]) or f"{output['ename']}: {output['evalue']}")
    forms = output.get("data", {})
    text = "".join(forms.get("text/markdown") or forms.get("text/plain") or "")
    unseen = [f"[{kind}, not shown]" for kind in forms if kind.startswith("image/") or not text]
    return "\n".join(filter(None, (text, *unseen)))

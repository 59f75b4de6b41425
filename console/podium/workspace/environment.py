"""The .env file, and which variables are secrets or could redirect Podium."""

import io
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from podium.workspace.file_reader import Reader
from podium.workspace.problems import Unreadable

MIN_SECRET_CHARS = 8
_KEY_LIKE = re.compile(
    r"(?:^|_)(?:KEYS?|TOKEN|SECRETS?|PASS|PASSPHRASE|CREDENTIALS?|PAT|COOKIE|DSN)(?:_|$)"
    r"|APIKEY|PASSWORD|PASSWD|(?:AUTH|AUTHORIZATION|TOKEN|SECRET|_PWD)$|^OTEL_.*HEADERS$"
)
_PLAIN_KEY = re.compile(r"_(?:API_?KEY|KEY|KEY_ID|TOKEN|SECRET|PASSWORD)$")
_REDIRECTS = re.compile(
    r"^(?:PODIUM|LITELLM|OTEL|HF|HUGGINGFACE|SSL|OPENAI|ANTHROPIC|AZURE|AWS|BEDROCK|VERTEX|VERTEXAI|GEMINI"
    r"|OLLAMA|OPENROUTER|DATABRICKS|WATSONX|WX|SNOWFLAKE|CLOUDFLARE|OCI|AICORE|CHROMA|TEMPORAL)_"
    r"|_(?:BASE|BASE_URL|API_URL|API_HOST|ENDPOINT|ENDPOINT_URL|PROXY|CA_BUNDLE)$"
    r"|^GOOGLE_APPLICATION_CREDENTIALS$"
)
# A project's own application settings, which no provider reads.
_APPLICATION = re.compile(r"^(?:NEXT_PUBLIC|NUXT|VITE|REACT_APP|EXPO_PUBLIC|PUBLIC|APP|API)_")
_NEVER = ("PODIUM_HOME", "PODIUM_CACHE")
_PLACEHOLDER = re.compile(
    r"(?i)(?:^|[-_ ])(?:your|placeholder|change[-_ ]?me|replace[-_ ]?me|not[-_ ]needed|not[-_ ]required)"
    r"(?:[-_ ]|$)|^(?:\w+-)*(?:x+|\.+|\*+)$|^<.*>$|^\$\{.*\}$"
)
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_OPTION = re.compile(r"((?:(?<!\S)--|[?&])\w[\w-]*)([= ])\w[\w.-]{7,}")
_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


def key_like(name: str) -> bool:
    name = re.sub("[-. ]", "_", name.upper())
    # git stops working when one of its numbered GIT_CONFIG_KEY_n settings goes missing.
    return bool(_KEY_LIKE.search(name)) and not name.startswith("GIT_CONFIG_")


def loads_weights(model: str | None) -> bool:
    """Whether a model's name picks a file for Podium to load. Plain `local` is Podium's own choice."""
    return (model or "").strip().startswith("local/")


def loads_embedder(embedder: str | None) -> bool:
    return (embedder or "").strip().lower() not in ("", "none")


def needs_trust(name: str, value: str) -> bool:
    """Whether a variable in .env could change where Podium connects, or what it loads."""
    name = name.upper()
    if name == "PODIUM_MODEL":
        return loads_weights(value) or bool(_REFERENCE.search(value))
    if name == "PODIUM_EMBEDDER":
        return loads_embedder(value)
    if name.startswith(("PODIUM_", "HF_")):
        return True
    return bool(_REDIRECTS.search(name)) and not _PLAIN_KEY.search(name) and not _APPLICATION.match(name)


def load_dotenv(reader: Reader) -> dict[str, str]:
    path = reader.root / ".env"
    # A folder of this name is a virtual environment.
    if not reader.exists(path) or os.path.isdir(path):
        return {}
    try:
        values = read_dotenv(reader, path)
    except Unreadable as error:
        reader.report(path, f"Skipped. {error}", error.line)
        return {}
    for name in _NEVER:
        if values.pop(name, None) is not None:
            reader.report(path, f"{name} is never read from .env. Set it in your shell.")
    return values


def read_dotenv(reader: Reader, path: Path) -> dict[str, str]:
    """The values as written, references unexpanded. Messages never quote a line: it may hold a key."""
    from dotenv.parser import parse_stream

    text = re.sub(
        r"(?im)^[^\S\n]*(?:set[^\S\n]+(?=\w+=)|\$env:)", "", reader.text(path).replace("\u200b", "")
    )
    values = {}
    for binding in parse_stream(io.StringIO(text)):
        typed = binding.original.string
        line = binding.original.line + typed[: len(typed) - len(typed.lstrip())].count("\n")
        if binding.error or (binding.key and binding.value is None):
            reader.report(path, "This line was skipped. Write NAME=value, and close any quote.", line)
        elif binding.key and binding.value is not None:
            values[binding.key] = re.sub(r"^[“‘](.*)[”’]$", r"\1", binding.value.strip())
    return values


def expand(values: Mapping[str, str], outer: Mapping[str, str]) -> dict[str, str]:
    """Fills in ${NAME} from `outer`, then from earlier lines."""
    done: dict[str, str] = {}
    for name, value in values.items():
        # The cap stops lines that each repeat the last from filling memory.
        done[name] = _REFERENCE.sub(lambda m: outer.get(m[1]) or done.get(m[1]) or m[2] or "", value)[:65_536]
    return done


def with_references(names: Iterable[str], values: Mapping[str, str]) -> dict[str, str]:
    """Those of `names` that .env sets, and every variable that they refer to."""
    found: dict[str, str] = {}
    todo = list(names)
    while todo:
        if (name := todo.pop()) in values and name not in found:
            found[name] = values[name]
            todo += [match[1] for match in _REFERENCE.finditer(values[name])]
    return found


def without_keys(values: Mapping[str, str]) -> dict[str, str]:
    """Leave API keys out of a fingerprint, so that changing one does not ask for trust again."""
    return {name: "" if _PLAIN_KEY.search(name.upper()) else value for name, value in values.items()}


def hide_credentials(text: str) -> str:
    """Hide credentials by position. Hiding by value would let a workspace conceal its command."""
    text = _OPTION.sub(lambda m: f"{m[1]}{m[2]}***" if key_like(m[1].lstrip("?&")) else m[0], text)
    return _URL_PASSWORD.sub("://***@", text)


def secrets_in(values: Mapping[str, str], named: Iterable[str] = ()) -> set[str]:
    """The values worth redacting. Redacting a plain word would damage every text that uses it."""
    found = {values.get(name, "") for name in named}
    for name, value in values.items():
        found.update(_URL_PASSWORD.findall(value))
        if key_like(name) and not name.upper().endswith(("_URL", "_URI", "_FILE", "_PATH", "_DIR", "_NAME")):
            found.add(re.sub(r"(?i)^(?:bearer|basic|token)\s+", "", value))
    return {value for value in map(str.strip, found) if _is_secret(value)}


def header_variables(tables: Iterable[Mapping[str, str]]) -> set[str]:
    """The variables that headers with key-like names draw on."""
    values = [value for table in tables for name, value in table.items() if key_like(name)]
    return {match[1] for value in values for match in _REFERENCE.finditer(value)}


def _is_secret(value: str) -> bool:
    if len(value) < MIN_SECRET_CHARS or len(set(value)) < 3 or _PLACEHOLDER.search(value[:200]):
        return False
    if value.isalpha() and len(value) <= 16 and (value[1:].islower() or value.isupper()):
        return False
    return not (os.path.isabs(value) and os.path.exists(value))

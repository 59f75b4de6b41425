"""Checks that several scripted providers share: SDK types, images and schemas."""

import base64
import collections.abc
import io
import types
import typing
from functools import cache

import typing_extensions

from tests.support.endpoint_script import Invalid, require

_TAGS = ("type", "role", "stream")
_WRAPPERS = (typing.Annotated, typing_extensions.Required, typing_extensions.NotRequired)


class _Mismatch(Invalid):
    def __init__(self, path: tuple, problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, path))}: {problem}")
        self.rank = (not (path and path[-1] in _TAGS), len(path), "Extra" not in problem)


def conform(value, kind, path: tuple = ()) -> None:
    """Check JSON against one of an SDK's request types. Unlike pydantic, this refuses unknown fields."""
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in _WRAPPERS:
        conform(value, arguments[0], path)
    elif origin in (typing.Union, types.UnionType):
        failures = []
        for choice in arguments:
            try:
                return conform(value, choice, path)
            except _Mismatch as failure:
                failures.append(failure)
        raise max(failures, key=lambda failure: failure.rank)
    elif origin in (typing.Literal, typing_extensions.Literal):
        if value not in arguments:
            raise _Mismatch(path, f"Input should be one of {arguments}")
    elif typing_extensions.is_typeddict(kind):
        _conform_object(value, kind, path)
    elif origin in (list, collections.abc.Iterable) or "Sequence" in origin.__name__:
        if not isinstance(value, list):
            raise _Mismatch(path, "Input should be a list")
        for index, item in enumerate(value):
            conform(item, arguments[0], (*path, index))
    elif not isinstance(value, (int, float) if origin is float else origin):
        raise _Mismatch(path, f"Input should be {origin.__name__}")
    return None


def _conform_object(value, kind, path: tuple) -> None:
    conform(value, dict, path)
    fields = _fields(kind)
    # The tag comes first, so that a union reports on the member that was meant.
    for name in sorted(value, key=lambda name: name not in _TAGS):
        if name not in fields:
            raise _Mismatch((*path, name), "Extra inputs are not permitted")
        conform(value[name], fields[name], (*path, name))
    for name, field in fields.items():
        if name not in value and typing.get_origin(field) is typing_extensions.Required:
            raise _Mismatch((*path, name), "Field required")


@cache
def _fields(kind) -> dict:
    return typing_extensions.get_type_hints(kind, include_extras=True)


def picture_size(media_type: str, data: str) -> tuple[int, int]:
    """The size of an image, which must be of its stated type."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(data))) as image:
            require(image.get_format_mimetype() == media_type, f"The image is not {media_type}.")
            return image.size
    except (OSError, ValueError):
        raise Invalid("Could not process image") from None


def subschemas(schema):
    """A JSON Schema and every schema inside it."""
    if isinstance(schema, dict):
        yield schema
        inner = [schema.get("items"), schema.get("additionalProperties")]
        inner += [each for key in ("anyOf", "oneOf", "allOf") for each in schema.get(key, ())]
        inner += [each for key in ("properties", "$defs") for each in schema.get(key, {}).values()]
        for each in inner:
            yield from subschemas(each)


def object_at_top(schema: dict, where: str) -> None:
    # OpenAI's and Anthropic's errors are quoted in github.com/nspady/google-calendar-mcp/issues/39.
    # No source was found for Gemini.
    require(schema.get("type") == "object", f"{where}: type should be 'object'")
    unions = schema.keys() & {"oneOf", "allOf", "anyOf"}
    require(not unions, f"{where} does not support oneOf, allOf, or anyOf at the top level")

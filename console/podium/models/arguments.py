"""Parses tool arguments, and fixes common mistakes in them where the schema leaves no doubt."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from podium.core.text import read_json

Schema = dict[str, Any]
_ANYTHING = frozenset({"object", "array", "string", "number", "boolean", "null"})
_NAMES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}


def parse_arguments(text: str) -> dict[str, Any] | None:
    """A call's arguments, or None if the text is not one JSON object."""
    try:
        value = read_json(text)
        if isinstance(value, str):
            # Some servers encode the arguments twice.
            value = read_json(value or "null")
    except ValueError:
        return None
    return {} if value is None else value if isinstance(value, dict) else None


def coerce(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """Decode a JSON string where no string is allowed, and drop a null that stands for "not given".

    Whatever is still wrong is left for validation to report.
    """
    return dict(_Fixer(schema).fix(arguments, [schema]))


class _Fixer:
    def __init__(self, root: Schema) -> None:
        self._root = root

    def fix(self, value: Any, choices: list[Any]) -> Any:
        """`choices` are the schemas that may apply to `value`."""
        if not choices:
            return value
        if isinstance(value, str):
            value = _decoded(value, self._allowed(choices))
        if not isinstance(value, dict | list):
            return value
        parts = [part for choice in choices for part in self._parts(choice, set())]
        if isinstance(value, list):
            return [self.fix(item, list(_item(parts, index))) for index, item in enumerate(value)]
        required = [name for p in parts if isinstance(p.get("required"), list) for name in p["required"]]
        fixed = {}
        for name, item in value.items():
            inner = list(_property(parts, name))
            if item is not None or name in required or not inner or "null" in self._allowed(inner):
                fixed[name] = self.fix(item, inner)
        return fixed

    def _allowed(self, choices: list[Any]) -> frozenset[str]:
        return frozenset().union(*(self._types(choice, frozenset()) for choice in choices))

    def _types(self, schema: Any, inside: frozenset[int]) -> frozenset[str]:
        if not isinstance(schema, dict):
            return _ANYTHING
        if id(schema) in inside:
            return frozenset()
        inside |= {id(schema)}
        declared, found = schema.get("type"), _ANYTHING
        if isinstance(declared, str | list):
            names = [declared] if isinstance(declared, str) else declared
            found = frozenset("number" if name == "integer" else str(name) for name in names)
        elif values := _list(schema, "enum"):
            found = frozenset(_NAMES.get(type(value), "number") for value in values)
        for part in (self._target(schema), *_list(schema, "allOf")):
            found &= self._types(part, inside)
        if union := _list(schema, "anyOf") + _list(schema, "oneOf"):
            found &= frozenset().union(*(self._types(part, inside) for part in union))
        return found | {"null"} if schema.get("nullable") is True else found

    def _parts(self, schema: Any, seen: set[int]) -> Iterator[Schema]:
        """A schema, and all that it refers to or is composed of."""
        if isinstance(schema, dict) and id(schema) not in seen:
            seen.add(id(schema))
            yield schema
            composed = (part for key in ("allOf", "anyOf", "oneOf") for part in _list(schema, key))
            for part in (self._target(schema), *composed):
                yield from self._parts(part, seen)

    def _target(self, schema: Schema) -> Any:
        reference = schema.get("$ref")
        if not isinstance(reference, str) or reference.split("/")[0] != "#":
            return None
        node: Any = self._root
        for step in reference.split("/")[1:]:
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            key = unquote(step).replace("~1", "/").replace("~0", "~")
            node = node.get(key) if isinstance(node, dict) else None
        return node


def _decoded(text: str, allowed: frozenset[str]) -> Any:
    if "string" in allowed:
        return text
    try:
        value = read_json(text)
    except ValueError:
        return text
    return value if value is not None and _NAMES.get(type(value), "number") in allowed else text


def _list(schema: Schema, key: str) -> list[Any]:
    value = schema.get(key)
    return value if isinstance(value, list) else []


def _property(parts: list[Schema], name: str) -> Iterator[Any]:
    for part in parts:
        if isinstance(properties := part.get("properties"), dict) and name in properties:
            yield properties[name]
        elif isinstance(part.get("additionalProperties"), dict):
            yield part["additionalProperties"]


def _item(parts: list[Schema], index: int) -> Iterator[Any]:
    for part in parts:
        leading = _list(part, "prefixItems") or _list(part, "items")
        if index < len(leading):
            yield leading[index]
        elif isinstance(part.get("items"), dict):
            yield part["items"]

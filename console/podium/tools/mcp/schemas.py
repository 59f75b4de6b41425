"""Tool schemas: a plain form for providers, and validation against the original."""

import json
from typing import Any
from urllib.parse import unquote

from podium.core.templates import as_text, parse_data
from podium.core.text import one_line

Schema = dict[str, Any]

# Inlining shared references can grow exponentially, so it stops at this many nodes or levels.
_MAX_NODES = 2000
_MAX_DEPTH = 24
_MAX_PROBLEMS = 5
_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_NUMBER = (int, float)
_KEPT: dict[str, type | tuple[type, ...]] = {
    "description": str,
    "enum": list,
    "pattern": str,
    "minimum": _NUMBER,
    "maximum": _NUMBER,
    "minLength": int,
    "maxLength": int,
    "minItems": int,
    "maxItems": int,
}
# Some provider refuses each of these, so they are said in the description.
_DESCRIBED = (
    "format",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "uniqueItems",
    "minProperties",
    "maxProperties",
    "prefixItems",
    "patternProperties",
    "propertyNames",
    "dependentRequired",
    "contentEncoding",
    "contentMediaType",
    "deprecated",
    "examples",
    "not",
)


def normalise(schema: Any) -> Schema:
    """An object schema with `properties`, and with no reference, recursion or top-level union."""
    plain = _Flattener(schema).flatten(schema, frozenset(), 0)
    if choices := plain.pop("anyOf", None):
        plain = _both(plain, _either(choices))
    result: Schema = {"type": "object", "properties": plain.get("properties", {})}
    if required := [name for name in plain.get("required", ()) if name in result["properties"]]:
        result["required"] = required
    return result


class _Flattener:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._budget = _MAX_NODES

    def flatten(self, node: Any, following: frozenset[str], depth: int) -> Schema:
        if not isinstance(node, dict) or depth > _MAX_DEPTH:
            return {}
        self._budget -= 1

        def inner(child: Any) -> Schema:
            return self.flatten(child, following, depth + 1)

        plain = _keywords(node)
        if isinstance(properties := node.get("properties"), dict):
            plain["properties"] = {name: inner(child) for name, child in properties.items()}
            # An optional field can be left out instead.
            for name in plain.get("required", ()):
                if self._nullable(properties.get(name)):
                    _describe(plain["properties"][name], "may be null")
            plain.setdefault("type", "object")
        if isinstance(extra := node.get("additionalProperties"), dict):
            plain["additionalProperties"] = inner(extra)
        if "items" in node:
            plain["items"] = inner(node["items"])
        if isinstance(reference := node.get("$ref"), str):
            target = self._find(reference)
            if reference in following or self._budget <= 0:
                plain = _both(plain, _keywords({"type": target.get("type", "object")}))
            else:
                plain = _both(plain, self.flatten(target, following | {reference}, depth + 1))
        for part in _list(node.get("allOf")):
            plain = _both(plain, inner(part))
        choices = [inner(choice) for choice in _list(node.get("anyOf")) + _list(node.get("oneOf"))]
        if len(kinds := [kind for kind in _TYPES[:-1] if kind in _list(node.get("type"))]) > 1:
            choices = choices or [inner({"type": kind}) for kind in kinds]
        choices = [choice for choice in choices if choice.get("type") != "null"]
        if len(choices) == 1:
            plain = _both(plain, choices[0])
        elif choices:
            plain["anyOf"] = choices
        if plain.get("type") == "array":
            plain.setdefault("items", {})
        return plain

    def _nullable(self, node: Any) -> bool:
        if not isinstance(node, dict):
            return False
        target = self._find(reference) if isinstance(reference := node.get("$ref"), str) else {}
        forms = [
            form
            for each in (node, target)
            for form in (each, *_list(each.get("anyOf")), *_list(each.get("oneOf")))
        ]
        return any(
            form.get("nullable") is True or "null" in (form.get("type"), *_list(form.get("type")))
            for form in forms
            if isinstance(form, dict)
        )

    def _find(self, reference: str) -> Schema:
        if not reference.startswith("#"):
            return {}
        node = self._root
        for part in unquote(reference[1:]).split("/")[1:]:
            if isinstance(node, list):
                node = {str(index): item for index, item in enumerate(node)}
            node = node.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        return node if isinstance(node, dict) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _keywords(node: Schema) -> Schema:
    """The keywords that hold no schema and that every provider knows. Others go in the description."""
    plain: Schema = {}
    kind = node.get("type")
    kinds = [name for name in _TYPES[:-1] if name in kind] if isinstance(kind, list) else [kind]
    if len(kinds) == 1 and kinds[0] in _TYPES:
        plain["type"] = kinds[0]
    plain |= {key: node[key] for key, wanted in _KEPT.items() if isinstance(node.get(key), wanted)}
    if "const" in node:
        plain["enum"] = [node["const"]]
    if node.get("default") is not None:
        plain["default"] = node["default"]
    if required := [name for name in _list(node.get("required")) if isinstance(name, str)]:
        plain["required"] = list(dict.fromkeys(required))
    for key in _DESCRIBED:
        if node.get(key) is not None and node[key] is not False:
            _describe(plain, f"{key}: {one_line(json.dumps(node[key], ensure_ascii=False), 200)}")
    return plain


def _describe(plain: Schema, note: str) -> None:
    plain["description"] = f"{plain.get('description', '')} ({note})".lstrip()


def _both(first: Schema, second: Schema) -> Schema:
    merged = second | first
    if "description" in first and second.get("description", "") not in first["description"]:
        merged["description"] = f"{first['description']} {second['description']}"
    if "properties" in merged:
        merged["properties"] = second.get("properties", {}) | first.get("properties", {})
    if "required" in merged:
        merged["required"] = list(dict.fromkeys(first.get("required", []) + second.get("required", [])))
    return merged


def _either(choices: list[Schema]) -> Schema:
    """One object with every choice's properties, requiring only what all of them require."""
    choices = [_both(choice, _either(choice["anyOf"])) if "anyOf" in choice else choice for choice in choices]
    forms: dict[str, dict[str, Schema]] = {}
    for choice in choices:
        for name, form in choice.get("properties", {}).items():
            forms.setdefault(name, {})[repr(form)] = form
    properties = {name: _one_of(list(seen.values())) for name, seen in forms.items()}
    required = [n for n in choices[0].get("required", []) if all(n in c.get("required", ()) for c in choices)]
    return {"properties": properties, "required": required}


def _one_of(forms: list[Schema]) -> Schema:
    if len(forms) == 1:
        return forms[0]
    if all("enum" in form and form.get("type") == forms[0].get("type") for form in forms):
        return forms[0] | {"enum": list({repr(v): v for form in forms for v in form["enum"]}.values())}
    return {"anyOf": forms}


def fitted(value: Any, plain: Schema) -> Any:
    """A flow's value in the type that a normalised schema wants: a command's `42` is a number, 42 an id."""
    choices = plain.get("anyOf") or [plain]
    kinds = {choice.get("type") for choice in choices}
    if isinstance(value, str) and not kinds & {"string", None}:
        value = value if (data := parse_data(value)) is None else data
    if value is not None and kinds == {"string"}:
        return as_text(value)
    if isinstance(value, dict):
        return {name: fitted(item, plain.get("properties", {}).get(name, {})) for name, item in value.items()}
    return [fitted(item, plain.get("items", {})) for item in value] if isinstance(value, list) else value


def problems(schema: Schema, arguments: Any) -> str | None:
    """What is wrong with `arguments`, in words for a model. A broken schema finds nothing wrong."""
    from itertools import islice

    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry

    try:
        # An empty registry cannot retrieve anything, so a remote $ref is never fetched.
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        errors = list(islice(validator.iter_errors(arguments), _MAX_PROBLEMS))
        if errors:
            # Checking the schema costs far more than using it, so only a refusal pays for that.
            validator.check_schema(schema)
    except Exception:  # A malformed schema fails in any way at all; the server still checks its own input.
        return None
    lines = []
    for error in errors:
        where = ".".join(map(str, error.absolute_path))
        reasons = list(dict.fromkeys(_reason(cause.message) for cause in error.context or [error]))
        lines.append(f"{where}{': ' if where else ''}{', or '.join(reasons[:_MAX_PROBLEMS])}")
    return "; ".join(lines) or None


def _reason(message: str) -> str:
    """The message begins with the offending value, which may be huge, and ends with the rule."""
    return one_line(message if len(message) <= 240 else f"{message[:60]} … {message[-170:]}", 240)

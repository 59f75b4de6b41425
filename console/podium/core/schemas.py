"""JSON Schemas for results and input: checking a schema, and checking a value against one."""

import json
import re
from collections.abc import Iterator
from difflib import get_close_matches
from itertools import islice
from typing import Any
from urllib.parse import unquote

from podium.core.text import one_line

Schema = dict[str, Any]

INSTRUCTION = "Give your final answer as one JSON value, with no other text. It must fit this JSON Schema:"
MAX_SCHEMA_CHARS = 100_000
_MAX_ERRORS = 20
_UNIONS = ("allOf", "anyOf", "oneOf")
_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_NUMBER = re.compile(r"[+-]?\d{1,100}(\.\d{1,100})?", re.ASCII)


def with_instruction(prompt: str, schema: Schema | None) -> str:
    """The prompt, followed by the shape that the answer must have."""
    if schema is None or INSTRUCTION in prompt:
        return prompt
    return f"{prompt}\n\n{INSTRUCTION}\n{json.dumps(schema, ensure_ascii=False)}"


def _validator_class(schema: Schema) -> Any:
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for

    return validator_for(schema, Draft202012Validator)


def flaw(schema: Any) -> str | None:
    """Why this cannot serve as a schema, as a sentence. None if it can."""
    from jsonschema import Draft202012Validator, SchemaError

    if not isinstance(schema, dict):
        return 'A schema is a JSON object, such as {"type": "object", "properties": {…}}.'
    try:
        if len(json.dumps(schema, allow_nan=False)) > MAX_SCHEMA_CHARS:
            return f"The schema has over {MAX_SCHEMA_CHARS:,} characters. Shorten it."
        _validator_class(schema).check_schema(schema)
    except SchemaError as error:
        return f"This is not a valid JSON Schema. {_describe(error)}."
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        return f"A schema holds JSON values only ({one_line(str(error), 200)})."
    # Unknown keywords are legal and ignored, so an example given in place of a schema would accept anything.
    known = {*Draft202012Validator.VALIDATORS, *_validator_class(schema).VALIDATORS}
    if schema and known.isdisjoint(schema):
        return "The schema has no keyword that checks anything. Give it a `type`, and `properties`."
    for part in walk(schema):
        for key in sorted(part.keys() - known):
            if meant := get_close_matches(key, ("properties", "required", "enum", "type", "items"), 1, 0.85):
                return f"'{key}' is not a JSON Schema keyword. Did you mean '{meant[0]}'?"
        for ref in (part[key] for key in ("$ref", "$dynamicRef") if key in part):
            if _resolve(schema, ref) is None:
                return (
                    f"The $ref '{one_line(str(ref), 200)}' is not inside the schema, and nothing is fetched. "
                    "Put it under $defs, and write #/$defs/NAME."
                )
    return None


def walk(schema: Any) -> Iterator[Schema]:
    """The schema and every schema inside it."""
    from referencing.jsonschema import DRAFT202012, specification_with

    dialect = specification_with(str(schema.get("$schema")), default=DRAFT202012)
    todo = [schema]
    for part in todo:
        if isinstance(part, dict):
            yield part
            todo += dialect.subresources_of(part)


def _resolve(root: Schema, ref: Any) -> Any:
    """What a reference within the schema points at, or None."""
    if not isinstance(ref, str) or not ref.startswith("#"):
        return None
    if ref[1:2] not in ("", "/"):
        return next((p for p in walk(root) if ref[1:] in (p.get("$anchor"), p.get("$dynamicAnchor"))), None)
    found: Any = root
    for key in unquote(ref).split("/")[1:]:
        found = dict(enumerate(found)) if isinstance(found, list) else found
        named = {str(name): value for name, value in found.items()} if isinstance(found, dict) else {}
        found = named.get(key.replace("~1", "/").replace("~0", "~"))
    return found


def errors(schema: Schema, value: Any) -> list[str]:
    """Each way in which the value does not fit, with its place."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = _validator_class(schema)
    # An empty registry cannot retrieve anything, so a remote $ref is never fetched.
    validator = kind(schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
    try:
        return [_describe(error) for error in islice(validator.iter_errors(value), _MAX_ERRORS)]
    except (Unresolvable, RecursionError, ArithmeticError, re.error) as error:
        return [f"The schema cannot be applied ({one_line(str(error), 200)})"]


def _describe(error: Any) -> str:
    def short(text: str) -> str:
        # A message begins with the value, which may be huge, and ends with the rule.
        return text if len(text) <= 400 else f"{text[:100]} … {text[-300:]}"

    def said(each: Any) -> str:
        deeper = each is not error and each.json_path != error.json_path
        return f"{each.json_path}: " * deeper + short(each.message)

    reasons = dict.fromkeys(said(each) for each in error.context or [error])
    return f"{error.json_path}: {', or '.join(islice(reasons, 5))}"


def alternatives(root: Schema, schemas: list[Any]) -> list[Schema]:
    """The schemas, with every schema that they refer to or combine."""
    found: dict[int, Schema] = {}
    todo = list(schemas)
    for part in todo:
        if isinstance(part, dict) and id(part) not in found:
            found[id(part)] = part
            todo += [_resolve(root, part.get("$ref")), part.get("then"), part.get("else")]
            todo += [each for key in _UNIONS for each in part.get(key, ())]
    return list(found.values())


def types(parts: list[Schema]) -> set[str]:
    named = (part.get("type", ()) for part in parts)
    return {name for each in named for name in ([each] if isinstance(each, str) else each)}


def conform(schema: Schema, value: Any) -> Any:
    """Input as the schema wants it: text from a form or a table is given its type, and defaults are added.

    An empty cell counts as not given. Whatever is still wrong is left for `errors`.
    """

    def fit(schemas: list[Any], value: Any) -> Any:
        parts = alternatives(schema, schemas)
        kinds = types(parts)
        if isinstance(value, str) and kinds and "string" not in kinds:
            value = _from_text(value, kinds)
        elif type(value) is int and kinds - {"null"} == {"string"}:
            value = str(value)
        if isinstance(value, list):
            return [fit([part.get("items") for part in parts], item) for item in value]
        if not isinstance(value, dict):
            return value
        fields = [part.get("properties", {}) for part in parts]
        fitted = {}
        for name, item in value.items():
            inner = [each[name] for each in fields if name in each]
            options = alternatives(schema, inner)
            wanted = types(options)
            blank = item is None or (isinstance(item, str) and not item.strip())
            free_text = item is not None and "string" in wanted and not any("enum" in o for o in options)
            if not blank or not wanted or free_text:
                fitted[name] = fit(inner, item)
            elif "null" in wanted:
                fitted[name] = None
        for name, field in (pair for each in fields for pair in each.items()):
            if name not in fitted and isinstance(field, dict) and "default" in field:
                fitted[name] = field["default"]
        return fitted

    return fit([schema], value)


def _from_text(text: str, kinds: set[str]) -> Any:
    word = text.strip()
    if kinds & {"integer", "number"} and _NUMBER.fullmatch(word):
        whole, _, fraction = word.partition(".")
        return float(word) if fraction.strip("0") else int(whole)
    if "boolean" in kinds and word.lower() in _WORDS:
        return _WORDS[word.lower()]
    try:
        return json.loads(word, parse_constant=int)
    except (ValueError, RecursionError):
        return text

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.models.arguments import coerce

ARRAY = {"type": "array"}
NODE = {"type": "object", "properties": {"children": {"type": "array", "items": {"$ref": "#/$defs/node"}}}}
DEFINITIONS = {"node": NODE, "circle": {"$ref": "#/$defs/circle"}}


def around(schema, **more):
    return {"type": "object", "properties": {"x": schema}, "$defs": DEFINITIONS} | more


@pytest.mark.parametrize(
    ("schema", "value", "expected"),
    [
        (ARRAY, "[1,2]", [1, 2]),
        ({"type": "integer"}, "2", 2),
        ({"anyOf": [{"type": "number"}, {"type": "null"}]}, " -2.5", -2.5),
        ({"type": "boolean"}, "false", False),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "object"}, ' {"a": 1}', {"a": 1}),
        ({"anyOf": [ARRAY, {"type": "null"}]}, "[1]", [1]),
        (
            {"allOf": [{"$ref": "#/$defs/node"}]},
            '{"children": [{"children": "[]"}]}',
            {"children": [{"children": []}]},
        ),
        ({"type": "array", "prefixItems": [{"type": "string"}, ARRAY]}, ["[1]", "[1]"], ["[1]", [1]]),
        ({"additionalProperties": ARRAY}, {"k": "[1]"}, {"k": [1]}),
    ],
)
def test_json_strings_are_decoded_where_no_string_is_wanted(schema, value, expected):
    assert coerce({"x": value}, around(schema)) == {"x": expected}


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"type": "string"}, "[1,2]"),
        ({}, "[1,2]"),
        (True, "[1]"),
        ({"anyOf": [ARRAY, {"type": "string"}]}, "[1]"),
        (ARRAY, '{"a": 1}'),
        (ARRAY, "[1,"),
        (ARRAY, "[" * 5000),
        ({"type": "integer"}, "three"),
        ({"type": "integer"}, "true"),
        ({"type": "number"}, "NaN"),
        ({"type": ["integer", "string"]}, "3"),
        ({"$ref": "#/$defs/circle"}, "[1]"),
        ({"$ref": "#/$defs/missing"}, "[1]"),
        ({"type": ["string", "null"]}, None),
        ({"type": "string", "nullable": True}, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_all_else_is_left_alone(schema, value):
    assert coerce({"x": value}, around(schema)) == {"x": value}


def test_null_is_dropped_only_from_an_optional_property():
    assert coerce({"x": None, "unknown": None}, around(ARRAY)) == {"unknown": None}
    assert coerce({"x": None}, around(ARRAY, required=["x"])) == {"x": None}


def test_a_union_at_the_top():
    assert coerce({"x": "[1]"}, {"oneOf": [{"properties": {"y": {}}}, around(ARRAY)]}) == {"x": [1]}


WORDS = ["x", "type", "properties", "items", "anyOf", "allOf", "$ref", "required", "enum"]
JSON = st.recursive(
    st.sampled_from([None, 1, True, "array", "object", "#", "#/properties/x", "[1]", '{"x": null}']),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(JSON, JSON)
def test_any_schema_is_survived_and_once_is_enough(value, schema):
    once = coerce({"x": value}, around(schema))
    assert coerce(once, around(schema)) == once

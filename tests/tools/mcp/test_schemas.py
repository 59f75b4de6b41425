import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from podium.tools.mcp.names import safe_name
from podium.tools.mcp.schemas import normalise, problems
from tests.tools.mcp.support import address, reserve

seeded = settings(derandomize=True, deadline=None, max_examples=100, database=None)
words = st.text("ab_.-1é", max_size=5) | st.text(max_size=90)


@seeded
@given(st.sets(st.tuples(words, words), max_size=12))
def test_names_are_safe_and_distinct(pairs):
    names = {safe_name(*pair) for pair in pairs}
    assert len(names) == len(pairs)
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in names)


def test_plain_names_are_kept_and_cannot_be_posed_as():
    assert safe_name("my-git", "git_log") == "my-git__git_log"
    assert safe_name("a__b", "c") != safe_name("a", "b__c")
    assert not safe_name("files_", "read").startswith("files__")
    altered = safe_name("s", "notes.find")
    assert safe_name("s", altered.removeprefix("s__")) != altered


@pytest.mark.parametrize("schema", [{}, None, {"type": "object"}, {"type": "string"}, {"properties": None}])
def test_a_schema_with_no_properties_gets_them(schema):
    assert normalise(schema) == {"type": "object", "properties": {}}


TREE = {
    "properties": {"root": {"$ref": "#/$defs/Node", "description": "The top"}},
    "required": ["root", "ghost"],
    "$defs": {
        "Node": {
            "type": "object",
            "title": "Node",
            "properties": {
                "title": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": None},
                "children": {"type": "array", "items": {"$ref": "#/$defs/Node"}},
            },
        }
    },
}
UNION = {
    "oneOf": [
        {"properties": {"op": {"const": "get"}, "id": {"type": "integer"}}, "required": ["op", "id"]},
        {"properties": {"op": {"const": "find"}, "tags": {"type": ["array", "null"]}}, "required": ["op"]},
    ]
}


def test_references_are_inlined_and_recursion_is_cut():
    children = {"type": "array", "items": {"type": "object"}}
    fields = {"title": {"type": "string"}, "children": children}
    root = {"type": "object", "description": "The top", "properties": fields}
    assert normalise(TREE) == {"type": "object", "properties": {"root": root}, "required": ["root"]}


def test_a_top_level_union_becomes_one_object():
    fields = {
        "op": {"enum": ["get", "find"]},
        "id": {"type": "integer"},
        "tags": {"type": "array", "items": {}},
    }
    assert normalise(UNION) == {"type": "object", "properties": fields, "required": ["op"]}


def test_keywords_that_providers_refuse_are_said_in_the_description():
    day = {"type": "string", "format": "date"}
    fields = {
        "day": {"anyOf": [day, {"type": "null"}], "description": "When."},
        "price": {"type": "number", "exclusiveMinimum": 0},
        "parent": {"type": ["integer", "null"]},
        "note": {"type": ["string", "null"]},
    }
    assert normalise({"properties": fields, "required": ["day", "parent"]})["properties"] == {
        "day": {"type": "string", "description": 'When. (format: "date") (may be null)'},
        "price": {"type": "number", "description": "(exclusiveMinimum: 0)"},
        "parent": {"type": "integer", "description": "(may be null)"},
        "note": {"type": "string"},
    }


def test_shared_references_do_not_explode():
    levels = {
        f"n{i}": {"properties": {k: {"$ref": f"#/$defs/n{i + 1}"} for k in "abcdef"}} for i in range(40)
    }
    assert len(json.dumps(normalise({"$ref": "#/$defs/n0", "$defs": levels}))) < 100_000


keys = st.sampled_from(
    ["type", "properties", "items", "anyOf", "oneOf", "allOf", "$ref", "required", "enum", "a"]
)
leaves = st.sampled_from(["object", "array", "null", "#", "#/properties/a", "#/anyOf/0", "a", True, None, 1])


@seeded
@given(
    st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=15
    )
)
def test_anything_normalises_to_a_valid_schema(schema):
    plain = normalise(schema)
    Draft202012Validator.check_schema(plain)
    assert set(plain) <= {"type", "properties", "required"}


def test_validation_uses_the_original():
    deep = {"ghost": 1, "root": {"children": [{"children": [{"title": 5}]}]}}
    assert problems(TREE, deep).startswith("root.children.0.children.0.title: 5 is not of type 'string'")
    assert "'id' is a required property" in problems(UNION, {"op": "get"})
    assert problems(UNION, {"op": "get", "id": 1}) is None


def test_a_refusal_does_not_repeat_a_huge_value():
    message = problems({"properties": {"n": {"type": "integer"}}}, {"n": "x" * 100_000})
    assert len(message) < 300
    assert message.endswith("is not of type 'integer'")


@pytest.mark.parametrize(
    "field",
    [{"type": "strnig"}, {"pattern": "("}, {"$ref": "#/nowhere"}, {"$ref": "#/properties/a"}, {"enum": "ab"}],
)
def test_a_broken_schema_blocks_nothing(field):
    assert problems({"properties": {"a": field}}, {"a": "text"}) is None


def test_a_remote_reference_is_never_fetched():
    with reserve() as listener:
        listener.listen()
        listener.setblocking(False)
        assert problems({"properties": {"a": {"$ref": f"{address(listener)}/a.json"}}}, {"a": 1}) is None
        with pytest.raises(BlockingIOError):
            listener.accept()

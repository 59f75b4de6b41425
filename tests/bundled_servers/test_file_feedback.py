"""What the files server tells a model, so that its next call is the right one."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium_servers.files import reading, syntax
from podium_servers.files.confine import Bounds, locate
from tests.bundled_servers.kit import ok, refused
from tests.bundled_servers.test_files import make

MODEL = {"podium/room": 24_000}
CODE = "import os\n\n\ndef total(items):\n\tprice = sum(items)\n\treturn price  # it’s net\n"


async def test_only_a_model_gets_numbers(config, root):
    make(root, {"a": "x\r\n\ty\n", "empty": ""})
    assert await ok(config, "files.read", MODEL, path="a") == "1\tx\n2\t\ty"
    assert await ok(config, "files.read", path="a") == "x\r\n\ty\n"
    assert await ok(config, "files.read", MODEL, path="empty") == "[The file is empty.]"


def test_following_the_footers_gives_every_character_once(config, root):
    @settings(derandomize=True, deadline=None, max_examples=60)
    @given(st.lists(st.sampled_from([0, 1, 90, 599, 600, 601, 2_000]), min_size=1), st.integers(1, 9))
    def check(lengths, limit):
        every = [("0123456789" * 200)[:length] for length in lengths]
        (root / "f").write_text("\n".join(every) + "\n")
        found, place = {}, (1, 1)
        while place:
            target = locate(config, "f", write=False)
            text = reading.read(Bounds(config), target, place[0], limit, place[1], 1_000).text
            page, total, _ = reading.parse_page(text)
            assert len(text) <= 1_000 and total == len(every)
            found |= {number: found.get(number, "") + line for number, line in page.items()}
            footer = re.search(r"offset=(\d+)(?:, column=(\d+))?", text)
            place = footer and (int(footer[1]), int(footer[2] or 1))
        assert list(found.values()) == every

    check()


@pytest.mark.parametrize(
    ("old", "said"),
    [
        ("# it's net", "U+2019 RIGHT SINGLE QUOTATION MARK (\\u2019), which you did not type.\n6\t\treturn"),
        ("    price = sum(items)", "other spacing or indentation, with tabs.\n5\t\tprice = sum(items)"),
        ("def total(items):\n\tprice = sum(item)", "difference is in line 5.\n4\tdef total(items):\n5\t"),
        ("4\tdef total(items):\n5\t\tprice", "Leave out the line numbers"),
        ("class Basket(Protocol):", "Nothing in it is close"),
        ("items", "2 times in a.py (line 4, 5)"),
    ],
)
async def test_a_failed_edit_shows_the_nearest_match(config, root, old, said):
    make(root, {"a.py": CODE})
    assert said in await refused(config, "files.edit", path="a.py", old=old, new="x")


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("Memo 9.15 AM.txt", "Did you mean Memo 9.15\u202fAM.txt? It has U+202F NARROW NO-BREAK SPACE"),
        ("café/menu.md", "Did you mean cafe\u0301/Menu.md? It has U+0301"),
        ("src/utlis.py", "Did you mean src/utils.py?"),
        ("lib/utils.py", "Did you mean src/utils.py?"),
        ("journal", "journal does not exist. "),
    ],
)
async def test_a_missing_path_names_the_near_match(config, root, path, said):
    make(root, dict.fromkeys(["Memo 9.15\u202fAM.txt", "cafe\u0301/Menu.md", "src/utils.py"], "x"))
    for tool, more in {
        "read": {},
        "list": {},
        "search": {"pattern": "x"},
        "edit": {"old": "x", "new": ""},
    }.items():
        text = await refused(config, f"files.{tool}", path=path, **more)
        assert said in text and "data/" not in text


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("a.py", "def f():\n    pass\n", "def f(:\n    pass\n"),
        ("a.py", "if x:\n    y\n", "if x:\ny\n"),
        ("a.json", '{"a": 1}', '{"a": 1,}'),
        ("tsconfig.json", '{// c\n"a": 1,}', '{// c\n"a": 1'),
        ("a.toml", "a = 1", "a = "),
        ("a.YML", "a: !Ref b\n---\nc: 1", "a: [1\nb: 2"),
        ("a.xml", "<a/>", "<a>"),
        ("a.jsx", "let a = <b>{c}</b>", "let a = <b>{c</b>"),
        ("a.ts", "let a: T<U> = f(1)", "let a: T<U> = f(1"),
        ("a.tsx", "let a: T = <b/>", "let a: = <b/>"),
        ("a.go", "package a\nfunc f() {}\n", "package a\nfunc f() {\n"),
        ("a.rs", "fn f() {}", "fn f( {}"),
        ("A.java", "class A { int a; }", "class A { int a }"),
        ("a.sh", "if a; then b; fi\n", "if a; then b\n"),
    ],
)
def test_only_a_change_that_breaks_the_syntax_is_reported(name, good, bad):
    assert "now has a syntax error" in syntax.warning(name, good, bad)
    assert "now has a syntax error" in syntax.warning(name, None, bad)
    assert syntax.warning(name, None, good) == syntax.warning(name, bad, bad + "\n") == ""


def test_python_that_is_newer_than_podiums_own_passes():
    assert syntax.warning("a.py", "", "type Pair[T] = tuple[T, T]\n") == ""


async def test_a_broken_edit_is_saved_and_says_so(config, root):
    make(root, {"a.py": CODE})
    text = await ok(config, "files.edit", path="a.py", old="sum(items)", new="sum(items")
    assert "line 5: '(' was never closed" in text and "sum(items\n" in (root / "a.py").read_text()

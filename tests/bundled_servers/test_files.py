import asyncio
import codecs
import os
import py_compile
import re
from dataclasses import replace
from importlib.machinery import SourceFileLoader

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium_servers import catalogue
from podium_servers.files import diff, disk, search
from podium_servers.files.changes import Refused, digest, preview
from podium_servers.files.confine import Forbidden, locate
from podium_servers.files.text import Document, lines
from tests.bundled_servers.kit import ok, refused


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    "path", ["../x", "{outside}/x", "out/x", "dangling", "data/journal", "DATA/x", "a\0"]
)
def test_paths_out_of_bounds(config, root, path):
    (root / "out").symlink_to(root.parent)
    (root / "dangling").symlink_to(root.parent / "new")
    with pytest.raises(Forbidden):
        locate(config, path.format(outside=root.parent), write=False)


def test_a_link_loop_does_not_hide_a_link_out(config, root):
    (root / "loop").symlink_to("loop")
    (root / "out").symlink_to(root.parent)
    with pytest.raises(Forbidden):
        locate(config, "loop/../out/x", write=True)


@pytest.mark.parametrize(
    "path",
    [".git/config", "sub/.GIT/hooks/x", "Podium.TOML", "a/../.mcp.json", ".claude/agents/x.md", "alias"],
)
def test_protected_paths_can_be_read_only(config, root, path):
    (root / "alias").symlink_to("podium.toml")
    assert not locate(config, path, write=False).secret
    with pytest.raises(Forbidden):
        locate(config, path, write=True)


def test_added_folders_and_a_workspace_inside_a_hidden_one(config, root):
    other = root.parent / "other"
    assert locate(replace(config, extra_roots=(other,)), "../other/x", write=True).shown == f"{other}/x"
    assert locate(replace(config, hidden=(root.parent,)), f"{root}/a/../b", write=True).shown == "b"


async def test_env_files_need_a_rule(config, root):
    make(root, {".env": "K=one\n", "api/.env.local": "K=two\n", ".env.example": "K=\n"})
    (root / "innocent").symlink_to(".env")
    assert "secrets" in await refused(config, "files.read", path="innocent")
    assert "secrets" in await refused(config, "files.write", path="api/.env.local", content="")
    assert "secrets" in await refused(config, "files.search", pattern="K", path=".env")
    assert await ok(config, "files.search", pattern="K=") == ".env.example:1:K="
    assert await ok(config, "files.read", {"podium/secrets": True}, path=".env") == "K=one\n"


async def test_reading_in_pages(config, root):
    make(root, {"a": "1\n2\n3"})
    assert await ok(config, "files.read", path="a") == "1\n2\n3"
    assert (
        await ok(config, "files.read", path="a", limit=2)
        == "1\n2\n\n[Lines 1-2 of 3. Read on with offset=3.]"
    )
    assert await ok(config, "files.read", path="a", offset=3) == "3"
    assert "only 3 lines" in await refused(config, "files.read", path="a", offset=4)


@pytest.mark.parametrize(
    ("path", "why"),
    [("pipe", "regular"), ("bin", "binary"), ("huge", "limit"), (".", "folder"), ("no", "exist")],
)
async def test_what_is_not_a_text_file(config, root, path, why):
    os.mkfifo(root / "pipe")
    (root / "bin").write_bytes(b"a\0b")
    with open(root / "huge", "wb") as file:
        file.truncate(disk.MAX_FILE_BYTES + 1)
    assert why in await refused(config, "files.read", path=path)
    assert why in await refused(config, "files.edit", path=path, old="a", new="b")
    assert digest(root / "pipe") == ""


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"x\r\na\r\nb\r\ny\n", b"x\r\nA\r\nB\r\nC\r\ny\n"),
        (b"x\r\nx\r\na\nb", b"x\r\nx\r\nA\nB\nC"),
        (codecs.BOM_UTF8 + b"a\nb", codecs.BOM_UTF8 + b"A\nB\nC"),
        ("é a\r\nb".encode("utf-16"), "é A\r\nB\r\nC".encode("utf-16")),
        ("café a\nb".encode("latin-1"), "café A\nB\nC".encode("latin-1")),
    ],
)
async def test_an_edit_lands_as_previewed_and_keeps_other_bytes(config, root, before, after):
    (root / "f").write_bytes(before)
    (root / "f").chmod(0o751)
    arguments = {"path": "f", "old": "a\nb", "new": "A\nB\nC"}
    change = preview(config, "edit", arguments)
    await ok(config, "files.edit", {"podium/base": change.before}, **arguments)
    assert (root / "f").read_bytes() == after
    assert digest(root / "f") == change.after
    assert (root / "f").stat().st_mode & 0o777 == 0o751
    assert sorted(os.listdir(root)) == ["data", "f"]


async def test_a_write_keeps_the_files_conventions_and_its_link(config, root):
    (root / "f").write_bytes(codecs.BOM_UTF8 + b"a\r\n")
    (root / "link").symlink_to("f")
    await ok(config, "files.write", path="link", content='{"b": 1}\n')
    assert (root / "f").read_bytes() == codecs.BOM_UTF8 + b'{"b": 1}\r\n'
    assert (root / "link").is_symlink()


@pytest.mark.parametrize(
    ("data", "arguments", "why"),
    [
        (b"aaa", {"old": "aa", "new": "b"}, "2 times"),
        (b"a\tb", {"old": "a b", "new": "c"}, "other spacing"),
        (b"a", {"old": "", "new": "c"}, "empty"),
        (b"a", {"old": "a"}, "`new` is required"),
        (b"a", {"old": "a", "new": "\udc80"}, "invalid Unicode"),
        (b"caf\xe9 x", {"old": "x", "new": "é"}, "not UTF-8"),
        ("表".encode("shift_jis"), {"old": "\\", "new": "/"}, "not UTF-8"),
        (b"a" * 9999, {"old": "a", "new": "b" * 9999, "replace_all": True}, "limit"),
    ],
    ids=range(8),
)
def test_edits_that_are_refused(config, root, data, arguments, why):
    (root / "f").write_bytes(data)
    with pytest.raises(Refused, match=why):
        preview(config, "edit", {"path": "f", **arguments})


async def test_a_file_saved_after_the_preview_is_not_overwritten(config, root):
    change = preview(config, "write", {"path": "new/f", "content": "agent\n"})
    assert change.diff == "--- /dev/null\n+++ b/new/f\n@@ -0,0 +1,1 @@\n+agent\n"
    assert not (root / "new").exists()
    make(root, {"new/f": "user"})
    text = await refused(
        config, "files.write", {"podium/base": change.before}, path="new/f", content="agent\n"
    )
    assert "Read it again" in text
    assert (root / "new/f").read_text() == "user"


def test_a_folder_swapped_for_a_link_after_the_check_is_not_followed(config, root):
    target = locate(config, "sub/f", write=True)
    (root / "sub").symlink_to(root.parent)
    with pytest.raises(Refused):
        disk.replace(target.real, target.shown, b"x", "")
    assert not (root.parent / "f").exists()


async def test_parallel_edits_of_one_file_all_land(config, root):
    make(root, {"f": "".join(f"<{n}>" for n in range(12))})
    server = catalogue.build("files", config)
    await asyncio.gather(*(ok(server, "edit", path="f", old=f"<{n}>", new="x") for n in range(12)))
    assert (root / "f").read_text() == "x" * 12


async def test_list_and_search_follow_gitignore(config, root):
    notes = ["a.py", "a.log", "src/b.ts", "src/keep.log", "build/c.py", ".git/d.py"]
    make(root, {".gitignore": "*.log\nbuild/\n!\n[z-a]\n", "src/.gitignore": "!keep.log\n"})
    make(root, dict.fromkeys(notes, "x\r\nnotes(\r\n"))
    make(root.parent, {"outside.py": "notes("})
    (root / "link").symlink_to(root.parent / "outside.py")
    found = await ok(config, "files.search", pattern=r"^not.*\($")
    assert found.split() == ["a.py:2:notes(", "src/b.ts:2:notes(", "src/keep.log:2:notes("]
    assert "build/c.py:2:" in await ok(config, "files.search", pattern="notes(", path="build")
    assert await ok(config, "files.list", glob="*.{py,ts}") == "a.py\nsrc/b.ts"
    assert (await ok(config, "files.list")).split() == [
        ".gitignore",
        "a.log",
        "a.py",
        "build/",
        "link",
        "src/",
    ]


async def test_search_is_bounded(config, root, monkeypatch):
    make(root, {"many": "hit\n" * 999, "wide": "x" * 9999 + "needle" + "x" * 9999, "slow": "a" * 200 + "!"})
    assert (await ok(config, "files.search", pattern="hit")).count("many:") == search.MAX_MATCHES
    wide = await ok(config, "files.search", pattern="needle")
    assert "needle" in wide and len(wide) < 400
    monkeypatch.setattr(search, "SECONDS", 0.05)
    assert "Stopped after" in await ok(config, "files.search", pattern="(a|aa)+$", path="slow")


def patched(old, patch):
    result, position = [], 0
    for line in lines(patch)[2:]:
        if hunk := re.match(r"@@ -(\d+),(\d+)", line):
            start = int(hunk[1]) - (hunk[2] != "0")
            result += old[position:start]
            position = start
            continue
        if line[0] != "+":
            assert old[position] == line[1:]
            position += 1
        if line[0] != "-":
            result.append(line[1:])
    return result + old[position:]


some_lines = st.lists(st.sampled_from(["a\n", "b\n", "c\n"]), max_size=25)


@settings(derandomize=True, deadline=None)
@given(some_lines, some_lines)
def test_a_diff_turns_the_old_text_into_the_new(old, new):
    assert patched(old, diff.unified("f", "".join(old), "".join(new))) == new


def test_large_diffs():
    old = [f"{n}\n" for n in range(50_000)]
    new = ["first\n", *old[1:-1], "last\n"]
    patch = diff.unified("f", "".join(old), "".join(new))
    assert len(patch) < 300 and patched(old, patch) == new
    assert "Diff cut" in diff.unified("f", None, "".join(old))


around = st.lists(st.sampled_from(["a", "é", "\n", "\r\n", "\r"])).map("".join)


@settings(derandomize=True, deadline=None)
@given(around, around)
def test_an_edit_leaves_its_surroundings_alone(head, tail):
    assert Document(f"{head}X\r\nY{tail}").edited("X\nY", "1\n2", False, "f") == f"{head}1\r\n2{tail}"


async def test_a_listing_leaves_out_what_git_does(config):
    rules = [
        "*.py[cod]",
        "/top",
        "out/",
        "docs/**/draft?.md",
        "*.log",
        "!keep.log",
        r"\#odd",
        "two words ",
        "[ab]",
    ]
    names = "m.py m.pyc top s/top out/x s/out e.log s/keep.log #odd a c"
    names += " docs/draft1.md docs/u/draft2.md docs/draft.md"
    for name in (*names.split(), "two words"):
        (config.root / name).parent.mkdir(parents=True, exist_ok=True)
        (config.root / name).touch()
    (config.root / ".gitignore").write_text("\n".join(rules))
    listed = (await ok(config, "files.list", glob="*")).splitlines()
    kept = {"m.py", "s/top", "s/out", "docs/draft.md", "s/keep.log", "c"}
    assert kept == set(listed) & {*names.split(), "two words"}


async def test_python_sees_each_quick_edit_of_the_same_size(config):
    await ok(config, "files.write", path="api.py", content="CODE = 200")
    for code in (201, 202, 203):
        py_compile.compile(config.root / "api.py", invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
        await ok(config, "files.edit", path="api.py", old=str(code - 1), new=str(code))
        assert code in SourceFileLoader("api", str(config.root / "api.py")).get_code("api").co_consts

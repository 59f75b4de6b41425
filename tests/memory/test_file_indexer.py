import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core.errors import UsageError
from podium.memory.file_indexer import PASSAGE, passages
from podium.memory.items import IndexReport


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


async def sources(memory):
    return {item.source: item.id for item in await memory.list("document")}


async def test_only_wanted_text_files_are_read(plain, tmp_path):
    root = plain.paths.root
    ignored = ["docs/a.log", "docs/build/out.md", "docs/sub/local.md", "docs/sub/.git/config", "other.md"]
    secret = ["docs/.env", "docs/.env.local", "docs/server.pem"]
    write(root, dict.fromkeys([*ignored, *secret, "docs/keep.log", "docs/local.md"], "text"))
    write(root, {".gitignore": "*.log\nbuild/\n!\n\\\n", "docs/.gitignore": "!keep.log"})
    write(root, {"docs/sub/.gitignore": "local.md", "docs/image.png": b"\x89PNG\0\0"})
    write(root, {"docs/windows.txt": "\r\n\r\n中文".encode("utf-16")})
    write(tmp_path, {"outside.md": "text"})
    (root / "docs/link.md").symlink_to(tmp_path / "outside.md")
    (root / "docs/loop").symlink_to(root)
    assert await plain.index("docs") == IndexReport(files=3, unchanged=0, removed=0, skipped=6, chunks=3)
    assert set(await sources(plain)) == {"docs/keep.log:1", "docs/local.md:1", "docs/windows.txt:3"}


async def test_indexing_again_touches_only_what_changed(plain):
    root = plain.paths.root
    first, second = "# Setup\n" + "Install it. " * 20, "# Refunds\n" + "They take a week. " * 20
    write(root, {"d/guide.md": f"{first}\n{second}", "d/old.md": "old", "d/same.md": "same", "d2/x.md": "x"})
    steps = []
    await plain.index(".", lambda *step: steps.append(step))
    assert steps == [(done, 4, "read") for done in range(1, 5)]
    before = await sources(plain)
    write(root, {"d/guide.md": f"{first}\nOne more line.\n{second}"})
    (root / "d/old.md").unlink()
    assert await plain.index("d") == IndexReport(files=1, unchanged=1, removed=1, skipped=0, chunks=1)
    after = await sources(plain)
    assert set(after) == {"d/guide.md:1", "d/guide.md:4", "d/same.md:1", "d2/x.md:1"}
    assert after["d/guide.md:4"] == before["d/guide.md:3"]


async def test_a_missing_path_is_an_error_unless_it_was_indexed(plain):
    write(plain.paths.root, {"note.md": "text"})
    await plain.index("note.md")
    (plain.paths.root / "note.md").unlink()
    assert (await plain.index("note.md")).removed == 1
    with pytest.raises(UsageError, match="no such file"):
        await plain.index("note.md")


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.tuples(st.text("ab #中\n", max_size=8), st.integers(1, 300)), max_size=8))
def test_passages_lose_nothing_and_know_their_line(parts):
    text = "".join(part * times for part, times in parts)
    found, lines = passages(text), text.split("\n")
    assert "".join("".join(passage.split()) for _, passage in found) == "".join(text.split())
    for line, passage in found:
        assert 0 < len(passage.encode()) <= PASSAGE
        assert passage.split("\n")[0] in lines[line - 1]


async def test_each_skipped_file_is_named_with_its_reason(plain):
    files = {
        "gbk.txt": "客户退款需要经理批准".encode("gbk"),
        "a.png": b"\x89PNG\0",
        "big.md": "x" * 2_000_001,
    }
    write(plain.paths.root, files | {".env": "A=1", "good.md": "text"})
    assert (await plain.index(".")).reasons == {
        ".env": "it may hold secrets",
        "a.png": "it is not text",
        "big.md": "it is over 2 MB",
        "gbk.txt": "it is not UTF-8; if it is text, save it as UTF-8",
    }


async def test_what_agents_may_not_read_is_not_indexed_and_leaves_no_trace(plain, home):
    key = "-----BEGIN PRIVATE KEY-----\\n" + "A1b2" * 16
    about = "A key starts with -----BEGIN PRIVATE KEY----- and must stay out of git."
    write(
        plain.paths.root, {"hr/pay.md": "Zanzibar", "account.json": f'{{"key": "{key}"}}', "keys.md": about}
    )
    await plain.index(".")
    report = await plain.index(".", deny=["files__read(hr/*)"])
    assert report.reasons == {
        "account.json": "it holds a private key",
        "hr/pay.md": "the rule files__read(hr/*) denies it to agents",
    }
    assert set(await sources(plain)) == {"keys.md:1"}
    assert not any(b"zanzibar" in path.read_bytes().lower() for path in home.rglob("memory.db*"))


async def test_an_ignored_folder_is_not_passed_over_in_silence(plain):
    write(plain.paths.root, {".gitignore": "build/", "build/out.md": "text"})
    with pytest.raises(UsageError, match="gitignore"):
        await plain.index("build")

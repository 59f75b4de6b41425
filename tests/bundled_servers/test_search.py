import os
import shutil
import subprocess
import time

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from podium_servers.files import ripgrep, search
from podium_servers.files.confine import Bounds, locate
from podium_servers.shared.text_encoding import decode
from tests.bundled_servers.kit import ok, refused
from tests.bundled_servers.test_files import make


@pytest.fixture(params=["rg git", "git", "rg", ""])
def programs(request, tmp_path, monkeypatch):
    """Calling it leaves only these programs installed."""

    def install():
        (folder := tmp_path / "bin").mkdir()
        for name in request.param.split():
            (folder / name).symlink_to(shutil.which(name))
        monkeypatch.setenv("PATH", str(folder))
        return request.param

    return install


def git(folder, *arguments):
    subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True)


async def names(config, meta=None, **arguments):
    text = await ok(config, "files.search", meta, pattern="needle", **arguments)
    return [line.partition(":")[0] for line in text.splitlines()]


async def test_the_files_are_those_that_git_would_list(config, root, programs):
    git(root.parent, "init")
    make(root.parent, {".gitignore": "node_modules/\nlib/\n{a,b}\n"})
    files = ["node_modules/x/i.js", "web/lib/money.ts", "web/lib/built.js", "a", "gone", ".hid/é\n.ts"]
    make(root, dict.fromkeys([*files, "inner/kept", "inner/out"], "needle\n"))
    make(root, {"inner/.gitignore": "out\n", ".ignore": "a\n"})
    git(root / "inner", "init")
    git(root, "add", "-f", "web/lib/money.ts", "gone")
    (root / "gone").unlink()
    os.mkfifo(root / "pipe")
    tracked = ["web/lib/money.ts"] * ("git" in programs())
    assert await names(config) == ["a", ".hid/é", ".ts", "inner/kept", *tracked]
    assert await names(config, path="node_modules") == ["node_modules/x/i.js"]
    assert (await ok(config, "files.list", glob="{money.ts,gone,*.js}")) == (*tracked, "No files match.")[0]


async def test_a_submodule_is_searched(config, root):
    git(root, "init")
    make(root, {"vendor/x/a.c": "needle", ".gitmodules": ""})
    git(root / "vendor/x", "init")
    git(root, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor/x")
    assert await names(config) == await names(config, path="vendor/x") == ["vendor/x/a.c"]


async def test_a_workspace_that_its_repository_ignores_is_searched(config, root, programs):
    git(root.parent, "init")
    make(root.parent, {".gitignore": "*\n", "work/a": "needle"})
    programs()
    assert await names(config) == ["a"]


async def test_closed_files_stay_closed_and_reveal_nothing(config, root, programs):
    make(root, dict.fromkeys(["open", "Private/a", ".env", "data/b"], "needle"))
    (root / "link").symlink_to("Private/a")
    programs()
    closed = {"podium/closed": ["private/*"]}
    assert await names(config, closed) == ["open", search._PASSED_OVER]
    assert search._PASSED_OVER in await ok(config, "files.search", closed, pattern="absent")


async def test_context_is_printed_as_grep_prints_it(config, root):
    make(root, {"a": "x\n1\n2\n3\n4\n5\nx\nx\n6\n7\n8\nx", "b": "0\nx\n\n"})
    for context in (1, 2, 9):
        command = ["grep", "-n", f"-C{context}", "x", "a", "b"]
        expected = subprocess.check_output(command, cwd=root, text=True).removesuffix("\n")
        assert await ok(config, "files.search", pattern="^x", context=context) == expected
    assert "from 0 to" in await refused(config, "files.search", pattern="x", context=-1)


async def test_too_much_context_is_cut_rather_than_refused(config, root):
    make(root, {"a": "x\n" + "y\n" * 80})
    *shown, note = (await ok(config, "files.search", pattern="x", context=75)).splitlines()
    assert shown[-1] == "a-51-y" and "stops at 50 lines" in note


async def test_ignoring_case_finds_the_turkish_i(config, root):
    make(root, {"a": "İzmir"})
    assert await ok(config, "files.search", pattern="(?i)izmir") == "a:1:İzmir"


async def test_a_models_matches_fit_in_one_result(config, root):
    make(root, {"a": ("x" * 250 + "\n") * 150})
    text = await ok(config, "files.search", {"podium/room": 24_000}, pattern="x")
    assert 20_000 < len(text) < 24_000 and "Narrow the pattern" in text


async def test_brackets_in_a_glob_name_a_folder_that_has_them(config, root):
    pages = ["shop/[sku]/page.tsx", "shop/s/page.tsx", "shop/[[...all]]/page.jsx", "a.md"]
    make(root, dict.fromkeys(pages, "needle"))
    for glob, expected in {
        "shop/[sku]/*.tsx": pages[:1],
        r"shop/\[sku\]/*": pages[:1],
        "shop/[[...all]]/*.[jt]sx": pages[2:3],
        "shop/[rs]/*.tsx": pages[1:2],
        "!shop": pages[3:],
    }.items():
        assert await names(config, glob=glob) == expected, glob
    assert await ok(config, "files.list", glob="shop/[sku]/*.tsx") == pages[0]


TEXTS = [
    *(
        "ab",
        "a\r\nb\r\n",
        "a\nb",
        "a\rb",
        "AB k",
        "é",
        "aéb",
        "É",
        "a’b",
        "保修",
        "a保b",
        "\u212a",
        "İ",
        "a1",
        "a٣",
    ),
    *("a b", "a\xa0b", "a\x1cb", "b{a}", "a.b", "<a>", "a&b", "", "\n", "a\0b"),
]
ATOMS = [
    *(
        "a",
        "b",
        "k",
        "i",
        "é",
        "’",
        "保",
        " ",
        "\n",
        ".",
        "^",
        "$",
        "{a}",
        "&",
        r"\.",
        r"\<",
        r"\w",
        r"\W",
        r"\d",
    ),
    *(r"\s", r"\S", r"\b", r"\B", r"\n", r"\r", r"\Z", r"\xe9", r"\p{L}", "[a-c]", "[^a]", "[é]", "[a&&b]"),
    *("[[:alpha:]]", r"[\s\]]", "(?!b)", "(?<=a)"),
]
patterns = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=4).map("".join),
        st.builds("({}|{})".format, inner, inner),
        st.builds(str.__add__, inner, st.sampled_from(["*", "+", "?", "{2}", "{,2}", "+?", "*+"])),
    ),
    max_leaves=5,
)


def test_ripgrep_changes_no_result(config, root, monkeypatch):
    stored = {
        f"{n}.{encoding}": text.encode(encoding, "ignore")
        for n, text in enumerate(TEXTS)
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")
    }
    for name, data in stored.items():
        (root / name).write_bytes(data)
    texts = {name: decode(data).text.replace("\r\n", "\n") for name, data in stored.items()}
    ruled_out = []

    @settings(
        derandomize=True,
        deadline=None,
        max_examples=int(os.environ.get("PODIUM_SEARCH_EXAMPLES", 100)),
        suppress_health_check=list(HealthCheck),
    )
    @given(st.sampled_from(["", "(?i)"]), patterns)
    def check(flags, pattern):
        compiled = search._compile(flags + pattern, [])
        with ripgrep.ruling_out(compiled.pattern, root, time.monotonic() + 60) as remaining:
            dropped = set(texts) - set(remaining(list(texts)))
        assert not [name for name in dropped if texts[name] and compiled.search(texts[name])]
        ruled_out.append(len(dropped))

    check()
    assert sum(map(bool, ruled_out)) > len(ruled_out) / 4

    def results():
        start = locate(config, ".", write=False)
        wanted = ("a.b", "(?i)É", r"a\s+b$", "b{", "保修")
        return [search.search(Bounds(config), start, each, "", 1) for each in wanted]

    with_it = results()
    monkeypatch.setattr(ripgrep, "widened", lambda pattern: None)
    assert results() == with_it and all(each.output for each in with_it)


@pytest.mark.parametrize(
    "pattern", ["total", r"def \w+\(", "(?i)todo|fixme", r"import \{", "if x {", r"\bid\b"]
)
def test_everyday_patterns_use_ripgrep(root, pattern):
    make(root, {"other": "---"})
    with ripgrep.ruling_out(pattern, root, time.monotonic() + 60) as remaining:
        assert remaining(["other", "unseen"]) == ["unseen"]

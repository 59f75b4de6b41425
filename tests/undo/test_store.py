import random
import sqlite3
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from podium.core.errors import PodiumError, UsageError
from podium.undo import scan
from podium.undo.snapshots import Bounds, Snapshots, Span, TooLarge

GOLDEN = Path(__file__).parents[1] / "golden" / "snapshots-v1.sql"


def query(bench, sql):
    with closing(sqlite3.connect(bench.store)) as db, db:
        return db.execute(sql).fetchall()


def objects(bench):
    return [zlib.decompress(data) for (data,) in query(bench, "SELECT data FROM objects")]


def test_only_what_changed_is_read_and_stored(bench, monkeypatch):
    monkeypatch.setattr(scan, "TICK_NS", 0)
    bench.sh("for d in a b c; do mkdir $d; echo $d > $d/f; echo $d$d > $d/g; done")
    bench.take()
    count, opened, read = len(objects(bench)), [], scan.read
    monkeypatch.setattr(scan, "read", lambda path, limit: opened.append(Path(path).name) or read(path, limit))
    bench.call("echo edited > b/f")
    assert [name for name in opened if name != "exclude"] == ["f"]
    # The content, its folder and the root.
    assert len(objects(bench)) == count + 3


def test_an_edit_within_one_clock_tick_is_seen(bench, monkeypatch):
    monkeypatch.setattr(scan, "TICK_NS", 10**15)
    monkeypatch.setattr(scan, "stamp", lambda status: f"{status.st_size}:frozen")
    bench.sh("echo 1 > a")
    bench.call("echo 2 > a")
    bench.undo()
    assert bench.text("a") == "1"


def test_secrets_and_hidden_files_are_never_stored_and_the_store_is_private(bench):
    bench.snapshots = Snapshots(bench.paths, hidden=[bench.root / "private"])
    files = [".env", ".env.local", "prod.env", "private/key", ".git/config"]
    bench.sh(f"mkdir private .git; echo s3cret | tee {' '.join(files)} >/dev/null; ln -s .env link")
    bench.take()
    bench.take([*files, "link"])
    assert not any(b"s3cret" in data for data in objects(bench))
    assert (bench.store.stat().st_mode & 0o777, bench.store.parent.stat().st_mode & 0o777) == (0o600, 0o700)


@pytest.mark.parametrize("bounds", [Bounds(entries=2), Bounds(total_bytes=5), Bounds(seconds=-1)])
def test_a_huge_workspace_is_refused_and_remembered(bench, bounds):
    bench.sh("echo 1 | tee a b c >/dev/null")
    with pytest.raises(TooLarge, match=r"more than .*\.gitignore"):
        Snapshots(bench.paths, bounds=bounds).take("run")
    with pytest.raises(TooLarge):
        bench.take()
    assert not objects(bench)
    bench.call("echo 2 > a", ["a"])
    bench.undo()
    assert bench.text("a") == "1"


def test_the_refusal_lapses(bench):
    bench.sh("touch a b")
    with pytest.raises(TooLarge):
        Snapshots(bench.paths, bounds=Bounds(entries=1, retry_seconds=0)).take("run")
    assert bench.take()


def test_a_fork_keeps_snapshots_and_the_last_drop_erases_them(bench):
    bench.sh("echo confidential > a; echo shared > b")
    bench.call("echo later > a")
    bench.snapshots.take("other")
    bench.snapshots.share("run", "fork")
    bench.snapshots.drop("run")
    assert "+confidential" in bench.plan().diff()
    packed = zlib.compress(b"confidential\n", 1)
    assert packed in bench.store.read_bytes()
    Snapshots(replace(bench.paths, root=bench.root / "elsewhere")).drop("fork")
    assert packed not in bench.store.read_bytes()
    assert b"shared\n" in objects(bench)
    with pytest.raises(UsageError, match="has no snapshot"):
        bench.plan()


def test_processes_and_threads_share_a_store(bench):
    code = (
        "import sys; from pathlib import Path; from podium.storage.paths import Paths;"
        "from podium.undo.snapshots import Snapshots;"
        "store = Snapshots(Paths(*map(Path, sys.argv[1:]))); print(flush=True)\n"
        "for _ in range(15): store.take('other'); store.drop('other')"
    )
    arguments = [sys.executable, "-c", code, *map(str, vars(bench.paths).values())]
    bench.sh("for n in 0 1 2 3 4 5 6 7; do echo old $n > f$n; done")
    original = bench.state()
    with subprocess.Popen(arguments, stdout=subprocess.PIPE) as child, ThreadPoolExecutor(4) as pool:
        child.stdout.readline()
        list(pool.map(bench.call, [f"echo new > f{n}" for n in range(8)]))
    assert child.returncode == 0
    bench.undo()
    assert bench.state() == original


def test_a_newer_or_damaged_store_is_refused_and_left_untouched(bench):
    bench.sh("echo 1 > a")
    bench.call("echo 2 > a")
    query(bench, "UPDATE objects SET data = x'00'")
    with pytest.raises(PodiumError, match="damaged"):
        bench.undo()
    query(bench, "PRAGMA user_version = 3")
    stored = bench.store.read_bytes()
    with pytest.raises(UsageError, match="newer Podium"):
        bench.take()
    assert bench.store.read_bytes() == stored
    bench.store.write_text("not a database" * 100)
    with pytest.raises(PodiumError, match="damaged"):
        bench.take()


def test_a_version_1_store_still_undoes(bench):
    bench.take()
    file = bench.store
    file.unlink()
    with closing(sqlite3.connect(file)) as db:
        db.executescript(GOLDEN.read_text())
    ids = [f"{seq}-{tree[:16]}" for seq, tree in query(bench, "SELECT seq, tree FROM snapshots")]
    bench.spans = [Span(*ids[:2]), Span(*ids[2:4])]
    assert bench.undo().unrecoverable == [".env: changed, but not stored (holds secrets)"]
    assert (bench.text("src/a"), bench.text("link"), bench.text("note")) == ("one", "one", "two")


@pytest.mark.parametrize("where", ["end", "start"])
def test_versions_of_a_large_file_share_their_parts_and_are_freed(bench, where):
    data = original = b"".join(
        b"%d,%s\n" % (n, random.Random(n).randbytes(20).hex().encode()) for n in range(40_000)
    )
    file = bench.root / "big.csv"
    file.write_bytes(data)
    for number in range(20):
        with bench.calling():
            row = b"row %d\n" % number
            file.write_bytes(data := data + row if where == "end" else row + data)
    size = bench.store.stat().st_size
    assert size < 2 * len(original)
    bench.snapshots.take("other")
    bench.snapshots.drop("other")
    bench.undo()
    assert file.read_bytes() == original
    assert bench.snapshots.drop("run", "absent") > len(original)
    assert not objects(bench) and bench.store.stat().st_size < 100_000


def test_a_version_2_store_still_undoes(bench):
    bench.take()
    file = bench.store
    file.unlink()
    with closing(sqlite3.connect(file)) as db:
        db.executescript(GOLDEN.with_name("snapshots-v2.sql").read_text())
    ids = [f"{seq}-{tree[:16]}" for seq, tree in query(bench, "SELECT seq, tree FROM snapshots")]
    bench.spans = [Span(ids[0], ids[3])]
    bench.sh("echo other > theirs")
    bench.undo()
    assert (bench.text("big"), bench.text("theirs")) == ("x" * 300_000, "other")

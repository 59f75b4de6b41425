import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from podium.search.encoders import OnnxEncoder
from podium.search.types import Entry

TOOLS = {
    "sky__forecast": "Temperature and rain for the coming days in a city",
    "mail__send": "Send an email message to a recipient",
    "mail__drafts": "Count unfinished items",
    "git__listPullRequests": "Show open changes awaiting review",
    "bank__convert": "Exchange an amount from one currency into another",
    "trip__flights": "Find and book airline tickets",
    "trip__seats": "Choose a seat on a booked airline flight",
    "trip__status": "Check whether an airline flight is delayed",
    "trip__bags": "Add luggage to an airline ticket",
    "cn__kuaidi": "查询快递物流进度",
    "cn__fapiao": "开具增值税发票",
    "ops__zq": "Rotate the widget ledger",
}
ENTRIES = (
    *(Entry("tool", name, text, (f"server:{name.split('__')[0]}",)) for name, text in TOOLS.items()),
    Entry("agent", "ada", "A helpful colleague"),
    Entry("agent", "bob", "A helpful colleague", ("tool:bank__convert",)),
    Entry("agent", "cy", "A helpful colleague", ("skill:sonnets",)),
    Entry("skill", "sonnets", "Write rhyming poetry"),
)


async def names(catalogue, query, limit=1, kind="tool", entries=ENTRIES, **options):
    return [
        hit.entry.name for hit in (await catalogue.search(entries, query, {kind: limit}, **options))[kind]
    ]


@pytest.fixture
def catalogue(memory):
    return memory.capability_search()


async def test_meaning_identifiers_and_chinese_are_matched(catalogue):
    assert await names(catalogue, "will I need an umbrella in Oslo?") == ["sky__forecast"]
    assert await names(catalogue, "pull requests") == ["git__listPullRequests"]
    assert await names(catalogue, "我的快递到哪了") == ["cn__kuaidi"]
    assert set(await names(catalogue, "先查快递，然后开发票", 2)) == {"cn__kuaidi", "cn__fapiao"}
    assert await names(catalogue, "log line\n" * 50_000 + "Email this to Sam") == ["mail__send"]
    pasted = "".join(f"worker {number} timed out\n" for number in range(5000))
    assert await names(catalogue, f"{pasted}Email this to Sam") == ["mail__send"]
    assert len(await names(catalogue, "", 3)) == 3


@pytest.mark.slow
async def test_any_language_finds_a_tool_described_in_another(catalogue):
    assert await names(catalogue, "where is my parcel?") == ["cn__kuaidi"]
    assert set(await names(catalogue, "兑换货币，然后发邮件", 2)) == {"bank__convert", "mail__send"}
    assert await names(catalogue, "Какая завтра будет температура?") == ["sky__forecast"]
    (hit,) = (await catalogue.search(ENTRIES, "气温", {"tool": 1}))["tool"]
    assert (hit.entry.name, hit.why) == ("sky__forecast", "meaning")


async def test_every_step_of_a_request_gets_its_share(catalogue):
    query = "Book me an airline flight ticket to Rome, then change dollars to euros and tell Sam by email"
    assert set(await names(catalogue, query, 3)) == {"trip__flights", "bank__convert", "mail__send"}


async def test_links_lift_an_agent_and_say_why(catalogue):
    assert await names(catalogue, "exchange currency", kind="agent") == ["bob"]
    (hit,) = (await catalogue.search(ENTRIES, "write a poem", {"agent": 1}))["agent"]
    assert hit.entry.name == "cy"
    assert "has sonnets" in hit.why


@pytest.mark.slow
async def test_tools_used_together_are_remembered_for_that_workspace(open_memory):
    await open_memory().capability_search().used_together(["sky__forecast", "ops__zq", "gone__tool"])
    assert await names(open_memory().capability_search(), "rain forecast", 2) == ["sky__forecast", "ops__zq"]
    assert "ops__zq" not in await names(open_memory("two").capability_search(), "rain forecast", 2)


async def test_nothing_forbidden_is_returned_however_it_is_linked(catalogue):
    await catalogue.used_together(["mail__drafts", "mail__send"])
    for limit in (3, 50):
        found = await names(catalogue, "send email drafts", limit, allowed=lambda e: e.name != "mail__send")
        assert len(found) == min(limit, len(TOOLS) - 1)
        assert "mail__send" not in found


async def test_a_kind_that_fits_is_whole_unless_ranking_is_asked_for(catalogue):
    found = await catalogue.search(ENTRIES, "rain", {"agent": 3, "flow": 2, "tool": 0})
    assert {kind: len(hits) for kind, hits in found.items()} == {"agent": 3, "flow": 0, "tool": 0}
    assert (await names(catalogue, "send email", 50, rank=True))[0] == "mail__send"


async def test_keywords_alone_work(plain):
    catalogue = plain.capability_search()
    assert set(await names(catalogue, "exchange currencies; 开发票", 2)) == {"bank__convert", "cn__fapiao"}


@pytest.mark.slow
async def test_only_a_changed_entry_is_embedded_again(open_memory, monkeypatch):
    await names(open_memory().capability_search(), "rain")
    later = open_memory()
    later.embedder.load()
    seen, encode = [], OnnxEncoder.encode
    monkeypatch.setattr(OnnxEncoder, "encode", lambda self, texts: seen.extend(texts) or encode(self, texts))
    changed = (*ENTRIES[1:], Entry("tool", "sky__forecast", "Snow depth"))
    assert await names(later.capability_search(), "skiing", entries=changed) == ["sky__forecast"]
    assert seen == ["sky forecast: Snow depth", "skiing"]


async def test_a_damaged_cache_is_made_again(catalogue, home, reports):
    (home / "memory").mkdir(parents=True)
    (home / "memory" / "catalogue.db").write_bytes(b"junk" * 500)
    assert await names(catalogue, "umbrella weather") == ["sky__forecast"]
    assert "rebuilt" in reports[0]
    with closing(sqlite3.connect(home / "memory" / "catalogue.db")) as db:
        assert db.execute("SELECT count(*) FROM features").fetchone() == (len(ENTRIES),)


async def test_version_one_is_read(plain, home):
    (home / "memory").mkdir(parents=True)
    with closing(sqlite3.connect(home / "memory" / "catalogue.db")) as db, db:
        db.executescript((Path(__file__).parents[1] / "golden" / "catalogue-v1.sql").read_text())
        db.execute("UPDATE together SET space = ?", (plain.store.space,))
    assert await names(plain.capability_search(), "forecast", 2) == ["sky__forecast", "ops__zq"]

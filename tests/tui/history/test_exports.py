import hashlib
import json
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import lxml.html
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from podium.core.errors import UsageError
from podium.reports import markdown, page, portable, summary, timing
from tests.support.endpoint import call, say
from tests.support.harness import ScratchWorkspace
from tests.support.story import Story, diamond, looping, refund, step
from tests.tui.history.kit import journal_of

GOLDEN = Path(__file__).parents[2] / "golden" / "export-v1.json"
TRAP = (
    "</pre></title></svg><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"
    '\n```\n# [link](javascript:x) | *b* \x1b[2J"]-->'
)


def trapped():
    name = '<img src=x onerror="f()">"'
    story = Story().say(TRAP).plan(step(name, "<b>|_a_"), step("b", "coder", name))
    story.use(name, "<i>__x", {TRAP: TRAP}, TRAP).end(name, TRAP).ask("b", TRAP)
    return story.state


def test_markdown_has_the_graph_the_steps_and_the_answer():
    text = markdown.render(diamond().state)
    assert 'n1["survey<br>researcher · completed"]' in text and "n1 --> n2" in text
    assert "| review | reviewer | completed | code, docs |" in text
    assert "files__write · done · approved by tester" in text and "Added `/health`" in text
    assert "n2 -. on failure .-> n3" in markdown.render(refund().state)
    assert "n2 -. loop .-> n1" in markdown.render(looping().state)


def test_the_visits_of_a_loop_are_numbered():
    state = looping().state
    tree = lxml.html.fromstring(MarkdownIt("commonmark").enable("table").render(markdown.render(state)))
    for each in (tree, lxml.html.fromstring(page.render(state))):
        assert set(each.xpath("//td[1]/text()")) == {"draft #1", "judge #1", "draft #2", "judge #2", "发布"}
    assert "draft #1 (writer)" in tree.xpath("//h3/text()")
    assert "draft #2 (writer" in summary.as_text(state)


def test_run_text_stays_text_in_markdown():
    text = markdown.render(trapped())
    tree = lxml.html.fromstring(MarkdownIt("commonmark").enable("table").render(text))
    assert not tree.xpath("//script | //img | //a | //b | //i | //em")
    assert len(tree.xpath("//h1")) == 1 and "\x1b" not in text
    labels = re.findall(r'n\d+\["(.*)"\]', tree.xpath("//code[@class='language-mermaid']")[0].text)
    assert len(labels) == 3 and not any(re.search(r'[<>"\]|]', each.replace("<br>", "")) for each in labels)


def test_run_text_stays_text_in_the_page():
    tree = lxml.html.fromstring(page.render(trapped()))
    assert not tree.xpath("//script | //img | //a | //b | //*[@src or @href or @onerror]")
    assert tree.xpath("//div[@class='user']/pre")[0].text == TRAP.replace("\x1b[2J", "")


@pytest.fixture
def chromium():
    if not shutil.which("chromium"):
        elevated = [] if os.geteuid() == 0 else ["sudo", "-n"]
        for words in (["update"], ["install", "-y", "--no-install-recommends", "chromium"]):
            subprocess.run([*elevated, "apt-get", *words], check=True, capture_output=True)
    return shutil.which("chromium")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_real_browser_runs_nothing_from_the_page(chromium, tmp_path):
    def opened(html):
        (tmp_path / "run.html").write_text(html)
        flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
        flags += " disable-component-update dump-dom" + " no-sandbox" * (os.geteuid() == 0)
        profile = f"--user-data-dir={tmp_path / str(time.time_ns())}"
        command = [
            chromium,
            *(f"--{flag}" for flag in flags.split()),
            profile,
            (tmp_path / "run.html").as_uri(),
        ]
        done = subprocess.run(command, capture_output=True, text=True, timeout=150, check=True)
        return lxml.html.fromstring(done.stdout)

    assert opened(f"<title>Run</title><pre>{TRAP}</pre>").findtext(".//title") == "ran"
    html = page.render(trapped())
    # Escaping and the content policy must each hold alone.
    for variant in (re.sub(r"<meta http-equiv.*", "", html), html.replace("<body>", f"<body>{TRAP}")):
        tree = opened(variant)
        assert tree.findtext(".//title").endswith("Podium")
        assert "<script>" in tree.xpath("//div[@class='user']/pre")[0].text
        assert len(tree.xpath("//figure//rect")) == 3


def test_the_critical_path_runs_through_the_slower_branch():
    (bars,) = timing.waterfalls(diamond().state)
    assert [bar.task.step for bar in bars if not bar.critical] == ["docs"]
    assert timing.seconds(bars, "person") == pytest.approx(4.01)
    story = refund()
    (bars,) = timing.waterfalls(story.state)
    assert [bar.task.step for bar in bars if bar.critical] == ["refund", "verify", "risk", "manual_review"]


async def test_the_golden_export_still_imports_and_exports_the_same(journal):
    run = await portable.import_run(journal, "/here", GOLDEN.read_bytes())
    state = await summary.load(journal, run)
    assert state.answer.startswith("Added `/health`") and len(state.calls) == 5
    assert await portable.export(journal, run) == GOLDEN.read_text()
    assert (await journal.runs("/here"))[0].imported
    again = await portable.import_run(journal, "/here", GOLDEN.read_bytes())
    assert again != run and (await summary.load(journal, again)).id == again


async def test_binary_blobs_survive(journal):
    story, image = diamond(), b"\x89PNG\xff\x00"
    story.blobs[hashlib.sha256(image).hexdigest()] = image
    await story.store(journal)
    copy = await portable.import_run(journal, "/here", (await portable.export(journal, story.run)).encode())
    assert await journal.blobs(copy) == story.blobs


def first(document, kind):
    return next(event for event in document["events"] if event["type"] == kind)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda d: d.update(version=2), "newer Podium"),
        (lambda d: d["events"][3].update(v=2), "newer Podium"),
        (lambda d: d.update(format="other"), "not a Podium export"),
        (lambda d: d.update(run="../../escape"), "run id"),
        (lambda d: d.update(events=[]), "no events"),
        (lambda d: d.update(blobs=[]), "'blobs' is missing"),
        (lambda d: d["events"].pop(4), "event 5 has the wrong number"),
        (lambda d: d["events"][2].update(time=float("nan")), "not JSON"),
        (lambda d: d["events"][2].update(task="nobody"), "event 3 does not follow"),
        (lambda d: first(d, "task.opened").update(task="t1"), "does not follow"),
        (lambda d: first(d, "model.replied")["usage"].update(tokens_in=10**30), "does not follow"),
        (lambda d: d["blobs"].update({"0" * 64: {"text": "forged"}}), "does not match its key"),
        (lambda d: d["blobs"].update({"0" * 64: 7}), "neither text nor base64"),
    ],
)
async def test_a_bad_export_is_refused_and_nothing_is_stored(journal, spoil, said):
    spoil(document := json.loads(GOLDEN.read_text()))
    with pytest.raises(UsageError, match=said):
        await portable.import_run(journal, "/here", json.dumps(document).encode())
    assert await journal.runs("/here") == []


async def test_an_oversized_or_cut_file_is_refused(journal, monkeypatch):
    with pytest.raises(UsageError, match="cut short"):
        await portable.import_run(journal, "/here", GOLDEN.read_bytes()[:-9])
    monkeypatch.setattr(portable, "MAX_BYTES", 1000)
    with pytest.raises(UsageError, match="larger than"):
        await portable.import_run(journal, "/here", GOLDEN.read_bytes())


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(st.data())
def test_an_altered_export_is_refused_or_can_be_shown(data):
    document = json.loads(GOLDEN.read_text())
    event = data.draw(st.sampled_from(document["events"]))
    key = data.draw(st.sampled_from(sorted({*event, "task", "call"} - {"seq", "run", "v"})))
    others = [each[key] for each in document["events"] if key in each]
    event[key] = data.draw(st.sampled_from([None, "", -1, [], {}, *others]))
    try:
        state, _, _ = portable.fold_events(document["events"], document["run"], document["run"])
    except UsageError:
        return
    assert state.id in page.render(state) and state.id in markdown.render(state)


@pytest.mark.slow
async def test_a_run_moves_to_another_machine_for_viewing_only(place, model, open_team, tmp_path):
    place.write("note.txt", "the gate code is 4417")
    model([call("files__read", path="note.txt"), say("It is 4417.")])
    shown = await (await open_team()).ask("What is the code?")
    other = ScratchWorkspace(tmp_path / "other")
    exported = place.podium("export", "last", "--format", "json").stdout
    assert other.podium("import", "-", stdin=exported).stdout == f"{shown['id']}\n"
    assert other.podium("export", "last").stdout == markdown.render(await load(place, shown["id"]))
    assert "viewing only" in other.podium("fork", "last", code=2).stderr
    assert "Cannot read" in other.podium("import", "missing.json", code=2).stderr


async def load(place, run):
    async with journal_of(place) as journal:
        return await summary.load(journal, run)

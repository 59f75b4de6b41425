import asyncio
import json
import os
import sqlite3
import sys
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.memory import keyword_search, semantic_search, service
from podium.memory.vector_store import VectorStore
from podium.search.tokenizer import clauses, terms

FACTS = {
    "what's my pet's name?": "My dog is called Biscuit",
    "how frequently is the data copied for safety": "Backups run nightly at two",
    "which JavaScript dependency installer should I pick": "This repo uses pnpm as its package manager",
    "5433": "Staging listens on port 5433",
    "我们用的是什么数据库？": "项目的数据库是PostgreSQL",
    "茶": "我喜欢喝绿茶",
    "会議はいつ": "定例会議は月曜日です",
    "где серверы": "Сервер находится в Берлине",
    "reunion equipe": "La réunion d'équipe est le jeudi",
}
PROCESS = """
import asyncio, json, sys
from pathlib import Path
from podium.search.types import Entry
from podium.memory.service import Memory
from podium.storage.paths import Paths

async def main(root, home, name):
    memory = Memory(Paths(Path(root), Path(home), Path(home), Path(home)), {{}})
    {}
    await memory.close()
    print(json.dumps([result, list(sys.modules)]))

asyncio.run(main(*sys.argv[1:]))
"""


async def in_process(memory, *lines, name=""):
    script = PROCESS.format("\n    ".join(lines))
    arguments = (sys.executable, "-c", script, memory.paths.root, memory.paths.data, name)
    process = await asyncio.create_subprocess_exec(*arguments, stdout=asyncio.subprocess.PIPE, env=os.environ)
    output, _ = await process.communicate()
    assert process.returncode == 0
    return json.loads(output)


async def test_paraphrases_and_other_languages_are_found_and_nothing_else(memory, monkeypatch):
    # However busy the machine, wait for the vectors and do not fall back on keywords.
    monkeypatch.setattr(semantic_search, "GRACE", 120)
    monkeypatch.setattr(service, "RECALL_DEADLINE", 120)
    for fact in FACTS.values():
        await memory.add(fact)
    for query, fact in FACTS.items():
        assert [item.text for item in await memory.recall(query)][:1] == [fact], query
    for query in ("write a haiku about rain", "今天天气怎么样", "", "?!"):
        assert await memory.recall(query) == [], query
    # The multilingual model lets a short, unrelated question just over the floor.
    assert all(item.score < 0.4 for item in await memory.recall("Какая завтра погода"))


async def test_the_budget_takes_whole_items_and_a_run_skips_its_own(plain):
    await plain.add("release checklist " * 200)
    short = await plain.add("The release checklist is in the wiki", run="r1")
    assert [item.text for item in await plain.recall("release checklist", budget_tokens=50)] == [short.text]
    assert await plain.recall("release checklist", budget_tokens=5) == []
    assert await plain.recall("release checklist", budget_tokens=50, exclude_run="r1") == []


@pytest.mark.slow
async def test_a_fact_is_recalled_across_chinese_and_english(memory):
    await memory.add("日志保留三十天后自动删除")
    await memory.add("保修期为两年")
    await memory.add("My dog is called Biscuit")
    assert [item.text for item in await memory.recall("我的宠物叫什么")] == ["My dog is called Biscuit"]
    assert (await memory.recall("How long is the warranty?"))[0].text == "保修期为两年"
    assert (await memory.recall("when are logs deleted?"))[0].text == "日志保留三十天后自动删除"


@pytest.mark.parametrize("embedder", [pytest.param(None, marks=pytest.mark.slow), "none"])
async def test_a_runs_own_items_do_not_crowd_out_older_ones(open_memory, embedder, monkeypatch):
    monkeypatch.setattr(service, "CANDIDATES", 2)
    memory = open_memory(embedder=embedder)
    fact = await memory.add("The release checklist is in the wiki")
    for number in range(8):
        await memory.add(f"Show the release checklist {number}", kind="task", run="r1")
    found = await memory.recall("Show the release checklist", exclude_run="r1")
    assert [item.id for item in found] == [fact.id]


@pytest.mark.slow
async def test_a_run_does_not_embed_items_that_it_cannot_recall(memory, model):
    await memory.add("My dog is called Biscuit")
    await memory.recall("pet name")
    await memory.add("Asked about the pet", kind="task", run="r1")
    assert await memory.recall("pet name", exclude_run="r1")
    assert len(VectorStore.find(memory.store, model.key).unembedded()[0]) == 1


async def test_common_words_still_find_an_item_together(plain, monkeypatch):
    monkeypatch.setattr(keyword_search, "COMMON", 3)
    await plain.add("alpha beta")
    for number in range(40):
        await plain.add(f"alpha {number}")
        await plain.add(f"beta {number}")
    assert (await plain.search("beta alpha"))[0].text == "alpha beta"


async def test_an_empty_memory_and_a_small_catalogue_load_nothing_heavy(plain):
    result, modules = await in_process(
        plain,
        "result = await memory.recall('anything')",
        "await memory.catch_up()",
        "await memory.capability_search().search([Entry('tool', 'a', 'b')], 'anything', {'tool': 10})",
        "await memory.add('a fact')",
    )
    assert result == []
    assert not {"numpy", "onnxruntime", "chromadb", "huggingface_hub", "litellm"} & set(modules)


async def test_a_later_process_recalls_a_paraphrase_behind_a_backlog(plain):
    await plain.add("My dog is called Biscuit")
    for number in range(70):
        await plain.add(f"Renamed module {number}", kind="task")
    result, modules = await in_process(plain, "result = [i.text for i in await memory.recall('pet name')]")
    assert result[0] == "My dog is called Biscuit"
    assert not {"chromadb", "huggingface_hub"} & set(modules)


async def test_recall_does_not_queue_behind_another_writer(memory, home):
    await memory.add("My dog is called Biscuit")
    await memory.catch_up()
    with closing(sqlite3.connect(home / "memory" / "memory.db")) as db:
        db.execute("BEGIN IMMEDIATE")
        adding = asyncio.create_task(memory.add("Another fact"))
        assert await memory.recall("pet name")
        assert not adding.done()
    await adding


@pytest.mark.slow
async def test_four_processes_lose_nothing(memory, reports):
    work = (
        "result = []",
        "for n in range(25):",
        "    item = await memory.add(f'Writer {name} noted code {name}x{n}')",
        "    found = await (memory.recall if n % 3 else memory.search)(f'{name}x{n}')",
        "    result.append(item.id in [i.id for i in found])",
        "    if n % 5 == 0: await memory.forget((await memory.add(f'Scratch {name}')).id)",
        "await memory.catch_up()",
    )
    results = await asyncio.gather(*(in_process(memory, *work, name=name) for name in "abcd"))
    assert [result for result, _ in results] == [[True] * 25] * 4
    assert len(await memory.list()) == 100
    await memory.catch_up()
    assert (await memory.status())[0]
    assert reports == []


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.text())
def test_terms_are_safe_in_a_query_and_clauses_are_bounded(text):
    assert all(term and all(c.isalnum() or not c.isascii() for c in term) for term in terms(text))
    assert len(clauses(f"{text}, one thing; " * 9, 5)) <= 5


@pytest.mark.parametrize(
    "query", ['port" OR "x', "port NEAR(", "space: port*", "port\0\ud800", "port " * 50_000], ids=range(5)
)
async def test_query_syntax_is_plain_text(plain, query):
    await plain.add("The port is open")
    assert await plain.search(query)


def test_identifiers_split_and_inflections_meet():
    assert set(terms("listPullRequests get_user")) >= set(terms("list pull request user"))
    assert terms("translation queries running") == terms("translate query run")


async def test_loading_the_embedder_leaves_the_process_unchanged(memory):
    changes, _ = await in_process(
        memory,
        "import numpy, os, threadpoolctl",
        "state = lambda: [dict(os.environ), [p['num_threads'] for p in threadpoolctl.threadpool_info()]]",
        "before = state()",
        "assert memory.embedder.load()",
        "result = [before, state()]",
    )
    assert changes[0] == changes[1]

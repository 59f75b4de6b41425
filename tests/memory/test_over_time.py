"""Memory stays true as facts and files change."""

import pytest

from podium.core.text import digest
from podium.memory import service
from tests.bundled_servers import documents
from tests.memory.test_file_indexer import write
from tests.memory.test_recall import in_process
from tests.memory.test_store import texts


@pytest.mark.parametrize("change", ["replace", "edit", "forget", "delete run"])
async def test_task_memories_go_with_the_fact_that_they_rested_on(plain, change):
    fact = await plain.add("The fee is 25", run="r1")
    first = await plain.add("Charged twenty-five", kind="task", used={fact.id: digest(fact.text)})
    await plain.add("Charged the same again", kind="task", scope="ann", used={first.id: None})
    await plain.add("Unrelated work", kind="task")
    await {
        "replace": lambda: plain.add("The fee is 5", replaces=fact.id),
        "edit": lambda: plain.edit(fact.id, "The fee is 5"),
        "forget": lambda: plain.forget(fact.id),
        "delete run": lambda: plain.forget_run("r1"),
    }[change]()
    await plain.add("Finished after the change", kind="task", used={fact.id: digest(fact.text)})
    assert texts(await plain.list("task", scope="ann")) == ["Unrelated work"]


async def test_passages_follow_their_file(plain, monkeypatch):
    path = plain.paths.root / "fees.md"
    path.write_text("The fee is 25")
    await plain.index(".")
    (passage,) = await plain.recall("fee")
    await plain.add("Quoted the fee", kind="task", used={passage.id: None})
    assert await plain.recall("fee", allowed=lambda item: item.file != "fees.md") == []
    path.write_text("The fee is 5")
    with monkeypatch.context() as patch:
        patch.setattr(service, "REREAD", 0)
        assert await plain.recall("fee") == []
    assert texts(await plain.recall("fee")) == ["The fee is 5"]
    path.unlink()
    assert await plain.search("fee") == []
    path.write_text("The fee is back")
    assert texts(await plain.recall("fee", scope="ann")) == ["The fee is back"]


MIXED = {
    "manual.pdf": documents.pdf("Thank you for buying this kettle.", "The warranty lasts two years."),
    "hr.docx": documents.docx(documents.paragraph("员工每年有十五天带薪假期。")),
    "stock.xlsx": documents.xlsx(Склад=[["Наш склад находится в городе Казань"]]),
    "page.html": "<style>p {color: red}</style><p>Parking is free for visitors on weekends.</p>",
    "people.csv": "name;job\nJosé García;accountant\n".encode("cp1252"),
    "broken.pdf": b"%PDF-1.4 no more",
}


async def test_documents_are_read_as_text_and_cited(plain):
    write(plain.paths.root, MIXED)
    report = await plain.index(".")
    assert report.files == 5 and list(report.reasons) == ["broken.pdf"]
    found = {item.source: item.text for item in await plain.list()}
    assert found["manual.pdf, page 2"] == "The warranty lasts two years."
    assert found["page.html"] == "Parking is free for visitors on weekends."
    assert "Казань" in found["stock.xlsx, sheet Склад"] and "José" in found["people.csv:1"]


@pytest.mark.slow
async def test_mixed_documents_in_three_languages_answer_in_any_of_them(memory):
    write(memory.paths.root, MIXED)
    await memory.index(".")
    questions = {
        "manual.pdf, page 2": ("How long is the guarantee?", "保修期有多长？", "Сколько длится гарантия?"),
        "hr.docx": (
            "How many days of paid leave do staff get?",
            "带薪假期有几天？",
            "Сколько дней отпуска у сотрудников?",
        ),
        "stock.xlsx, sheet Склад": (
            "Which city is our warehouse in?",
            "我们的仓库在哪个城市？",
            "Где находится склад?",
        ),
    }
    for source, asked in questions.items():
        for question in asked:
            assert [item.source for item in await memory.recall(question)][:1] == [source], question


async def test_english_alone_never_loads_the_multilingual_model(plain):
    await plain.add("José's dog is called Biscuit")
    await plain.add("保修期为两年", scope="ann")
    result, modules = await in_process(plain, "result = len(await memory.recall('pet name'))")
    assert result == 1 and "podium.search.roberta" not in modules


async def test_without_the_multilingual_model_keywords_carry_on(memory, reports, monkeypatch):
    def unreachable(*_):
        raise ConnectionError("Hugging Face cannot be reached")

    monkeypatch.setattr(memory.embedder.companion, "_downloaded", unreachable)
    await memory.add("保修期为两年")
    await memory.add("My dog is called Biscuit")
    assert texts(await memory.recall("保修期")) == ["保修期为两年"]
    assert texts(await memory.recall("pet name")) == ["My dog is called Biscuit"]
    assert len(reports) == 1 and "by keyword" in reports[0]

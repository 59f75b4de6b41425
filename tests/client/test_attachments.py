import pytest

from podium.client import turn_input
from podium.client.file_index import list_files
from podium.core.errors import UsageError
from tests.bundled_servers import documents
from tests.support.endpoint import call


async def test_documents_are_attached_as_their_text_and_pictures(place, model, open_team):
    files = {
        "spec.pdf": documents.pdf("Refunds take 5 days", ""),
        "a.docx": documents.docx(documents.paragraph("Net 30")),
        "a.xlsx": documents.xlsx(Stock=[["bolts", 7]]),
        "a.ipynb": documents.notebook(),
        "Shot 9.15\u202fAM.png": documents.image(),
    }
    for name, data in files.items():
        (place.root / name).write_bytes(data)
    place.configure('[model_options."openai/mock"]\nvision = true\n')
    endpoint = model([call("files__read", path="Shot 9.15\u202fAM.png"), "ok"])
    await (await open_team()).ask('See @spec.pdf, @a.docx @a.xlsx @a.ipynb and @"Shot 9.15 AM.png"')
    first, second = (str(each.body) for each in endpoint.requests)
    for text in ("[page 1]\\nRefunds take 5 days", "Net 30", "[sheet Stock]\\nbolts,7", "[cell 2: code]"):
        assert text in first
    assert (first.count("data:image/png"), second.count("data:image/png")) == (2, 3)


@pytest.mark.parametrize("vision", [True, False])
@pytest.mark.parametrize("text", ["What is in @shot.png", "Read the screenshot"])
async def test_the_user_is_told_once_that_the_model_saw_no_image(place, model, open_team, text, vision):
    (place.root / "shot.png").write_bytes(documents.image())
    place.configure(f'[model_options."openai/mock"]\nvision = {str(vision).lower()}\n')
    endpoint = model([call("files__read", path="shot.png"), "ok"])
    await (team := await open_team()).ask(text)
    warnings = [entry.text for entry in team.run.state.entries if "`vision = true`" in entry.text]
    assert (len(warnings), bool(endpoint.requests[1].images)) == (not vision, vision)


async def test_a_document_that_cannot_or_may_not_be_read_stops_the_message(place, open_team):
    (place.root / "locked.pdf").write_bytes(documents.pdf("x", locked=True))
    (place.root / "pay’s.pdf").write_bytes(documents.pdf("x"))
    place.configure('[permissions]\ndeny = ["files__read(pay’s.pdf)"]')
    runtime = (await open_team()).driver.runtime
    for name, why in (("locked.pdf", "is encrypted"), ("pay's.pdf", "files__read")):
        with pytest.raises(UsageError, match=why):
            await turn_input.message(runtime, f"See @{name}")


def test_completion_offers_hidden_files_last_and_no_ignored_ones(place):
    for name in (".gitignore", ".ci/run", "a/b/c.py", "z.py", "x.log", "node_modules/i.js"):
        place.write(name, "*.log\n")
    assert list_files(place.root) == ["z.py", "a/b/c.py", ".gitignore", ".ci/run"]


@pytest.mark.slow
def test_completion_finds_the_last_of_50_000_files(place):
    from podium.tui.widgets.completion import Candidate, rank

    for folder in range(500):
        (place.root / f"d{folder}").mkdir()
        for number in range(100):
            (place.root / f"d{folder}/f{number}.py").touch()
    place.write("zz/deep/down/needle.py", "")
    offered = [Candidate(f"@{path}") for path in list_files(place.root)]
    assert len(offered) == 50_001 and rank("@needle", offered) == [Candidate("@zz/deep/down/needle.py")]

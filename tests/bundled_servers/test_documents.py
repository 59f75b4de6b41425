import base64
import datetime
import json
import random
from io import BytesIO

import mcp
import pytest
from PIL import Image

from podium_servers import catalogue
from podium_servers.errors import Refused
from podium_servers.shared import documents
from podium_servers.shared.documents import kind_of, read_document
from tests.bundled_servers import documents as made
from tests.bundled_servers.kit import ok, refused

MODEL = {"podium/room": 24_000}
COMPOUND = b"\xd0\xcf\x11\xe0" + bytes(60)


def parts(name, data):
    return [(part.label, part.text) for part in read_document(data, name, kind_of(name, data)).parts]


async def seen(config, path, **arguments):
    async with mcp.Client(catalogue.build("files", config)) as client:
        text, *images = (await client.call_tool("read", {"path": path, **arguments}, meta=MODEL)).content
    return text.text, [Image.open(BytesIO(base64.b64decode(each.data))) for each in images]


@pytest.mark.parametrize("name", ["spec.pdf", "SPEC.PDF", "download"])
def test_a_pdf_comes_in_pages(name):
    assert parts(name, made.pdf("Café\nhours", "End")) == [("page 1", "Café\nhours"), ("page 2", "End")]


def test_a_word_document_comes_in_sections_with_its_tables_and_accepted_changes():
    tracked = (
        "<w:p><w:del><w:r><w:delText>ten</w:delText></w:r></w:del>"
        "<w:ins><w:r><w:t>net_30</w:t></w:r></w:ins></w:p>"
    )
    data = made.docx(
        made.paragraph("Draft"), made.paragraph("Fees", "Heading1"), made.table("ab", "12"), tracked
    )
    assert parts("a.docx", data) == [
        ("", "Draft"),
        ("section Fees", "# Fees\n\n| a | b |\n| --- | --- |\n| 1 | 2 |\n\nnet_30"),
    ]


def test_a_workbook_comes_in_sheets_with_values_as_they_are_shown():
    rows = [["Title"], [], [2134, 0.075, datetime.date(2026, 1, 2), 0.1 + 0.2, "a,b", True, "=1+1", "=2+2"]]
    data = made.xlsx([("A3", "00000"), ("B3", "0.0%")], Costs=rows, Blank=[])
    sheet = "xl/worksheets/sheet1.xml"
    data = made.repacked(data, sheet, b"<f>2+2</f><v></v>", b"<f>2+2</f><v>4</v>")
    data = made.repacked(data, sheet, b'ref="A1:H3"', b'ref="A1"')
    assert parts("a.xlsx", data) == [
        ("sheet Costs", 'Title\n\n02134,7.5%,2026-01-02,0.3,"a,b",TRUE,=1+1,4'),
        ("sheet Blank", ""),
    ]


def test_html_comes_in_sections_without_styles_or_scripts():
    page = (
        '<meta charset="gbk"><title>T</title><style>p{}</style><script>x()</script><h2>保修</h2>'
        '<pre># code</pre><img alt="logo" src="data:image/png;base64,AAAA">'
    )
    assert parts("a.html", page.encode("gbk")) == [
        ("", "T"),
        ("section 保修", "## 保修\n\n```\n# code\n```\n\n[image: logo]"),
    ]


async def test_a_model_gets_a_notebooks_cells_and_a_program_its_json(config, root):
    (root / "n.ipynb").write_bytes(made.notebook())
    text = await ok(config, "files.read", MODEL, path="n.ipynb")
    assert '3\t[cell 2: code]\n4\tname = "total"\n5\tprint(name, 7)\n6\t[output]\n7\ttotal 7' in text
    assert text.count("[image/png, not shown]") == 2 and text.endswith("KeyError: x") and len(text) < 400
    assert await ok(config, "files.read", path="n.ipynb") == made.notebook().decode()


async def test_a_notebook_is_edited_as_it_was_shown(config, root):
    (root / "n.ipynb").write_bytes(made.notebook())
    await ok(config, "files.edit", path="n.ipynb", old='"total"\nprint', new='"sum\\n"\nlog')
    expected = made.notebook().replace(b'\\"total\\"', b'\\"sum\\\\n\\"').replace(b"print", b"log")
    assert (root / "n.ipynb").read_bytes() == expected and json.loads(expected)
    assert "5\tlog(name, 7)" in await refused(
        config, "files.edit", path="n.ipynb", old="log(name, 8)", new=""
    )
    assert "2 times" in await refused(config, "files.edit", path="n.ipynb", old="name", new="n")
    assert "Edit its cells" in await refused(config, "files.write", path="n.ipynb", content="x = 1")


@pytest.mark.parametrize(
    ("name", "data", "size", "format"),
    [
        ("a.png", made.image(), (40, 20), "PNG"),
        ("really-jpeg.png", made.image("JPEG"), (40, 20), "JPEG"),
        ("a.BMP", made.image("BMP"), (40, 20), "PNG"),
        ("wide.png", made.image(size=(4_000, 100)), (2_000, 50), "PNG"),
    ],
    ids=range(4),
)
async def test_images_reach_a_model_in_a_form_that_it_takes(config, root, name, data, size, format):
    (root / name).write_bytes(data)
    text, (picture,) = await seen(config, name)
    assert "image" in text and (picture.size, picture.format) == (size, format)


async def test_scanned_pages_come_as_pictures_a_few_at_a_time(config, root):
    (root / "scan.pdf").write_bytes(made.pdf("Cover", *[""] * 6))
    text, pictures = await seen(config, "scan.pdf")
    assert len(pictures) == 4 and text.endswith("[Lines 1-6 of 8. Read on with offset=7.]")
    text, pictures = await seen(config, "scan.pdf", offset=7)
    assert len(pictures) == 2 and text.startswith("7\t[page 6: no text")


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        ("a.pdf", made.pdf("x", locked=True), "is encrypted"),
        ("a.pdf", made.pdf("x")[:90], "is damaged"),
        ("a.pdf", b"<html>Sign in</html>", "not a real PDF"),
        ("a.pdf", b"", "is empty"),
        ("a.docx", COMPOUND + "EncryptedPackage".encode("utf-16-le"), "is encrypted"),
        ("a.xls", COMPOUND, "Save it as .xlsx"),
        ("a.xlsx", made.docx(), "not a real Excel workbook"),
        ("a.docx", made.docx("<w:p>")[:-30], "is damaged"),
        ("a.docx", made.docx(" " * 21 * 2**20), "unpacks to 21 MiB"),
        ("a.png", made.image()[:60], "is damaged"),
        ("a.gif", made.image("GIF").replace(b"\x28\0\x14\0", b"\xff\xff\xff\xff"), "pixels"),
    ],
    ids=range(11),
)
async def test_a_bad_document_is_refused_with_its_cause(config, root, name, data, why):
    (root / name).write_bytes(data)
    assert why in await refused(config, "files.read", MODEL, path=name)


def test_too_much_text_is_refused(monkeypatch):
    monkeypatch.setattr(documents, "MAX_CHARS", 5)
    with pytest.raises(Refused, match="over 5 characters"):
        parts("a.pdf", made.pdf("four", "more"))


def test_random_damage_gives_text_or_a_refusal():
    chance, refusals = random.Random(1), 0
    whole = {"a.pdf": made.pdf("x"), "a.docx": made.docx(made.paragraph("x")), "a.xlsx": made.xlsx(A=[[1]])}
    for name, data in (whole | {"a.png": made.image(), "a.ipynb": made.notebook()}).items():
        for _ in range(20):
            at = chance.randrange(len(data))
            try:
                parts(name, data[:at] + chance.randbytes(8) + data[at + 8 :])
            except Refused as refusal:
                refusals += name in str(refusal)
    assert refusals > 30


async def test_text_under_a_documents_name_is_read_as_text(config, root):
    for name in ("export.xls", "conflict.ipynb", "page.html"):
        (root / name).write_text("<b>a</b>\n")
        assert await ok(config, "files.read", MODEL, path=name) == "1\t<b>a</b>"


async def test_one_document_can_be_searched_for_the_line_to_read(config, root):
    (root / "a.pdf").write_bytes(made.pdf("one", "two"))
    assert await ok(config, "files.search", MODEL, pattern="two", path="a.pdf") == "a.pdf:4:two"

"""Small documents, built as the programs that make them would store them."""

import base64
import json
from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from PIL import Image


def image(format="PNG", size=(40, 20), **options):
    Image.new("RGB", size, "teal").save(saved := BytesIO(), format, **options)
    return saved.getvalue()


def pdf(*pages, locked=False):
    """A page for each text, and a line of the page for each of its lines."""
    kids = " ".join(f"{5 + 2 * n} 0 R" for n in range(len(pages)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
        f"<< /Filter /Standard /V 1 /R 2 /P -4 /O <{'ab' * 32}> /U <{'cd' * 32}> >>",
    ]
    for n, text in enumerate(pages):
        drawn = (
            "BT /F 12 Tf 14 TL 72 720 Td " + "".join(f"({line}) Tj T* " for line in text.splitlines()) + "ET"
        )
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Contents {6 + 2 * n} 0 R "
            "/Resources << /Font << /F 3 0 R >> >> >>",
            f"<< /Length {len(drawn)} >>\nstream\n{drawn}\nendstream",
        ]
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    trailer = f"/Size {len(objects) + 1} /Root 1 0 R" + " /Encrypt 4 0 R /ID [<00> <00>]" * locked
    return f"{body}{table}trailer\n<< {trailer} >>\nstartxref\n{len(body)}\n%%EOF\n".encode("cp1252")


def paragraph(text, style="Normal"):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>'


def table(*rows):
    cells = ("".join(f"<w:tc>{paragraph(cell)}</w:tc>" for cell in row) for row in rows)
    return "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in cells) + "</w:tbl>"


def docx(*blocks):
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with ZipFile(saved := BytesIO(), "w", ZIP_DEFLATED) as archive:
        body = f'<w:document xmlns:w="{space}"><w:body>{"".join(blocks)}</w:body></w:document>'
        archive.writestr("word/document.xml", body)
    return saved.getvalue()


def xlsx(formats=(), **sheets):
    from openpyxl import Workbook

    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cell, style in formats:
        book.worksheets[0][cell].number_format = style
    book.save(saved := BytesIO())
    return saved.getvalue()


def repacked(data, name, old, new):
    """An archive with a replacement made in one of its files."""
    with ZipFile(BytesIO(data)) as source, ZipFile(saved := BytesIO(), "w", ZIP_DEFLATED) as archive:
        assert old in source.read(name)
        for each in source.namelist():
            archive.writestr(each, source.read(each).replace(old, new) if each == name else source.read(each))
    return saved.getvalue()


def notebook():
    plot = {"image/png": base64.b64encode(bytes(9_000)).decode(), "text/plain": ["<Figure>"]}
    outputs = [
        {"output_type": "stream", "name": "stdout", "text": ["total 7\n"]},
        *[{"output_type": "display_data", "data": plot}] * 2,
        {
            "output_type": "error",
            "ename": "KeyError",
            "evalue": "x",
            "traceback": ["\x1b[31mKeyError\x1b[0m: x"],
        },
    ]
    cells = [
        {"cell_type": "markdown", "source": "# Café sales"},
        {"cell_type": "code", "source": ['name = "total"\n', "print(name, 7)"], "outputs": outputs},
    ]
    return (json.dumps({"cells": cells, "nbformat": 4}, indent=1, ensure_ascii=False) + "\n").encode()

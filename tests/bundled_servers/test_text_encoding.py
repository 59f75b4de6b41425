import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podium_servers.shared.text_encoding import decode

MARKS = [b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_LE]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_unicode_is_never_mistaken_for_a_code_page(text):
    assert decode(text.encode()).text == text
    for encoding in ("utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"):
        found = decode(f"\ufeff{text}".encode(encoding))
        assert (found.text, found.is_garbled) == (text, False)


@given(st.sampled_from(MARKS), st.binary())
def test_any_bytes_encode_back_to_themselves(mark, data):
    found = decode(mark + data)
    assert found.encode(found.text) == mark + data


@pytest.mark.parametrize("text", ["é", "Größe", "it’s", "It costs 5€", "20°C", "São Paulo, “ação”"])
def test_short_windows_1252_text_is_read(text):
    found = decode(text.encode("cp1252"))
    assert (found.text, found.is_garbled) == (text, False)


@pytest.mark.parametrize(
    "data",
    ["客户退款需要批准".encode("gbk"), "返金には承認".encode("cp932"), "Возврат средств".encode("cp1251")],
)
def test_another_code_page_is_flagged(data):
    assert decode(data).is_garbled

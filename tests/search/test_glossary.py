import re
from pathlib import Path

import pytest

from podium.search import glossary
from podium.search.glossary import glosses, in_english, legible_share


def test_every_word_of_the_glossary_has_one_meaning_and_is_found():
    for line in Path(glossary.__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        for word in re.findall("[\u4e00-\u9fff]+", line):
            assert line.startswith(f"{glosses(word)} ") and glosses(word), line


def test_known_words_are_glossed_in_place_and_other_scripts_dropped():
    assert in_english("给ACME开发票，ещё café") == "ACME invoice café"
    assert in_english("tiếng Việt") == "tiếng Việt"


@pytest.mark.parametrize(
    ("text", "share"), [("我的订单", 1), ("订单饕餮", 0.5), ("5433？", 1), ("привет", 0), ("🙂", 0)]
)
def test_the_share_that_an_english_model_reads(text, share):
    assert legible_share(text) == share

"""Tells English from other languages cheaply, which decides the embedder that reads a text."""

import re
import unicodedata

from podium.search.tokenizer import COMMON_WORDS, UNSPACED

_SAMPLE = 2000
_WORD = re.compile(f"[{UNSPACED}]|[^\\W\\d_{UNSPACED}]+")
_NOT_LATIN = re.compile("[^\x00-\u02ff\u1e00-\u1eff]")
_SENTENCE = 8
"""This many words of another script are worth reading, however much English surrounds them."""
# Articles, pronouns and the like of languages that can go a whole sentence without an accent.
_GRAMMAR = frozenset(
    re.findall(
        r"\w+",
        """der die das den dem des ein eine einen einer und ist sind wird wurde wurden werden nicht mit von zu
        zum zur auf aus bei nach im wie wer wo wann warum welche welcher welches ich wir sie es bitte
        het een en niet zijn voor hoe wat waar wanneer naar och att inte hur vad og ikke er hva hvad hvor
        el la los las un una unos del al de que por para con se su sus y como cual donde cuando
        le les une du au aux et est sont dans pour sur avec qui quel quelle combien je nous vous ce cette
        il lo gli della delle che di sono quanto quale uma da dos na em ao qual quem onde
        ce cu din este sunt nie jest jak czy ile bir ve bu ile ne nedir yang dan dari untuk ini itu apa berapa
        ang mga ng kwa ya wa""",
    )
)


def is_foreign(text: str) -> bool:
    """Whether a real part of the text is not English. A name, a symbol or a borrowed word is not enough."""
    if text.isascii() and _GRAMMAR.isdisjoint(re.findall("[a-z]+", text[:_SAMPLE].lower())):
        return False
    words = _WORD.findall(unicodedata.normalize("NFKC", text[:_SAMPLE]))
    scripts = english = marks = 0
    for word in words:
        lower = word.lower()
        if not word.isascii() and _NOT_LATIN.search(word):
            # A lone Greek letter is a symbol.
            scripts += len(word) > 1 or not "\u0370" <= word <= "\u03ff"
        elif lower in COMMON_WORDS:
            english += len(word) > 1
        elif not word.isupper():
            marks += lower in _GRAMMAR or (not word.isascii() and word.islower())
    if scripts and (scripts >= _SENTENCE or scripts * 4 >= len(words)):
        return True
    return marks > english and marks * (8 if marks > 1 else 5) >= len(words)

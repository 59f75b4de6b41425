"""Chinese put into English word by word, so that keywords and an English model can match across the two."""

import re
from functools import cache
from pathlib import Path

from podium.search.tokenizer import PARTICLE

_HAN = re.compile("[\u4e00-\u9fff]+")
_FOREIGN = re.compile("[^\x00-\u024f\u0300-\u036f\u1e00-\u1eff\u2000-\u206f]+")
_LONGEST = 4


def glosses(text: str) -> str:
    """The English for the text's Chinese words, as far as they are known."""
    return "" if text.isascii() else " ".join(filter(None, map(_english, _HAN.findall(text))))


def in_english(text: str) -> str:
    """What an English model can read: Latin script as it is, known Chinese words glossed, and no more."""
    if text.isascii():
        return text
    return " ".join(_FOREIGN.sub(" ", _HAN.sub(lambda run: f" {_english(run[0])} ", text)).split())


def legible_share(text: str) -> float:
    """How much of the text `in_english` keeps. A Han character is worth three letters."""
    if text.isascii():
        return 1.0
    text, glossary = text[:2000], _glossary()
    # Known words count as Latin letters. Particles have no meaning to lose.
    rest = _HAN.sub(lambda run: "".join("aaa" * len(w) if w in glossary else w for w in _words(run[0])), text)
    kept = sum(map(str.isalnum, _FOREIGN.sub("", rest)))
    foreign = "".join(_FOREIGN.findall(PARTICLE.sub("", rest)))
    lost = sum(3 if letter >= "\u3040" else 1 for letter in foreign if letter.isalpha())
    return kept / (kept + lost) if kept else 0.0


def _english(run: str) -> str:
    glossary = _glossary()
    return " ".join(glossary[word] for word in _words(run) if word in glossary)


def _words(run: str) -> list[str]:
    """The longest known words, or else single characters. From the end, where a compound has its head."""
    glossary, words = _glossary(), []
    end = len(run)
    while end:
        size = next((n for n in range(min(_LONGEST, end), 1, -1) if run[end - n : end] in glossary), 1)
        words.append(run[end - size : end])
        end -= size
    return words[::-1]


@cache
def _glossary() -> dict[str, str]:
    lines = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
    return {word: _HAN.sub("", line).strip() for line in lines for word in _HAN.findall(line)}

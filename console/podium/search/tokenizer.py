"""Text as search terms: identifiers are split, English is stemmed, and unspaced scripts become n-grams."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

from Stemmer import Stemmer

TERMS_VERSION = 2
"""Raise this when `terms` or `is_foreign` changes its output, so that keyword indexes are rebuilt."""

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: no spaces, or particles written onto the word.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u4dbf\u4e00-\u9fff"
    "\uac00-\ud7af\U00020000-\U0002fa1f"
)
# Indic vowel signs belong to a word although they are not alphanumeric.
_RUN = re.compile(f"([{UNSPACED}]+)|((?:[^\\W_{UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+)")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]")
_PARTICLE = re.compile(
    "我们|你们|他们|什么|怎么样?|如何|哪[个些里]|一[个下些]|这个|那个|帮我|可以|[的了是吗呢吧啊把我你和与のはをがにで]"
)
_BREAK = re.compile(
    r"[.?!,](?=\s)|[;\n。？！；，]|然后|接着|之后|最后|并且|同时|以及"
    r"|\b(?:and|then|after that|afterwards|finally|also|plus)\b",
    re.IGNORECASE,
)
COMMON_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after again all also am an and any are as at be been before being both but by can could d
        did do does doing don each for from had has have having he her here him his how i if in into is it its
        just ll m may me might more most much must my no not of on once only or other our out over own please
        re s shall she should so some such t than that the their them then there these they this those through
        to too us ve very was we were what when where which while who whom why will with would you your""",
    )
)


def spaced(name: str) -> str:
    """An identifier as words: `github__listPullRequests` gives `github list Pull Requests`."""
    return " ".join(re.sub(r"[_\-./]+", " ", _HUMP.sub(" ", name)).split())


def terms(text: str) -> list[str]:
    return list(_terms(unicodedata.normalize("NFKC", text)))


def term_counts(text: str) -> Counter[str]:
    """`Counter(terms(text))`, several times faster over many texts that share their words."""
    return Counter(chain.from_iterable(map(_chunk, unicodedata.normalize("NFKC", text).split())))


@lru_cache(maxsize=16384)
def _chunk(chunk: str) -> tuple[str, ...]:
    return tuple(_terms(chunk))


def weight(term: str) -> float:
    """A term's weight. One character of an unspaced script counts less than a pair, or a word."""
    return 0.4 if len(term) == 1 else 1.0


def clauses(text: str, most: int) -> list[str]:
    """Split a request into at most `most` clauses, at punctuation and words such as "then"."""
    found: list[str] = []
    pending = ""
    for part in _BREAK.split(text):
        pending = f"{pending} {part}".strip()
        if len(terms(pending)) >= 2:
            found.append(pending)
            pending = ""
    if pending and found:
        found[-1] += f" {pending}"
    step = -(-len(found) // most) or 1
    return [" ".join(found[at : at + step]) for at in range(0, len(found), step)]


def _terms(text: str) -> Iterator[str]:
    for unspaced, word in _RUN.findall(text):
        if unspaced:
            for run in _PARTICLE.split(unspaced):
                yield from run
                yield from (run[at : at + 2] for at in range(len(run) - 1))
        elif len(word) <= 80:
            yield from _word(word)


@lru_cache(maxsize=8192)
def _word(word: str) -> tuple[str, ...]:
    parts = _HUMP.split(word)
    folded = (part.casefold() for part in ([word, *parts] if len(parts) > 1 else parts))
    return tuple(stem for part in folded if part not in COMMON_WORDS and (stem := _stem(part)))


def _stem(word: str) -> str:
    if not word.isascii():
        word = _ACCENT.sub("", unicodedata.normalize("NFD", word))
        if "\u0370" <= word[:1] < "\u0530":
            # Greek and Cyrillic words inflect at the end.
            return word[:5]
    # A stemmer must not be shared between threads, and a new one without a cache is cheap.
    return str(Stemmer("english", 0).stemWord(word)) if word.isalpha() else word

import pytest

from podium.search.language import is_foreign


@pytest.mark.parametrize(
    "text",
    [
        "保修期为两年",
        "茶",
        "给ACME开发票",
        "где серверы",
        "ما هي مدة الضمان؟",
        "Wie lange gilt die Garantie?",
        "¿Cuánto dura la garantía?",
        "La réunion est le jeudi",
    ],
)
def test_other_languages_are_noticed(text):
    assert is_foreign(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "5433？🙂",
        "Email José Müller about the café",
        "Set π to 3.14 and wait 5 µs",
        "Flights to Los Angeles and Las Vegas",
        "del cache[key]; return os.path.join(a, b) if it is set",
        "Ask 王 whether the release can go out on Tuesday",
    ],
)
def test_names_symbols_and_code_are_still_english(text):
    assert not is_foreign(text)

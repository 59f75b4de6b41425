import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core.templates import TemplateError, evaluate, fill, holds, parse_data, render, render_command

PLACES = {
    "printf %s {{ v }}.": "{}.",
    "printf %s 'a {{ v }} b'": "a {} b",
    'printf %s "it\'s {{ v }}"': "it's {}",
    "# don't mind this\nprintf %s {{ v }}.": "{}.",
    'printf %s "${{ v }}" ${{ v }}': "${0}${0}",
    'printf %s \\{{ v }} "\\{{ v }}"': "\\{0}\\{0}",
    'n=1; printf %s "$n{{ v }}" "${n}"{{ v }}': "1{0}1{0}",
    'printf %s "$(printf %s "it\'s") {{ v }}"': "it's {}",
    'printf %s "$( (true); printf %s {{ v }}.)"': "{}.",
    'printf %s a#b "#" \\"{{ v }}': 'a#b#"{}',
    "v={{ v }}; cat <<END\n$v\nEND": "{}\n",
}
PIECES = ["'", '"', "\\", "$", "$(echo x)", "`echo x`", ";", " ", "\n", "#", "*", "~", ")", "a", "1", "é"]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_a_value_reaches_a_command_unchanged_wherever_it_stands(value):
    script = "\nprintf '|'\n".join(render_command(place, {"v": value}) for place in PLACES)
    printed = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.split("|") == [expected.format(value) for expected in PLACES.values()]


@pytest.mark.parametrize(
    "place",
    ["cat <<E\n{{ v }}\nE", "echo `echo {{ v }}`", "true # {{ v }}", "echo $(({{ v }}))", "(({{ v }}))"],
)
def test_only_a_plain_word_goes_where_quotes_would_not_hold(place):
    assert render_command(place, {"v": 12}) == place.replace("{{ v }}", "12")
    with pytest.raises(TemplateError, match="Assign it first"):
        render_command(place, {"v": "a b"})


def test_one_expression_keeps_its_type_and_text_keeps_its_line_end():
    arguments = ["{{ n }}", "{{- n -}}", "n={{ n }}", "{{ n }}\n", "{{ both }}\n", "is {{ both }}", "${#x}"]
    filled = fill(arguments, {"n": 1, "both": [True, None]})
    assert filled == [1, 1, "n=1", "1\n", [True, None], "is [true, null]", "${#x}"]


def test_data_is_json_alone_or_in_a_fence():
    texts = ['{"a": 1}', 'Here:\n```json\n{"a": 1}\n```', "prose", "NaN"]
    assert [parse_data(text) for text in texts] == [{"a": 1}, {"a": 1}, None, None]
    assert parse_data("Run\n```sh\nls\n```\nto get\n```JSON\n[1]\n```") == [1]


def test_an_answer_that_says_no_is_a_false_condition():
    answers = ["False.", "**false**", "No\n", "", "true", "No tests fail"]
    assert [holds("v", {"v": answer}) for answer in answers] == [False] * 4 + [True] * 2


@pytest.mark.parametrize("text", ["v.__class__", "v.append(1)", "1 / 0", "9 ** 999", "'a' * 99999", "v.x.y"])
def test_an_expression_that_cannot_be_computed_is_an_error_of_the_step(text):
    for compute in (lambda: evaluate(text, {"v": []}), lambda: render(f"a {{{{ {text} }}}}", {"v": []})):
        with pytest.raises(TemplateError, match="Cannot evaluate"):
            compute()

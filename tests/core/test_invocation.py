import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core import invocation, markdown
from podium.core.errors import UsageError
from podium.core.events import Invocation


def fill(template, arguments="", **fields):
    given = Invocation(name="x", template="", arguments=arguments, **fields)
    return invocation.Filler(given, {"CLAUDE_SESSION_ID": "run1"}).parts(template)


@pytest.mark.parametrize(
    ("template", "arguments", "expected"),
    [
        ("$1 then $0", '"a b" c', "c then a b"),
        ("$ARGUMENTS[1] <$ARGUMENTS[5]> $7: $ARGUMENTS", '$0 "b c"', 'b c <> $7: $0 "b c"'),
        ("$0|$1|$2", "it's 'two words' 5\"", "it's|two words|5\""),
        ("$0|$1", '--why="a b" “c d”', "--why=a b|c d"),
        (r"\$1.00 \\$0 \$HOME", "a b", r"$1.00 \\a \$HOME"),
        ("$issue on $branch. $issues", "7", "7 on . $issues"),
        ("${CLAUDE_SESSION_ID} ${OTHER}", "", "run1 ${OTHER}"),
        ("Review.", "!`date` ${CLAUDE_SESSION_ID}", "Review.\n\nARGUMENTS: !`date` ${CLAUDE_SESSION_ID}"),
        ("Say $ARGUMENTS", "!`date`", "Say !`date`"),
    ],
)
def test_placeholders_are_filled_once(template, arguments, expected):
    assert fill(template, arguments, names=("issue", "branch")) == [expected]


def test_an_older_file_counts_its_arguments_from_one():
    assert invocation.counts_from_one("Map legacy/$1 to $2.")
    assert not any(
        map(
            invocation.counts_from_one, ["$0 to $1", "$ARGUMENTS[0] $1", "{print $1}", "$1.50 or $10", r"\$1"]
        )
    )
    assert fill("$1 to $2", "a b", first=1) == ["a to b"]


def test_shell_lines_are_found_in_both_forms_but_not_in_examples():
    template = (
        "A: !`one` KEY=!`no` `!`\n  ```!\n  two\n    more\n  ```\n"
        "```diff\n!`three`\n```\n````markdown\n!`no`\n```!\nno\n```\n````\n```! four```"
    )
    assert fill(template)[1::2] == ["one", "two\n  more", "three", "four"]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.sampled_from([*"'\"`\\;&|#*\n ~!", "$(id)", "$HOME", "$0", "é", "a"]), max_size=8).map(
        "".join
    )
)
def test_arguments_stay_text_in_a_shell_line(text):
    template = """!`printf '%s\\0' "$ARGUMENTS" '<$ARGUMENTS>' x$ARGUMENTS[0] $ARGUMENTS end`"""
    done = subprocess.run(["bash", "-c", fill(template, text)[1]], capture_output=True, check=True)
    words = invocation.words(text)
    assert done.stdout.decode().split("\0")[:-1] == [
        text,
        f"<{text}>",
        f"x{''.join(words[:1])}",
        *words,
        "end",
    ]


def test_a_value_that_cannot_be_quoted_is_refused():
    template = "```!\ncat <<END\n$ARGUMENTS\nEND\n```"
    assert shlex.split(fill(template, "plain words")[1])[2:4] == ["plain", "words"]
    with pytest.raises(UsageError, match="cannot be quoted"):
        fill(template, "$(id)")


def test_mentions_and_comments_in_code_are_left_alone():
    text = (
        "See @a.md, (@b) me@c.org `@d` ``x ` @e`` @my\\ file.md\n```\n@f\n<!-- kept -->\n```\n"
        "<!-- @g\ngone -->\n~~~py\n@h\n~~~\nA lone ` and\n\n@i ` too"
    )
    plain = markdown.without_comments(text)
    assert markdown.mentions(plain) == ["a.md,", "b)", "my file.md", "i"]
    assert "kept" in plain and "gone" not in plain

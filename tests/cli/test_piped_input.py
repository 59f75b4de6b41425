import os
import subprocess
import sys

import pytest

from podium.cli.piped_input import warn_of_unread_stdin

ADVICE = "Add - to the prompt"


def test_a_run_leaves_the_rest_of_a_piped_list_to_the_loop(place, model):
    endpoint = model(["ok", "ok"])
    loop = 'printf "plum\\npear\\n" | while read x; do "$0" -m podium run "$x"; done'
    done = subprocess.run(
        ["sh", "-c", loop, sys.executable], cwd=place.root, env=place.env, capture_output=True, text=True
    )
    first, second = (request.first_user for request in endpoint.requests)
    assert "plum" in first and "pear" not in first and "pear" in second
    assert done.stderr.count(ADVICE) == 1


def test_an_open_pipe_is_not_waited_for_and_an_ended_one_gets_no_note(monkeypatch, capfd):
    out, into = os.pipe()
    with open(out) as reader:
        monkeypatch.setattr(sys, "stdin", reader)
        warn_of_unread_stdin()
        assert ADVICE in capfd.readouterr().err
        os.close(into)
        warn_of_unread_stdin()
        assert not capfd.readouterr().err


@pytest.mark.parametrize("text", ["one\ntwo\n", ""])
def test_a_file_on_stdin_is_left_unread(tmp_path, monkeypatch, capfd, text):
    (tmp_path / "list").write_text(text)
    with open(tmp_path / "list") as file:
        monkeypatch.setattr(sys, "stdin", file)
        warn_of_unread_stdin()
        assert file.read() == text
    assert (ADVICE in capfd.readouterr().err) == bool(text)

import os
import sys

import pytest

from podium.cli import piped_input
from podium.core.errors import UsageError


@pytest.fixture
def pipe(monkeypatch):
    monkeypatch.setattr(piped_input, "FIRST_SECONDS", 0.01)
    monkeypatch.setattr(piped_input, "PAUSE_SECONDS", 0.01)
    out, into = os.pipe()
    with open(out) as reader, open(into, "wb", buffering=0) as writer:
        monkeypatch.setattr(sys, "stdin", reader)
        yield writer


def test_piped_text_is_sent_as_data(place, model):
    place.write("private.txt", "plum")
    endpoint = model(["ok"])
    place.podium("run", "explain this error", stdin="  KeyError: @private.txt\n")
    assert (
        "explain this error\n\n<stdin>\n  KeyError: @private.txt\n</stdin>" in endpoint.requests[0].first_user
    )
    assert "plum" not in str(endpoint.requests[0].body)


def test_an_open_pipe_is_not_waited_for_and_the_user_is_told(pipe, capfd):
    assert piped_input.with_piped_text("go") == "go"
    assert "Nothing came on stdin" in capfd.readouterr().err
    pipe.write(b"begun")
    assert "begun" in piped_input.with_piped_text("go")
    assert "only its beginning" in capfd.readouterr().err


def test_binary_data_is_refused(pipe):
    pipe.write(b"\x89PNG\0\0")
    with pytest.raises(UsageError, match="@FILE"):
        piped_input.with_piped_text("go")


def test_a_file_that_a_shell_loop_is_reading_is_left_alone(tmp_path, monkeypatch):
    (tmp_path / "list").write_text("one\ntwo\n")
    with open(tmp_path / "list", "rb", buffering=0) as file:
        monkeypatch.setattr(sys, "stdin", file)
        file.readline()
        assert piped_input.with_piped_text("one") == "one" and file.read() == b"two\n"

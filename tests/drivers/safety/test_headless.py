"""The headless commands as a script meets them."""

import os
import subprocess
import sys

import pytest

from tests.drivers.safety.kit import ends, shell
from tests.support.endpoint import calls, refuse

PODIUM = [sys.executable, "-m", "podium"]


async def test_a_call_with_an_effect_is_not_run_without_an_argument_that_it_was_given(
    place, model, open_team
):
    place.write("log.txt", "old")
    append = ("files__write", {"path": "log.txt", "content": "new", "append": True})
    elsewhere = ("shell__run", {"command": "rm log.txt", "cwd": "build"})
    model([*map(calls, (append, elsewhere, ("files__read", {"path": "log.txt", "encoding": "utf-8"}))), "ok"])
    shown = await (await open_team()).ask("go", yes=True)
    assert ends(shown) == ["failed", "failed", "done"] and place.read("log.txt") == "old"
    assert "no argument 'append'" in shown["tool_calls"][0]["result"]


async def test_a_flow_gets_a_long_file_and_a_long_output_whole(place, open_team):
    text = "".join(f"line {number}\n" for number in range(20_000))
    place.write("a.txt", text)
    tool, arguments = shell("cat a.txt")
    both = {"path": "b.txt", "content": "{{ steps.read.result }}{{ steps.cat.result | trim }}"}
    await (await open_team()).flow(
        {"step": "read", "tool": "files__read", "arguments": {"path": "a.txt"}},
        {"step": "cat", "tool": tool, "arguments": arguments},
        {"step": "join", "tool": "files__write", "arguments": both, "needs": ["read", "cat"]},
        yes=True,
    )
    assert place.read("b.txt") == text + text.strip()


@pytest.mark.slow
def test_a_mistyped_model_leaves_a_run_as_it_was(place, model, launcher):
    model([refuse(401), "ok"])
    launcher.podium(place, "run", "go", code=1)
    before = place.events()
    for command in (("resume", "last"), ("run", "more", "--continue", "last")):
        assert "Unknown provider" in launcher.podium(place, *command, "--model", "opnai/x", code=2).stderr
    assert place.events() == before
    assert launcher.podium(place, "resume", "last").stdout == "ok\n"


@pytest.mark.slow
def test_a_log_gets_one_line_for_each_retry(place, model, launcher):
    model([refuse(429, retry_after=2), "ok"])
    assert launcher.podium(place, "run", "go").stderr.count("Retry 1 of 4") == 1


@pytest.mark.slow
def test_bad_numbers_and_json_are_bad_usage(place, model, launcher):
    model([])
    launcher.podium(place, "run", "go", "--max-calls", "0", code=3)
    for command in (
        ("run", "go", "--max-tokens", "9" * 400),
        ("approve", "last", "--arguments", "[" * 5000),
        ("run", "--flow", "x.yaml", "--input", '{"n": NaN}'),
        ("answer", "last", "0.5"),
    ):
        assert "Traceback" not in launcher.podium(place, *command, code=2).stderr


@pytest.mark.slow
def test_closed_streams_keep_the_exit_codes(place, model):
    model(lambda _: "ok")

    def run(*arguments, **streams):
        return subprocess.run([*PODIUM, "run", *arguments], cwd=place.root, env=place.env, **streams)

    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as unread:
        assert run("go", "--json", stdout=unread).returncode == 1
    assert run("go", stdout=subprocess.PIPE, preexec_fn=lambda: os.close(2)).stdout == b"ok\n"
    assert run("-", preexec_fn=lambda: os.close(0)).returncode == 2

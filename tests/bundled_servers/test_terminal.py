import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium_servers.shell.terminal import Terminal
from tests.bundled_servers.kit import ok


def shown(*chunks):
    terminal = Terminal(1000)
    for chunk in chunks:
        terminal.feed(chunk)
    terminal.feed(b"", final=True)
    return terminal.excerpt().text()


@pytest.mark.parametrize(
    ("printed", "left"),
    [
        ("10%\r50%\r100%\ndone\n", "100%\ndone\n"),
        ("downloading\r\x1b[Kok\r\n", "ok\n"),
        ("\x1b[1;31mred\x1b[0m\x1b(B \x1b]8;;http://a\x1b\\link\x1b]8;;\a", "red link"),
        ("a: 1%\nb: 1%\n\x1b[2A\x1b[2Ka: done\n\x1b[2Kb: done\n", "a: done\nb: done\n"),
        ("wait |\b/\b-\b.", "wait ."),
        ("\x1b[?25lone\x1b[1Gtwo\x1b[?25h", "two"),
    ],
)
def test_what_a_terminal_would_show(printed, left):
    assert shown(printed.encode()) == left


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["é", "ab", "\n", "\r", "\b", "\x1b[K", "\x1b[2A", "\x1b[31m", "\x1b]0;t\a"]))
)
def test_how_the_output_is_split_changes_nothing(pieces):
    data = "".join(pieces).encode()
    assert shown(data) == shown(*(bytes([byte]) for byte in data))


async def test_an_error_between_two_long_progress_bars_survives(config):
    bar = "for i in $(seq 3000); do printf '\\r%s %050d' $i 0; done; echo"
    text = await ok(config, "shell.run", command=f"{bar}; echo 'error: no space'; {bar}")
    assert text.splitlines() == [f"3000 {0:050}", "error: no space", f"3000 {0:050}"]

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podium.core.state import Call, Entry, State
from podium.tui import markdown, styles
from podium.tui.base import BaseApp
from podium.tui.dialogs import FormDialog
from podium.tui.panes.agents import AgentRow
from podium.tui.panes.layout import PaneLayout
from tests.support.endpoint import call, say
from tests.tui.kit import console, screen_text

AWKWARD = "[/tmp/x] list[int] <b>a</b> [/"


class Bare(BaseApp):
    def compose(self):
        self.panes = PaneLayout()
        yield self.panes


def talk(count, start=0):
    entries = [Entry("assistant", seq, f"Reply {seq}.", agent="a") for seq in range(start, start + count)]
    return State(id="run", seq=start + count, entries=entries)


def plain(lines):
    return [each.plain.rstrip() for each in lines]


async def test_outside_text_is_shown_as_typed_and_cannot_drive_the_terminal(place):
    place.write("a.txt", f"{AWKWARD}\x1b]0;title\x07\x1b[2J\rend")
    async with console(place, [call("files__read", path="a.txt"), say(f"\x1b[2J\x00{AWKWARD}")]) as c:
        await c.ask(AWKWARD)
        await c.until(lambda: c.panes.conversation.text.count(AWKWARD) == 2)
        assert AWKWARD in c.main.status.render().plain
        c.panes.calls.focus()
        await c.press("enter")
        await c.sees(f"{AWKWARD}end")
        assert not set(c.text) & set("\x1b\x00\x07\r")
        c.app.notify(AWKWARD)
        await c.told(AWKWARD)
        assert not any(toast.markup for toast in c.app._notifications)


async def test_wide_characters_keep_the_panes_aligned():
    text = "任务完成了🎉，" * 9
    state = State(
        id="run", seq=2, entries=[Entry("user", 1, text), Entry("assistant", 2, f"|a|b|\n|-|-|\n|{text}|c|")]
    )
    state.calls["c1"] = Call("c1", "t1", "写手", "files__read", {"path": text}, 1)
    async with Bare().run_test(size=(81, 30)) as pilot:
        pilot.app.panes.show(state, {}, live=False)
        await pilot.pause()
        rows = screen_text(pilot.app).split("\n")
        assert {styles.plain(row).cell_length for row in rows} == {81}
        assert pilot.app.panes.conversation.text.count("🎉") == 18


async def test_only_what_is_in_view_is_laid_out_and_a_scrolled_view_stays_put(monkeypatch):
    async with Bare().run_test(size=(80, 24)) as pilot:
        panes, drawn = pilot.app.panes, []
        pane, render = panes.conversation, markdown.markdown
        monkeypatch.setattr(
            markdown, "markdown", lambda text, width: drawn.append(text) or render(text, width)
        )
        panes.show(talk(10_000), {}, live=True)
        assert pane.text.endswith("Reply 9999.")
        assert len(drawn) < 20
        await pilot.press("pageup", "up")
        before, selected = pane.text, pane.selected.seq
        assert "Reply 9999." not in before
        panes.show(talk(9_000, start=2_000), {}, live=True)
        assert (pane.text, pane.selected.seq) == (before, selected)
        await pilot.press("c", "home")
        assert pilot.app.clipboard == f"Reply {selected}."
        assert "Reply 2000." in pane.text
        await pilot.press("end")
        panes.show(talk(9_001, start=2_000), {}, live=True)
        assert pane.text.endswith("Reply 11000.")
        panes.show(talk(3), {}, live=False)
        assert pane.text.endswith("Reply 2.")


async def test_the_mouse_selects_opens_and_copies():
    async with Bare().run_test(size=(80, 24)) as pilot:
        app, pane = pilot.app, pilot.app.panes.conversation
        app.panes.show(talk(3), {}, live=False)
        await pilot.mouse_down(pane, offset=(2, 2))
        await pilot.hover(pane, offset=(6, 2))
        await pilot.mouse_up(pane, offset=(6, 2))
        await pilot.press("ctrl+c")
        assert app.clipboard.startswith("Repl")
        await pilot.double_click(pane, offset=(4, 5))
        await pilot.pause()
        assert app.screen.page.text == "Reply 1."


async def test_no_color_leaves_only_grey_and_states_still_differ(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with Bare().run_test() as pilot:
        pilot.app.panes.show(talk(2), {}, live=False)
        await pilot.pause()
        strips = pilot.app.screen._compositor.render_strips()
        colours = {
            s.style.color.get_truecolor() for strip in strips for s in strip if s.style and s.style.color
        }
        assert colours
        assert all(len(set(colour)) == 1 for colour in colours)
        assert "┏" in screen_text(pilot.app)
    states = set(styles.GLYPHS) - {"done"}
    assert len({styles.GLYPHS[state] for state in states}) == len(states)


def test_markdown_is_laid_out():
    text = "# Title\n\n- one\n  - two\n\n3. [site](http://a.b)\n\n> said\n\n"
    text += "```py\nx = 1\n```\n\n|a|b|\n|-|-|\n|1|22|"
    shown = [line for line in plain(markdown.markdown(text, 30)) if line]
    assert shown == [
        "Title",
        "• one",
        "  • two",
        "3. site (http://a.b)",
        "│ said",
        "│ x = 1",
        "a  b",
        "─  ──",
        "1  22",
    ]
    assert [line for line in plain(markdown.streamed(text, 30)) if line] == shown
    assert plain(markdown.streamed("So:\n```py\nx = [\n\n  1", 30)) == ["So:", "│ x = [", "│", "│   1"]


@pytest.mark.parametrize(
    "text", ["> " * 50 + "core", "*a **b " * 400 + "core" + " b** a*" * 400], ids=["quotes", "emphasis"]
)
def test_markdown_nested_too_deep_is_still_shown(text):
    assert "core" in "".join(plain(markdown.markdown(text, 40)))


async def test_a_remote_agent_shows_its_health_load_and_record():
    card = AgentRow(
        "billing", remote=True, health="down", queue=3, failure_rate=0.25, latency=1.5, source="url"
    )
    async with Bare().run_test(size=(160, 48)) as pilot:
        agents = pilot.app.panes.agents
        agents.set_members([card], "openai/mock")
        assert agents.text.split("\n")[1].split() == [
            "✗",
            "billing",
            "down",
            "0",
            "3",
            "25%",
            "1.5s",
            "remote",
            "opaque",
        ]


async def test_a_form_has_a_field_for_each_kind_of_value():
    fields = {
        "name": {"type": "string", "title": AWKWARD},
        "size": {"type": "number", "default": 1.5},
        "sure": {"type": "boolean"},
        "tone": {
            "oneOf": [{"const": "a", "title": AWKWARD}, {"const": "b", "title": "Bold"}],
            "default": "a",
        },
        "tags": {"type": "array", "items": {"enum": ["x", "y"]}, "default": ["y"]},
        "note": {"type": "string"},
    }
    sent = []

    async def accept(values):
        sent.append(values)

    async with Bare().run_test(size=(80, 40)) as pilot:
        await pilot.app.push_screen(
            FormDialog("Form", "", {"properties": fields, "required": ["name"]}, accept)
        )
        await pilot.press("ctrl+s")
        await pilot.pause()
        assert f"{AWKWARD} is needed" in screen_text(pilot.app)
        await pilot.press(
            "n", "tab", "tab", "space", "tab", "enter", "down", "enter", "tab", "space", "ctrl+s"
        )
        await pilot.pause()
    assert sent == [{"name": "n", "size": 1.5, "sure": True, "tone": "b", "tags": ["x", "y"]}]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.sampled_from([*"ab 中🎉\t\n\x1b\r|>[]/", "- ", "1. ", "```", "**", "\n|-|\n", "# "])),
    st.integers(30, 60),
)
def test_any_text_fits_its_width_and_holds_no_control_character(pieces, width):
    text = "".join(pieces)
    for line in (
        *markdown.markdown(text, width),
        *markdown.streamed(text, width),
        *markdown.diff(text, width),
    ):
        assert line.cell_length <= width
        assert not set(line.plain) & set("\x1b\r\t\n")


@pytest.mark.parametrize(
    ("shown", "wanted"),
    [
        ([styles.duration(s) for s in (0.0123, 0.9999, 59.99, 3725)], ["12ms", "1.0s", "1m00s", "1h02m"]),
        ([styles.tokens(n) for n in (999, 1234, 99_999, 999_999)], ["999", "1.2k", "100k", "1.0M"]),
        ([styles.cost(None), styles.cost(0.0012), styles.cost(3, 1)], ["unpriced", "$0.0012", "$3.00+"]),
    ],
)
def test_figures_are_short_and_honest(shown, wanted):
    assert shown == wanted

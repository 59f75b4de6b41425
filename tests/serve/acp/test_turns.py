import asyncio
import base64
import io
import threading

import pytest
from acp import RequestError
from acp import schema as acp
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from podium.core.text import fenced
from podium.serve.acp.content import hunks
from podium_servers.views import unified
from tests.serve.acp.kit import editing, shown, stored
from tests.support.endpoint import KEY, call, calls, refuse, say
from tests.support.harness import eventually


async def test_a_turn_streams_and_shows_its_calls_and_a_later_editor_loads_it(place, model):
    place.write("a.py", "".join(f"line {n}\n" for n in range(1, 21)))
    place.configure('[model_options."openai/mock"]\nprice_in = 1\nprice_out = 2\n')
    endpoint = model(
        [
            calls(
                ("files__read", {"path": "a.py", "offset": 9}),
                ("checklist", {"items": [{"text": "Fix it", "status": "running"}]}),
                text="Looking.",
                reasoning="Read it first.",
            ),
            call("files__edit", path="a.py", old="line 10\n", new="ten\n"),
            say(f"It is fixed, with {KEY} unused.", reasoning="All is well.", chunk=8, pause=0.04),
            "Again.",
        ]
    )
    async with editing(place) as editor:
        assert await editor.say("Fix a.py") == "Looking.It is fixed, with [redacted] unused."
        assert len(editor.of("agent_message_chunk")) > 2 and KEY[:6] not in str(editor.updates)
        assert editor.text("agent_thought_chunk") == "Read it first.All is well."
        assert editor.of("user_message_chunk") == []
        read, edit = editor.cards().values()
        assert (read["title"], read["kind"], read["status"]) == ("Read a.py", "read", "completed")
        assert read["locations"] == [{"path": str(place.root / "a.py"), "line": 9}] and "line 9" in shown(
            read
        )
        (diff,) = edit["content"]
        assert (edit["kind"], edit["status"], diff["path"]) == ("edit", "completed", str(place.root / "a.py"))
        assert diff["new_text"] == diff["old_text"].replace("line 10\n", "ten\n") != diff["old_text"]
        assert diff in editor.asked[0]["content"] and "ten\n" in place.read("a.py")
        (entry,) = editor.of("plan")[-1]["entries"]
        assert (entry["content"], entry["status"]) == ("Fix it", "in_progress")
        usage = editor.of("usage_update")[-1]
        assert usage["used"] == 120 < usage["size"] and usage["cost"]["amount"] == pytest.approx(3 * 140e-6)
        assert await editor.say("Once more") == "Again."
        assert "Looking." in endpoint.requests[-1].texts("assistant")

    assert len((await stored(place, editor.session)).turns) == 2
    async with editing(place, new=False) as later:
        (listed,) = (await later.agent.list_sessions(cwd=str(place.root))).sessions
        assert (listed.session_id, listed.title) == (editor.session, "Fix a.py")
        assert (await later.agent.list_sessions(cwd=place.env["HOME"])).sessions == []
        await later.load(listed.session_id)
        order = [
            each["session_update"].split("_")[1] if "chunk" in each["session_update"] else ""
            for each in later.updates
        ]
        assert order[:8] == ["message", "thought", "message", "", "", "thought", "message", "message"]
        assert later.text("user_message_chunk") == "Fix a.pyOnce more" and later.text() == editor.text()
        assert [card["content"] for card in later.cards().values()] == [read["content"], edit["content"]]
        with pytest.raises(RequestError, match="nothing to resume"):
            await later.say("/resume")
        for wrong in (later.load("0000000000"), later.agent.set_session_mode(session_id="x", mode_id="ask")):
            with pytest.raises(RequestError) as error:
                await wrong
            assert error.value.code == -32002


@pytest.mark.parametrize("format", ["anthropic", "gemini", "responses"])
async def test_thoughts_come_from_each_wire_format(place, model, format):
    model([say("Yes.", reasoning="Let me see.")], format).typed = False
    async with editing(place) as editor:
        assert await editor.say("Well?") == "Yes."
        assert editor.text("agent_thought_chunk") == "Let me see."


async def test_thoughts_stream_and_a_cancel_ends_the_turn_but_not_the_chat(place, model):
    model(
        [
            say("Never.", reasoning="Hmm, so", fault="hang", after=2),
            call("shell__run", command="ls"),
            "Hello.",
        ]
    )
    async with editing(place) as editor:
        turn = editor.begin("Think")
        await eventually(lambda: editor.text("agent_thought_chunk") == "Hmm, so")
        await editor.agent.cancel(session_id=editor.session)
        assert (await turn).stop_reason == "cancelled"

        editor.choose = lambda request: None
        turn = editor.begin("List")
        await eventually(lambda: editor.asked)
        await editor.agent.cancel(session_id=editor.session)
        assert (await turn).stop_reason == "cancelled"
        assert editor.cards()["ls"]["status"] == "failed"
        await eventually(lambda: editor.withdrawn)
        assert await editor.say("Hi") == "Hello."


async def test_an_error_or_a_vanished_editor_leaves_a_run_that_resumes(place, model):
    place.configure('[model_options."openai/mock"]\nretry_seconds = 0.01\n')
    model(
        [
            refuse(400, "Out of order."),
            say("A false start", fault="drop", after=2, pause=0.15),
            "The answer.",
            say("Half", fault="hang", after=2),
            "Whole.",
            refuse(400, "Out of order."),
            refuse(400, "Out of order."),
            "Something else.",
        ]
    )
    async with editing(place) as editor:
        with pytest.raises(RequestError, match=r"Out of order.*/resume"):
            await editor.say("Go")
        assert (await editor.say("/resume")).endswith("\n\nThe answer.")
        turn = editor.begin("More")
        await eventually(lambda: "Half" in editor.text())
    await asyncio.gather(turn, return_exceptions=True)
    assert (await stored(place, editor.session)).interrupted == "the editor closed."
    async with editing(place, new=False) as later:
        await later.load(editor.session)
        assert "/resume" in later.text()
        assert (await later.say("/resume")).endswith("Whole.")
        for text in ("One", "/cancel", "Two"):
            await asyncio.gather(later.say(text), return_exceptions=True)
        assert (await later.say("Three")).endswith("Something else.")
    ends = [task.end for task in (await stored(place, editor.session)).tasks.values()]
    assert ends == ["completed", "completed", "cancelled", "cancelled", "completed"]


async def test_a_prompt_carries_resources_links_and_images_under_the_rules(place, model):
    place.configure(
        '[permissions]\ndeny = ["files__read(private/*)"]\n[model_options."openai/mock"]\nvision = true\n'
    )
    endpoint = model(lambda seen: "Seen.")
    Image.new("RGB", (4, 4)).save(picture := io.BytesIO(), "PNG")

    def embedded(name, **content):
        kind = acp.TextResourceContents if "text" in content else acp.BlobResourceContents
        return acp.EmbeddedResourceContentBlock(resource=kind(uri=(place.root / name).as_uri(), **content))

    image = acp.ImageContentBlock(data=base64.b64encode(picture.getvalue()).decode(), mime_type="image/png")
    link = acp.ResourceContentBlock(name="docs", uri=(place.root / "my docs").as_uri())
    saved = base64.b64encode("café\r\n".encode("utf-16")).decode()
    async with editing(place) as editor:
        with pytest.raises(RequestError, match="empty"):
            await editor.say()
        await editor.say(
            link, "@writer compare", embedded("a.py", text="unsaved"), embedded("b.txt", blob=saved), image
        )
        (seen,) = endpoint.requests
        assert "compare a.py b.txt image-4.png my docs" in seen.user and seen.images == 1
        assert "unsaved" in seen.user and "café" in seen.user
        for block, why in (
            (embedded("private/key.txt", text="x"), "Cannot attach private/key.txt"),
            (embedded("big.txt", text="x" * 4_000_001), "the limit is"),
            (embedded("a.bin", blob=base64.b64encode(bytes(range(256)) * 4).decode()), "Cannot attach a.bin"),
            (acp.ImageContentBlock(data="?", mime_type="image/png"), "not base64"),
            (acp.ImageContentBlock(data="AAAA", mime_type="image/png"), "Cannot attach image-1.png"),
            (acp.AudioContentBlock(data="", mime_type="audio/wav"), "cannot take audio"),
            (" ", "empty"),
        ):
            with pytest.raises(RequestError, match=why):
                await editor.say(block)
    state = await stored(place, editor.session)
    assert len(state.turns) == 1 and state.root.agent == "writer"


async def test_sessions_in_two_folders_work_at_once(place, model, tmp_path):
    both = threading.Barrier(2)

    def script(seen):
        if seen.results:
            return f"Wrote {seen.first_user.split()[0]}."
        both.wait(60)
        return call("files__write", path="out.txt", content=seen.first_user.split()[0])

    model(script)
    (other := tmp_path / "other").mkdir()
    async with editing(place, mode="edit") as editor:
        first, second = editor.session, (await editor.new(cwd=other)).session_id
        await asyncio.gather(editor.begin("one", session=first), editor.begin("two", session=second))
        assert [editor.text(session=each) for each in (first, second)] == ["Wrote one.", "Wrote two."]
        assert (place.read("out.txt"), (other / "out.txt").read_text(), editor.asked) == ("one", "two", [])
        await editor.agent.close_session(session_id=first)
        assert await editor.say("More") == "Wrote two."
        assert len((await editor.agent.list_sessions()).sessions) == 2
        for cwd in ("relative", tmp_path / "missing"):
            with pytest.raises(RequestError, match="absolute path of a folder"):
                await editor.new(cwd=cwd)


_FILES = st.lists(
    st.sampled_from(["a\n", "b\n", "-- x\n", "++ y\n", "@@ -1 +1 @@\n", "\n", "\\ z\n", "```"]), max_size=25
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(_FILES, _FILES)
def test_the_hunks_of_a_diff_turn_the_old_text_into_the_new(old, new):
    before, after = "".join(old), "".join(new)
    diff, lines = unified("a b.txt", before, after), before.splitlines(keepends=True)
    for hunk in hunks(diff) or ():
        assert hunk.path == "a b.txt" and lines[hunk.line - 1 :][: len(hunk.old)] == hunk.old
        lines[hunk.line - 1 : hunk.line - 1 + len(hunk.old)] = hunk.new
    assert "".join(lines) == after
    assert hunks(diff + "[Diff cut]\n") is None
    assert fenced(after).partition("\n")[0] not in after

import pytest

from tests.core.flows.kit import write
from tests.tui.kit import console


@pytest.mark.slow
async def test_a_checkpoints_data_is_shown_edited_and_noted(place, quick):
    place.configure('[permissions]\nallow = ["files__write"]')
    items = [{"id": "T-1", "cents": 900}, {"id": "T-2", "cents": 800}]
    pay = write("pay", "{{ item.cents }}", "{{ item.id }}", for_each=items, approve="item.cents > 100")
    place.write(".podium/flows/pay.json", {"steps": [pay]})
    async with console(place) as c:
        await c.send("/flow pay")
        await c.request()
        await c.sees("for T-1?", "content  900")
        await c.picture("checkpoint")
        await c.press("ctrl+o")
        await c.opened("ChoiceDialog")
        await c.picture("checkpoint-review")
        await c.press("e")
        editor = (await c.opened("EditDialog")).editor
        good = editor.text.replace("900", "450")
        editor.fill("content: 450")
        await c.press("ctrl+s")
        await c.sees("lacks 'path'")
        editor.fill(good)
        await c.press("ctrl+s")
        await c.sees("for T-2?")
        await c.request()
        await c.press("ctrl+o")
        await c.opened("ChoiceDialog")
        await c.press("a")
        await c.opened("TextDialog")
        await c.press("o", "k", "enter")
        await c.status("completed")
        assert (place.read("T-1"), place.read("T-2")) == ("450", "800")
        assert [event.text for event, request in c.state.decisions if request] == ["", "ok"]

from tests.batch.conftest import Batches
from tests.tui.kit import console


async def test_a_batch_is_a_table_that_opens_into_each_run(place, quick):
    place.write("rows.csv", "id,text\nT-1,plum\nT-2,[b]pear\n")
    write = {
        "step": "save",
        "tool": "files__write",
        "arguments": {"path": "a", "content": "{{ input.text }}"},
    }
    await Batches(place).run(flow=str(place.write("flow.json", {"flow": "stock", "steps": [write]})))
    async with console(place) as user:
        await user.send("/batch")
        await user.opened("BatchScreen")
        await user.sees("rows.csv", "T-1", "T-2", "2 waiting")
        await user.picture("batch")
        await user.press("end", "enter")
        await user.sees("+[b]pear")

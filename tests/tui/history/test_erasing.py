import random

from podium.core import events as ev
from podium.journal.run_log import RunLog
from tests.support.story import Story


async def test_deleting_runs_that_share_pages_leaves_none_of_their_text(place, journal):
    dice, logs = random.Random(2), {}
    for name in "abcd":
        logs[name] = RunLog(journal, (await Story(name * 10).say("Go").store(journal)).run, epoch=0)
        await logs[name].catch_up()
    for name in dice.choices("abcd", k=1500):
        await logs[name].append(ev.Notice(text=f"secret-{name}" * dice.randint(3, 90)))
    for name in "abc":
        await journal.delete(name * 10)
    kept = b"".join(path.read_bytes() for path in place.home.glob("journal.db*"))
    assert [name for name in "abcd" if f"secret-{name}".encode() in kept] == ["d"]

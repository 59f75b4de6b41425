import asyncio
import json
import signal
import subprocess
import sys
import threading
from dataclasses import asdict

import pytest

import podium
from tests.support.endpoint import call, refuse, say
from tests.support.harness import eventually, wait_for


def session(place, **options):
    return podium.Session(place.root, env=place.env, **options)


async def test_events_have_no_gaps_however_late_or_slow_the_reader(place, model):
    model([call("files__write", path="a.txt", content="one"), "Done."])
    async with session(place) as opened:
        run = await opened.start("Write it")
        early = []
        async for event in run.events():
            await asyncio.sleep(0.005)
            early.append(event)
        assert run.status == "waiting" and "request.opened" in [event.type for event in early]
        await run.approve()
        later = [event async for event in run.events(after=early[-1].seq)]
        assert early + later == [event async for event in run.events()]
        assert [event.seq for event in early + later] == list(range(1, len(early + later) + 1))
        assert later[-1].type == "task.finished" and place.read("a.txt") == "one"


async def test_a_result_holds_what_show_prints_and_blocks_inside_a_running_loop(place, model):
    model([call("files__write", path="a.txt", content="one")])
    result = podium.run("Write it", workspace=place.root, env=place.env)
    assert result.status == "waiting" and asdict(result).items() <= place.show(result.id).items()


async def test_decisions_reach_the_agent_under_the_users_name(place, model):
    endpoint = model(
        [
            call("ask_user", question="Which?"),
            call("files__write", path="a.txt", content="one"),
            call("files__write", path="b.txt", content="two"),
            '{"written": 1}',
        ]
    )
    async with session(place) as opened:
        run = await opened.start("Write it")
        await run.answer((await run.result()).waiting[0].id, "the plum")
        await run.reject((await run.result()).waiting[0].id, why="wrong place")
        await run.result()
        await run.approve(arguments={"path": "b.txt", "content": "three"})
        assert (await run.result()).data == {"written": 1}
        with pytest.raises(podium.UsageError):
            await run.approve()
        deciders = {event.by async for event in run.events() if event.type == "request.answered"}
    told = " ".join(endpoint.requests[-1].results)
    assert "the plum" in told and "wrong place" in told and place.read("b.txt") == "three"
    assert len(deciders) == 1 and deciders != {"user"}


async def test_a_run_is_steered_and_cancelled_while_another_completes(place, model):
    hold = threading.Event()

    def script(seen):
        if seen.first_user == "slow":
            hold.wait(60)
        return say("Quick.")

    endpoint = model(script)
    place.write("flow.json", {"flow": "f", "steps": [{"step": "s", "agent": "writer", "task": "slow"}]})
    async with session(place) as opened:
        slow = await opened.start(flow=place.root / "flow.json")
        await eventually(lambda: endpoint.requests)
        assert (await (await opened.start("quick")).result()).answer == "Quick."
        await slow.steer("s", "hurry")
        await slow.cancel()
        assert (await slow.result()).status == "cancelled"
        assert "hurry" in [event.text async for event in slow.events() if event.type == "task.steered"]
    hold.set()


async def test_result_resumes_an_interrupted_run_and_a_limit_can_be_raised(place, model):
    model([refuse(401, "bad key"), "Hello."])
    first = podium.run("Hi", workspace=place.root, env=place.env, max_calls=0)
    assert first.waiting[0].kind == "limit"
    async with session(place) as opened:
        run = await opened.open("last", max_calls=5)
        assert [event async for event in run.events()] and run.status == "interrupted"
        assert (await run.result()).answer == "Hello."
    with pytest.raises(podium.UsageError, match="closed"):
        await run.cancel()


async def test_a_prompt_attaches_nothing(place, model):
    endpoint = model(["Ok."])
    place.write("list.csv", "the customers")
    podium.run("@ann see @list.csv", workspace=place.root, env=place.env)
    assert endpoint.requests[0].first_user == "@ann see @list.csv"


@pytest.mark.parametrize(
    "arguments, says",
    [
        ({}, "either a prompt"),
        ({"prompt": "a", "flow": "b"}, "either a prompt"),
        ({"prompt": 3}, "as text"),
        ({"prompt": "a", "input": 1}, "input with a flow"),
        ({"flow": "f", "input": {1, 2}}, "JSON value"),
        ({"prompt": "a", "agent": "codr"}, "coder"),
        ({"prompt": "a", "max_call": 1}, "max_calls"),
        ({"prompt": "a", "max_cost": float("nan")}, "finite number"),
        ({"prompt": "a", "yes": "no"}, "True or False"),
        ({"prompt": "a", "workspace": "/no/such/folder"}, "not a folder"),
        ({"prompt": "a"}, "No model"),
    ],
)
def test_bad_arguments_are_usage_errors(place, arguments, says):
    with pytest.raises(podium.UsageError, match=says):
        podium.run(**{"workspace": place.root, "env": place.env} | arguments)


def test_ctrl_c_interrupts_the_run_resumably(place, model):
    endpoint = model([say("Late.", delay=60), "Again."])
    command = [sys.executable, "-c", "import podium; podium.run('Hi')"]
    with subprocess.Popen(command, cwd=place.root, env=place.env, stderr=subprocess.PIPE) as process:
        wait_for(lambda: endpoint.requests)
        process.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in process.communicate(timeout=50)[1]
    assert place.show()["interrupted"] == "Podium was closed."


HOST = '''
import gc, json, logging, os, signal, sys, warnings
import podium

assert [name for name in sys.modules if name.startswith(("podium.", "pydantic", "asyncio"))] == []


def host():
    root = logging.getLogger()
    return {
        "environment": dict(os.environ),
        "collector": [gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()],
        "blocked modules": [name for name, module in sys.modules.items() if module is None],
        "logging": repr([root.level, root.handlers, logging.getLogger("podium").level, warnings.showwarning]),
        "signals": repr([signal.getsignal(number) for number in signal.valid_signals()]),
        "folder": os.getcwd(),
    }


def stock(part: str) -> int:
    """Count a part."""
    return 1


before = host()
result = podium.run("Count", tools=[stock], yes=True)
print(json.dumps([result.answer, before, host()]))
'''


@pytest.mark.parametrize(
    "env",
    [{}, pytest.param({"PODIUM_FORCE_LITELLM": "1", "PODIUM_EMBEDDER": ""}, marks=pytest.mark.slow)],
    ids=["direct", "litellm and the embedder"],
)
def test_the_host_process_is_left_as_it_was(place, model, env):
    work = [call("python__stock", part="a"), call("shell__run", command="true"), call("remember", text="Ten")]
    model([*work, call("recall", query="ten"), call("delegate", agent="writer", task="t"), "Sub.", "Done."])
    done = subprocess.run(
        [sys.executable, "-c", HOST], cwd=place.root, env=place.env | env, capture_output=True, text=True
    )
    assert done.stderr == ""
    answer, before, after = json.loads(done.stdout)
    assert answer == "Done." and after == before

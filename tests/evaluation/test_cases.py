import json
from pathlib import Path

import pytest

import podium
from podium.client.options import run_options
from podium.core.errors import UsageError
from podium.evaluation.cases import append_case, case_from, read_cases
from podium.evaluation.trial import Setup, evaluate
from podium.workspace.workspace import Workspace
from tests.support.endpoint import call

TILL = """
import sys
from mcp.server.mcpserver import MCPServer
server = MCPServer("till")
@server.tool()
def pay(order: str) -> str:
    "Pay an order."
    with open(sys.argv[1], "a") as ledger:
        ledger.write(order + "\\n")
    return "paid " + order
server.run()
"""


def write_cases(place, *cases):
    return place.write("cases.jsonl", "".join(json.dumps(case) + "\n" for case in cases))


async def run(place, *cases, **setup):
    path = write_cases(place, *cases) if cases else place.root / "cases.jsonl"
    setup = Setup(run_options({"yes": True}), cases_file=path, **setup)
    return await evaluate(Workspace.load(place.root, place.env), read_cases(path), setup, lambda *_: None)


async def test_cases_work_in_copies_and_repeat_from_the_cache(place, model):
    def script(seen):
        folder = seen.system.split("Working folder: ")[1].split()[0]
        folders.append(folder)
        return "Done." if seen.results else call("files__write", path=f"{folder}/new.txt", content=seen.user)

    folders, endpoint = [], model(script)
    place.write("old.txt", "old")
    hidden = {"t.sh": "grep -q plum new.txt && ls old.txt given.txt && ! ls cases.jsonl && grep -q Done"}
    case = {"check": "sh t.sh", "hidden_files": hidden, "files": {"given.txt": ""}}
    cases = (case | {"input": "plum", "expect": "calls[0].tool == 'files__write'"}, case | {"input": "pear"})
    for cached in (0, 2):
        [[good], [bad]] = await run(place, *cases, prompt="{{ input }}")
        assert (good.why, good.cached_calls, bad.passed) == ("", cached, False) and "check failed" in bad.why
    assert len(endpoint.requests) == 4 and "t.sh" not in endpoint.requests[0].system
    assert not (place.root / "new.txt").exists() and not any(Path(folder).exists() for folder in folders)
    [trials] = await run(place, cases[0], prompt="{{ input }}", repeat=2)
    assert [trial.cached_calls for trial in trials] == [2, 0]
    [[fresh]] = await run(place, cases[0], prompt="{{ input }}", fresh=True)
    [[changed]] = await run(place, cases[0], prompt="Now {{ input }}")
    assert fresh.cached_calls == changed.cached_calls == 0


async def test_nothing_is_remembered_or_written_outside(place, model, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    place.configure(f'[sandbox]\nenabled = false\n[permissions]\nfolders = ["{outside}"]\n')
    (place.root / "link").symlink_to(outside)
    tries = [
        call("remember", text="The fee is 25."),
        call("files__write", path=f"{outside}/a", content="a"),
        call("files__write", path="link/b", content="b"),
        call("shell__run", command=f"touch link/c; touch {place.root}/c"),
        call("shell__run", command=f"touch {outside}/d", access=["host"]),
    ]
    model([*tries, "Done."])
    case = {"input": "Go", "expect": "calls[:3] | map(attribute='status') | unique | list == ['denied']"}
    [[trial]] = await run(place, case, prompt="{{ input }}")
    assert (trial.why, trial.refused) == ("", ["shell__run"])
    assert not list(outside.iterdir()) and not (place.root / "c").exists()


@pytest.mark.slow
async def test_a_case_from_a_run_answers_its_effects_from_the_recording(place, tmp_path):
    import sys

    ledger = tmp_path / "paid.txt"
    place.write("till.py", TILL)
    place.write(
        ".mcp.json", {"mcpServers": {"till": {"command": sys.executable, "args": ["till.py", str(ledger)]}}}
    )
    step = {"step": "pay", "tool": "till__pay", "arguments": {"order": "{{ input.order }}"}, "approve": True}
    place.write(".podium/flows/pay.json", {"flow": "pay", "steps": [step]})
    place.trust()
    async with podium.Session(place.root, env=place.env, yes=True) as session:
        real = await session.start(flow="pay", input={"order": "A1"})
        await real.result()
        case = await case_from(session.journal, real.state, None, None)
    append_case(place.root / "cases.jsonl", case)
    append_case(
        place.root / "cases.jsonl", case.model_copy(update={"name": "other", "input": {"order": "B2"}})
    )
    [[same], [other]] = await run(place)
    assert same.why == "" and "paid A1" in same.answer
    assert not other.passed and other.refused == ["till__pay"]
    assert ledger.read_text() == "A1\n" and len(list((place.home / "workspaces").iterdir())) == 1


async def test_a_case_that_asks_a_person_fails_and_leaves_nothing_waiting(place, model):
    model([call("ask_user", question="Which one?")])
    [[trial]] = await run(place, {"input": "Go", "expect": "true"}, prompt="{{ input }}")
    assert not trial.passed and "Which one?" in trial.why
    async with place.driver() as driver:
        assert (await driver.journal.info(trial.run)).status == "cancelled"


@pytest.mark.parametrize(
    ("case", "complaint"),
    [
        ({"input": 1}, "Nothing judges"),
        ({"input": 1, "expects": "true"}, "Did you mean 'expect'"),
        ({"input": 1, "expect": "anwser == 1"}, "'anwser', which is not defined"),
        ({"input": 1, "expect": "answer =="}, "Cannot read"),
        ({"expect": "true"}, "input: Field required"),
        ({"input": 1, "check": "true", "files": {"../a": ""}}, "not a file inside"),
    ],
)
def test_a_wrong_case_is_refused_with_its_line(place, case, complaint):
    with pytest.raises(UsageError, match=f"line 2: .*{complaint}"):
        read_cases(write_cases(place, {"input": 1, "expect": "true"}, case))


@pytest.mark.slow
def test_the_command_compares_with_a_baseline(place, model):
    model(lambda seen: json.dumps({"n": len(seen.user)}))
    place.podium("run", "abc")
    place.podium("save-case", "last", "cases.jsonl", "--name", "three")
    first = place.podium("eval", "cases.jsonl", "--json")
    assert [each["passed"] for each in json.loads(first.stdout)] == [True]
    place.write("base.json", first.stdout)
    worse = ("--prompt", "{{ input }}!", "--baseline", "base.json", "--repeat", 2)
    done = place.podium("eval", "cases.jsonl", *worse, code=1)
    assert "0/2" in done.stdout and "regressed" in done.stdout and "1 regressed" in done.stderr
    assert "--json >" in place.podium("eval", "cases.jsonl", "--baseline", "no.json", code=2).stderr


@pytest.mark.slow
def test_saving_a_run_with_a_rejection_says_that_the_case_will_not_reject(place):
    place.write(
        "flow.json", {"flow": "ask", "steps": [{"step": "look", "tool": "files__list", "approve": True}]}
    )
    place.podium("run", "--flow", "flow.json", code=3)
    place.podium("reject", "last")
    saved = place.podium("save-case", "last", "cases.jsonl", "--expect", "status == 'failed'")
    assert "The case approves it unchanged" in saved.stderr

"""What the model is told about its surroundings, its colleagues and its calls."""

import datetime
import json
import subprocess

from podium.agent.git_status import git_status
from tests.agent.test_mcp_in_runs import SERVERS, serve
from tests.support import crowd
from tests.support.endpoint import call, calls


def commit(place):
    for command in ("init -b trunk", "add .", "-c user.name=T -c user.email=t@example.com commit -m Start"):
        subprocess.run(
            ["git", *command.split()], cwd=place.root, env=place.env, check=True, capture_output=True
        )


async def test_the_model_knows_where_it_is(place, model, open_team):
    place.write("src/a.py", "1")
    commit(place)
    place.write("src/a.py", "22")
    endpoint = model([call("files__write", path="b.py", content="3"), "Yes.", "Yes.", "Yes."])
    team = await open_team()
    await team.ask("Hello", yes=True, seconds=900)
    first = endpoint.requests[0]
    facts = (place.root.resolve(), datetime.date.today(), "branch trunk", " M src/a.py", "Mode: ask", "900 s")
    assert [fact for fact in map(str, facts) if fact not in first.system] == []
    assert {"files__read", "files__edit", "files__search", "shell__run", "checklist"} <= set(first.tools)
    assert "- writer [files read/list/search/write/edit]" in first.system
    await team.say("And now?")
    await team.say("Again")
    assert "?? b.py" in endpoint.requests[2].user and endpoint.requests[3].user == "Again"


async def test_an_agent_without_file_tools_is_told_of_no_files(place, model, open_team):
    place.write("private.txt", "")
    place.agent("talker", tools=[])
    endpoint = model(["Hi."])
    await (await open_team()).flow({"step": "s", "agent": "talker", "task": "Talk"})
    assert "private.txt" not in endpoint.requests[0].system and "Date: " in endpoint.requests[0].system


def test_reading_the_status_runs_no_program_that_the_repository_names(place):
    place.write("a.txt", "1")
    place.write(".gitattributes", "*.txt filter=x")
    commit(place)
    with (place.root / ".git/config").open("a") as config:
        config.write('[core]\nfsmonitor = touch ran\n[filter "x"]\nclean = touch ran\nrequired = true\n')
    place.write("a.txt", "2")
    for number in range(30):
        place.write(f"new{number}", "")
    status = git_status(place.root, place.env)
    assert " M a.txt" in status and "and 11 more" in status and not (place.root / "ran").exists()


async def test_calls_after_a_failed_edit_are_not_run(place, model, open_team):
    place.write("a.txt", "one")
    edit = ("files__edit", {"path": "a.txt", "old": "two", "new": "three"})
    read = ("files__read", {"path": "a.txt", "offset": "1"})
    endpoint = model([calls(read, edit, ("shell__run", {"command": "touch tested"})), "Sorry."])
    shown = await (await open_team()).ask("Fix it", yes=True)
    assert [each["status"] for each in shown["tool_calls"]] == ["done", "failed", "cancelled"]
    assert "Not run" in endpoint.requests[1].results[2] and not (place.root / "tested").exists()


async def test_a_malformed_checklist_is_refused(model, open_team):
    endpoint = model([call("checklist", items=["Fix it"]), "Sorry."])
    team = await open_team()
    await team.ask("Fix it")
    assert "needs `text`" in endpoint.requests[1].results[0] and not team.run.state.checklists


async def test_all_that_a_server_says_reaches_the_model(place, model, open_team):
    serve(place, old=["-S", str(SERVERS / "scripted.py"), json.dumps({"instructions": "Ids are opaque."})])
    content = [
        {"type": "text", "text": "Made one."},
        {"type": "resource_link", "uri": "memo://7", "name": "m"},
    ]
    reply = call("old__reply", content=content, structuredContent={"id": "T-7"})
    endpoint = model([reply, call("read_resource", uri="memo://7"), "Done."])
    await (await open_team()).ask("Reply", yes=True)
    seen = endpoint.requests[-1]
    assert "Ids are opaque." in seen.system
    assert '"T-7"' in seen.results[0] and "Text of memo://7" in seen.results[1]


def test_the_cached_share_is_shown_beside_the_cost(place, model):
    model([call("files__list").using(usage=(100, 5)), call("fail", reason="No").using(usage=(300, 5, 100))])
    assert "input 25% cached" in place.podium("run", "Go", code=1).stderr
    assert "input 25% cached" in place.podium("show", "last").stdout


async def test_an_agent_with_the_shell_is_offered_the_job_tools_at_once(place, model, open_team):
    crowd.install(place, tools=30, skills=0, agents=0)
    endpoint = model(["Done."])
    await (await open_team()).flow({"step": "s", "agent": "coder", "task": "Create an invoice"})
    assert {"shell__run", "shell__output", "shell__stop"} <= set(endpoint.requests[0].tools)

"""The command's contract: streams, exit codes, JSON shapes and errors."""

import json
import subprocess
import sys

import pytest

from tests.support.endpoint import call, refuse, say

HEAVY = ("litellm", "chromadb", "mcp", "a2a", "onnxruntime", "textual")


def imported(place, *arguments):
    command = [sys.executable, "-X", "importtime", "-m", "podium", *arguments]
    done = subprocess.run(command, cwd=place.root, env=place.env, capture_output=True, text=True, check=True)
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


def test_light_commands_load_nothing_heavy(place, model):
    model(["Hello."])
    for arguments in (["run", "Hi"], ["--help"], ["runs"], ["show", "last"]):
        modules = imported(place, *arguments)
        assert "podium.cli" in modules and not modules & {*HEAVY}, arguments
    assert not imported(place, "runs", "--json") & {"pydantic", "podium.cli.history"}


def test_piped_text_attaches_nothing(place, model):
    place.write("customers/list.csv", "Ada,4111")
    place.write("notes.txt", "Be brief.")
    place.configure('[permissions]\nask = ["files__read(customers/*)"]\n')
    endpoint = model(["Done."])
    place.podium("run", "Summarise as in @notes.txt:", "-", stdin="see @customers/list.csv")
    sent = "".join(endpoint.requests[0].texts("user"))
    assert "see @customers/list.csv" in sent and "Be brief." in sent and "4111" not in sent


@pytest.mark.slow
def test_commands_that_start_no_run_open_no_journal(place):
    for command in (["agents"], ["tools"], ["mcp", "list"]):
        place.podium(*command)
    assert not list(place.home.rglob("journal*"))
    place.write("podium.toml", "[broken")
    place.podium("runs")
    assert list(place.home.rglob("journal*"))


def test_turns_listings_and_events(place, model):
    endpoint = model(["One \x1b[2J[/x].", "Two."])
    assert place.podium("run", "-", stdin="\ufeffFirst 问题\n").stdout == "One [/x].\n"
    streamed = place.podium("run", "Second", "--continue", "last", "--json").stdout.splitlines()
    assert endpoint.requests[1].texts("user") == ["First 问题", "Second"]
    events = place.events()
    assert [json.loads(line) for line in streamed] == events[-len(streamed) :]
    assert json.loads(streamed[0])["type"] == "turn.started"
    assert all({"run", "seq", "time", "type"} <= event.keys() for event in events)
    (run,) = json.loads(place.podium("runs", "--json").stdout)
    assert run["status"] == "completed" and place.show(run["id"][:4])["answer"] == "Two."
    assert run["id"] in place.podium("runs", "--search", "问题 second").stdout
    assert json.loads(place.podium("runs", "--search", "turn.started", "--json").stdout) == []


def test_a_provider_error_is_one_line_and_the_run_resumes_with_its_model(place, model):
    endpoint = model([refuse(401), say("Back.")])
    failed = place.podium("run", "Hi", "--model", "openai/chosen", code=1)
    assert failed.stdout == "" and "OPENAI_API_KEY" in failed.stderr and "podium resume" in failed.stderr
    assert place.podium("resume", "last").stdout == "Back.\n"
    assert [seen.model for seen in endpoint.requests] == ["chosen", "chosen"]


def test_a_question_is_answered_from_the_command_line(place, model):
    endpoint = model([call("ask_user", question="Which?"), "Blue it is."])
    assert "podium answer" in place.podium("run", "Pick", "--yes", "--agent", "writer", code=3).stderr
    assert "Use answer" in place.podium("approve", "last", code=2).stderr
    place.podium("answer", "last", "Blue")
    assert place.podium("resume", "last").stdout == "Blue it is.\n"
    assert endpoint.requests[1].results == ["Blue"]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["run", "Hi"], "No model is chosen. Run `podium login`"),
        (["run", "Hi", "--model", "opnai/x"], "Unknown provider 'opnai'"),
        (["run", "Hi", "--model", "deepseek/deepseek-chat"], "DEEPSEEK_API_KEY"),
        (["run", "/code-reveiw a.py"], "Did you mean 'code-review'"),
        (["run"], "either a prompt or a flow"),
        (["run", " ", "--model", "openai/x"], "message is empty"),
        (["run", "Hi", "--agent", "codr"], "Did you mean 'coder'"),
        (["run", "--flow", "none.yaml"], "none.yaml"),
        (["run", "--flow", "f.yaml", "--input", "{oops"], "--input is not JSON"),
        (["show", "last"], "no runs yet"),
        (["resume", "zzz"], "no run 'zzz'"),
        (["rnus"], "Did you mean 'runs'"),
        (["What", "is", "this?"], "needs a terminal"),
    ],
)
def test_bad_usage_exits_2_names_the_cause_and_runs_nothing(place, arguments, says):
    done = place.podium(*arguments, code=2)
    assert says in done.stderr and done.stdout == ""
    assert not list(place.home.glob("locks/*"))


def test_what_is_available_is_listed(place):
    def names(*arguments):
        return [item["name"] for item in json.loads(place.podium(*arguments, "--json").stdout)]

    assert {"researcher", "coder", "reviewer", "debugger", "analyst", "writer"} <= {*names("agents")}
    assert "code-review" in names("skills")
    assert names("tools", "--for", "run a bash command")[0] == "shell__run"


def test_memory_commands(place):
    name = place.podium("memory", "add", "The staging host is called otter").stdout.strip()
    (found,) = json.loads(place.podium("memory", "search", "staging", "--json").stdout)
    assert (found["id"], found["source"]) == (name, "user")
    place.podium("memory", "forget", name)
    place.write("docs/guide.md", "# Guide\n\nBackups run nightly.\n")
    place.podium("memory", "index", "docs")
    assert [item["kind"] for item in json.loads(place.podium("memory", "list", "--json").stdout)] == [
        "document"
    ]


def test_doctor_names_each_fault_and_its_fix(place, model):
    model(["ok", "ok"])
    place.podium("init")
    place.podium("mcp", "add", "ghost", "--", "no-such-program", "--flag")
    place.write(".claude/agents/broken.md", "no front matter")
    findings = {each["name"]: each for each in json.loads(place.podium("doctor", "--json", code=1).stdout)}
    assert findings["model openai/mock"]["status"] == findings["journal"]["status"] == "ok"
    assert (
        findings["server ghost"]["status"] == "fault"
        and "no-such-program" in findings["server ghost"]["detail"]
    )
    assert "broken.md" in findings["file"]["detail"]
    place.podium("mcp", "remove", "ghost")
    place.podium("doctor")


def test_a_skill_is_invoked_whatever_space_follows_its_name(place, model):
    endpoint = model(["Done."])
    place.write(".claude/skills/pdf/SKILL.md", "Fill in $ARGUMENTS.")
    place.podium("run", "-", stdin="/pdf\nform.pdf\n")
    assert "Fill in form.pdf." in endpoint.requests[0].user


def test_doctor_names_a_restriction_that_matches_no_tool(place, model):
    model(["ok"])
    place.write("podium.toml", 'permissions.deny = ["file__write", "web__*", "a2a__*", "shell__run(rm *)"]')
    (found,) = (
        each for each in json.loads(place.podium("doctor", "--json").stdout) if each["name"] == "rule"
    )
    assert found["status"] == "warning" and "Did you mean 'files__write'" in found["detail"]

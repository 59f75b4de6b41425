"""Whole runs over each wire format. The endpoint refuses any history that the real provider would."""

import json
import re

import pytest

from podium.core import commands
from podium.core.events import Turn
from tests.drivers.safety.kit import ends, restart, shell
from tests.support.endpoint import KEY, MODELS, Endpoint, call, calls, refuse, say
from tests.support.harness import eventually

# Importing litellm or a provider's SDK takes seconds.
LITELLM = [pytest.param(f"{name} by litellm", marks=pytest.mark.slow) for name in ("openai", "anthropic")]
NATIVE = [pytest.param(name, marks=pytest.mark.slow) for name in ("anthropic", "responses", "gemini")]


@pytest.fixture(params=["openai", *NATIVE, *LITELLM])
def format(request, place):
    if "litellm" in request.param:
        place.env["PODIUM_FORCE_LITELLM"] = "1"
    return request.param.split()[0]


@pytest.fixture
def provider(place, model, format):
    started = []

    def start(script, *, told="", **options):
        place.write("podium.toml", f'[model_options."{MODELS[format]}"]\nretry_seconds = 0\n{told}')
        started.append(model(script, format, **options))
        return started[-1]

    yield start
    for endpoint in started:
        assert not endpoint.refusals


def summarising(seen):
    return "You keep the notes" in seen.system


def reader(count):
    """Reads `count` different pages, then answers."""
    pages = iter(range(count))

    def script(seen):
        if summarising(seen):
            return "NOTES so far."
        page = next(pages, None)
        reply = say("Read.") if page is None else call("files__read", path=f"{page}.txt")
        return reply.using(usage=(seen.size // 4, 20), reasoning="Next page.")

    return script


def pages(place, count, size):
    for page in range(count):
        place.write(f"{page}.txt", f"page {page} " + "word " * (size // 5))


async def test_odd_arguments_and_ids_make_a_valid_history(place, provider, open_team, format):
    place.write("a.txt", "plum")
    steps = json.dumps([{"step": name, "agent": "writer", "task": "x"} for name in "ab"])
    read = {"path": "a.txt"}
    odd = calls(
        ("files__list", None, "same"),
        ("files__read", read, "same"),
        ("files__read", {}),
        ("nothing", {}),
        finish="stop",
    )
    endpoint = provider([odd, call("plan", steps=steps), "bad \ud83d text", "ok"])
    team = await open_team()
    shown = await team.ask("go \udc80")
    assert ends(shown) == ["done", "done", "failed", "failed", "waiting"]
    assert isinstance(shown["tool_calls"][4]["arguments"]["steps"], list)
    assert (await team.decide("reject"))["answer"] == "bad \ufffd text"
    assert (await team.say("more"))["answer"] == "ok" and "plum" in endpoint.requests[3].results[1]


async def test_a_call_that_is_cut_short_never_runs(place, provider, open_team, format):
    if format == "gemini":
        pytest.skip("Gemini sends arguments whole.")
    endpoint = provider([calls(("shell__run", '{"command": "touch x; rm -r bui'), finish="length"), "ok"])
    shown = await (await open_team()).ask("go", yes=True)
    assert ends(shown) == ["failed"] and not (place.root / "x").exists()
    assert "shorter" in endpoint.requests[1].results[0]


@pytest.mark.parametrize("how", ["cancel", "escape"])
async def test_stopping_after_the_first_of_three_calls_then_a_new_message(place, provider, open_team, how):
    three = calls(
        shell("echo one"), shell("echo two; touch up; sleep 600"), shell("touch three"), reasoning="Hm."
    )
    endpoint = provider([three, "ok"])
    team = await open_team()
    await team.begin("go", yes=True)
    await eventually((place.root / "up").exists)
    await team.send(commands.Cancel() if how == "cancel" else commands.Interrupt())
    shown = await team.say("Do something else")
    assert shown["answer"] == "ok" and ends(shown) == ["done", "cancelled", "cancelled"]
    first, second, third = endpoint.requests[1].results
    assert "one" in first and "partly done" in second and "two" in second and "not carried out" in third
    assert endpoint.requests[1].user == "Do something else" and not (place.root / "three").exists()


async def test_cancelling_before_any_reply_leaves_no_empty_message(provider, open_team):
    endpoint = provider([say("never", fault="hang"), say(""), "ok"])
    team = await open_team()
    await team.begin("first")
    await eventually(lambda: endpoint.requests)
    await team.send(commands.Cancel())
    assert (await team.say("second"))["answer"] == "ok"


@pytest.mark.parametrize("other", ["openai", *NATIVE])
async def test_reasoning_survives_a_restart_and_a_change_of_model(place, provider, open_team, other):
    thought = calls(shell("echo a"), reasoning="First, echo.")
    endpoint = provider([thought, calls(shell("echo b"), reasoning="Again."), calls(shell("echo c")), "ok"])
    first = place.env["PODIUM_MODEL"]
    place.env |= endpoint.env(other) | {"PODIUM_MODEL": first}
    team = await open_team()
    await team.ask("go")
    team = await restart(team, open_team)
    await team.decide("approve")
    await team.send(commands.Configure(model=MODELS[other]))
    await team.decide("approve")
    await team.send(commands.Configure(model=first))
    assert (await team.decide("approve"))["answer"] == "ok"
    assert endpoint.requests[2].format == other


async def test_a_history_of_twice_the_window_is_summarised_before_it_overflows(place, provider, open_team):
    pages(place, 10, 8000)
    endpoint = provider(reader(10), window=10_000, told="window = 10000")
    shown = await (await open_team()).ask("Read all the pages")
    assert shown["answer"] == "Read." and ends(shown) == ["done"] * 10
    last = endpoint.requests[-1]
    assert (
        "NOTES" in last.first_user
        and "Read all the pages" in last.first_user
        and "page 9" in last.results[-1]
    )


async def test_one_result_larger_than_the_window(place, provider, open_team):
    pages(place, 1, 400_000)
    endpoint = provider(reader(1), window=4000, told="window = 4000")
    assert (await (await open_team()).ask("Read"))["answer"] == "Read."
    assert "page 0" in endpoint.requests[-1].results[0]


async def test_an_overflow_that_is_only_a_400_is_recovered_from(place, model, format, open_team):
    pages(place, 8, 8000)
    endpoint = model(reader(8), format, window=10_000)
    shown = await (await open_team()).ask("Read all the pages")
    assert shown["answer"] == "Read." and ends(shown) == ["done"] * 8
    assert 1 <= len(endpoint.refusals) <= 2
    assert all(seen.size // 4 > 10_000 for seen in endpoint.requests if seen.refused)


@pytest.mark.parametrize("summary", ["NOTES", refuse(400, "No.")], ids=["by the model", "without it"])
async def test_compact_on_request(provider, open_team, summary):
    endpoint = provider([call("files__list").using(reasoning="Look."), "Plum it is.", summary, "ok"])
    team = await open_team()
    await team.ask("Choose a fruit")
    await team.send(commands.Say(turn=Turn(compact=True)))
    team = await restart(team, open_team)
    assert (await team.say("And now?"))["answer"] == "ok"
    last = endpoint.requests[-1]
    assert not last.results and ("NOTES" if summary == "NOTES" else "Choose a fruit") in last.first_user


async def test_each_request_begins_with_the_one_before(place, provider, open_team, format):
    pages(place, 2, 100)
    endpoint = provider(
        [call("files__read", path="0.txt"), call("files__read", path="1.txt"), "One.", "Two."]
    )
    team = await open_team()
    await team.ask("Read the pages")
    await (await restart(team, open_team)).say("Thank you")
    for earlier, later in zip(endpoint.requests, endpoint.requests[1:], strict=False):
        assert (later.system, later.body["tools"]) == (earlier.system, earlier.body["tools"])
        assert later.messages[: len(earlier.messages)] == earlier.messages
    assert ("cache_control" in json.dumps(endpoint.requests[-1].body)) == (format == "anthropic")


async def test_an_agent_falls_back_to_its_other_model(place, provider, open_team):
    provider(lambda _: refuse(503, "Overloaded."), told="retries = 1")
    with Endpoint([call("files__list"), "From the spare."]) as spare:
        toml = f'\n[model_options."openai/spare"]\nbase_url = "{spare.url}"\n'
        place.configure(place.read("podium.toml") + toml)
        place.agent("careful", fallback=["openai/spare"])
        shown = await (await open_team()).flow({"step": "s", "agent": "careful", "task": "go"})
    assert shown["answer"] == "From the spare." and not spare.refusals


async def test_fallbacks_go_in_order_and_the_first_cause_leads(place, model, open_team):
    endpoint = model([refuse(429, retry_after=9000), refuse(401)])
    place.agent("careful", fallback=["nowhere/x", "openai/spare"])
    team = await open_team()
    line = (await team.flow({"step": "s", "agent": "careful", "task": "go"}))["interrupted"]
    assert re.search(r"openai/mock is rate limited.*fallback failed too.*API key", line)
    assert [seen.model for seen in endpoint.requests] == ["mock", "spare"]
    assert any("Falling back to openai/spare. Unknown provider" in e.text for e in team.run.state.entries)


async def test_a_fallback_is_sent_what_fits_its_own_window(place, model, open_team):
    pages(place, 1, 20_000)
    place.configure('[model_options."openai/spare"]\nwindow = 4000')
    place.agent("careful", fallback=["openai/spare"])
    endpoint = model([call("files__read", path="0.txt"), refuse(401), "ok", "ok"])
    assert (await (await open_team()).flow({"step": "s", "agent": "careful", "task": "go"}))["answer"] == "ok"
    assert endpoint.requests[1].size // 4 > 4000 > max(seen.size // 4 for seen in endpoint.requests[2:])


async def test_an_overflow_that_gives_no_reason_is_recovered_from(place, model, open_team):
    pages(place, 8, 8000)
    reads = reader(8)
    endpoint = model(lambda seen: refuse(400, "Bad request") if seen.size > 40_000 else reads(seen))
    shown = await (await open_team()).ask("Read all the pages")
    assert shown["answer"] == "Read." and ends(shown) == ["done"] * 8
    assert sum(seen.size > 40_000 for seen in endpoint.requests) == 1


async def test_a_refusal_that_is_not_about_length_costs_no_history(place, model, open_team):
    pages(place, 1, 20_000)
    endpoint = model([call("files__read", path="0.txt"), *[refuse(400, "No.")] * 2, "ok"])
    team = await open_team()
    assert "refused the request (No)" in (await team.ask("go"))["interrupted"]
    assert (await team.send(commands.Resume()))["answer"] == "ok"
    assert endpoint.requests[-1].messages == endpoint.requests[1].messages


async def test_a_message_that_had_to_be_clipped_is_reported(place, model, open_team):
    place.configure('[model_options."openai/mock"]\nwindow = 8000')
    model(["ok"])
    team = await open_team()
    await team.ask("word " * 20_000)
    assert any("saw only its start and end" in entry.text for entry in team.run.state.entries)


async def test_a_summary_is_made_in_the_window_that_the_provider_names(model, open_team):
    endpoint = model(lambda seen: "ok" if seen.tools else "NOTES")
    team = await open_team()
    await team.ask("word " * 20_000)
    endpoint.window = 8000
    await team.send(commands.Say(turn=Turn(compact=True)))
    await team.say("And now?")
    assert "NOTES" in endpoint.requests[-1].first_user and len(endpoint.refusals) == 1


async def test_passing_faults_are_retried_and_no_call_runs_twice(place, provider, open_team):
    mark = calls(shell("echo once >> effects"), text="Marking.")
    script = [refuse(429, retry_after=0), mark.using(fault="error", after=2), mark, "ok"]
    provider(script)
    assert (await (await open_team()).ask("go", yes=True))["answer"] == "ok"
    assert place.read("effects") == "once\n"


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (refuse(401, f"Incorrect API key provided: {KEY}"), "API_KEY"),
        (refuse(404, "The model does not exist."), "model"),
        (refuse(429, retry_after=20_000), "wait"),
    ],
    ids=["wrong key", "unknown model", "long wait"],
)
async def test_a_lasting_fault_is_one_line_and_resumable(provider, open_team, reply, cause):
    endpoint = provider([call("files__list"), reply, "ok"])
    team = await open_team()
    shown = await team.ask("go")
    line = shown["interrupted"]
    assert shown["status"] == "interrupted" and cause in line and "\n" not in line and KEY not in line
    assert (await (await restart(team, open_team)).settled())["answer"] == "ok" and len(
        endpoint.requests
    ) == 3


@pytest.mark.slow
def test_the_command_names_a_wrong_key_exits_1_and_resumes_with_another_model(place, model, launcher):
    endpoint = model([refuse(401, "Incorrect API key."), "ok", "NOTES"])
    done = launcher.podium(place, "run", "go", code=1)
    assert done.stdout == "" and done.stderr.count("OPENAI_API_KEY") == 1
    assert launcher.podium(place, "resume", "last", "--model", "openai/other").stdout == "ok\n"
    assert "Summarised 2" in launcher.podium(place, "run", "--continue", "last", "/compact").stdout
    assert [seen.model for seen in endpoint.requests] == ["mock", "other", "other"]

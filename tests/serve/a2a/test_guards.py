import json
import socket
import stat
from pathlib import Path

import pytest
from a2a import types as a2a
from a2a.utils.errors import InvalidParamsError

from podium.core.errors import PodiumError, UsageError
from podium.serve.a2a import webhooks
from podium.serve.a2a.config import ServeConfig, read_tokens
from podium.serve.a2a.task_metadata import Hook, MetadataStore
from podium.workspace.workspace import Workspace
from tests.serve.a2a.kit import TOKENS, Rejected, answer, receiver, served, state
from tests.support.endpoint import call
from tests.support.harness import eventually

GOLDEN = Path(__file__).parents[2] / "golden" / "served-task-v1.json"


async def test_token_host_origin_type_size_and_rate_are_checked(place):
    async with served(place, tokens=TOKENS, max_bytes=1000, per_minute=4) as caller:
        http, ann = caller.http, caller.named("ann").headers

        async def status(**headers):
            return (await http.get("/tasks", headers=ann | headers)).status_code

        card = await http.get("/.well-known/agent-card.json")
        assert set(card.json()["securitySchemes"]) == {"bearer", "key"}
        assert await status(Authorization="Bearer wrong") == await status(Authorization="Basic x") == 401
        assert await status(Host="other.invalid") == 421
        assert await status(Origin="https://other.invalid") == 403
        assert (await http.post("/", json="x" * 2000, headers=ann)).status_code == 413
        form = await http.post("/message:send", content="{}", headers=ann | {"Content-Type": "text/plain"})
        assert form.status_code == 415
        assert 429 in [await status() for _ in range(12)]
        assert (
            await http.get("/tasks", headers={"A2A-Version": "1.0", "X-API-Key": TOKENS["bob"]})
        ).is_success


async def test_an_internal_error_says_nothing_of_itself(place, monkeypatch):
    async def broken(*_, **__):
        raise OSError(f"cannot read {place.home}")

    async with served(place) as caller:
        monkeypatch.setattr(caller.server.tasks.session.journal, "runs", broken)
        with pytest.raises(Rejected) as refused:
            await caller.rpc("ListTasks")
    assert refused.value.code == -32603 and str(place.home) not in str(refused.value)


async def test_a_bad_setup_is_refused_with_its_cause(place):
    for options, cause in (
        ({"host": "0.0.0.0"}, "needs a token"),
        ({"public_url": "https://team.invalid"}, "needs a token"),
        ({"public_url": "team"}, "not a URL"),
        ({"tokens": TOKENS, "approvers": frozenset({"anne"})}, "Did you mean 'ann'"),
    ):
        with pytest.raises(UsageError, match=cause):
            ServeConfig("desk", **options)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, cause in (({"port": taken.getsockname()[1]}, "in use"), ({"agent": "codr"}, "'coder'")):
            with pytest.raises(UsageError, match=cause):
                async with served(place, **options):
                    pass


def test_tokens_come_from_the_environment_and_a_file_outside_the_workspace(place, tmp_path):
    workspace = Workspace.load(place.root, place.env | {"PODIUM_SERVE_TOKEN_ANN": TOKENS["ann"]})
    file = tmp_path / "tokens"
    file.write_text(f"# callers\nbob = {TOKENS['bob']}\n")
    assert read_tokens(workspace, file) == TOKENS
    assert TOKENS["ann"] not in workspace.child_env.values()
    for text, cause in (("bob=short", "16"), (TOKENS["bob"], "NAME=TOKEN"), (f"b={TOKENS['ann']}", "taken")):
        file.write_text(text)
        with pytest.raises(UsageError, match=cause) as refused:
            read_tokens(workspace, file)
        assert "0123456789" not in str(refused.value)
    with pytest.raises(UsageError, match="inside the workspace"):
        read_tokens(workspace, place.write("tokens", f"bob={TOKENS['bob']}"))


@pytest.mark.parametrize(
    "host",
    [
        "127.0.0.1",
        "localhost",
        "a.localhost.",
        "10.1.2.3",
        "[::1]",
        "[::ffff:10.0.0.1]",
        "0x7f.1",
        "2130706433",
    ],
)
def test_a_private_push_address_is_refused_without_a_look_up(host):
    with pytest.raises(InvalidParamsError, match="private"):
        webhooks.check(Hook(url=f"http://{host}/hook"), ())


def test_a_push_url_and_its_headers_must_be_well_formed():
    webhooks.check(Hook(url="https://hooks.invalid/a"), ())
    for url in ("file:///etc/hosts", "http://", "http://a:b@hooks.invalid/", "http://hooks.invalid:x/"):
        with pytest.raises(InvalidParamsError):
            webhooks.check(Hook(url=url), ())
    with pytest.raises(InvalidParamsError):
        webhooks.check(Hook(url="https://hooks.invalid/", token="a\r\nb: c"), ())


async def test_a_name_that_resolves_to_a_private_address_is_not_posted_to(monkeypatch):
    async def resolve(host):
        return ["127.0.0.1"]

    monkeypatch.setattr(webhooks, "resolve", resolve)
    with receiver() as (url, posts):
        hook = Hook(url=url.replace("127.0.0.1", "hooks.invalid"))
        await webhooks.deliver(hook, a2a.Task(id="t"), ())
        assert posts == []
        await webhooks.deliver(hook, a2a.Task(id="t"), {"hooks.invalid"})
        assert posts[0][1]["Host"].startswith("hooks.invalid:")


async def test_push_is_retried_and_survives_a_restart_outside_the_journal(place, model):
    model([call("ask_user", question="Which?"), "Done."])
    allowed = {"push_hosts": frozenset({"127.0.0.1"})}
    with receiver(503) as (url, posts):

        def states():
            return [state(json.loads(body)["task"]) for _, _, body in posts[1:]]

        push = {
            "url": url,
            "token": "tick",
            "authentication": {"scheme": "Bearer", "credentials": "hush-hush"},
        }
        async with served(place) as caller:
            with pytest.raises(Rejected, match="private"):
                await caller.send("Go", configuration={"taskPushNotificationConfig": push})
        async with served(place, **allowed) as caller:
            task = await caller.send("Go", configuration={"taskPushNotificationConfig": push})
            await eventually(lambda: "input_required" in states())
        async with served(place, **allowed) as caller:
            await caller.send("Red", taskId=task["id"])
            await eventually(lambda: "completed" in states())
    _, headers, body = posts[-1]
    assert (headers["Authorization"], headers["X-A2A-Notification-Token"]) == ("Bearer hush-hush", "tick")
    assert answer(json.loads(body)["task"]) == "Done."
    (holder,) = [
        path for path in place.home.rglob("*") if path.is_file() and b"hush-hush" in path.read_bytes()
    ]
    assert holder.suffix == ".json" and stat.S_IMODE(holder.stat().st_mode) == 0o600


def test_notes_keep_their_format_and_refuse_a_newer_one(tmp_path):
    (tmp_path / "task.json").write_text(GOLDEN.read_text())
    notes = MetadataStore(tmp_path)
    notes.load()
    assert notes.get("task").model_dump() == json.loads(GOLDEN.read_text())
    (tmp_path / "task.json").write_text('{"version": 2}')
    with pytest.raises(PodiumError, match="newer Podium"):
        notes.load()

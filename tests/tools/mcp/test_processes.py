"""Starting, failing and stopping stdio servers."""

import asyncio
import signal
import sys

import pytest

from podium.tools.mcp import connection, log, stdio
from podium.tools.mcp.types import NotSent, OutcomeUnknown
from podium.workspace.specs import ServerSpec
from tests.support.harness import eventually
from tests.tools.mcp.support import ask, received, running, scripted, status


async def test_four_servers_each_show_their_state_and_the_healthy_one_works(new_hub, capfd):
    hub = new_hub(
        scripted("healthy"),
        scripted("silent", silent=True, stderr="thinking"),
        ServerSpec("exits", command="sh", args=("-c", "echo no licence >&2; exit 3")),
        ServerSpec("missing", ".mcp.json", command="no-such-program"),
    )
    hub.start()
    names = ("healthy", "silent", "exits", "missing")
    await eventually(
        lambda: [status(hub, name).state for name in names] == ["ready", "starting", "failed", "failed"]
    )
    assert (await ask(hub, "healthy__echo"))["tool"] == "echo"
    await eventually(lambda: status(hub, "silent").log == ("thinking",))
    assert status(hub, "exits").detail == "It exited with code 3. Its last output: no licence"
    assert (
        "'no-such-program' was not found. Install it, or correct .mcp.json" in status(hub, "missing").detail
    )
    assert capfd.readouterr() == ("", "")


async def test_a_silent_server_is_waited_for_only_once(new_hub):
    await new_hub(scripted(silent=True)).discover(0.05)
    later = new_hub(scripted(silent=True))
    await later.discover(3600)
    assert status(later).state == "starting"
    assert "did not answer in 0.01 s" in (await later.check("s", 0.01)).detail


async def test_a_start_has_a_deadline(listed, monkeypatch):
    monkeypatch.setattr(connection, "START_SECONDS", 0.2)
    hub = await listed(scripted(silent=True))
    assert status(hub).detail.startswith("It did not answer in 0.2 s")


async def test_a_missing_folder_is_not_blamed_on_the_command(listed, paths):
    hub = await listed(scripted(cwd=paths.root / "nowhere"))
    assert "nowhere does not exist. Correct 'cwd'" in status(hub).detail


@pytest.mark.parametrize("noise", ["Server v1 ready\n", "\xff\xfe\n", "no newline ", '{"level": "info"}\r\n'])
async def test_noise_on_stdout_is_logged_and_passed_over(listed, noise):
    hub = await listed(scripted(noise=noise))
    output = await hub.call("s__reply", {"content": [{"type": "text", "text": "a BAD_BYTE b"}]})
    assert output.text == "a \ufffd b"
    assert f"stdout: {noise.encode('latin-1').decode(errors='replace').strip()}" in status(hub).log


async def test_half_a_surrogate_pair_is_cleaned(listed):
    hub = await listed(scripted(tools=[{"name": "a", "description": "cut \ud83d"}]))
    assert hub.tools["s__a"].description == "cut \ufffd"
    assert (await ask(hub, "s__a", {"text": "\ud83d"}))["arguments"] == {"text": "\ufffd"}


@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18"])
async def test_an_old_server_that_dies_of_the_probe_is_probed_only_once(listed, paths, revision):
    for _ in range(2):
        hub = await listed(scripted(fragile=True, revision=revision))
        assert (await ask(hub, "s__echo"))["tool"] == "echo"
        assert status(hub).detail == f"MCP {revision}"
    assert len(received(paths, "server/discover")) == 1


async def test_a_child_gets_only_the_environment_it_was_given(listed, paths, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-parent")
    about = await ask(await listed(scripted(env={"BUILTIN_TOOLS": "1"})), "s__about")
    assert "OPENAI_API_KEY" not in about["env"]
    assert (about["env"]["BUILTIN_TOOLS"], about["cwd"]) == ("1", str(paths.root))


async def test_the_log_is_redacted_inert_private_and_bounded(listed, paths):
    hub = await listed(scripted(env={"DB_PASSWORD": "hunter-2-hunter"}), secrets=["sk-provider-key"])
    await hub.call("s__shout", {"pieces": ["x" * 400 + "\n"], "times": 4000})
    await hub.call("s__shout", {"pieces": ["\x1b[2Jsk-prov", "ider-key and hunter-2-hunter\n"]})
    await eventually(lambda: status(hub).log[-1] == "[redacted] and [redacted]")
    (file,) = (paths.data / "logs").iterdir()
    assert file.read_text().endswith("[redacted] and [redacted]\n")
    assert file.stat().st_size <= log.MAX_BYTES
    assert file.stat().st_mode & 0o777 == 0o600


async def test_failed_starts_back_off_and_a_restart_does_not_wait(listed, paths, monkeypatch):
    monkeypatch.setattr(connection, "FIRST_BACKOFF", 3600)
    monkeypatch.setattr(connection, "MAX_BACKOFF", 3600)
    guard = ("-c", 'test -e broken && exit 1; exec "$@"', "sh", sys.executable, *scripted().args)
    hub = await listed(ServerSpec("s", command="sh", args=guard))
    (paths.root / "broken").touch()
    with pytest.raises(OutcomeUnknown):
        await hub.call("s__die", {})
    with pytest.raises(NotSent, match="exited with code 1"):
        await hub.connect("s__echo")
    (paths.root / "broken").unlink()
    with pytest.raises(NotSent, match="exited with code 1"):
        await hub.call("s__echo", {})
    await hub.restart("s")
    assert (await ask(hub, "s__echo"))["tool"] == "echo"


async def test_closing_leaves_no_process_and_an_empty_ledger(listed, paths):
    hub = await listed(scripted(stubborn=True, detached=True))
    pids = (await ask(hub, "s__about"))["pids"]
    assert len(list(paths.folder("children").iterdir())) == 1
    await hub.close()
    await eventually(lambda: not any(map(running, pids)))
    assert list(paths.folder("children").iterdir()) == []
    with pytest.raises(NotSent):
        await hub.connect("s__echo")


async def test_a_server_is_stopped_by_the_end_of_its_input_first(listed, paths, monkeypatch):
    monkeypatch.setattr(stdio, "_GRACE", 30)
    wrapper = ("-c", '"$@"; echo $? > ended', "sh", sys.executable, *scripted().args)
    await (await listed(ServerSpec("s", command="sh", args=wrapper))).close()
    assert (paths.root / "ended").read_text() == "0\n"


@pytest.mark.parametrize("ticks", [0, 1, 5])
async def test_closing_during_a_start_leaves_nothing(new_hub, paths, ticks):
    hub = new_hub(scripted(silent=True, stubborn=True))
    await hub.warm()
    hub.start()
    for _ in range(ticks):
        await asyncio.sleep(0.001)
    await hub.close()
    assert status(hub).state == "idle"
    assert list(paths.folder("children").iterdir()) == []
    assert not [task for task in asyncio.all_tasks() if task.get_name() == "mcp s"]


@pytest.mark.parametrize(
    ("number", "stubborn"),
    [
        (signal.SIGKILL, False),
        *(
            pytest.param(n, True, marks=pytest.mark.slow)
            for n in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)
        ),
    ],
)
async def test_servers_and_their_children_die_with_podium(paths, child_env, number, stubborn):
    spec = scripted(stubborn=stubborn, detached=True)
    program = f"""
import asyncio, json
from pathlib import PosixPath
from podium.tools.mcp.manager import McpManager, Paths, ServerConfig, ServerSpec
async def main():
    paths = {paths!r}
    spec = ServerSpec("s", command={spec.command!r}, args={spec.args!r})
    hub = McpManager(paths, ServerConfig(paths.root), {{"s": spec}}, {child_env!r})
    await hub.discover(90)
    print(*json.loads((await hub.call("s__about", {{}})).text)["pids"], flush=True)
    await asyncio.sleep(120)
asyncio.run(main())
"""
    owner = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, stdout=asyncio.subprocess.PIPE
    )
    pids = [int(word) for word in (await owner.stdout.readline()).split()]
    assert [running(pid) for pid in pids] == [True] * (2 + stubborn)
    owner.send_signal(number)
    await owner.wait()
    await eventually(lambda: not any(map(running, pids)))

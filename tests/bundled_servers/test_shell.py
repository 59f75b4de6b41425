import asyncio
import os
import socket
import subprocess
import sys
from dataclasses import replace

import mcp
import pytest

from podium_servers import catalogue
from podium_servers.shell import process, sandbox, server
from tests.bundled_servers.kit import Sleeper, call, ok, refused
from tests.support.harness import eventually

needs_sandbox = pytest.mark.skipif(not sandbox.available(), reason="bubblewrap does not run here")


@pytest.fixture(params=[False, pytest.param(True, marks=needs_sandbox)], ids=["bare", "sandboxed"])
def either(request, config):
    return replace(config, sandbox=request.param)


async def test_output_and_exit_code(either, root, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "value")
    text = await ok(either, "shell.run", command='cat; pwd; echo "[$SOME_API_KEY]" >&2; touch made')
    assert text == f"{root}\n[]\n"
    assert (root / "made").exists()
    assert await refused(either, "shell.run", command="printf 'no\\xff'; exit 3") == "Exit code 3.\nno\ufffd"
    assert not list(either.ledger.glob("*.json"))


async def test_a_command_that_never_ends(either):
    assert "timed out after 0.2 s" in await refused(either, "shell.run", command="sleep 300", timeout=0.2)


async def test_a_command_that_prints_without_end(either, monkeypatch):
    monkeypatch.setattr(process, "MAX_OUTPUT_BYTES", 2**20)
    text = await refused(either, "shell.run", command="echo first; yes")
    assert text.startswith("Killed: it printed over 1 MiB") and "first" in text
    text = await ok(either, "shell.run", command="seq 100000")
    assert text.startswith("1\n2\n") and text.endswith("100000\n") and "left out" in text
    assert len(text) < 2 * process.KEPT_CHARS + 100


async def test_background_children_end_with_the_command(either, root):
    sleeper = Sleeper()
    script = f"{sleeper} & until [ -e go ]; do sleep 0.02; done; echo done"
    running = asyncio.create_task(ok(either, "shell.run", command=script))
    await eventually(sleeper.running)
    (root / "go").touch()
    assert await running == "done\n"
    assert not sleeper.running()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_cancelling_kills_the_group_and_keeps_the_output(either, mode):
    sleeper = Sleeper()
    async with mcp.Client(catalogue.build("shell", either), mode=mode) as client:
        arguments, meta = {"command": f"echo so far; {sleeper} & wait"}, {"podium/call": sleeper.seconds}
        running = asyncio.create_task(client.call_tool("run", arguments, meta=meta))
        await eventually(sleeper.running)
        running.cancel()
        await eventually(lambda: not sleeper.running())
        assert await server.killed_output(sleeper.seconds) == "so far\n"
    assert await server.killed_output("never made") is None


@pytest.mark.parametrize(
    ("text", "why"), [(" ", "empty"), ("a\0", "NUL"), ("#" * 200_000, "file")], ids=range(3)
)
async def test_bad_commands(config, text, why):
    assert why in await refused(config, "shell.run", command=text)


def test_the_approval_says_when_there_is_no_sandbox(config):
    assert sandbox.describe(replace(config, sandbox=False)).startswith("NOT sandboxed")
    script = "from podium_servers.shell import sandbox as s; print(s.describe(s.ServerConfig(s.Path())))"
    said = subprocess.check_output([sys.executable, "-c", script], env={"PATH": str(config.root)}, text=True)
    assert said.startswith("NOT sandboxed")


@needs_sandbox
class TestSandbox:
    def test_description(self, config):
        assert sandbox.describe(config) == "Sandboxed: writes to the workspace only, no network"

    async def test_writes_stay_inside(self, config, root):
        (other := root.parent / "other").mkdir()
        await call(config, "shell.run", command="touch ../escaped ../other/no")
        await ok(replace(config, extra_roots=(other,)), "shell.run", command="touch ../other/yes")
        assert not (root.parent / "escaped").exists()
        assert os.listdir(other) == ["yes"]
        await ok(
            config, "shell.run", command="mktemp && test ! -w /usr && test ! -w /proc/sys/kernel/hostname"
        )
        assert "CapEff:\t0000000000000000" in await ok(config, "shell.run", command="cat /proc/self/status")

    async def test_secrets_and_the_parent_are_out_of_sight(self, config, root):
        (root / "api").mkdir()
        for name in (".env", "api/.env.local"):
            (root / name).write_text("private key")
        (root / ".env.example").write_text("sample")
        _, text = await call(config, "shell.run", command="cat .env api/.env.local data/journal .env.example")
        assert "private" not in text and "sample" in text
        namespace = await ok(config, "shell.run", command="readlink /proc/self/ns/pid")
        assert namespace.strip() != os.readlink("/proc/self/ns/pid")

    async def test_the_network_is_off_unless_allowed(self, config):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            connect = f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
            await refused(config, "shell.run", command=connect)
            await ok(replace(config, network=True), "shell.run", command=connect)

    async def test_a_virtual_environment_in_tmp_still_works(self, config, root):
        venv = root.parent / "venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
        config = replace(config, env={"PATH": f"{venv}/bin:{os.defpath}"})
        assert (
            await ok(config, "shell.run", command="python -c 'import sys; print(sys.prefix)'") == f"{venv}\n"
        )

    @pytest.mark.parametrize("name", ["podium.toml", ".git/config", "sub/.git/config", ".claude/agents/a.md"])
    async def test_existing_configuration_is_read_only(self, config, root, name):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("kept")
        script = f"echo x > {name} || rm {name} || mv .claude moved"
        await refused(config, "shell.run", command=script)
        assert (root / name).read_text() == "kept"

    async def test_new_configuration_is_set_aside_and_nothing_is_left(self, config, root):
        assert await ok(config, "shell.run", command="ls -A") == "data\n"
        script = "echo x > podium.toml; ln -s elsewhere .mcp.json; mkdir -p .claude/agents .git"
        assert "protected" in await refused(config, "shell.run", command=script)
        assert os.listdir(root) == ["data"]
        assert [path.read_text() for path in config.ledger.rglob("podium.toml")] == ["x\n"]

    async def test_links_are_put_back_and_never_followed(self, config, root):
        (theirs := root.parent / "theirs/agents").mkdir(parents=True)
        (root / "real.toml").write_text("kept")
        (root / "podium.toml").symlink_to("real.toml")
        script = "ln -s ../theirs .claude; echo x > real.toml; rm podium.toml; echo x > podium.toml"
        await refused(config, "shell.run", command=script)
        assert theirs.is_dir() and not (root / ".claude").is_symlink()
        assert (root / "podium.toml").read_text() == "kept"

    async def test_overlapping_commands_leave_no_configuration(self, config, root):
        def start(script):
            return asyncio.create_task(call(config, "shell.run", command=script))

        first = start("touch podium.toml; until [ -e second ]; do sleep 0.02; done")
        await eventually((root / "podium.toml").exists)
        second = start("touch second; until [ -e go ]; do sleep 0.02; done; touch podium.toml")
        await first
        (root / "go").touch()
        await second
        assert sorted(os.listdir(root)) == ["data", "go", "second"]

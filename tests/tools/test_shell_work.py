"""The shell as an agent uses it in a run: its lasting sandbox, jobs, timeouts and access."""

import shlex
import socket
import subprocess
import sys

import pytest

import podium
from podium.client.delete import delete
from podium.core import commands
from podium_servers.shell import sandbox
from tests.bundled_servers.kit import Sleeper
from tests.support.endpoint import call, say
from tests.support.harness import eventually, wait_for

pytestmark = pytest.mark.skipif(sandbox.backend() != "bubblewrap", reason="bubblewrap does not run here")
PYTHON = shlex.quote(sys.executable)


def sh(command, **more):
    return call("shell__run", command=command, **more)


def git(folder, *words):
    env = {"PATH": "/usr/bin:/bin:/usr/local/bin", "EMAIL": "a@example.com", "GIT_AUTHOR_NAME": "A"}
    env["GIT_COMMITTER_NAME"] = "A"
    return subprocess.check_output(["git", *words], cwd=folder, env=env, text=True).strip()


@pytest.fixture
def repository(place):
    (place.root.parent / "user/.gitconfig").write_text("[user]\nname = Ada\nemail = ada@example.com\n")
    place.write("add.py", "def add(a, b):\n    return a - b\n")
    place.write("private/notes.txt", "kept\n")
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Begin"]):
        git(place.root, *words)
    return place.root


async def work(place, *, approve=True, root=None, **options):
    """Runs to the end, approving what waits. Returns the calls' results, and what was asked."""
    asked = []
    async with podium.Session(root or place.root, env=place.env, **{"mode": "edit"} | options) as session:
        run = await session.start("Go.")
        while (await run.result()).status == "waiting":
            asked += run.state.requests.values()
            if not approve:
                break
            await run.approve(asked[-1].id)
        return [each.result for each in run.state.calls.values()], asked


async def test_fixing_a_bug_testing_and_committing_costs_one_approval(place, model, repository):
    model(
        [
            call("files__edit", path="add.py", old="a - b", new="a + b"),
            sh(f"{PYTHON} -B -c 'from add import add; assert add(1, 2) == 3' && git diff --stat"),
            sh("git add -A && git commit -qm 'Fix add'"),
            say("Fixed."),
        ]
    )
    results, (asked,) = await work(place)
    assert "1 file changed" in results[1]
    assert asked.title.endswith("with git access") and "not hooks or config" in asked.why
    assert git(repository, "log", "-1", "--format=%s, %an <%ae>") == "Fix add, Ada <ada@example.com>"


@pytest.mark.parametrize("linked", [False, True], ids=["checkout", "worktree"])
async def test_git_access_leaves_hooks_and_config_alone(place, model, repository, linked):
    root = repository.parent / "linked" if linked else repository
    if linked:
        git(repository, "worktree", "add", "-q", str(root))
    config = (repository / ".git/config").read_text()
    attempts = ("git config core.pager less", f"touch {repository}/.git/hooks/pre-commit")
    attempts += (f"echo . > {repository}/.git/commondir",)
    commit = "touch new && git add new && git commit -qm New"
    model([sh("git status -sb"), *(sh(each, access=["git"]) for each in attempts), sh(commit), say("Done.")])
    place.configure('[permissions]\nallow = ["access(git)"]')
    results, asked = await work(place, root=root)
    assert results[0].startswith("## ") and "hooks and config stay read-only" in results[1]
    assert len(asked) == 4 * linked, "the rule is trusted only in the checkout"
    assert (repository / ".git/config").read_text() == config
    assert not any((repository / ".git" / name).exists() for name in ("hooks/pre-commit", "commondir"))
    assert git(root, "log", "-1", "--format=%s") == "New"


async def test_a_commit_never_records_hidden_files_as_gone_or_empty(place, model, repository):
    place.write(".env", "TOKEN=hush-hush\n")
    place.configure('[permissions]\ndeny = ["files__read(private/*)"]')
    model(
        [sh("cat private/notes.txt"), sh("touch new; git add -A; git add new; git commit -qam New"), say(".")]
    )
    results, _ = await work(place)
    assert "kept" not in results[0] and "private is hidden" in results[0]
    files = git(repository, "ls-tree", "-r", "--name-only", "HEAD").split()
    assert {"new", "private/notes.txt"} <= set(files) and ".env" not in files


async def test_yes_grants_no_access(place, model, repository):
    model([sh("git commit --allow-empty -m Mine"), sh("touch ../outside", access=["host"])])
    results, (asked,) = await work(place, approve=False, yes=True)
    assert 'access: ["git"]' in results[0] and git(repository, "log", "-1", "--format=%s") == "Begin"
    assert "OUTSIDE the sandbox" in asked.why and not asked.rules
    assert not (place.root.parent / "outside").exists()


async def test_network_and_host_access_are_for_one_command(place, model):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]} && echo reached"
        outside = sh("touch ../outside", access=["host"])
        model([sh(connect, access=["network"]), sh(connect), outside, sh("touch /usr/mine"), say("Done.")])
        results, asked = await work(place)
    assert [each.access for each in asked] == [("network",), ("host",)]
    assert results[0] == "reached\n" and 'access: ["network"]' in results[1]
    assert (place.root.parent / "outside").exists() and "[Sandbox: only the workspace" in results[3]


async def test_the_sandbox_is_not_blamed_for_words_that_contain_an_error_code(place, model):
    names = "ModuleNotFoundError FileNotFoundError numberOfSteps"
    model([sh(f"echo {names}; false"), sh("echo getaddrinfo ENOTFOUND; false"), say("Done.")])
    results, _ = await work(place)
    assert names in results[0] and "[Sandbox" not in results[0] and "no network" in results[1]


@pytest.mark.parametrize("made", [True, False])
async def test_the_model_is_told_of_the_projects_python_environment(place, model, made):
    place.write(".venv/pyvenv.cfg" if made else ".venv/other", "")
    endpoint = model([say("Done.")])
    await work(place)
    assert ("run .venv/bin/python" in str(endpoint.requests[0].body)) == made


async def test_only_a_rule_that_names_access_grants_it(place, model):
    model([sh("true", access=["host"]), sh("true", access=["git"])])
    place.configure('[permissions]\nallow = ["*"]\ndeny = ["access(network)"]')
    results, (asked,) = await work(place, approve=False)
    assert "access(network) denies" in results[0] and asked.rules == ("access(git)",)


async def test_plan_mode_reads_with_the_shell_and_writes_nothing(place, model, repository):
    model([sh("git log --format=%s"), sh("touch new"), sh("true", access=["host"]), say("A plan.")])
    results, asked = await work(place, mode="plan")
    assert not asked and results[0] == "Begin\n" and not (repository / "new").exists()
    assert "plan mode" in results[1] and "plan mode" in results[2]


async def test_tmp_lasts_while_a_run_waits_and_no_other_run_sees_it(place, model):
    model([sh("cat /tmp/note; echo kept > /tmp/note"), sh("cat /tmp/note"), say("Done.")] * 2)
    for _ in range(2):
        await work(place, mode="ask", approve=False)
        for _ in range(2):
            async with podium.Session(place.root, env=place.env) as session:
                run = await session.open("last")
                await run.approve(next(iter(run.state.requests)))
                await run.result()
        assert "No such file" in run.state.calls["c1"].result and run.state.calls["c2"].result == "kept\n"
    assert not list(place.home.glob("scratch/*"))


async def test_caches_are_writable_and_the_users_own_stay_as_they_were(place, model):
    (cache := place.root.parent / "user/.cache").mkdir()
    place.write(".env", "TOKEN=hush-hush\n")
    place.write("Makefile", 'include .env\nall:\n\t@echo "built [$(TOKEN)]"\n')
    folder = "${XDG_CACHE_HOME:-~/.cache}"
    model(
        [sh(f"mkdir -p {folder} && echo new > {folder}/item"), sh(f"cat {folder}/item && make -s"), say(".")]
    )
    assert (await work(place))[0][1] == "new\nbuilt []\n"
    assert not list(cache.iterdir())


async def test_a_server_in_the_background_answers_and_ends_with_the_run(place, model):
    place.write("page.txt", "hello")
    sleeper = Sleeper()
    fetch = "import urllib.request as r; print(r.urlopen('http://127.0.0.1:8123/page.txt').read())"
    model(
        [
            sh(f"{PYTHON} -u -m http.server -b 127.0.0.1 8123", background=True),
            call("shell__output", job="j1", wait=60, until="serving http"),
            sh(f'{PYTHON} -c "{fetch}"'),
            call("shell__stop", job="j1"),
            sh("echo working; exit 3", background=True),
            call("shell__output", job="j5", wait=60),
            sh(str(sleeper), background=True),
            call("shell__output", job="j9"),
            say("Done."),
        ]
    )
    async with podium.Session(place.root, env=place.env, mode="edit") as session:
        run = await session.start("Go.", agent="coder")
        await run.result()
        await eventually(lambda: not run.state.jobs)
        assert not sleeper.running()
    results = [each.result for each in run.state.calls.values()]
    assert results[0] == "Started job j1." and "is running" in results[1] and "hello" in results[2]
    assert "GET /page.txt" in results[3] and "Serving" not in results[3]
    assert results[5] == "Job j5 has ended. Exit code 3.\nworking" and "The jobs are j1, j5, j7" in results[7]
    assert run.state.entries[-1].text.endswith("Stopped, as the run ended.")


async def test_a_flow_that_the_user_saves_beside_a_job_stays(place, model):
    model([sh("sleep 300", background=True), call("ask_user", question="Go on?")])
    async with podium.Session(place.root, env=place.env, mode="edit") as session:
        run = await session.start("Go.")
        await run.result()
        saved = place.write(".podium/flows/mine.yaml", "flow: mine")
    assert saved.exists() and not run.state.jobs and list(place.home.glob("scratch/*"))
    async with podium.Session(place.root, env=place.env) as session:
        await delete(session, run.id)
    assert not list(place.home.glob("scratch/*"))


async def test_a_job_that_a_crash_ended_is_reported_so(place, model):
    sleeper = Sleeper()
    script = [sh(f"echo began; {sleeper}", background=True), sh("touch waiting; sleep 300")]
    model([*script, sh("true"), call("shell__output", job="j1"), say("Done.")])
    with place.spawn("run", "Go.", "--mode", "edit") as process:
        try:
            await eventually(lambda: (place.root / "waiting").exists() and sleeper.running())
        finally:
            process.kill()
    wait_for(lambda: not sleeper.running())
    async with podium.Session(place.root, env=place.env) as session:
        run = await session.open("last")
        assert not run.state.jobs and any(
            "is gone" in each.text and "j1" in each.text for each in run.state.entries
        )
        await run.submit(commands.Decide(choice="fail"))
        await run.result()
    assert "Job j1 (echo began" in run.state.calls["c3"].result
    assert "died" in run.state.calls["c4"].result and "began" in run.state.calls["c4"].result


@pytest.mark.parametrize(
    ("toml", "advice"),
    [
        ("timeout = 0.2\nmax_timeout = 300", "a `timeout` of up to 300"),
        ("timeout = 0.2", "0.2 s is the most"),
    ],
)
async def test_a_longer_timeout_is_honoured_up_to_the_users_cap(place, model, toml, advice):
    model([sh("sleep 60"), sh("sleep 0.4; echo slept", timeout=300), say("Done.")])
    place.configure(f"[shell]\n{toml}")
    results, _ = await work(place)
    assert advice in results[0] and (results[1] == "slept\n") == ("max_timeout" in toml)


async def test_with_no_cap_a_job_may_take_an_hour(place, model):
    model([sh("true", timeout=seconds, background=True) for seconds in (300, 9000)] + [say("Done.")])
    results, _ = await work(place)
    assert "killed after 300 s" in results[0] and "killed after 3600 s" in results[1]


async def test_a_worktree_run_commits_on_its_own_branch(place, model, repository):
    model([sh("touch new && git add new && git commit -qm New && git log -1 --format=%s"), say("Done.")])
    results, (asked,) = await work(place, worktree=True)
    assert asked.access == ("git",) and results[0] == "New\n"
    assert git(repository, "log", "-1", "--format=%s") == "Begin" and not git(repository, "status", "-s")

"""Installed away from the checkout, Podium runs its main job with the agents and skills that it ships."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import harness
from tests.support.endpoint import call

CHECKOUT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def repository(folder):
    """The files that git tracks, as they are now, committed afresh."""
    for name in run("git", "ls-files", cwd=CHECKOUT).splitlines():
        if (CHECKOUT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, folder / name)
    run("git", "init", "-q", cwd=folder)
    run("git", "add", "-A", cwd=folder)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-qm",
        "Test",
        cwd=folder,
    )
    return folder


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_team(source, place, model, tmp_path, monkeypatch):
    clone, environment = repository(tmp_path / "clone"), tmp_path / "env"
    requirement = f"podium @ git+{clone.as_uri()}"
    if source == "wheel":
        run(UV, "build", "--wheel", "--quiet", cwd=clone)
        requirement = shutil.move(next(clone.glob("dist/*.whl")), tmp_path)
    run(UV, "venv", "--quiet", "--python", sys.executable, environment, cwd=tmp_path)
    pins = CHECKOUT / "requirements.lock"
    run(UV, "pip", "install", "--quiet", "--python", environment, "-c", pins, requirement, cwd=tmp_path)
    shutil.rmtree(clone)
    packages = next(environment.glob("lib/*/site-packages"))
    assert not any((packages / name).exists() for name in ("agents", "console", "skills", "tests"))

    for name in ("agents", "console", "skills"):
        place.write(f"{name}/__init__.py", "raise SystemExit('the workspace was imported')")
    place.write("agents/coder.md", "---\nname: coder\n---\nTHE WRONG CODER")
    steps = [{"step": "write", "agent": "coder", "task": "Write it"}]
    script = [
        call("plan", steps=steps),
        call("load_skill", name="debugging"),
        call("files__write", path="out.txt", content="made"),
        "Written.",
    ]
    endpoint = model(script)
    monkeypatch.setattr(harness, "PODIUM", [str(environment / "bin" / "podium")])
    assert place.podium("run", "Make out.txt", "--yes").stdout == "Written.\n"
    assert place.read("out.txt") == "made"
    assert endpoint.requests[1].system.startswith("You are a coder")
    assert [each["status"] for each in place.show()["tool_calls"]] == ["done"] * 3
    assert "podium[local]" in place.podium("run", "Hi", "--model", "local", code=(1, 2)).stderr

"""Installed away from the checkout, Podium works with the agents, skills and demos that it ships."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import harness, unattended
from tests.support.endpoint import call

CHECKOUT = Path(__file__).parents[2]
PINS = CHECKOUT / "requirements.lock"
UV = Path(sys.executable).with_name("uv")


def run(*command, cwd, **variables):
    env = os.environ | {name: str(value) for name, value in variables.items()}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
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


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """The second install replaces only Podium, which saves fetching and compiling its dependencies again."""
    return tmp_path_factory.mktemp("tools")


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_team(source, tools, place, model, tmp_path, monkeypatch):
    clone, programs = repository(tmp_path / "clone"), tmp_path / "bin"
    requirement = f"git+{clone.as_uri()}"
    if source == "wheel":
        run(UV, "build", "--wheel", "--quiet", cwd=clone)
        requirement = shutil.move(next(clone.glob("dist/*.whl")), tmp_path)
    install = ["tool", "install", "--reinstall-package", "podium", "--python", sys.executable, "-c", PINS]
    run(UV, *install, requirement, cwd=tmp_path, UV_TOOL_DIR=tools, UV_TOOL_BIN_DIR=programs)
    shutil.rmtree(clone)
    packages = next(tools.glob("podium/lib/*/site-packages"))
    assert tmp_path.as_uri() in next(packages.glob("podium-*.dist-info/direct_url.json")).read_text()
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
    for module in (harness, unattended):
        monkeypatch.setattr(module, "PODIUM", [str(programs / "podium")])
    assert place.podium("run", "Make out.txt", "--yes").stdout == "Written.\n"
    assert place.read("out.txt") == "made"
    assert endpoint.requests[1].system.startswith("You are a coder")
    assert [each["status"] for each in place.show()["tool_calls"]] == ["done"] * 3
    assert "podium[local]" in place.podium("run", "Hi", "--model", "local", code=(1, 2)).stderr

    assert "podium-server" in run(programs / "podium-server", "--help", cwd=place.root)
    place.env["TMPDIR"] = str(tmp_path)
    for demo, shown in (("refund", "'risk'"), ("team", "coder")):
        with unattended.Terminal(place, "demo", demo) as terminal:
            terminal.sees(shown)


@pytest.mark.slow
@pytest.mark.parametrize(("chip", "python"), [("x86_64", "3.11"), ("aarch64", "3.13")])
def test_the_pinned_versions_have_wheels_for_macos_13(chip, python):
    target = ["--python-platform", f"{chip}-apple-darwin", "--python-version", python]
    command = ["pip", "compile", "pyproject.toml", "--extra", "local", "--only-binary", ":all:", "-c", PINS]
    assert "onnxruntime==" in run(UV, *command, *target, cwd=CHECKOUT, MACOSX_DEPLOYMENT_TARGET="13.0")

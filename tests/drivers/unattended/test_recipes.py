"""The cron and systemd recipes in the manual, run as they are written."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.harness import PODIUM
from tests.support.unattended import quiet

PAGE = (Path(__file__).parents[3] / "docs/reference/unattended.md").read_text()


@pytest.mark.slow
def test_the_recipes_start_one_run_a_day(place, model, tmp_path):
    endpoint = model(["The report."])
    program = tmp_path / "podium-program"
    program.write_text(f'#!/bin/sh\nexec {shlex.join(PODIUM)} "$@"\n')
    program.chmod(0o755)
    place.write(".env", "".join(f"{name}={place.env.pop(name)}\n" for name in endpoint.env()))
    place.trust()
    page = PAGE.replace("/home/me/shop", str(place.root)).replace("/home/me/.local/bin/podium", str(program))
    units = dict(re.findall(r"```ini\n# (\S+)\n(.*?)```", page, re.S))
    for name, text in units.items():
        (tmp_path / name).write_text(text)
    if shutil.which("systemd-analyze"):
        subprocess.run(["systemd-analyze", "verify", "--man=no", *(tmp_path / n for n in units)], check=True)

    def run(command, folder):
        env = place.env | {"PATH": "/usr/bin:/bin"}
        return subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True).stdout

    cron = re.findall(r"^(?:@reboot|0 2 \* \* \*) +(.*)", page, re.M)
    assert not re.search(r"(?<!\\)%", "".join(cron)), "cron reads a bare % as a newline"
    printed = [run(["/bin/sh", "-c", line.replace("\\%", "%")], tmp_path) for line in cron]
    for line in re.findall(r"^ExecStart=(.*)", page, re.M):
        printed.append(run(shlex.split(line.replace("%%", "%").replace("$$", "$")), place.root))
    quiet(place)
    (only,) = json.loads(place.podium("runs", "--json").stdout)
    assert [each.decode().strip() for each in printed] == ["", only["id"], only["id"]]
    assert only["status"] == "completed"

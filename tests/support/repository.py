"""A real git repository in a scratch workspace, and runs with worktrees on it."""

import hashlib
import subprocess

from podium.client import turn_input
from podium.drivers.base import RunOptions


class Repository:
    def __init__(self, place):
        self.place, self.top = place, place.root

    def git(self, *arguments, folder=None):
        done = subprocess.run(
            ["git", *map(str, arguments)],
            cwd=folder or self.top,
            env=self.place.env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def init(self, files):
        self.git("config", "--global", "user.name", "Tess Ter")
        self.git("config", "--global", "user.email", "tess@example.com")
        self.git("init", "--quiet", "--initial-branch", "main")
        return self.commit(files)

    def commit(self, files):
        for name, text in files.items():
            self.place.write(name, text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", "Work of the user's")
        return self

    def subjects(self, shown):
        """Of the run's commits, oldest first."""
        return self.git("log", "--reverse", "--format=%s", f"{shown['base']}..{shown['branch']}").splitlines()

    def read(self, shown, name):
        return self.git("show", f"{shown['branch']}:{name}")

    def files(self, shown):
        return set(self.git("ls-tree", "-r", "--name-only", shown["branch"]).splitlines()) - {".gitignore"}

    def worktrees(self):
        """The names of the worktrees other than the user's own."""
        return sorted(
            line.split()[0].rpartition("/")[2] for line in self.git("worktree", "list").splitlines()[1:]
        )

    def checkout(self):
        """Everything of the user's that a run must leave as it is."""
        own = [path for path in self.top.rglob("*") if ".git" not in path.parts and path.name != "flow.json"]
        kept = [
            self.top / ".git" / name for name in ("index", "HEAD", "config", "refs/stash", "refs/heads/main")
        ]
        return {
            str(path): (hashlib.sha256(path.read_bytes()).hexdigest(), path.stat().st_mtime_ns)
            for path in (*own, *kept)
            if path.is_file()
        }


async def run_flow(team, *steps, yes=True, wait=True):
    path = team.place.write("flow.json", {"flow": "test", "steps": steps})
    opening = await turn_input.flow(team.driver.runtime, path, None)
    team.run = await team.driver.start(opening, RunOptions(assume_yes=yes, worktree=True))
    return await team.settled() if wait else None


async def ask(team, text, *, yes=True):
    opening = await turn_input.message(team.driver.runtime, text)
    team.run = await team.driver.start(opening, RunOptions(assume_yes=yes, worktree=True))
    return await team.settled()


def shell(step, command, **keys):
    return {"step": step, "tool": "shell__run", "arguments": {"command": command}, **keys}

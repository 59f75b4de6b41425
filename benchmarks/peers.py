"""Podium beside fast-agent-mcp and deepagents-code, interleaved, against one instant endpoint on loopback.

    python -m benchmarks.peers [--rounds 5] [--only MEASURE ...]

The peers are installed under .cache/ on first use, which needs micromamba or Python 3.13 and 3.14.
"""

import argparse
import asyncio
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks.terminal import Terminal
from podium.memory.service import Memory
from podium.storage.paths import Paths
from tests.support.endpoint import Endpoint, call, say
from tests.support.endpoint_script import Reply, Seen
from tests.support.harness import ScratchWorkspace
from tests.support.peers import peer_python

ANSWER, CONTENT = "ANSWER7391", "plum7391"
BARE_LITELLM = """
import litellm
for chunk in litellm.completion("openai/mock", [{"role": "user", "content": "Hello"}], stream=True):
    print(chunk.choices[0].delta.content or "", end="")
"""
OFFLINE_LITELLM = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
}


@dataclass(frozen=True)
class Program:
    name: str
    place: ScratchWorkspace
    env: dict[str, str]
    console: list[str]
    headless: list[str]
    forgets: bool = False
    """Its memory is emptied before each use."""

    def prepare(self) -> dict[str, str]:
        if self.forgets:
            shutil.rmtree(self.place.home / "memory", ignore_errors=True)
        return self.place.env | self.env

    def timed(self, command: list[str], expected: str) -> float:
        env, began = self.prepare(), time.perf_counter()
        done = subprocess.run(
            command,
            cwd=self.place.root,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
        )
        seconds = time.perf_counter() - began
        if done.returncode or expected not in done.stdout:
            raise SystemExit(f"{self.name} failed: {done.stdout[-1500:]}{done.stderr[-1500:]}")
        return seconds

    def answer(self) -> float:
        return self.timed([*self.headless, "Hello"], ANSWER)

    def one_tool(self) -> float:
        return self.timed([*self.headless, f"READ {self.place.root / 'note.txt'}"], CONTENT)

    def help(self) -> float:
        return self.timed([self.console[0], "--help"], "help")

    def launch(self) -> float:
        with Terminal(self.console, self.place.root, self.prepare()) as terminal:
            return terminal.seconds_to_typing()

    def idle(self) -> tuple[float, float]:
        with Terminal(self.console, self.place.root, self.prepare()) as terminal:
            terminal.seconds_to_typing()
            terminal.watch(1)
            terminal.type("\r")
            terminal.await_text(ANSWER)
            return terminal.idle(settle=10, seconds=20)


def script(seen: Seen) -> Reply:
    if seen.results:
        return say(CONTENT if CONTENT in seen.results[-1] else "The tool failed.")
    if "READ /" not in seen.user:
        return say(ANSWER)
    path = seen.user.partition("READ ")[2].split()[0]
    readers = {"files__read": "path", "read_text_file": "path", "read_file": "file_path"}
    tool = next(name for name in readers if name in seen.tools)
    return call(tool, **{readers[tool]: path})


def place(folder: Path) -> ScratchWorkspace:
    made = ScratchWorkspace(folder)
    made.write("note.txt", CONTENT)
    del made.env["PODIUM_EMBEDDER"]
    return made


def podium(folder: Path, endpoint: Endpoint, *, memories: int = 0) -> Program:
    command, home = str(Path(sys.executable).with_name("podium")), place(folder)

    async def fill() -> None:
        memory = Memory(Paths.find(home.root, home.env), home.env)
        for number in range(memories):
            await memory.add(
                f"Service {number} is owned by team {number % 37} and listens on port {8000 + number}."
            )
        await memory.catch_up()
        await memory.close()

    if memories:
        asyncio.run(fill())
    return Program("Podium", home, endpoint.env(), [command], [command, "run"], forgets=not memories)


def fast_agent(folder: Path, endpoint: Endpoint) -> Program:
    command = [str(peer_python("fast-agent").with_name("fast-agent")), "--no-update-check", "go"]
    command += ["--model", "generic.mock", "-x", "--subagents"]
    env = {"GENERIC_BASE_URL": endpoint.url, "GENERIC_API_KEY": "benchmark"}
    return Program("fast-agent", place(folder), env, command, [*command, "-q", "-m"])


def deepagents(folder: Path, endpoint: Endpoint) -> Program:
    command, home = str(peer_python("deepagents").with_name("dcode")), place(folder)
    config = Path(home.env["HOME"]) / ".deepagents" / "config.toml"
    config.parent.mkdir()
    config.write_text(
        '[models]\ndefault = "openai:mock"\n[models.providers.openai.params]\nuse_responses_api = false\n'
    )
    off = ("AUTO_UPDATE", "PRICES_AUTO_UPDATE", "PLUGIN_AUTO_UPDATE", "OLLAMA_DISCOVERY", "ONBOARDING")
    env = {f"DEEPAGENTS_CODE_{name}": "0" for name in off} | {
        "DEEPAGENTS_CODE_OFFLINE": "1",
        "DEEPAGENTS_CODE_NO_UPDATE_CHECK": "1",
        "LANGGRAPH_CLI_NO_ANALYTICS": "1",
        "LANGGRAPH_NO_VERSION_CHECK": "true",
        "OPENAI_BASE_URL": endpoint.url,
        "OPENAI_API_KEY": "benchmark",
    }
    return Program("deepagents", home, env, [command], [command, "-q", "-n"])


def compare(
    title: str, target: float, rounds: int, ours: Callable[[], float], **others: Callable[[], float]
) -> None:
    """A first round warms every cache and is not counted."""
    measures = {"Podium": ours, **others}
    taken = [[measure() for measure in measures.values()] for _ in range(rounds + 1)][1:]
    medians = [statistics.median(column) for column in zip(*taken, strict=True)]
    ratio = medians[0] / min(medians[1:])
    times = ", ".join(f"{name} {seconds:.2f} s" for name, seconds in zip(measures, medians, strict=True))
    print(
        f"{title}: {times}. Ratio {ratio:.2f}, target {target}: {'met' if ratio <= target else 'MISSED'}",
        flush=True,
    )


def main() -> None:
    names = ("launch", "answer", "tool", "litellm", "help", "idle")
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    options = parser.parse_args()
    rounds, only = options.rounds, options.only
    if rounds < 1:
        parser.error("--rounds must be 1 or more")
    with tempfile.TemporaryDirectory() as scratch, Endpoint(script) as endpoint:
        folder = Path(scratch)
        ours = podium(folder / "a", endpoint)
        if {*only} != {"litellm"}:
            fast, deep = fast_agent(folder / "b", endpoint), deepagents(folder / "c", endpoint)
        forced = replace(ours, name="Podium with litellm", env=ours.env | {"PODIUM_FORCE_LITELLM": "1"})
        if {"tool", "idle"} & {*only}:
            full = replace(podium(folder / "d", endpoint, memories=1000), name="Podium with 1,000 memories")
        if "launch" in only:
            compare(
                "Launch to typing", 0.7, rounds, ours.launch, fast_agent=fast.launch, deepagents=deep.launch
            )
        if "answer" in only:
            compare(
                "Headless answer", 0.5, rounds, ours.answer, fast_agent=fast.answer, deepagents=deep.answer
            )
        if "tool" in only:
            compare(
                "One tool, 1,000 memories",
                1,
                rounds,
                full.one_tool,
                fast_agent=fast.one_tool,
                deepagents=deep.one_tool,
            )
        if "litellm" in only:
            bare = replace(
                ours,
                name="script",
                env=ours.env | OFFLINE_LITELLM,
                headless=[sys.executable, "-c", BARE_LITELLM],
            )
            compare("Answer through litellm", 1.3, rounds, forced.answer, bare_script=bare.answer)
        if "help" in only:
            ours.answer()
            listing = lambda: ours.timed([ours.console[0], "runs"], "completed")  # noqa: E731
            for title, measure in (("--help", ours.help), ("runs, against --help", listing)):
                compare(title, 0.7, rounds * 3, measure, fast_agent=fast.help, deepagents=deep.help)
        for program in (ours, full, forced, fast, deep) if "idle" in only else ():
            memory, cpu = program.idle()
            print(f"Idle after a turn, {program.name}: {memory:.0f} MiB, {cpu:.2f}% CPU", flush=True)


if __name__ == "__main__":
    main()

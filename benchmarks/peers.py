"""Podium beside fast-agent-mcp, deepagents-code and Codex, interleaved, against one instant endpoint.

    python -m benchmarks.peers [--rounds 5] [--only MEASURE ...] [--peers [NAME ...]]

The peers are installed under .cache/ on first use, which needs npm, and micromamba or Python 3.13 and 3.14.
The benchmark then starts again under bubblewrap, where nothing but loopback can be reached.
With --peers and no names, nothing is installed and Podium is measured alone.
Podium has its default embedder and 100 memories, unless a line says otherwise.
"""

import argparse
import asyncio
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.terminal import Terminal
from podium.memory.service import Memory
from podium.search import embedder_download
from podium.search.embedder import DEFAULT
from podium.storage.paths import Paths
from tests.support.endpoint import KEY, Endpoint, call, say
from tests.support.endpoint_script import Reply, Seen
from tests.support.harness import ScratchWorkspace
from tests.support.peers import codex, peer_python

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
# For each wire format: Podium's model, and fast-agent's.
FORMATS = {
    "OpenAI-compatible": ("openai/mock", "generic.mock"),
    "Anthropic": ("anthropic/claude-sonnet-5-5", "anthropic.claude-sonnet-5-5"),
    "Responses": ("openai/responses/gpt-6.2-sol", "responses.gpt-6.2-sol?transport=sse"),
    "Gemini": ("gemini/gemini-3.8-flash", "google.gemini-3.8-flash"),
}
COMPATIBLE, *NATIVE = FORMATS
INSTALL = {
    "fast-agent": partial(peer_python, "fast-agent"),
    "deepagents": partial(peer_python, "deepagents"),
    "codex": codex,
}


class Cost(NamedTuple):
    wall: float
    cpu: float
    """Seconds, of the program and every child that it waited for."""


@dataclass(frozen=True)
class Program:
    name: str
    place: ScratchWorkspace
    env: dict[str, str]
    console: list[str]
    headless: list[str]

    def prepare(self) -> dict[str, str]:
        return self.place.env | self.env

    def using(self, **env: str) -> "Program":
        return replace(self, env=self.env | env)

    def timed(self, command: list[str], expected: str) -> Cost:
        env, used, began = self.prepare(), children_cpu(), time.perf_counter()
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
        return Cost(seconds, children_cpu() - used)

    def answer(self) -> Cost:
        return self.timed([*self.headless, "Hello"], ANSWER)

    def one_tool(self) -> Cost:
        return self.timed([*self.headless, f"READ {self.place.root / 'note.txt'}"], CONTENT)

    def help(self) -> Cost:
        return self.timed([self.console[0], "--help"], "help")

    def launch(self) -> Cost:
        with Terminal(self.console, self.place.root, self.prepare()) as terminal:
            seconds = terminal.seconds_to_typing()
            return Cost(seconds, sum(sum(process.cpu_times()[:4]) for process in terminal.tree()))

    def idle(self, seconds: float, message: str) -> tuple[float, float]:
        with Terminal(self.console, self.place.root, self.prepare()) as terminal:
            terminal.seconds_to_typing()
            terminal.type(f" {message}")
            terminal.watch(1)
            terminal.type("\r")
            terminal.await_text(ANSWER)
            return terminal.idle(settle=seconds / 2, seconds=seconds)


def children_cpu() -> float:
    return sum(os.times()[2:4])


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


def podium(folder: Path, endpoint: Endpoint, *, memories: int = 100, indexed: bool = True) -> Program:
    command, home = str(Path(sys.executable).with_name("podium")), place(folder)

    async def fill() -> None:
        memory = Memory(Paths.find(home.root, home.env), home.env)
        for number in range(memories):
            await memory.add(
                f"Service {number} is owned by team {number % 37} and listens on port {8000 + number}."
            )
        if indexed:
            await memory.catch_up()
        await memory.close()

    asyncio.run(fill())
    env = endpoint.env("anthropic") | endpoint.env("gemini") | endpoint.env()
    return Program("Podium", home, env, [command], [command, "run"])


def fast_agent(folder: Path, endpoint: Endpoint, model: str) -> Program:
    command = [str(peer_python("fast-agent").with_name("fast-agent")), "--no-update-check", "go"]
    command += ["--model", model, "-x", "--subagents"]
    env = {"GENERIC_BASE_URL": endpoint.url, "GENERIC_API_KEY": KEY}
    for provider, url in (
        ("ANTHROPIC", endpoint.origin),
        ("RESPONSES", endpoint.url),
        ("GOOGLE", endpoint.origin),
    ):
        env |= {f"{provider}__BASE_URL": url, f"{provider}__API_KEY": KEY}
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


def codex_cli(folder: Path, endpoint: Endpoint) -> Program:
    settings = {
        "model": "mock",
        "model_provider": "mock",
        "model_providers.mock.name": "mock",
        "model_providers.mock.base_url": endpoint.url,
        "model_providers.mock.wire_api": "responses",
        "check_for_update_on_startup": False,
        "web_search": "disabled",
        "analytics.enabled": False,
        "feedback.enabled": False,
        "features.plugins": False,
        "features.apps": False,
    }
    command = [str(codex()), *(f"--config={name}={json.dumps(value)}" for name, value in settings.items())]
    return Program("Codex", place(folder), {}, command, [*command, "exec", "--skip-git-repo-check"])


def measure(rounds: int, measures: dict[str, Callable[[], Cost]], *, cold: bool) -> dict[str, Cost]:
    """The median cost of each, taken in turn. Unless `cold`, an uncounted round warms every cache."""
    taken = [[each() for each in measures.values()] for _ in range(rounds + (not cold))][-rounds:]
    return {
        name: Cost(*map(statistics.median, zip(*column, strict=True)))
        for name, column in zip(measures, zip(*taken, strict=True), strict=True)
    }


def report(
    title: str, costs: dict[str, Cost], ours: str, *others: str, target: float | None, by: str = "wall"
) -> None:
    """Print the ratios of one cost to the best of the others. The target is for `by`, wall or cpu."""
    times = ", ".join(
        f"{name} {costs[name].wall:.2f} s ({costs[name].cpu:.2f} CPU)" for name in (ours, *others)
    )
    if not others:
        print(f"{title}: {times}", flush=True)
        return
    best = min((costs[name] for name in others), key=lambda cost: getattr(cost, by))
    ratio = Cost(costs[ours].wall / best.wall, costs[ours].cpu / best.cpu)
    verdict = (
        f"; {by} target {target}: {'met' if getattr(ratio, by) <= target else 'MISSED'}" if target else ""
    )
    print(f"{title}: {times}. Ratio {ratio.wall:.2f} wall, {ratio.cpu:.2f} CPU{verdict}", flush=True)


class Bench:
    """Each method named in MEASURES prints one group of figures."""

    def __init__(self, folder: Path, endpoint: Endpoint, options: argparse.Namespace) -> None:
        self.folder, self.endpoint, self.options = folder, endpoint, options
        self.ours = podium(folder / "podium", endpoint, memories=options.memories)
        self.fast = {
            name: [fast_agent(folder / name, endpoint, models[1])] if "fast-agent" in options.peers else []
            for name, models in FORMATS.items()
        }
        self.peers = [*self.fast[COMPATIBLE]]
        if "deepagents" in options.peers:
            self.peers.append(deepagents(folder / "deepagents", endpoint))
        self.forced = replace(self.ours.using(PODIUM_FORCE_LITELLM="1"), name="Podium with litellm")

    @cached_property
    def full(self) -> Program:
        count = 10 * self.options.memories
        program = podium(self.folder / "full", self.endpoint, memories=count)
        return replace(program, name=f"Podium with {count:,} memories")

    def measure(self, measures: dict[str, Callable[[], Cost]], times: int = 1) -> dict[str, Cost]:
        return measure(times * self.options.rounds, measures, cold=self.options.cold)

    def against_peers(
        self, title: str, ours: Program, action: Callable[[Program], Cost], target: float
    ) -> None:
        costs = self.measure({each.name: partial(action, each) for each in (ours, *self.peers)})
        report(title, costs, *costs, target=target)

    def launch(self) -> None:
        self.against_peers("Launch to typing", self.ours, Program.launch, 0.7)

    def answer(self) -> None:
        for name, (model, _) in FORMATS.items():
            programs = [self.ours.using(PODIUM_MODEL=model), *self.fast[name]]
            if name == "Responses" and "codex" in self.options.peers:
                programs.append(codex_cli(self.folder / "codex", self.endpoint))
            costs = self.measure({each.name: each.answer for each in programs})
            report(
                f"Headless answer, {name}",
                costs,
                "Podium",
                *(each.name for each in self.fast[name]),
                target=0.5,
            )
            if "Codex" in costs:
                report(f"Headless answer, {name}", costs, "Podium", "Codex", target=None)

    def keyword(self) -> None:
        plain = self.ours.using(PODIUM_EMBEDDER="none")
        measures = {name: plain.using(PODIUM_MODEL=models[0]).answer for name, models in FORMATS.items()}
        # Memories that no Chroma holds yet, as short runs leave them.
        fresh = podium(self.folder / "fresh", self.endpoint, memories=self.options.memories, indexed=False)
        costs = self.measure(measures | {"the default embedder": fresh.answer})
        for name in NATIVE:
            report("Keyword search alone", costs, name, COMPATIBLE, target=1.8)
        report("Against keyword search", costs, "the default embedder", COMPATIBLE, target=1.7, by="cpu")

    def tool(self) -> None:
        self.against_peers("One tool", self.full, Program.one_tool, 1)

    def litellm(self) -> None:
        bare = replace(self.ours.using(**OFFLINE_LITELLM), headless=[sys.executable, "-c", BARE_LITELLM])
        costs = self.measure({"Podium": self.forced.answer, "a bare script": bare.answer})
        report("Answer through litellm", costs, *costs, target=1.3)

    def help(self) -> None:
        self.ours.answer()
        measures = {each.name: each.help for each in (self.ours, *self.peers)}
        listing = partial(self.ours.timed, [self.ours.console[0], "runs"], "completed")
        costs = self.measure(measures | {"runs": listing}, times=3)
        for title, name in (("--help", "Podium"), ("runs, against --help", "runs")):
            report(title, costs, name, *(peer.name for peer in self.peers), target=0.7)

    def idle(self) -> None:
        self.ours.answer()
        turns = [(each, "Say hello") for each in (self.ours, self.full, self.forced, *self.peers)]
        turns.append((replace(self.ours, name="Podium asked in Russian"), "Скажи привет"))
        for program, message in turns:
            memory, cpu = program.idle(self.options.idle, message)
            print(f"Idle after a turn, {program.name}: {memory:.0f} MiB, {cpu:.2f}% CPU", flush=True)


MEASURES = ("launch", "answer", "keyword", "tool", "litellm", "help", "idle")


def isolate(peers: list[str]) -> None:
    """Install what needs the network, then replace this process with one that has only loopback."""
    if not shutil.which("bwrap"):
        raise SystemExit("The peers are run with no network, which needs Linux and bubblewrap.")
    for name in peers:
        INSTALL[name]()
    if not embedder_download.cached(DEFAULT, os.environ):
        embedder_download.download(DEFAULT, os.environ)
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent"]
    os.execvp("bwrap", [*sandbox, sys.executable, "-m", "benchmarks.peers", "--isolated", *sys.argv[1:]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument("--peers", nargs="*", choices=INSTALL, default=list(INSTALL))
    parser.add_argument("--cold", action="store_true", help="leave out the round that warms the caches")
    parser.add_argument("--memories", type=int, default=100)
    parser.add_argument("--idle", type=float, default=20, metavar="SECONDS")
    parser.add_argument("--isolated", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    if not options.isolated:
        isolate(options.peers)
    with tempfile.TemporaryDirectory() as scratch, Endpoint(script) as endpoint:
        bench = Bench(Path(scratch), endpoint, options)
        for name in options.only:
            getattr(bench, name)()


if __name__ == "__main__":
    main()

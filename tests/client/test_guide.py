"""Each example in docs/guides/python.md runs as it is printed."""

import re
import subprocess
import sys
from pathlib import Path

import podium
from tests.support.endpoint import call, say

GUIDE = (Path(__file__).parents[2] / "docs/guides/python.md").read_text()
EXAMPLES = dict(re.findall(r"^## ([^\n]+)\n(?:(?!^## ).)*?```python\n(.*?)```", GUIDE, flags=re.S | re.M))


def example(place, heading, typed=""):
    command = [sys.executable, "-c", EXAMPLES[heading]]
    done = subprocess.run(command, cwd=place.root, env=place.env, input=typed, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_every_example_has_a_test_and_every_public_name_is_described():
    assert GUIDE.count("```python") == len(EXAMPLES) == Path(__file__).read_text().count("= example" + "(")
    assert [name for name in podium.__all__ if f"`{name}" not in GUIDE] == ["__version__"]


def test_one_call(place, model):
    model(
        lambda seen: (
            say(f"{seen.results[0].split()[1]} left") if seen.results else call("python__stock", part="bolt")
        )
    )
    printed = example(place, "One call")
    assert printed == "completed 42 left\n"


def test_events_and_decisions(place, model):
    writes = [call("files__write", path=name, content="fixed") for name in ("no.py", "yes.py")]
    model([*writes, "Fixed."])
    printed = example(place, "Events and decisions", "n\ny\n")
    assert printed.startswith("1 run.started\n2 turn.started\n") and printed.endswith("completed Fixed.\n")
    assert "+fixed" in printed and [each.name for each in place.root.glob("*.py")] == ["yes.py"]


def test_a_flow_is_carried_on_later(place):
    place.write("1.2.txt", "notes")
    step = {"step": "notes", "tool": "files__read", "arguments": {"path": "{{ input.version }}.txt"}}
    place.write(".podium/flows/release.json", {"flow": "release", "steps": [step | {"approve": True}]})
    printed = example(place, "Flows, and carrying on later")
    assert printed == "waiting checkpoint\ncompleted\n"


def test_errors(place):
    printed = example(place, "Errors")
    assert "no-such-flow" in printed

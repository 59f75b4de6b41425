"""Writes hooks for tests. Each is a line of shell, and logs its input beside the workspace."""

import json
import shlex

LOG = 'tee -a "$CLAUDE_PROJECT_DIR/../hook-input.jsonl" >/dev/null'


def hook(then="", matcher=None, **fields):
    group = {"hooks": [{"type": "command", "command": f"{LOG}; {then}", **fields}]}
    return group | ({"matcher": matcher} if matcher else {})


def says(own=None, **top):
    """A command that prints a verdict. `own` goes under hookSpecificOutput."""
    return f"echo {shlex.quote(json.dumps(top | ({'hookSpecificOutput': own} if own else {})))}"


def install(place, permissions=None, **events):
    hooks = {name: each if isinstance(each, list) else [each] for name, each in events.items()}
    place.write(".claude/settings.json", {"hooks": hooks, "permissions": permissions or {}})
    place.trust()


def inputs(place, event=None):
    path = place.root.parent / "hook-input.jsonl"
    given = map(json.loads, path.read_text().splitlines() if path.exists() else ())
    return [each for each in given if event in (None, each["hook_event_name"])]


def sent(endpoint):
    """All that the model was ever sent."""
    return json.dumps([seen.body for seen in endpoint.requests])

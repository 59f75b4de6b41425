"""A request in full, with every way to settle it."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import yaml
from textual.app import App

from podium.core.budget import RUN_WIDE
from podium.core.decisions import choices
from podium.core.errors import UsageError
from podium.core.events import RequestOpened
from podium.core.state import State
from podium.core.text import one_line, visible
from podium.tui import styles
from podium.tui.dialogs import ChoiceDialog, EditDialog, FormDialog, Option, TextDialog
from podium.tui.panes.approvals import KINDS, asker, editable, parts_of
from podium.tui.widgets import text_viewer

Decide = Callable[..., Awaitable[None]]
"""Records a decision, given the request, the choice and the fields of `commands.Decide`."""


class _Blocks(yaml.SafeDumper):
    """Writes multi-line text as a block, so that a file's content can be edited."""


_Blocks.add_representer(
    str,
    lambda dumper, text: dumper.represent_scalar(
        "tag:yaml.org,2002:str", text, "|" if "\n" in text else None
    ),
)


class _Plain(yaml.SafeLoader):
    """Reads dates as text, since JSON has no date type."""


_Plain.add_constructor("tag:yaml.org,2002:timestamp", lambda loader, node: node.value)


def _options(request: RequestOpened, *, saving: bool) -> list[Option[str]]:
    if request.kind == "unknown_outcome":
        return [
            Option("done", "It took effect", "go on without running it again", "d"),
            Option("retry", "It did not", "run it again", "r"),
            Option("fail", "It failed", "tell the agent so", "f"),
        ]
    limit = request.kind == "limit"
    options = [
        Option("approve", "Go on" if limit else "Approve", "this once" * bool(request.rules), "y,ctrl+y"),
        Option("reject", "Stop" if limit else "Reject", "", "n,ctrl+n"),
    ]
    if "answer" in choices(request):
        options.append(
            Option("answer", "Set the limit…" if request.topic in RUN_WIDE else "Give advice…", "", "a")
        )
    else:
        options.append(Option("feedback", "Reject with feedback…", "say why", "f"))
    if "done" in choices(request):
        options.append(Option("done", "Accept the result as it is", "", "d"))
    if editable(request):
        what = "plan" if request.view == "plan" else "arguments" if request.call else "data"
        options.append(Option("edit", f"Edit the {what}…", "then approve", "e"))
    if request.kind == "checkpoint":
        options.append(Option("note", "Approve with a note…", "for the record", "a"))
    if request.rules:
        options.append(Option("run", "Allow for this run", "by the rule above", "r"))
    if request.wide_rules:
        scope = "program" if request.view == "command" else "folder"
        options.append(Option("wide", f"Allow this {scope} for this run", "by the wider rule", "w"))
    if request.rules and saving:
        options.append(Option("always", "Always allow", "saves the rule for this workspace", "a"))
    return options


async def review(
    app: App[Any],
    state: State,
    request: RequestOpened,
    decide: Decide,
    *,
    env: Mapping[str, str],
    saving: bool,
) -> None:
    """Show a request whole, and carry out the option picked. `env` is for an outside editor.

    `saving` offers to save a rule, which only the run's own workspace can, and not on a cluster.
    """
    heading = styles.dotted((KINDS[request.kind], asker(state, request)))
    if request.kind == "question":
        about = visible("\n".join(dict.fromkeys(filter(None, (request.title, request.why, request.body)))))
        if request.form is None:
            await app.push_screen_wait(
                TextDialog(heading, about, lambda t: decide(request, "answer", text=t))
            )
        else:
            form = FormDialog(heading, about, request.form, lambda v: decide(request, "answer", arguments=v))
            await app.push_screen_wait(form)
        return
    parts = parts_of(state, request)
    if request.rules:
        offered = (("Rule to allow it", request.rules), ("Wider rule", request.wide_rules))
        shown = [(label, visible("\n".join(rules))) for label, rules in offered]
        parts.insert(1, text_viewer.fields(shown, styles.KEY))
    options = _options(request, saving=saving)
    while state.requests.get(request.id) is request:
        picked = await app.push_screen_wait(ChoiceDialog(heading, parts, options, tall=True))
        if picked is None or await _settle(app, state, request, decide, env, picked):
            return


async def ask_purpose(app: App[int], request: RequestOpened, text: str) -> str | None:
    """Ask whether a message that was typed under a request rejects it. None means neither, yet."""
    parts = [text_viewer.fields([("Waiting", visible(request.title)), ("You wrote", one_line(text, 400))])]
    options = [
        Option("reject", "Reject it", "with what you wrote as the reason", "n,ctrl+n"),
        Option("send", "Just send the message", "the request goes on waiting", "s"),
    ]
    return await app.push_screen_wait(ChoiceDialog("Reject this request?", parts, options))


async def _settle(
    app: App[Any], state: State, request: RequestOpened, decide: Decide, env: Mapping[str, str], picked: Any
) -> bool:
    """Carry out the picked option. Returns False if the user went back."""
    if picked == "feedback":
        about = (
            "The step does not run, and this is given as the reason."
            if request.kind == "checkpoint"
            else "The agent is told that it was not carried out, and is given this."
        )
        dialog = TextDialog("Reject with feedback", about, lambda text: decide(request, "reject", text=text))
    elif picked == "answer":
        dialog = TextDialog(request.title, request.why, lambda text: decide(request, "answer", text=text))
    elif picked == "note":
        about = "The note goes in the audit trail. An agent that does the step is given it too."
        dialog = TextDialog("Approve with a note", about, lambda text: decide(request, "approve", text=text))
    elif picked == "edit":
        arguments = state.calls[request.call].arguments if request.call else request.data
        what = "call" if request.call else "data"
        dialog = EditDialog(
            f"Edit · {request.title}",
            f"This is YAML. Accepting approves the {what} as you leave it; deny rules still apply.",
            lambda text: decide(request, "approve", arguments=_read(text)),
            yaml.dump(arguments, Dumper=_Blocks, allow_unicode=True, sort_keys=False, width=1_000_000),
            dict(env),
        )
    elif picked == "wide":
        await decide(request, "approve", allow="run", wide=True)
        return True
    else:
        lasting = picked in ("run", "always")
        await decide(request, "approve" if lasting else picked, allow=picked if lasting else "once")
        return True
    return bool(await app.push_screen_wait(dialog))


def _read(text: str) -> dict[str, Any]:
    try:
        value = json.loads(json.dumps(yaml.load(text, _Plain), allow_nan=False))
    except yaml.MarkedYAMLError as error:
        where = f"Line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise UsageError(f"{where}{error.problem}. Fix it, or go back with Escape.") from error
    except (yaml.YAMLError, TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"This cannot be sent as JSON: {error}.") from error
    if not isinstance(value, dict):
        raise UsageError("Arguments are `name: value` lines. Fix it, or go back with Escape.")
    return value

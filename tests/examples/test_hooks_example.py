import os
import sys
from pathlib import Path

from tests.examples.kit import install
from tests.support.endpoint import call
from tests.support.hooks import sent

KEY = "AKIA" + "EXAMPLE0" * 2


async def test_secrets_are_filtered_edits_formatted_and_answers_checked(place, model, open_team):
    place.env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{place.env['PATH']}"
    install(place, "hooks")
    endpoint = model(
        [
            call("files__read", path="ticket.txt"),
            call("shell__run", command="cat ticket.txt; exit 1"),
            call("files__edit", path="ticket.txt", old="Card: 4242 4242 4242 4243", new=""),
            call("files__write", path="hello.py", content="import os\nprint( 'hi' )\n"),
            "I guarantee it.",
            "See billing.corp.example.",
        ]
    )
    team = await open_team()
    assert not team.driver.runtime.workspace.problems
    shown = await team.ask(f"Use {KEY} for @ticket.txt", yes=True)

    first, *_, last = endpoint.requests
    assert first.user.startswith("Use [filtered] for") and "Card: [filtered]" in first.user
    assert all("Card: [filtered]" in each for each in last.results[:3])
    assert KEY not in sent(endpoint) and "4242 4242 4242 4242" not in sent(endpoint)
    assert place.read("hello.py") == 'import os\n\nprint("hi")\n' and "F401" in last.results[3]
    assert "We give no guarantees." in last.user
    assert shown["answer"] == team.run.state.entries[-1].text == "See [internal host]."
    assert KEY not in team.run.state.root.prompt

import json
import tempfile
from pathlib import Path

from tests.drivers.safety.kit import ends, sandboxed, shell
from tests.support.endpoint import calls


@sandboxed
async def test_a_deny_rule_in_claudes_settings_holds_by_every_route(place, model, open_team):
    # A home under /tmp would be out of a command's sight anyway.
    cache = Path(place.env["PODIUM_CACHE"]).parent.resolve()
    cache.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as home:
        place.env["HOME"] = home
        for name, text in (("Diary/day.txt", "PLUM-8"), ("shopping.txt", "pears")):
            (Path(home) / name).parent.mkdir(exist_ok=True)
            (Path(home) / name).write_text(text)
        place.write("private/plan.txt", "PLUM-7")
        place.write(
            ".claude/settings.json", {"permissions": {"deny": ["Read(./private/**)", "Read(~/Diary)"]}}
        )
        made = [
            ("files__read", {"path": "private/plan.txt"}),
            ("files__write", {"path": "private/new.txt", "content": "x"}),
            ("files__search", {"pattern": "PL.M"}),
            shell(f"cat private/plan.txt {home}/Diary/day.txt {home}/shopping.txt; true"),
        ]
        model([calls(*made), "ok"])
        shown = await (await open_team()).ask("go", yes=True)
    assert ends(shown) == ["denied", "denied", "done", "done"]
    assert "pears" in shown["tool_calls"][3]["result"] and "PLUM-" not in json.dumps(shown)

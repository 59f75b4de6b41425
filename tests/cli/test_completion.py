import pytest

from podium.cli import completion


@pytest.mark.slow
def test_shells_complete_commands_and_run_ids(place, model):
    def bash(line):
        env = {"_PODIUM_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return place.podium(env=env).stdout.split()

    assert "replay" in bash("podium rep") and bash("podium show ") == []
    model(["Fine."])
    place.podium("run", 'Say "$(touch x)" `y`: it\'s [so]')
    run = place.show("last")["id"]
    assert bash("podium show ") == ["last", run]
    assert bash(f"podium resume {run[:3]}") == [run]
    zsh = place.podium(env={"_PODIUM_COMPLETE": "complete_zsh", "_TYPER_COMPLETE_ARGS": "podium undo "})
    assert f'"{run}":"completed - Say touch x y it s so"' in zsh.stdout


def test_a_journal_that_cannot_be_read_completes_nothing(place, monkeypatch):
    place.home.write_text("not a folder")
    monkeypatch.chdir(place.root)
    monkeypatch.setenv("PODIUM_HOME", str(place.home))
    assert completion.runs("") == []

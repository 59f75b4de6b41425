"""Slips made with `podium mcp`."""

import json


def test_a_server_is_overwritten_only_on_request(place):
    def command():
        return json.loads((place.root / ".podium/mcp.json").read_text())["mcpServers"]["db"]["command"]

    place.write(".podium/mcp.json", '{"mcpServers": {"db": {"command": "old", "env": {"A": "1"}}}}')
    assert "--replace" in place.podium("mcp", "add", "db", "--", "new", code=2).stderr
    assert command() == "old"
    place.podium("mcp", "add", "db", "--replace", "--", "new")
    assert command() == "new"


def test_an_address_with_no_scheme_is_not_taken_for_a_program(place):
    assert "http://" in place.podium("mcp", "add", "db", "localhost:8000/mcp", code=2).stderr
    assert not (place.root / ".podium/mcp.json").exists()


def test_removing_a_bundled_server_says_how_to_forbid_it(place):
    assert '"web__*"' in place.podium("mcp", "remove", "web", code=2).stderr


def test_another_clients_option_is_not_taken_for_a_program(place):
    assert "--env" in place.podium("mcp", "add", "db", "-e", "A=1", "--", "npx", "-y", "db", code=2).stderr
    assert not (place.root / ".podium/mcp.json").exists()

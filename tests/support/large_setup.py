"""A set-up that has grown for months, with files of the sizes and shapes that published ones have."""

from pathlib import Path

from tests.support.crowd import pairs

_HEADERS = (
    "name: {name}\ndescription: {about}\ntools: Read, Grep, Glob, Bash(git log:*)\ncolor: blue",
    'name: {name}\ndescription: |\n  {about}\n\n  Examples follow.\ntools: ["Read", "Write"]\nmodel: sonnet',
    "name: '{name}'\ndescription: '{about}'\ntools: ['search', 'edit/editFiles', 'problems']\nmodel: GPT-5",
)


def _about(act, thing):
    return (
        f"Use this to {act} any {thing} on request. " + f"It knows the checks that each {thing} needs. " * 7
    )


def _body(act, thing, kilobytes):
    section = f"## How to {act}\n\n- Read the {thing} first — all of it.\n- Say what changed, and why.\n\n"
    return section * (kilobytes * 1000 // len(section))


def install(place, *, agents=200, skills=400, commands=100):
    """Half goes in the user's home, and half in the workspace."""
    tops = (place.root / ".claude", Path(place.env["HOME"]) / ".claude")

    def write(number, name, header, body):
        path = tops[number % 2] / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"---\n{header}\n---\n{body}", "utf-8")

    everything = pairs(1000)
    for number, (act, thing) in enumerate(everything[:agents]):
        name, suffix = f"{thing}-{act}-agent", ".agent.md" if number % 3 == 2 else ".md"
        header = _HEADERS[number % 3].format(name=name, about=_about(act, thing))
        write(number, f"agents/{name}{suffix}", header, _body(act, thing, 8))
    for number, (act, thing) in enumerate(everything[200 : 200 + skills]):
        about = f'"{_about(act, thing)}"' if number % 3 else _about(act, thing)
        header = f"name: {act}-{thing}\ndescription: {about}\nlicense: MIT"
        header += "\nmetadata:\n  version: 1.0.0" * (number % 5 == 0)
        write(number, f"skills/{act}-{thing}/SKILL.md", header, _body(act, thing, 8))
        if number % 3 == 0:
            write(number, f"skills/{act}-{thing}/references/notes.md", "title: Notes", "More.")
    for number, (act, thing) in enumerate(everything[600 : 600 + commands]):
        header = f"description: {act} a {thing}\nargument-hint: [id]"
        write(number, f"commands/{act}-{thing}.md", header, f"{_body(act, thing, 3)}$ARGUMENTS")

from tests.support.endpoint import say
from tests.tui.kit import console


async def test_a_command_is_completed_with_its_hint_and_context_names_each_instruction_file(place):
    place.write(
        ".claude/commands/git/ship.md", "---\ndescription: Ships it\nargument-hint: [tag]\n---\n!`echo $0`"
    )
    place.write(".claude/commands/shipping.md", "Other.")
    place.write("CLAUDE.md", "Be brief. @style.md")
    place.write("style.md", "Use tabs.")
    place.write(".claude/rules/api.md", "---\npaths: api/**\n---\nValidate.")
    async with console(place, [say("Shipped.")]) as c:
        await c.send("/context")
        await c.sees("style.md, imported by CLAUDE.md")
        await c.press("escape", *"/ship")
        await c.sees("/git:ship [tag]")
        await c.picture("command-hints")
        await c.press("enter", *"v2", "enter")
        await c.request()
        await c.sees("echo v2")
        await c.picture("command-line")
        await c.press("ctrl+y")
        await c.sees("Shipped.")
        await c.send("/context")
        await c.sees("later  .claude/rules/api.md, for api/**")
        await c.picture("command-context")

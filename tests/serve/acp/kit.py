"""An editor built on the SDK's client, connected to Podium over a socket pair in this process."""

import asyncio
import socket
from contextlib import asynccontextmanager

from acp import PROTOCOL_VERSION, connect_to_agent
from acp import schema as acp

from podium.client.options import run_options
from podium.reports import summary
from podium.serve.acp.agent import serve


class Editor:
    """`choose` gives the option to take for each permission request. None leaves it unanswered."""

    def __init__(self, place):
        self.place, self.agent, self.session = place, None, None
        self.updates, self.asked, self.forms = [], [], []
        self.choose = lambda request: "approve"
        self.fill = lambda message, schema: acp.CancelElicitationResponse()
        self.withdrawn = 0

    async def session_update(self, session_id, update, **_):
        self.updates.append(update.model_dump(exclude_none=True) | {"session": session_id})

    async def request_permission(self, session_id, tool_call, options, **_):
        request = tool_call.model_dump(exclude_none=True) | {"options": {o.option_id: o for o in options}}
        self.asked.append(request)
        if (chosen := self.choose(request)) is None:
            try:
                await asyncio.Event().wait()
            finally:
                self.withdrawn += 1
        return acp.RequestPermissionResponse(outcome=acp.AllowedOutcome(option_id=chosen))

    async def create_elicitation(self, message, mode, **_):
        self.forms.append((message, list(mode.requested_schema.properties)))
        return self.fill(message, mode.requested_schema)

    async def new(self, *servers, cwd=None):
        made = await self.agent.new_session(cwd=str(cwd or self.place.root), mcp_servers=list(servers))
        self.session = made.session_id
        return made

    async def load(self, session):
        self.session = session
        return await self.agent.load_session(cwd=str(self.place.root), session_id=session, mcp_servers=[])

    def begin(self, *blocks, session=None):
        blocks = [acp.TextContentBlock(text=each) if isinstance(each, str) else each for each in blocks]
        return asyncio.ensure_future(self.agent.prompt(session_id=session or self.session, prompt=blocks))

    async def say(self, *blocks, stop="end_turn"):
        """The text that came in reply."""
        before = len(self.text())
        assert (await asyncio.wait_for(self.begin(*blocks), 120)).stop_reason == stop
        return self.text()[before:]

    def of(self, kind, session=None):
        wanted = (kind, session or self.session)
        return [each for each in self.updates if (each["session_update"], each["session"]) == wanted]

    def text(self, kind="agent_message_chunk", session=None):
        return "".join(each["content"]["text"] for each in self.of(kind, session))

    def cards(self):
        """Each tool call as it now stands, by its title."""
        cards = {}
        for each in (each for each in self.updates if each["session"] == self.session):
            if each["session_update"] == "tool_call":
                assert each["tool_call_id"] not in cards
                cards[each["tool_call_id"]] = each
            elif each["session_update"] == "tool_call_update":
                cards[each["tool_call_id"]] = cards[each["tool_call_id"]] | each
        return {card["title"]: card for card in cards.values()}

    def commands(self):
        latest = self.of("available_commands_update")[-1:]
        return {command["name"]: command for each in latest for command in each["available_commands"]}


@asynccontextmanager
async def editing(place, *, capabilities=None, new=True, **options):
    """Leaving the block is the editor vanishing."""
    ours, theirs = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    serving = asyncio.create_task(serve(*theirs, place.env, run_options(options)))
    editor = Editor(place)
    editor.agent = connect_to_agent(editor, ours[1], ours[0], use_unstable_protocol=True)
    try:
        offered = acp.ClientCapabilities.model_validate(capabilities or {})
        editor.hello = await editor.agent.initialize(
            protocol_version=PROTOCOL_VERSION, client_capabilities=offered
        )
        if new:
            editor.opened = await editor.new()
        yield editor
    finally:
        ours[1].close()
        await asyncio.wait_for(serving, 60)
        theirs[1].close()
        await editor.agent.close()


async def stored(place, run):
    """The run's state, as a replay folds it."""
    async with place.driver() as driver:
        return await summary.load(driver.journal, run)


def shown(card):
    return "\n".join(each["content"]["text"] for each in card["content"] if each["type"] == "content")

"""An ACP agent that follows a script, as a real process: `python scripted_agent.py FOLDER`.

FOLDER/script.json is a list with the steps for each prompt, counted across restarts, and may hold options.
All that the agent is sent goes to FOLDER/log.jsonl.
"""

import json
import os
import subprocess
import sys
import uuid
from pathlib import Path


class ScriptedAgent:
    """For tests: adds the agent `name` to a workspace, and reads what it was sent."""

    def __init__(self, place, name, *prompts, front=None, **options):
        self.folder = Path(place.env["HOME"]) / f".{name}"
        self.folder.mkdir()
        (self.folder / "script.json").write_text(json.dumps({"prompts": prompts, **options}))
        self.command = [sys.executable, __file__, str(self.folder)]
        place.agent(name, acp=self.command, acp_folders=[f"~/.{name}"], **front or {})
        place.trust()

    def log(self, kind):
        return _logged(self.folder, kind)

    @property
    def prompts(self):
        return self.log("prompt")

    def processes(self):
        import psutil

        found = psutil.process_iter(["cmdline"])
        return [each for each in found if str(self.folder) in (each.info["cmdline"] or ())]


def _logged(folder, kind):
    path = folder / "log.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [entry[kind] for entry in map(json.loads, lines) if kind in entry]


class _Agent:
    """Each step is `[name, arguments…]`, for the method `_name`, which may return a stop reason."""

    def __init__(self, folder):
        self.folder, self.script = folder, json.loads((folder / "script.json").read_text())

    def note(self, **entry):
        with (self.folder / "log.jsonl").open("a") as file:
            file.write(json.dumps(entry) + "\n")

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        self.note(started=dict(os.environ))
        return {"protocolVersion": 1, "agentCapabilities": {"loadSession": self.script.get("loads", True)}}

    async def new_session(self, cwd, **_):
        if (self.folder / "logged-out").exists():
            raise acp.RequestError.auth_required()
        return {"sessionId": uuid.uuid4().hex}

    async def load_session(self, cwd, session_id, **_):
        self.session = session_id
        self.note(loaded=session_id)
        await self._update("tool_call", toolCallId="old", title="never ran", status="completed")
        await self._say("An old message.")
        return {}

    async def cancel(self, session_id, **_):
        self.note(cancelled=True)
        self.cancelled.set()

    async def prompt(self, session_id, prompt, **_):
        self.session, self.cancelled = session_id, asyncio.Event()
        steps = self.script["prompts"][len(_logged(self.folder, "prompt"))]
        self.note(prompt="\n".join(block.text for block in prompt))
        for name, *arguments in steps:
            if reason := await getattr(self, f"_{name}")(*arguments):
                return {"stopReason": reason}
        return {"stopReason": "end_turn"}

    async def _update(self, kind_of_update, **fields):
        update = {"sessionId": self.session, "update": {"sessionUpdate": kind_of_update, **fields}}
        await self.client.session_update(
            self.session, schema.SessionNotification.model_validate(update).update
        )

    async def _say(self, text):
        await self._update("agent_message_chunk", content={"type": "text", "text": text})

    async def _send(self, kind, fields):
        await self._update(kind, **fields)

    async def _call(self, asks, effect, **fields):
        """As Codex does, it ends its turn at a refusal."""
        fields |= {"toolCallId": uuid.uuid4().hex}
        await self._update("tool_call", status="pending" if asks else "in_progress", **fields)
        if asks:
            kinds = ("allow_always", "allow_once", "reject_once")
            options = [
                schema.PermissionOption(option_id=f"id-{each}", name=each, kind=each) for each in kinds
            ]
            call = schema.ToolCallUpdate(tool_call_id=fields["toolCallId"])
            answer = await self.client.request_permission(self.session, tool_call=call, options=options)
            self.note(answer=(chosen := getattr(answer.outcome, "option_id", "id-none")[3:]))
            if chosen != "allow_once":
                return "cancelled"
        ok, output = await effect()
        status = "completed" if ok else "failed"
        await self._update(
            "tool_call_update", toolCallId=fields["toolCallId"], status=status, rawOutput=output
        )
        return None

    async def _run(self, command, asks=True):
        async def effect():
            options = {"stdin": subprocess.DEVNULL, "capture_output": True, "start_new_session": True}
            done = await asyncio.to_thread(subprocess.run, ["sh", "-c", command, self.folder], **options)
            return not done.returncode, (done.stdout + done.stderr).decode()

        given = {"command": ["/bin/sh", "-c", command]}
        return await self._call(asks, effect, title="Shell", kind="execute", rawInput=given)

    async def _edit(self, files, written=None):
        """Show `files` for approval, then have the client write them, or else `written`."""

        async def effect():
            for path, text in (written or files).items():
                await self._write(path, text)
            return True, ""

        diffs = [
            {"type": "diff", "path": os.path.abspath(path), "newText": text}
            | ({"oldText": Path(path).read_text()} if os.path.exists(path) else {})
            for path, text in files.items()
        ]
        return await self._call(True, effect, title="Edit", kind="edit", content=diffs)

    async def _write(self, path, text):
        try:
            await self.client.write_text_file(
                session_id=self.session, path=os.path.abspath(path), content=text
            )
            self.note(file="written")
        except acp.RequestError as error:
            self.note(file=str(error))

    async def _ask_vaguely(self):
        """Ask to edit without naming a file, and never report how it ended."""
        options = [schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once")]
        call = schema.ToolCallUpdate(tool_call_id="vague", title="Write it", kind="edit")
        await self.client.request_permission(self.session, tool_call=call, options=options)

    async def _terminal(self):
        try:
            await self.client.create_terminal(session_id=self.session, command="true")
        except acp.RequestError as error:
            self.note(terminal=str(error))

    async def _read(self, path, line=None, limit=None):
        try:
            where = {"path": os.path.abspath(path), "line": line, "limit": limit}
            self.note(file=(await self.client.read_text_file(session_id=self.session, **where)).content)
        except acp.RequestError as error:
            self.note(file=str(error))

    async def _wait(self):
        self.note(waiting=True)
        await self.cancelled.wait()
        return "cancelled"

    async def _print(self, text):
        os.write(1, text.encode())

    async def _die(self):
        os.write(2, b"Out of memory\n")
        os._exit(7)


if __name__ == "__main__":
    import asyncio

    import acp
    from acp import schema

    asyncio.run(acp.run_agent(_Agent(Path(sys.argv[1]))))

"""Tools that load more on demand: tools, skills, resources and memories."""

import asyncio
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from podium.agent.builtin_tools.base import STRING, BuiltinTool, done, spec
from podium.core import events as ev
from podium.core.limits import INLINE_RESULT_CHARS
from podium.core.messages import Attachment
from podium.core.state import Call
from podium.core.text import as_data, one_line, suggest
from podium.journal.run_log import RunLog
from podium.memory.items import Item
from podium.tools import results
from podium.tools.gate import Inspection, Refusal
from podium.tools.mcp.types import ToolOutput
from podium.workspace.specs import SkillSpec


def as_attachments(log: RunLog, items: Iterable[Item]) -> tuple[Attachment, ...]:
    """Recalled text goes by blob, so that forgetting can erase it from every run."""
    return tuple(
        Attachment(kind="memory", blob=log.put_blob(i.text), label=f"{i.source}, id {i.id}") for i in items
    )


class FindTools(BuiltinTool):
    SPEC = spec(
        "find_tools",
        "Search all installed tools, agents and skills, and load the best tools.",
        1,
        query=STRING,
    )

    async def run(self, call: Call) -> ev.Event:
        inventory, offered = self.runtime.inventory, set(self.ctx.thread.tools)
        usable = inventory.usable(self.ctx.grants)
        found = await self.runtime.catalogue.search(
            inventory.entries,
            call.arguments["query"],
            {"tool": 10, "agent": 3, "skill": 3, "prompt": 3},
            allowed=lambda entry: (
                entry.kind != "tool" or (entry.name in usable and entry.name not in offered)
            ),
        )
        entries = [hit.entry for hits in found.values() for hit in hits]
        lines = [f"{e.kind} {e.name}: {one_line(inventory.about[e.key], 120)}" for e in entries]
        loaded = tuple(entry.name for entry in entries if entry.kind == "tool")
        lead = "These tools can be called now." if loaded else "You have no further tools."
        return done(call, "\n".join([lead, *lines]), loaded=loaded)


class LoadSkill(BuiltinTool):
    SPEC = spec(
        "load_skill",
        "Load a skill's instructions, one of its files, or a prompt.",
        1,
        name=STRING,
        file=STRING,
        arguments={"type": "object", "description": "a prompt's"},
    )

    async def run(self, call: Call) -> ev.Event:
        name, file = call.arguments["name"], call.arguments.get("file")
        skills, hub = self.runtime.workspace.skills, self.runtime.hub
        skill = skills.get(name)
        if skill and (file or not skill.disable_model_invocation):
            text = (
                await asyncio.to_thread(skill.read, file)
                if file
                else await asyncio.to_thread(skill_text, skill)
            )
        elif name in hub.prompts:
            text = await hub.get_prompt(name, call.arguments.get("arguments"))
        else:
            usable = [key for key, each in skills.items() if not each.disable_model_invocation]
            raise Refusal(
                f"There is no skill or prompt '{name}' for you.{suggest(name, [*usable, *hub.prompts])}"
            )
        return results.finished(self.ctx.segment.log, call.id, ToolOutput(text))


def skill_text(skill: SkillSpec, typed: str | None = None) -> str:
    """`typed` is what followed the slash command, if a person invoked it."""
    body, files = skill.body().replace("${CLAUDE_SKILL_DIR}", str(skill.folder)), skill.files()
    if typed is not None:
        words = {str(n): word.strip('"') for n, word in enumerate(re.findall(r'"[^"]*"|\S+', typed))}
        body = re.sub(r"\$ARGUMENTS(?:\[(\d+)\])?", lambda m: words.get(m[1], "") if m[1] else typed, body)
    if not files:
        return body
    return (
        f"{body}\n\nThe skill's files, in {skill.folder} (read one with load_skill; "
        f"run a script with the shell): {', '.join(files)}"
    )


class ReadResource(BuiltinTool):
    SPEC = spec(
        "read_resource",
        "Read an MCP resource, or more of a long result.",
        1,
        uri=STRING,
        offset={"type": "integer"},
    )

    def offered(self) -> bool:
        return bool(self.readable())

    def readable(self) -> list[str]:
        """The listed resources of the servers that the agent may use."""
        return [uri for uri, resource in self.runtime.hub.resources.items() if self._may_use(resource.server)]

    def _may_use(self, server: str) -> bool:
        return all(
            (grant.tools is None or any(fnmatchcase(server, rule.partition("__")[0]) for rule in grant.tools))
            and f"{server}__*" not in grant.denied
            for grant in self.ctx.grants
        )

    async def run(self, call: Call) -> ev.Event:
        uri, offset = call.arguments["uri"], max(0, call.arguments.get("offset") or 0)
        log = self.ctx.segment.log
        output = await (self._spilled(uri) if uri.startswith(results.RESULT_SCHEME) else self._remote(uri))
        end = offset + INLINE_RESULT_CHARS - 400
        more = (
            f"\n[Go on with offset={end}; there are {len(output.text):,} characters.]"
            if end < len(output.text)
            else ""
        )
        page = as_data("tool_output", log.redact(output.text)[offset:end]) + more
        return results.finished(log, call.id, ToolOutput(page, output.is_error, output.images))

    async def _spilled(self, uri: str) -> ToolOutput:
        state = self.ctx.state
        source = state.calls.get(uri.removeprefix(results.RESULT_SCHEME))
        if source is None or source.finish is None:
            raise Refusal(f"There is no result at {uri}.")
        # Another agent's output stays its own, unless a step passed it on.
        if state.tasks[source.task].thread != self.ctx.task.thread and uri not in self.ctx.task.prompt:
            raise Refusal(f"Denied: {uri} belongs to another agent's task.", rule="agent")
        return ToolOutput(await results.whole(self.ctx.segment.log, source.finish))

    async def _remote(self, uri: str) -> ToolOutput:
        hub = self.runtime.hub
        if uri in hub.resources:
            servers = [hub.resources[uri].server]
        else:
            scheme = uri.partition(":")[0]
            servers = list(
                dict.fromkeys(r.server for r in hub.resources.values() if r.uri.startswith(f"{scheme}:"))
            )
        if not servers and all(grant.tools is None and not grant.denied for grant in self.ctx.grants):
            return await hub.read_resource(uri)
        output = None
        for server in filter(self._may_use, servers):
            if not (output := await hub.read_resource(uri, server)).is_error:
                break
        if output is None:
            raise Refusal(f"Denied: no server that this agent may use offers {uri}.", rule="agent")
        return output


class _Memory(BuiltinTool):
    def permitted(self) -> bool:
        return self.runtime.workspace.settings.memory.enabled


class Remember(_Memory):
    SPEC = spec(
        "remember",
        "Keep a lasting fact for later runs.",
        1,
        text=STRING,
        replaces={"type": "string", "description": "id of the memory it outdates"},
    )

    async def run(self, call: Call) -> str:
        run = self.ctx.state.id
        item = await self.runtime.memory.add(
            call.arguments["text"],
            source=f"{call.agent} in run {run}",
            run=run,
            replaces=call.arguments.get("replaces") or None,
            key=f"{run}/{call.id}",
        )
        return f"Remembered as {item.id}."


class Recall(_Memory):
    SPEC = spec("recall", "Search long-term memory.", 1, query=STRING)

    async def run(self, call: Call) -> ev.Event:
        budget = 3 * max(self.runtime.workspace.settings.memory.budget, 400)
        items = await self.runtime.memory.recall(call.arguments["query"], budget_tokens=budget)
        text = f"Found {len(items)}." if items else "Nothing relevant is remembered."
        return done(call, text, attachments=as_attachments(self.ctx.segment.log, items))


class SaveSkill(BuiltinTool):
    SPEC = spec(
        "save_skill",
        "Propose a skill. `content` is a SKILL.md: front matter with a description, then the method.",
        2,
        name=STRING,
        content=STRING,
    )

    def permitted(self) -> bool:
        """Skills are configuration, so only the user's own words can open this tool."""
        task = self.ctx.task
        return task.role == "turn" and bool(
            re.search(r"\b(save|keep|turn|make|draft)\b.*\bskill\b", task.prompt, re.I)
        )

    def look(self, call: Call, found: Inspection) -> Inspection:
        found.default, found.view, found.body = "ask", "text", call.arguments["content"]
        found.title = f"{call.agent} wants to save the skill '{call.arguments['name']}'"
        return found

    async def run(self, call: Call) -> str:
        from podium.workspace.config_writer import save_skill

        workspace = self.runtime.workspace
        path = await asyncio.to_thread(
            save_skill, workspace, call.arguments["name"], call.arguments["content"]
        )
        await self.runtime.refresh(force=True)
        return f"Saved as {path.relative_to(workspace.root)}."

"""Tools that load and save skills."""

import asyncio
import os
import re

from podium.agent.builtin_tools.base import STRING, BuiltinTool, spec
from podium.core.names import full_name
from podium.core.state import Call
from podium.core.text import suggest
from podium.tools.base import Inspection, Refusal
from podium.workspace.skills import read_skill_file, skill_body, skill_files
from podium.workspace.specs import SkillSpec


class LoadSkill(BuiltinTool):
    SPEC = spec(
        "load_skill",
        "Load a skill's instructions, one of its files, or a prompt.",
        1,
        name=STRING,
        file=STRING,
        arguments={"type": "object", "description": "a prompt's"},
    )

    def describe(self, call: Call, found: Inspection) -> Inspection:
        name, environment, grants = call.arguments["name"], self.runtime.environment, self.ctx.grants
        skills = self.runtime.workspace.skills
        if skill := skills.get(full_name(name, skills)):
            file = (call.arguments.get("file") or skill.entry).strip().replace("\\", "/").replace("\0", "")
            path = os.path.realpath(skill.folder / file).removeprefix(f"{self.runtime.workspace.root}/")
            # A rule without a pattern restricts the tool `files__read`, and leaves skills usable.
            if environment.may("read", "", grants).action == "allow":
                found.source = environment.may("read", path, grants)
        elif prompt := environment.mcp.prompts.get(name):
            found.source = environment.restriction(f"{prompt.server}__{prompt.original}", "", grants)
        return found

    async def run(self, call: Call) -> str:
        name, file = call.arguments["name"], call.arguments.get("file")
        skills, mcp = self.runtime.workspace.skills, self.runtime.mcp
        skill = skills.get(full_name(name, skills))
        if skill and (file or not skill.disable_model_invocation):
            text = (
                await asyncio.to_thread(read_skill_file, skill, file)
                if file
                else await asyncio.to_thread(skill_text, skill)
            )
        elif self.ctx.has_prompt(name):
            text = await mcp.get_prompt(name, call.arguments.get("arguments"))
        else:
            usable = [key for key, each in skills.items() if not each.disable_model_invocation]
            usable += filter(self.ctx.has_prompt, mcp.prompts)
            raise Refusal(f"There is no skill or prompt '{name}' for you.{suggest(name, usable)}")
        return text


def skill_text(skill: SkillSpec) -> str:
    return skill_body(skill).replace("${CLAUDE_SKILL_DIR}", str(skill.folder)) + files_note(skill)


def files_note(skill: SkillSpec) -> str:
    """What follows a skill's text, if it has other files."""
    if not (files := skill_files(skill)):
        return ""
    return (
        f"\n\nThe skill's files, in {skill.folder} (read one with load_skill; "
        f"run a script with the shell): {', '.join(files)}"
    )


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

    def describe(self, call: Call, found: Inspection) -> Inspection:
        found.default, found.view, found.body = "ask", "text", call.arguments["content"]
        found.title = f"{call.agent} wants to save the skill '{call.arguments['name']}'"
        return found

    async def run(self, call: Call) -> str:
        from podium.workspace.edits.library import save_skill

        workspace = self.runtime.workspace
        path = await asyncio.to_thread(
            save_skill, workspace, call.arguments["name"], call.arguments["content"]
        )
        await self.runtime.refresh(force=True)
        return f"Saved as {path.relative_to(workspace.root)}."

"""The tool that loads a skill."""

import asyncio

from ...ontology.errors import choices
from ..models.narration import clipped
from ..steps.guidance import skills_of
from ..workspace.folder import Refused
from .declaration import Arguments, Context, Effect, Result, tool


class LoadSkill(Arguments):
    name: str


@tool(LoadSkill, group=None, effect=Effect.READ_ONLY, quick=True)
async def load_skill(context: Context, arguments: LoadSkill) -> Result:
    """Get the instructions of a skill that your task lists. Do so before work that the skill is for."""
    node = context.run.node(context.transcript.agent.id)
    skills, _ = await asyncio.to_thread(skills_of, context.run.folder, context.services.settings, node)
    if not (skill := skills.get(arguments.name.strip().lower())):
        raise Refused(f"No skill {arguments.name!r}. {choices(arguments.name, skills)}")
    return Result(f"{clipped(skill.instructions, context.max_bytes)}\n\n[This skill's files are in {skill.place}/]")

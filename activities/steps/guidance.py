"""What a project tells its agents: instruction files, which they always have, and skills, which they load."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from ...composition import front_matter
from ...composition.containers import SKILLS
from ...composition.game_kit import whereabouts
from ...composition.schema import TeamNode
from ...ontology.content import one_line
from ...ontology.files import PROJECT_NOTES
from ...settings import Settings
from ..workspace.folder import Folder, Refused

_INSTRUCTION_FILES = (PROJECT_NOTES, "agents.md", "claude.md")
_SKILL_FOLDERS = (".claude/skills", ".agents/skills")
_LARGEST_FILE = 200_000
_MOST_SKILLS = 200


@dataclass(frozen=True)
class Skill:
    description: str
    instructions: str
    place: str  # Its folder, as agents see it.


def _listing(folder: Folder, path: str) -> Iterator[str]:
    with suppress(OSError, Refused), folder.directory(place := folder.locate(path)) as directory:
        yield from (str(PurePosixPath(place, name)) for name in sorted(os.listdir(directory)))  # noqa: PTH208


def _text(folder: Folder, path: str) -> str | None:
    with suppress(OSError, Refused), folder.open(folder.locate(path)) as file:
        content = file.read(_LARGEST_FILE)
        encoding = "utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        return content.decode(encoding, errors="replace").replace("\r\n", "\n").strip()
    return None


def project_instructions(folder: Folder, kit: str | None) -> str:
    found = [path for path in _listing(folder, ".") if path.lower() in _INSTRUCTION_FILES]
    texts = (_text(folder, path) for path in sorted(found, key=lambda path: _INSTRUCTION_FILES.index(path.lower())))
    told = list(dict.fromkeys(filter(None, texts)))  # One is often a copy of another, or a link to it.
    if kit and not any(f"{kit}/README.md" in text for text in told):  # The project's notes are older than its kit.
        told.append(whereabouts(kit).strip())
    return "\n\n".join(told)


def parse_skill(text: str, place: str) -> tuple[str, Skill]:
    """Raises ValueError."""
    fields, body = front_matter.split(text)
    name, description = fields.get("name") or place.rpartition("/")[2], fields.get("description")
    if not (isinstance(name, str) and isinstance(description, str) and description.strip()):
        raise ValueError("its first block needs a description")
    return one_line(name, 64).lower(), Skill(one_line(description, 1024), body, place)


def skills_of(workspace: Folder, settings: Settings, node: TeamNode | None) -> tuple[dict[str, Skill], list[str]]:
    """The skills offered to a node, and what is wrong with any. The workspace's replace the operator's."""
    if node and node.skills == []:
        return {}, []
    own = sorted((settings.home / "skills").glob("*"))
    places = [(Folder(skill.resolve(), ""), ".", f"{SKILLS}/{skill.name}") for skill in own]
    places += [(workspace, path, path) for parent in _SKILL_FOLDERS for path in _listing(workspace, parent)]
    skills, problems = dict[str, Skill](), []
    for folder, path, place in places[:_MOST_SKILLS]:
        files = [file for file in _listing(folder, path) if file.rpartition("/")[2].lower() == "skill.md"]
        if not files and not place.rpartition("/")[2].lower().startswith((".", "readme")):
            problems.append(f"{place} is not a folder with a SKILL.md, so it is left out.")
        for file in files:
            try:
                skills.update([parse_skill(_text(folder, file) or "", place)])
            except ValueError as error:
                problems.append(f"The skill in {place} is left out: {error}.")
    problems += [f"Only the first {_MOST_SKILLS} skills are offered."] * (len(places) > _MOST_SKILLS)
    if node is None or node.skills is None:
        return skills, problems
    wanted = [name.lower() for name in node.skills]
    problems += [f"{node.id} lists the skill {name!r}, which is not there." for name in wanted if name not in skills]
    return {name: skill for name, skill in skills.items() if name in wanted}, problems

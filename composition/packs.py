"""Knowledge packs: folders of documents in the library, which any team may search."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import ClassVar

from pydantic import ConfigDict, Field, ValidationError

from ..ontology.base import Frozen
from ..ontology.errors import BadInput, choices, problems_in
from . import jsonc
from .containers import DEFAULT_IMAGE
from .schema import TeamConfig


class Manifest(Frozen):
    """A team that shows any one of these signs is given the pack."""

    model_config = ConfigDict(extra="forbid")

    description: str = ""
    images: list[str] = Field(default_factory=list)  # Globs for the base image.
    tools: list[str] = Field(default_factory=list)  # Globs for an agent's tools.
    words: list[str] = Field(default_factory=list)  # Words or phrases in an agent's prompt, role or description.


@dataclass(frozen=True)
class Pack:
    MANIFEST: ClassVar[str] = "pack.json"

    name: str
    folder: Path
    manifest: Manifest

    def suits(self, team: TeamConfig) -> bool:
        signs = self.manifest
        images = [team.base_image.lower()] * (team.base_image != DEFAULT_IMAGE)  # The default says nothing of the work.
        tools = [tool for node in team.nodes for tool in node.tools]
        prompts = " ".join(f"{node.system_prompt} {node.role} {node.description}" for node in team.nodes)
        return (
            any(fnmatchcase(image, sign.lower()) for image in images for sign in signs.images)
            or any(fnmatchcase(tool, sign) for tool in tools for sign in signs.tools)
            or any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", prompts, re.IGNORECASE) for word in signs.words)
        )


def read_packs(libraries: Iterable[Path]) -> dict[str, Pack]:
    """A later library's pack replaces an earlier one of its name."""
    packs = {}
    for folder in (folder for library in libraries for folder in sorted(library.glob("knowledge/[!.]*"))):
        if not folder.is_dir():
            continue
        if not re.fullmatch(r"\w[\w .-]{0,99}", folder.name):
            raise BadInput(f"{folder}: a pack's name is letters, digits, spaces, dots, dashes or underscores.")
        file = folder / Pack.MANIFEST
        try:
            manifest = Manifest.model_validate(jsonc.read(file) if file.exists() else {})
        except ValidationError as error:
            raise BadInput(f"{file}: {'; '.join(problems_in(error))}") from None
        packs[folder.name] = Pack(folder.name, folder.resolve(), manifest)
    return packs


def named(names: Iterable[str], packs: Mapping[str, Pack]) -> list[Pack]:
    for name in (name for name in names if name not in packs):
        raise BadInput(f"No knowledge pack {name!r}. {choices(name, packs)}")
    return [packs[name] for name in dict.fromkeys(names)]


def packs_of(team: TeamConfig, packs: Mapping[str, Pack]) -> list[Pack]:
    """Null detects them, an empty list means none, and a list is explicit. `auto_detect_knowledge` adds to a list."""
    listed = team.knowledge_packs
    detects = listed is None or team.auto_detect_knowledge
    return named([*(listed or ()), *(name for name, pack in packs.items() if detects and pack.suits(team))], packs)

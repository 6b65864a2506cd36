"""What people keep beside their runs: projects, teams, prompts and API tokens."""

from datetime import datetime
from typing import Annotated, Any

from pydantic import ConfigDict, Field

from .base import Public
from .operators import Label

Slug = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$")]
Prose = Annotated[str, Field(pattern=r"^[^\x00]*$", max_length=100_000)]
ProjectNames = Annotated[list[Label], Field(min_length=1, max_length=1000)]


class Sent(Public):
    """A request's body. A misspelt key is an error, not a wish that is silently dropped."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)


class ProjectView(Public):
    id: int
    name: str
    description: str | None
    team: str | None
    workspace: str | None
    workspace_tier: str
    github_repo: str | None
    created_at: datetime


class TeamVersion(Public):
    id: str
    version: int
    template: dict[str, Any]
    author: str
    note: str | None
    created_at: datetime


class PromptText(Sent):
    name: Label
    description: Prose = ""
    content: Prose


class Prompt(PromptText):
    id: int
    updated_at: datetime


class Token(Public):
    name: Label
    read_only: bool = False
    projects: ProjectNames | None = None  # None is all.
    expires_at: datetime | None = None

    def sees(self, project: str | None) -> bool:
        return self.projects is None or project in self.projects

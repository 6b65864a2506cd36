"""What is asked of Quick Create and of role sync, and what each answers."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from .base import Public
from .errors import LongshiftError
from .operators import Label
from .runs import Usage
from .saved import Sent

LONGEST_BRIEF = 20_000


class NoDesign(LongshiftError):
    """The model gave no usable design, or could not be asked."""


class Wish(Sent):
    """The input of the DesignTeam workflow."""

    brief: str = Field(max_length=LONGEST_BRIEF)
    """What the team is for."""
    needs: Annotated[list[Label], Field(max_length=50)] = Field(default_factory=list)
    model: Label | None = None
    """The model that designs the team. The team is not tied to it."""

    @field_validator("brief")
    @classmethod
    def _says_something(cls, brief: str) -> str:
        if not brief.strip() or "\0" in brief:
            raise ValueError("must be text that says what the team is for")
        return brief.strip()

    @field_validator("needs")
    @classmethod
    def _each_once(cls, needs: list[str]) -> list[str]:
        return list(dict.fromkeys(need.strip().lower() for need in needs))


class Designed(Public):
    template: dict[str, Any]
    notes: list[str]
    warnings: list[str]
    model: str
    rejections: list[str]  # Why each earlier reply was turned down.
    usage: Usage
    version: int | None = None  # If it was saved.


class RoleChange(Public):
    """A field of an agent that its role now gives otherwise."""

    agent: str
    field: str
    before: Any
    after: Any
    kept: bool = False  # It is, or may be, someone's edit, so `before` stays.

    @property
    def key(self) -> str:
        return f"{self.agent}.{self.field}"


class Synced(Public):
    id: str
    changes: list[RoleChange]
    written: bool = False
    version: int | None = None  # The newest afterwards. A file has none.
    problem: str | None = None  # Why this one of several teams was left as it is.

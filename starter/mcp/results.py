"""What the tools return. All of it goes into a model's context, so every text and list has a limit."""

from typing import Annotated

from pydantic import Field

from ...ontology.base import Public
from ...ontology.operators import QuestionKind
from ...ontology.runs import FileChange, RunStatus

LONGEST_TEXT = 16_000
MOST_ITEMS = 50


class TemplateEntry(Public):
    id: str
    description: str
    inputs: Annotated[list[str], Field(description="The message must give these, as `name: value; other: value`")]


class Templates(Public):
    templates: list[TemplateEntry]
    left_out: int


class RunEntry(Public):
    id: str
    status: RunStatus
    title: str
    template: str | None
    workspace: str | None


class Runs(Public):
    runs: list[RunEntry]


class OpenQuestion(Public):
    id: str
    kind: QuestionKind
    text: str


class RunState(RunEntry):
    next: Annotated[str, Field(description="What to do now")]
    current_step: int
    total_steps: int
    tokens: int
    cost_usd: float
    questions: list[OpenQuestion]
    result: str | None
    error: str | None
    review_notes: Annotated[str | None, Field(description="Doubts about the work. Pass them on to the user")]
    files: Annotated[list[FileChange], Field(description="What the run changed, once it has ended")]
    files_left_out: int


class Started(RunState):
    already_started: Annotated[bool, Field(description="An earlier call started this run, and this one started none")]


class Watched(RunState):
    activity: Annotated[list[str], Field(description="The latest of what happened after the cursor, oldest first")]
    activity_left_out: int
    cursor: int


class Receipt(Public):
    message: str


class Page(Public):
    text: str
    next_offset: Annotated[int | None, Field(description="Where the rest starts, if there is more")]

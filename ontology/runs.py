"""A run as its users start it and read it."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from .base import Frozen, Public
from .rubrics import criteria_in

MAX_MESSAGE_BYTES = 1_000_000


SourceAgent = Annotated[str, Field(pattern=r"^[^\x00]{1,100}$")]


def usable_project_name(name: str) -> str:
    if not (name and name == name.strip() and name.isprintable() and len(name) <= 100):
        raise ValueError("must be 1 to 100 printable characters, with no space at either end.")
    return name


class RunStatus(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    WAITING = "Waiting"
    PAUSED = "Paused"
    IDLE = "Idle"  # A conversation between its turns.
    COMPLETED = "Completed"
    FAILED = "Failed"
    CANCELLED = "Cancelled"

    @property
    def is_final(self) -> bool:
        return self in (RunStatus.COMPLETED, RunStatus.FAILED, RunStatus.CANCELLED)


class StepStatus(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    COMPLETED = "Completed"
    FAILED = "Failed"
    SKIPPED = "Skipped"


class StepKind(StrEnum):
    STAGE = "stage"  # An agent's turn in a single or sequential team.
    LEAD = "lead"
    PLANNING = "planning"  # Only lends descriptions to a declared plan.
    PLAN_STEP = "plan_step"
    REPLANNING = "replanning"
    DELEGATE = "delegate"
    SUBAGENT = "subagent"
    DISCUSSION = "discussion"
    SYNTHESIS = "synthesis"
    BRANCH = "branch"  # Of an imported conversation, tried and left.


Verification = Literal["passed", "failed", "inconclusive"]


class Absence(StrEnum):
    """Why a step left nothing that its consumer reads."""

    NONE = "None"
    NO_TOOL_CALLS = "NoToolCalls"
    TOOL_CALLS_NO_WRITES = "ToolCallsNoWrites"
    WROTE_OUTSIDE_WATCHED_PATHS = "WroteOutsideWatchedPaths"
    WRITES_FAIL_CONTENT_CHECK = "WritesFailContentCheck"
    NO_OWNING_PROCESS = "NoOwningProcess"  # Reserved: nothing is classified as this.


class Usage(Frozen):
    """Input tokens include those read from or written to a prompt cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cost_usd: float = 0
    requests: int = 0
    estimated_requests: int = 0
    lost_requests: int = 0  # Perhaps sent and paid for, but cut off before the reply was recorded.

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: value + getattr(other, name) for name, value in self})


class RunUsage(Usage, Public):
    """A run's total, in the casing of the run's JSON."""


class Overrides(Public):
    """Changes to a template for one run."""

    model_config = ConfigDict(extra="forbid")

    model_id: str | None = None
    preferred_instance: str | None = None
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    context_window: Annotated[int, Field(ge=1024)] | None = None
    reasoning_effort: str | None = None
    subagent_instance: str | None = None
    verifier_instance: str | None = None


class Outcome(Public):
    """What the finished work must be like. The team works again until a grader agrees."""

    model_config = ConfigDict(extra="forbid")

    rubric: Annotated[list[Annotated[str, Field(max_length=2000)]], Field(min_length=1, max_length=50)]
    max_iterations: Annotated[int, Field(ge=1, le=20)] = 3

    @field_validator("rubric", mode="before")
    @classmethod
    def _as_criteria(cls, rubric: Any) -> Any:
        texts = [rubric] if isinstance(rubric, str) else rubric
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            return rubric
        return [criterion for text in texts for criterion in criteria_in(text)]


class ForkPoint(Public):
    model_config = ConfigDict(extra="forbid")

    run: str
    after_step: Annotated[int, Field(ge=1)]


class Lineage(Public):
    run: str
    relation: Literal["fork", "follow_up"]
    after_step: int | None = None
    in_flight: list[str] = Field(default_factory=list)  # Threads whose unfinished changes a fork's files may hold.


class RunOptions(Public):
    """What a request says besides its team, its message and its place."""

    model_config = ConfigDict(extra="forbid")

    project: str | None = None
    outcome: Outcome | None = None
    fork: ForkPoint | None = None
    follow_up: str | None = None  # The run whose project and team this one goes on with.
    with_conversation: bool = False  # A follow-up's agents get that run's messages, rather than only its summary.
    finish: bool = False
    conversation: bool = False  # It stays open, and its lead answers each message that is sent to it.

    @property
    def goes_on_from(self) -> str | None:
        return self.fork.run if self.fork else self.follow_up


class RunRequest(RunOptions):
    """The input of the BuildRun workflow."""

    template: str | dict[str, Any] | None = None
    message: str | None = None
    workspace: str | None = None
    overrides: Overrides = Field(default_factory=Overrides)
    source_agent: SourceAgent = "temporal"
    host: str | None = None  # The machine that has `workspace`, where there are several.
    opening: dict[str, Any] | None = None  # A conversation's first `send`. Its `message` is only its title.

    @model_validator(mode="after")
    def _says_what_to_do(self) -> Self:
        if self.template is None and not (self.fork or self.follow_up or self.project):
            raise ValueError("template: Field required")
        if self.message is None and not self.fork:
            raise ValueError("message: Field required")
        if self.fork and (self.template or self.follow_up or self.workspace):
            raise ValueError("a fork takes its team and its files from its run")
        if self.with_conversation and not self.follow_up:
            raise ValueError("withConversation: is only for a follow-up")
        if self.conversation and (self.outcome or self.finish or self.goes_on_from):
            raise ValueError("a conversation takes no outcome or finishing pass, and goes on from no other run")
        if self.opening and not self.conversation:
            raise ValueError("opening: only a conversation has one")
        return self

    @field_validator("message")
    @classmethod
    def _usable_message(cls, message: str | None) -> str | None:
        if message is None:
            return None
        if not message.replace("\0", "").strip():
            raise ValueError("is empty. Say what the team should do.")
        if len(message.encode()) > MAX_MESSAGE_BYTES:
            raise ValueError(f"is over {MAX_MESSAGE_BYTES:,} bytes. Put long material in a workspace file.")
        return message

    @field_validator("project")
    @classmethod
    def _usable_project(cls, name: str | None) -> str | None:
        return None if name is None else usable_project_name(name)


class RunResult(Public):
    """The result of the BuildRun workflow."""

    id: str
    status: RunStatus
    result: str | None = None
    error: str | None = None
    review_notes: str | None = None


class RunProgress(Public):
    """The answer to the `status` query."""

    id: str
    status: RunStatus
    current_step: int
    total_steps: int


class FileChange(Public):
    path: str
    change: Literal["added", "changed", "deleted"]
    size: int = 0


class Restoration(Public):
    changes: list[FileChange]
    replaced: str  # The snapshot of what was there, which a later restore can go back to.


class Step(Public):
    """One attempt by one agent."""

    thread_id: str
    agent_id: str
    kind: StepKind
    parent_thread_id: str | None = None
    attempt: int
    plan_step_number: int | None = None
    status: StepStatus
    verification_status: Verification | None = None
    absence: Absence
    result: str | None = None
    error: str | None = None
    started_at: datetime
    finished_at: datetime | None = None

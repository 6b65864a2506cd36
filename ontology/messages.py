"""What workflows and activities say to each other: references and small decisions, never content.

All of this is stored in the histories of open runs, so a new field needs a default.
"""

from datetime import timedelta
from enum import StrEnum
from typing import Any, Literal

from pydantic import BaseModel, Field

from .base import Frozen
from .runs import RunStatus

TASK_QUEUE = "longshift"
WRONG_HOST = "WrongHost"

# These two bound how long a run stands still after its worker dies.
HEARTBEAT_TIMEOUT = timedelta(seconds=5)
WORKFLOW_TASK_TIMEOUT = timedelta(seconds=5)


def host_queue(host: str) -> str:
    """The task queue that only the workers beside a workspace poll."""
    return f"{TASK_QUEUE}@{host}"


def thread_workflow_id(run: str, thread: str) -> str:
    return f"{run}.{thread}"


class OpenRun(Frozen):
    run: str
    execution: str  # Temporal's first run id, which tells a reused workflow id apart.
    request: Any
    host: str | None


class Member(Frozen):
    id: str
    max_turns: int


class Team(Frozen):
    """The part of the pinned team that steers the workflows."""

    name: str
    host: str
    topology: str
    members: list[Member]
    step_rounds: int
    loop_threshold: int
    init_commands: list[str]  # Labels; the activity reads the command itself from the store.


class InitCommand(Frozen):
    run: str
    index: int


class SetStatus(Frozen):
    run: str
    change: int
    status: Literal[RunStatus.RUNNING, RunStatus.PAUSED, RunStatus.PENDING]


class Attempt(Frozen):
    run: str
    agent: str
    step: int
    attempt: int
    follows: list[str]  # Threads whose results this one builds on.

    @property
    def thread(self) -> str:
        return self.thread_of(self.attempt)

    def thread_of(self, attempt: int) -> str:
        return f"{self.step}.{attempt}"


class Stop(StrEnum):
    """Why a thread ended."""

    REPLIED = "replied"
    TURN_LIMIT = "turn_limit"
    LOOP = "loop"
    NO_ANSWER = "no_answer"
    CONTEXT_OVERFLOW = "context_overflow"


class ThreadState(BaseModel):
    """A thread's input, and what it carries over when it continues as new."""

    run: str
    thread: str
    host: str
    member: Member
    loop_threshold: int
    requests: int = 0
    turns: int = 0
    empty_replies: int = 0
    recent: list[str] = Field(default_factory=list)  # Fingerprints of the latest turns.
    paused: bool = False


class ThreadEnd(Frozen):
    stop: Stop
    turns: int


class Turn(Frozen):
    """The position of one model request."""

    run: str
    thread: str
    n: int


class Call(Frozen):
    label: str
    read_only: bool
    quick: bool


class TurnResult(Frozen):
    """`full` asks for compaction before anything was sent; `overflow` is the server's verdict."""

    kind: Literal["calls", "answer", "empty", "full", "overflow"]
    calls: list[Call] = Field(default_factory=list)


class ToolCall(Turn):
    index: int
    host: str


class CallResult(Frozen):
    fingerprint: str
    ends: bool


class FinishAttempt(Frozen):
    attempt: Attempt
    end: ThreadEnd


class Verdict(Frozen):
    passed: bool
    retry: bool = False
    reason: str = ""


class CloseRun(Frozen):
    run: str
    status: RunStatus
    error: str | None = None
    result_thread: str | None = None


class RunState(BaseModel):
    """All that a BuildRun knows, and carries over when it continues as new."""

    team: Team | None = None
    prepared: bool = False
    finished: list[str] = Field(default_factory=list)  # The thread that completed each step so far.
    current_step: int = 0
    paused: bool = False
    status: RunStatus = RunStatus.PENDING  # As last recorded.
    status_changes: int = 0

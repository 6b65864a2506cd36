"""What workflows and activities say to each other: references and small decisions, never content.

All of this is stored in the histories of open runs, so a new field needs a default.
"""

from datetime import timedelta
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from .base import Frozen
from .dialogue import Stance
from .leases import Need
from .runs import RunStatus, StepKind, StepStatus

TASK_QUEUE = "longshift"
WRONG_HOST = "WrongHost"
TAKES_TIME = "TakesTime"

# These two bound how long a run stands still after its worker dies.
HEARTBEAT_TIMEOUT = timedelta(seconds=5)
WORKFLOW_TASK_TIMEOUT = timedelta(seconds=4)


def host_queue(host: str) -> str:
    """The task queue that only the workers beside a workspace poll."""
    return f"{TASK_QUEUE}@{host}"


def summary_workflow_id(run: str) -> str:
    return f"summary-{run}"


def thread_workflow_id(run: str, thread: str) -> str:
    return f"{run}.{thread}"


class OpenRun(Frozen):
    run: str
    execution: str  # Temporal's first run id, which tells a reused workflow id apart.
    request: Any
    host: str | None


class Member(Frozen):
    id: str
    slot: str
    capacity: int  # How many threads of this run its slot serves at once.
    max_turns: int
    refinements: int


class Rules(Frozen):
    """What holds for every step of a run, at any depth."""

    run: str
    host: str
    step_rounds: int
    step_seconds: int
    loop_threshold: int
    converses: bool = False


class Team(Frozen):
    """The part of the pinned team that steers the workflows."""

    rules: Rules
    topology: str
    members: list[Member]
    supervisor: str | None
    planner: str | None
    has_declared_plan: bool
    can_amend_plan: bool
    max_replans: int
    discussion_rounds: int
    session_seconds: int
    total_steps: int
    init_commands: list[str]  # Labels; the activity reads the command itself from the store.
    may_have_checks: bool
    graded_iterations: int
    opens_finishing_pass: bool
    has_summariser: bool = False
    has_sandbox: bool
    seeds_knowledge: bool = False
    finishes_images: bool = False

    def member(self, agent_id: str) -> Member:
        return next(member for member in self.members if member.id == agent_id)


class InitCommand(Frozen):
    run: str
    index: int


class SetStatus(Frozen):
    run: str
    change: int
    status: RunStatus
    # A conversation also says why it is idle, and which threads wait.
    stance: Stance | None = None
    waiting: list[str] = Field(default_factory=list)


class Origin(Frozen):
    """The tool call, and which of its tasks, that a delegate or subagent works on."""

    thread: str
    tool_use_id: str
    index: int


class Assignment(Frozen):
    """One step: a piece of work for one agent."""

    key: str
    kind: StepKind
    agent: str
    number: int | None = None  # Its place in the run's count of steps; on the plan path, its plan step.
    follows: list[str] = Field(default_factory=list)  # Threads whose results it builds on.
    owes_nothing: bool = False
    origin: Origin | None = None
    iteration: int = 1

    def thread_of(self, attempt: int) -> str:
        return f"{self.key}.{attempt}"


class Attempt(Frozen):
    run: str
    step: Assignment
    number: int
    is_last: bool
    ms_left: int | None

    @property
    def thread(self) -> str:
        return self.step.thread_of(self.number)


class Stop(StrEnum):
    """Why a thread ended."""

    REPLIED = "replied"
    TURN_LIMIT = "turn_limit"
    LOOP = "loop"
    NO_ANSWER = "no_answer"
    CONTEXT_OVERFLOW = "context_overflow"
    OUT_OF_TIME = "out_of_time"
    INTERRUPTED = "interrupted"


class ThreadEnd(Frozen):
    stop: Stop
    turns: int
    ms: int


class Turn(Frozen):
    """The position of one model request, and the working time that it may take."""

    run: str
    thread: str
    n: int
    ms_left: int | None


class Asked(Frozen):
    """A question that is in the log and waits for a person."""

    run: str
    id: str
    label: str
    remind_seconds: int | None
    deadline_seconds: int | None


class Announcement(Frozen):
    question: Asked
    reminder: int


class Waiting(Frozen):
    """A thread tells its run what it waits for or, with no label, that it no longer does."""

    thread: str
    label: str | None


class Signal(Frozen):
    run: str
    key: str  # Unique to this signal, for those that bring no id of their own.
    name: str
    accepted: list[str]
    payload: str  # As it was sent. An activity makes sense of it.
    number: int = 0


class SignalEffect(Frozen):
    answered: bool = False
    interrupts: str | None = None  # An agent's id, or "" for all.
    pauses: bool = False
    follow_up: tuple[str, dict[str, Any]] | None = None  # A run's id and input.
    wakes: bool = False  # A conversation has something new to answer.
    halts_at: int = 0  # The order of a conversation's interrupt.
    ends: bool = False


class Listening(Frozen):
    run: str
    after: int  # The event that holds the last message heard.
    now: int  # The order that a steer counts as having.


class Heard(Frozen):
    """What a conversation's turn answers."""

    seq: int
    order: int
    goal: str | None = None  # The position of the entry that holds it.


class Grading(Frozen):
    run: str
    heard: Heard
    iteration: int


class TurnOver(Frozen):
    run: str
    number: int
    heard: Heard
    stop: Stop | None
    error: str | None
    requests: int
    gradings: int


class Worked(Frozen):
    ms: int = 0
    question: Asked | None = None  # Call again once it is answered.


class Call(Frozen):
    label: str
    read_only: bool
    quick: bool


class TurnResult(Worked):
    """`full` asks for compaction before anything was sent; `overflow` is the server's verdict."""

    kind: Literal["calls", "answer", "empty", "full", "overflow", "compacted", "refine", "out_of_time", "waiting"]
    calls: list[Call] = Field(default_factory=list)


class ToolCall(Turn):
    index: int
    children: list[str] | None = None  # The threads that did what the call dispatched.


class Dispatch(Frozen):
    """A call's tasks, for the workflow to run as steps. Each goes to the least busy candidate."""

    kind: StepKind
    tasks: int
    candidates: list[Member]


class CallResult(Worked):
    fingerprint: str = ""
    ends: bool = False
    dispatch: Dispatch | None = None


class GateAttempt(Frozen):
    attempt: Attempt
    end: ThreadEnd
    limit: str  # The setting that bounds the step's time.


Review = Literal["decide", "judge", "verify"]


class Verdict(Worked):
    """While `reviews` is not empty, the attempt has passed its gates and is not finished yet."""

    status: StepStatus
    retry: bool = False
    reason: str = ""
    planned: bool = False
    reviews: list[Review] = Field(default_factory=list)


class StepEnd(Frozen):
    thread: str
    attempts: int
    status: StepStatus
    reason: str
    planned: bool


class Inheritance(Frozen):
    """The steps that a fork need not do again."""

    iteration: int
    finished: dict[str, StepEnd]
    plan_steps: dict[int, StepEnd]
    replans: int


class Outset(Frozen):
    """What only a run's own host can tell it."""

    inherited: Inheritance | None = None
    need: Need | None = None
    summarisers_need: Need | None = None


class FinishingPhase(Frozen):
    run: str
    host: str
    request: dict[str, Any]


class Iteration(Frozen):
    run: str
    number: int
    result_thread: str | None = None


class CloseRun(Frozen):
    run: str
    status: RunStatus
    error: str | None = None
    result_thread: str | None = None


class Restore(Frozen):
    run: str
    undo: bool = False
    to: str | None = None

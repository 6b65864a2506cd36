"""The event set. The log of these events is the record of what was said and done."""

from datetime import datetime
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from .access import Binding
from .base import Frozen
from .content import ContentBlock
from .dialogue import CallRef, Goal, GoalResult, Say, Sending, Stance
from .extensions import HookPoint, McpTool
from .imports import Extent, ImportCounts, Source, Unreadable
from .operators import QuestionKind
from .plans import Plan
from .runs import Absence, FileChange, Lineage, RunStatus, StepKind, StepStatus, Usage, Verification
from .sandboxes import SandboxOrigin

SCHEMA_VERSION = 1
FROM_THE_ENGINE = "@"  # Begins the id of a steer that no operator sent.
FROM_A_TEAMMATE = f"{FROM_THE_ENGINE}teammate-"
INDIVIDUAL = "individual"

Assessment = Literal["step.verified", "step.trajectory_judged", "agent.reflected", "span.outcome_evaluation_end"]
SecurityLevel = Literal["Standard", "Elevated", "Restricted"]
Purpose = Literal["turn", "compaction", "discarded", "review", "summary"]


class UserMessage(Frozen):
    """The run's request or, inside a thread, the agent's task."""

    type: Literal["user.message"] = "user.message"
    content: list[ContentBlock]


class SteerQueued(Frozen):
    type: Literal["user.steer_queued"] = "user.steer_queued"
    steer_id: str
    text: str
    agent_id: str | None

    @property
    def is_a_teammates(self) -> bool:
        return self.steer_id.startswith(FROM_A_TEAMMATE)


class SteerDelivered(Frozen):
    type: Literal["user.steer_delivered"] = "user.steer_delivered"
    steer_id: str
    text: str


class Interrupted(Frozen):
    type: Literal["user.interrupt"] = "user.interrupt"
    agent_id: str | None = None
    pauses: bool = False


class FollowedUp(Frozen):
    type: Literal["user.follow_up"] = "user.follow_up"
    new_run_id: str


class SignalRejected(Frozen):
    type: Literal["user.signal_rejected"] = "user.signal_rejected"
    signal: str
    payload: str
    reason: str


class QuestionAsked(Frozen):
    type: Literal["question.asked"] = "question.asked"
    question_id: str
    kind: QuestionKind
    text: str
    agent_id: str | None
    workflow_id: str
    remind_seconds: int | None = None
    deadline_seconds: int | None = None
    default_answer: str | None = None
    spent: Usage | None = None  # When a budget ran out.


class QuestionAnnounced(Frozen):
    type: Literal["question.announced"] = "question.announced"
    question_id: str
    reminder: int


class AnswerReceived(Frozen):
    """An answer that named no question came while only this one was open."""

    type: Literal["question.answer_received"] = "question.answer_received"
    question_id: str


class QuestionAnswered(Frozen):
    type: Literal["question.answered"] = "question.answered"
    question_id: str
    text: str
    by: str
    reason: str = ""  # For a denial.
    is_error: bool = False  # For the result of a client's tool.


class ClientSent(Frozen):
    """What a conversation's client sent. A message reaches the lead's thread when its turn comes."""

    type: Literal["client.sent"] = "client.sent"
    sending: Sending
    number: int  # Among the run's signals.

    @property
    def asks_for_work(self) -> bool:
        return any(isinstance(one, Say | Goal) for one in self.sending.inputs)


class ResultRelayed(Frozen):
    """The tool result that is logged with this is the one that the client sent."""

    type: Literal["client.result_relayed"] = "client.result_relayed"


class BudgetSet(Frozen):
    """Takes the place of the team's budget."""

    type: Literal["session.budget_set"] = "session.budget_set"
    usd: float | None


class Standing(Frozen):
    """Where a conversation stands, from its client's side."""

    type: Literal["session.standing"] = "session.standing"
    stance: Stance
    awaited: list[CallRef] = Field(default_factory=list)
    usage: Usage = Field(default_factory=Usage)
    budget_usd: float | None = None
    active_ms: int = 0

    def active_ms_by(self, now: datetime, logged_at: datetime) -> int:
        since = max(0, round((now - logged_at).total_seconds() * 1000))
        return self.active_ms + since * (self.stance == "running")


class TurnEnded(Frozen):
    type: Literal["session.turn_ended"] = "session.turn_ended"
    stop: str | None  # None if an activity failed.
    error: str | None


class GoalSet(Frozen):
    type: Literal["goal.set"] = "goal.set"
    goal_id: str
    text: str


class GradingStarted(Frozen):
    type: Literal["goal.grading_started"] = "goal.grading_started"
    goal_id: str
    iteration: int  # From 0.


class GoalGraded(Frozen):
    type: Literal["goal.graded"] = "goal.graded"
    goal_id: str
    iteration: int
    result: GoalResult
    explanation: str


class Descended(Frozen):
    type: Literal["session.descended"] = "session.descended"
    lineage: Lineage


class SystemMessage(Frozen):
    """The engine's own words to an agent."""

    type: Literal["system.message"] = "system.message"
    content: list[ContentBlock]


class AgentMessage(Frozen):
    type: Literal["agent.message"] = "agent.message"
    content: list[ContentBlock]


class OperatorNotified(Frozen):
    """An agent's news for people, which waits for no answer."""

    type: Literal["agent.notified"] = "agent.notified"
    agent_id: str
    text: str


class AgentThinking(Frozen):
    type: Literal["agent.thinking"] = "agent.thinking"
    content: list[ContentBlock]


def tool_use_id(request: int, index: int) -> str:
    """A call's id comes from its position. Servers repeat theirs, and some accept only nine characters."""
    return f"c{request:05}{index:03}"


class ToolUse(Frozen):
    type: Literal["agent.tool_use"] = "agent.tool_use"
    tool_use_id: str
    name: str
    input: dict[str, Any]
    # A faulty call is never run. Its input is empty and `raw_input` keeps what the model sent.
    fault: Literal["malformed", "cut_off"] | None = None
    raw_input: str | None = None


class ToolStarted(Frozen):
    """A call whose effect lies outside the sandbox is about to be made, and must not be made again."""

    type: Literal["agent.tool_started"] = "agent.tool_started"
    tool_use_id: str


class RenderQueued(Frozen):
    """A job is about to be sent to ComfyUI under this id."""

    type: Literal["media.render_queued"] = "media.render_queued"
    job: str
    owner: str  # The position of the tool's call, or `finishing`.
    service: str
    path: str
    prompt: str
    seed: int


class RenderCalledOff(Frozen):
    type: Literal["media.render_called_off"] = "media.render_called_off"
    owner: str


class ToolsListed(Frozen):
    type: Literal["mcp.tools_listed"] = "mcp.tools_listed"
    tools: dict[str, McpTool]


class HookRan(Frozen):
    type: Literal["hook.ran"] = "hook.ran"
    hook: str
    on: HookPoint
    tool_use_id: str | None = None
    decision: Literal["allow", "deny", "modify"]
    reason: str = ""
    replacement: dict[str, Any] | str | None = None

    @property
    def refusal(self) -> str:
        return f"The hook {self.hook} said no: {self.reason}"


class ToolResult(Frozen):
    type: Literal["agent.tool_result"] = "agent.tool_result"
    tool_use_id: str
    content: list[ContentBlock]
    is_error: bool = False
    security_level: SecurityLevel = "Standard"
    seen: dict[str, str] = Field(default_factory=dict)  # Path to digest, of files the agent now knows.
    sources: list[str] | None = None  # The addresses that a successful search or fetch returned.
    duration_ms: int = 0


class ContextCompacted(Frozen):
    type: Literal["agent.thread_context_compacted"] = "agent.thread_context_compacted"
    summary: str
    first_kept_seq: int


class ConversationCarried(Frozen):
    """The thread goes on from an earlier run's conversation, which began with these words."""

    type: Literal["agent.conversation_carried"] = "agent.conversation_carried"
    run: str
    opening: str


class ExchangeCarried(Frozen):
    """A reply in that conversation, with all that answered it. It is context, and no work of this thread."""

    type: Literal["agent.exchange_carried"] = "agent.exchange_carried"
    text: str
    calls: list[ToolUse]
    results: list[ToolResult]
    follow_ups: list[str]


class EntryKept(Frozen):
    """A line of an imported transcript that no other event stands for, as it was written."""

    type: Literal["import.entry_kept"] = "import.entry_kept"
    file: str
    line: int
    kind: str
    entry: str


class Imported(Frozen):
    type: Literal["import.finished"] = "import.finished"
    source: Source
    files: dict[str, Extent]
    counts: ImportCounts
    unreadable: list[Unreadable]
    warnings: list[str]


class ContextLimited(Frozen):
    """The model holds less than the team's context_window. From here on the thread keeps within `window`."""

    type: Literal["agent.thread_context_limited"] = "agent.thread_context_limited"
    window: int
    overflowed: bool  # Found out the hard way, rather than by asking.


class Agent(Frozen):
    """All that one thread is configured with. It cannot change while the thread runs."""

    id: str
    name: str
    system_prompt: str
    tools: list[str]
    requestable: list[str] = Field(default_factory=list)  # What `tool_requests` may add.
    restricted: list[str] = Field(default_factory=list)
    unrestricted: list[str] = Field(default_factory=list)  # Names that are exceptions to those patterns.
    client_tools: list[str] = Field(default_factory=list)  # Those of `tools` that its client carries out.
    slot: str
    model: str
    temperature: float
    max_tokens: int
    context_window: int
    reasoning_effort: str | None
    max_turns: int
    slot_capacity: int
    version: str | None = None  # Such as website/builder@3.
    binding: Binding = Field(default_factory=Binding)
    sandbox: str = "@team"
    agent_type: str = INDIVIDUAL

    @property
    def type_address(self) -> str:
        """Where to send a steer for all agents of its type. No agent's id has a colon."""
        return f"type:{self.agent_type}"

    def may_call(self, tool: str) -> bool:
        return tool in self.tools or tool in self.requestable


class ThreadStarted(Frozen):
    type: Literal["subagent.started"] = "subagent.started"
    agent: Agent
    kind: StepKind
    iteration: int
    depth: int
    parent_thread_id: str | None
    parent_tool_use_id: str | None
    owed: list[str]
    check: str | None
    relevant_files: list[str]  # Existing files that the task concerns.
    refusal: str | None = None  # A hook's, which keeps the agent from working.


class ThreadStopped(Frozen):
    type: Literal["subagent.stopped"] = "subagent.stopped"
    reason: str


class ModelRequestEnd(Frozen):
    type: Literal["span.model_request_end"] = "span.model_request_end"
    model: str
    slot: str
    purpose: Purpose
    model_usage: Usage
    finish_reason: str
    duration_ms: int
    # Reasoning items that the server wants back unchanged, keyed by the field that carries them.
    provider_state: dict[str, list[dict[str, Any]]] = Field(default_factory=dict)


class PermissionDecided(Frozen):
    type: Literal["permission.decided"] = "permission.decided"
    tool_use_id: str
    tool: str
    allowed: bool
    reason: str
    approved_by: str | None = None


class ArtifactWritten(Frozen):
    type: Literal["artifact.written"] = "artifact.written"
    path: str
    agent_id: str
    size: int
    digest: str
    previous_digest: str | None
    draft: str | None = None  # Names the file beside it that is renamed into place.


class StepStarted(Frozen):
    type: Literal["step.started"] = "step.started"
    agent_id: str
    kind: StepKind
    attempt: int
    step_number: int | None
    parent_thread_id: str | None


class _Judged(Frozen):
    status: StepStatus
    absence: Absence = Absence.NONE
    error: str | None = None
    worth_retrying: bool = False
    result: str | None = None
    files: list[str] = Field(default_factory=list)  # What the step changed, over all its attempts.
    planned: bool = False
    review_notes: list[str] = Field(default_factory=list)


class GatesChecked(_Judged):
    """How an attempt stands by its files, sources and check, before any model reviews it."""

    type: Literal["step.gates_checked"] = "step.gates_checked"


class StepFinished(_Judged):
    type: Literal["step.finished"] = "step.finished"
    verification_status: Verification | None = None


class Ran(Frozen):
    command: str
    exit_code: int | None
    output: str  # Empty for an agent's command, whose result holds it.
    agent: str | None = None  # None for an operator.
    sandbox: str = ""
    container_id: str = ""
    working_directory: str = ""
    duration_ms: int = 0


class CommandStarted(Frozen):
    """Logged only where a project can move: its next host cannot ask the lost one what had been started."""

    type: Literal["sandbox.command_started"] = "sandbox.command_started"
    epoch: int


class CommandRan(Ran):
    type: Literal["sandbox.command_ran"] = "sandbox.command_ran"


class CheckRan(Ran):
    type: Literal["step.check_ran"] = "step.check_ran"


class Criterion(Frozen):
    text: str
    met: bool
    evidence: str


class Assessed(Frozen):
    """A model's review, criterion by criterion. The verdict is computed from those, never taken on its word."""

    type: Assessment
    verdict: Verification
    criteria: list[Criterion]
    problem: str | None = None  # Why it is inconclusive.

    @property
    def score(self) -> float | None:
        return sum(criterion.met for criterion in self.criteria) / len(self.criteria) if self.criteria else None

    @property
    def objections(self) -> str:
        return self.problem or " ".join(f"Not met: {c.text} ({c.evidence})" for c in self.criteria if not c.met)


class DecisionMade(Frozen):
    type: Literal["decision.made"] = "decision.made"
    primitive: Literal["choice", "score", "noul"]
    question: str
    question_hash: str
    options_count: int
    input_excerpt: str
    chosen_value: str | None
    probability: float | None
    calibrated: bool
    backend: str
    model_id: str
    slot: str
    latency_ms: int
    agent_name: str
    round: int
    outcome: Literal["ok", "refused", "timeout", "error"]
    action: Literal["bounced", "passed", "shadow"]


class PlanWritten(Frozen):
    """The whole plan, each time that it is made or changed."""

    type: Literal["plan.created", "plan.updated"]
    iteration: int
    plan: Plan


class WorkspaceRecorded(Frozen):
    type: Literal["workspace.recorded"] = "workspace.recorded"
    snapshot: str
    as_of: int | None = None  # The run's last event when recording began. Other threads may have worked since.


class WorkspaceRestored(Frozen):
    type: Literal["workspace.restored"] = "workspace.restored"
    snapshot: str
    replaced_snapshot: str
    to_start: bool  # To how it was before the run, rather than back from an earlier restore.


class WorkspaceMoved(Frozen):
    """The project's host was lost, and another has restored the files as they were last known."""

    type: Literal["workspace.moved"] = "workspace.moved"
    from_host: str
    from_path: str
    to_host: str
    lost_commands: list[str] = Field(default_factory=list)  # They had ended, but their changes were not recorded yet.
    unknown_commands: list[str] = Field(default_factory=list)  # They were running.
    lost_paths: list[str] = Field(default_factory=list)  # No snapshot holds their content.


class SandboxStarted(Frozen):
    type: Literal["sandbox.started"] = "sandbox.started"
    backend: str
    network: bool
    description: str
    origin: SandboxOrigin | None = None


class InitCommandRan(Ran):
    type: Literal["sandbox.init_command"] = "sandbox.init_command"


class SandboxClaimed(Frozen):
    type: Literal["sandbox.claimed"] = "sandbox.claimed"
    sandbox: str
    by_thread: str


class PortPublished(Frozen):
    type: Literal["sandbox.port_published"] = "sandbox.port_published"
    sandbox: str
    container_port: int
    host_port: int
    label: str


class LimitReached(Frozen):
    type: Literal["sandbox.limit_reached"] = "sandbox.limit_reached"
    sandbox: str
    limit: Literal["memory_limit", "process_limit", "disk_quota"]


class NetworkRefused(Frozen):
    type: Literal["network.refused"] = "network.refused"
    sandbox: str | None  # None for a web tool.
    host: str
    port: int | None
    reason: str


class DeploymentChanged(Frozen):
    type: Literal["deployment.published", "deployment.stopped", "deployment.preview_opened"]
    deployment_id: str
    url: str
    version: int | None = None  # A preview has none.


class Notice(Frozen):
    """Something the operator should know, such as a model server that is being waited for."""

    type: Literal["session.notice"] = "session.notice"
    text: str


class LeaseChanged(Frozen):
    type: Literal["session.lease"] = "session.lease"
    state: Literal["waiting", "held", "given_up"]
    text: str
    units: dict[str, list[str]]  # By arbiter.


class RunRunning(Frozen):
    type: Literal["session.status_running"] = "session.status_running"
    status: Literal[RunStatus.RUNNING] = RunStatus.RUNNING


class RunIdle(Frozen):
    type: Literal["session.status_idle"] = "session.status_idle"
    status: RunStatus


class RunEnded(Frozen):
    type: Literal["session.status_terminated"] = "session.status_terminated"
    status: RunStatus
    result: str | None = None
    error: str | None = None
    review_notes: list[str] = Field(default_factory=list)
    files: list[FileChange] = Field(default_factory=list)


Event = Annotated[
    UserMessage
    | SteerQueued
    | SteerDelivered
    | Interrupted
    | FollowedUp
    | SignalRejected
    | QuestionAsked
    | QuestionAnnounced
    | AnswerReceived
    | QuestionAnswered
    | ClientSent
    | ResultRelayed
    | BudgetSet
    | Standing
    | TurnEnded
    | GoalSet
    | GradingStarted
    | GoalGraded
    | Descended
    | SystemMessage
    | AgentMessage
    | OperatorNotified
    | AgentThinking
    | ToolUse
    | ToolStarted
    | ToolResult
    | RenderQueued
    | RenderCalledOff
    | ToolsListed
    | HookRan
    | ContextCompacted
    | ConversationCarried
    | ExchangeCarried
    | EntryKept
    | Imported
    | ContextLimited
    | ThreadStarted
    | ThreadStopped
    | ModelRequestEnd
    | PermissionDecided
    | ArtifactWritten
    | StepStarted
    | GatesChecked
    | StepFinished
    | CheckRan
    | Assessed
    | DecisionMade
    | PlanWritten
    | WorkspaceRecorded
    | WorkspaceRestored
    | WorkspaceMoved
    | SandboxStarted
    | InitCommandRan
    | CommandStarted
    | CommandRan
    | SandboxClaimed
    | PortPublished
    | LimitReached
    | NetworkRefused
    | DeploymentChanged
    | Notice
    | RunRunning
    | RunIdle
    | LeaseChanged
    | RunEnded,
    Field(discriminator="type"),
]


@cache
def event_adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)


class Logged(Frozen):
    """An event in its envelope."""

    position: str
    part: int
    run_id: str
    seq: int
    thread_id: str | None
    schema_version: int
    processed_at: datetime
    event: Event

    @property
    def step_key(self) -> str:
        """A thread's id is its step's key and the number of the attempt."""
        return (self.thread_id or "").rpartition(".")[0]

    def flat(self) -> dict[str, Any]:
        """The form that `longshift events` prints: envelope and event in one object."""
        envelope = self.model_dump(mode="json")
        event, place = envelope.pop("event"), f"{self.run_id}/{envelope.pop('position')}/{envelope.pop('part')}"
        return {"seq": self.seq, "type": event["type"], "id": place, **envelope, **event}

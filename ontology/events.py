"""The event set. The log of these events is the record of what was said and done."""

from datetime import datetime
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

from .base import Frozen
from .content import ContentBlock
from .runs import Absence, FileChange, RunStatus, StepStatus, Usage

SCHEMA_VERSION = 1


class UserMessage(Frozen):
    """The run's request or, inside a thread, the agent's task."""

    type: Literal["user.message"] = "user.message"
    content: list[ContentBlock]


class SystemMessage(Frozen):
    """The engine's own words to an agent."""

    type: Literal["system.message"] = "system.message"
    content: list[ContentBlock]


class AgentMessage(Frozen):
    type: Literal["agent.message"] = "agent.message"
    content: list[ContentBlock]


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


class ToolResult(Frozen):
    type: Literal["agent.tool_result"] = "agent.tool_result"
    tool_use_id: str
    content: list[ContentBlock]
    is_error: bool = False
    seen: dict[str, str] = Field(default_factory=dict)  # Path to digest, of files the agent now knows.
    duration_ms: int = 0


class ContextCompacted(Frozen):
    type: Literal["agent.thread_context_compacted"] = "agent.thread_context_compacted"
    summary: str
    first_kept_seq: int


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
    slot: str
    model: str
    temperature: float
    max_tokens: int
    context_window: int
    reasoning_effort: str | None


class ThreadStarted(Frozen):
    type: Literal["subagent.started"] = "subagent.started"
    agent: Agent
    owed: list[str]
    relevant_files: list[str]  # Existing files that the task concerns.


class ThreadStopped(Frozen):
    type: Literal["subagent.stopped"] = "subagent.stopped"
    reason: str


class ModelRequestEnd(Frozen):
    type: Literal["span.model_request_end"] = "span.model_request_end"
    model: str
    slot: str
    purpose: Literal["turn", "compaction", "discarded"]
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


class ArtifactWritten(Frozen):
    type: Literal["artifact.written"] = "artifact.written"
    path: str
    agent_id: str
    size: int
    digest: str
    previous_digest: str | None


class StepStarted(Frozen):
    type: Literal["step.started"] = "step.started"
    agent_id: str
    step_number: int
    attempt: int


class StepFinished(Frozen):
    """The gate's verdict on one attempt."""

    type: Literal["step.finished"] = "step.finished"
    status: StepStatus
    absence: Absence = Absence.NONE
    error: str | None = None
    result: str | None = None
    review_notes: list[str] = Field(default_factory=list)


class WorkspaceRecorded(Frozen):
    type: Literal["workspace.recorded"] = "workspace.recorded"
    snapshot: str


class WorkspaceRestored(Frozen):
    type: Literal["workspace.restored"] = "workspace.restored"
    snapshot: str
    replaced_snapshot: str


class SandboxStarted(Frozen):
    type: Literal["sandbox.started"] = "sandbox.started"
    backend: str
    network: bool
    description: str


class InitCommandRan(Frozen):
    type: Literal["sandbox.init_command"] = "sandbox.init_command"
    command: str
    exit_code: int | None
    output: str


class DeploymentChanged(Frozen):
    type: Literal["deployment.published", "deployment.stopped"]
    deployment_id: str
    url: str


class Notice(Frozen):
    """Something the operator should know, such as a model server that is being waited for."""

    type: Literal["session.notice"] = "session.notice"
    text: str


class RunRunning(Frozen):
    type: Literal["session.status_running"] = "session.status_running"
    status: Literal[RunStatus.RUNNING] = RunStatus.RUNNING


class RunIdle(Frozen):
    type: Literal["session.status_idle"] = "session.status_idle"
    status: Literal[RunStatus.PAUSED, RunStatus.WAITING, RunStatus.PENDING]


class RunEnded(Frozen):
    type: Literal["session.status_terminated"] = "session.status_terminated"
    status: RunStatus
    result: str | None = None
    error: str | None = None
    review_notes: list[str] = Field(default_factory=list)
    files: list[FileChange] = Field(default_factory=list)


Event = Annotated[
    UserMessage
    | SystemMessage
    | AgentMessage
    | AgentThinking
    | ToolUse
    | ToolResult
    | ContextCompacted
    | ContextLimited
    | ThreadStarted
    | ThreadStopped
    | ModelRequestEnd
    | PermissionDecided
    | ArtifactWritten
    | StepStarted
    | StepFinished
    | WorkspaceRecorded
    | WorkspaceRestored
    | SandboxStarted
    | InitCommandRan
    | DeploymentChanged
    | Notice
    | RunRunning
    | RunIdle
    | RunEnded,
    Field(discriminator="type"),
]


@cache
def event_adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Event)


class Logged(Frozen):
    """An event in its envelope."""

    id: str
    run_id: str
    seq: int
    thread_id: str | None
    schema_version: int
    processed_at: datetime
    event: Event

    def flat(self) -> dict[str, Any]:
        """The form that `longshift events` prints: envelope and event in one object."""
        envelope = self.model_dump(mode="json")
        event = envelope.pop("event")
        return {"seq": self.seq, "type": event["type"], **envelope, **event}

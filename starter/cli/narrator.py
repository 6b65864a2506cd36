"""A run's events as lines for people, and what is under way as a live view below them."""

from rich.console import Group, RenderableType
from rich.spinner import Spinner

from ...activities.models.budget import BYTES_PER_TOKEN
from ...activities.network.rules import Denied
from ...activities.tools.declaration import label
from ...ontology import events as ev
from ...ontology.content import one_line, text_of
from ...ontology.dialogue import Goal, Say
from ...ontology.imports import IMPORTED
from ...ontology.obligations import parse_all
from ...ontology.plans import Plan
from ...ontology.runs import RunStatus, StepKind, StepStatus, Usage
from ...store.live import Draft
from .output import line, progress
from .plan_tree import plan_tree
from .summary import how_to_answer, lineage_in_words, tokens

Parts = list[str | tuple[str, str]]

_MOST_ROWS_AT_THE_END = 40
_SHOWN_AT_ONCE = ("run_command", "delegate", "spawn_subagents")  # These may take long.
_REVIEWERS = {
    "step.verified": "verifier",
    "step.trajectory_judged": "trajectory judge",
    "agent.reflected": "critic",
    "span.outcome_evaluation_end": "Grader",
}


class Narrator:
    def __init__(self, run_id: str) -> None:
        self._run_id = run_id
        self._usage = Usage()
        self._calls: dict[tuple[str | None, str], ev.ToolUse] = {}
        self._threads: dict[str | None, ev.ThreadStarted] = {}
        self._last_thread: str | None = None
        self._plan: Plan | None = None
        self._plan_steps: dict[str | None, int] = {}
        self._plan_status: dict[int, str] = {}
        self._paused = False
        self._spinner = Spinner("dots", style="cyan")
        self._doing = "starting"

    def __rich__(self) -> RenderableType:
        busy = f"{len(self._threads)} agents  " * (len(self._threads) > 1)
        text = line((f"{tokens(self._usage)}  {busy}", "dim"), "paused" if self._paused else self._doing)
        text.truncate(progress.width - 4, overflow="ellipsis")
        self._spinner.update(text=text)
        rows = max(3, progress.height // 2)
        tree = [plan_tree(self._plan, self._plan_status, progress.width, rows)] if self._plan else []
        return Group(*tree, self._spinner)

    def streaming(self, draft: Draft) -> None:
        text = " ".join(draft.parts.values())
        self._doing = f"writing (~{len(text) // BYTES_PER_TOKEN}): {' '.join(text[-400:].split())[-60:]}"

    def tell(self, item: ev.Logged) -> RenderableType | None:
        thread, event = item.thread_id, item.event
        if isinstance(event, ev.PlanWritten):
            self._plan, self._plan_status = event.plan, self._plan_status if event.type == "plan.updated" else {}
            return plan_tree(event.plan, self._plan_status, progress.width)
        if isinstance(event, ev.RunEnded) and self._plan:
            return plan_tree(self._plan, self._plan_status, progress.width, _MOST_ROWS_AT_THE_END)
        started = self._threads.get(thread)
        if not (parts := self._parts(thread, event)):
            return None
        # Where threads interleave, a line says whose it is.
        whose = f"{started.agent.id} {thread}  " if started and thread != self._last_thread else ""
        self._last_thread = thread if not whose else None
        return line("  " * bool(started), (whose, "cyan"), *parts)

    def _parts(self, thread: str | None, event: ev.Event) -> Parts | None:
        match event:
            case ev.StepStarted(kind=StepKind.PLAN_STEP, step_number=int(number)):
                self._plan_steps[thread], self._plan_status[number] = number, "running"
            case ev.ThreadStarted():
                self._threads[thread], self._doing = event, "waiting for the model"
                owes = "; ".join(obligation.in_words() for obligation in parse_all(event.owed))
                about = f"  step {thread}, {event.agent.model}" + f", owes {owes}" * bool(owes)
                return [(event.agent.id, "bold cyan"), (about, "dim")]
            case ev.ModelRequestEnd():
                self._usage += event.model_usage
            case ev.UserMessage() if (started := self._threads.get(thread)) and started.agent.slot == IMPORTED:
                return [(f"> {one_line(text_of(event.content), 200)}", "magenta")]
            case ev.ClientSent() if event.asks_for_work:
                said = " ".join(one.text for one in event.sending.inputs if isinstance(one, Say | Goal))
                return [(f"> {one_line(said, 200)}", "magenta")]
            case ev.TurnEnded():
                self._doing = "idle"
                return [(event.error, "red")] if event.error else None
            case ev.AgentMessage():
                return [(one_line(text_of(event.content), 200), "italic")]
            case ev.ToolUse():
                self._calls[thread, event.tool_use_id], self._doing = event, label(event.name, event.input)
                return [self._doing] if event.name in _SHOWN_AT_ONCE else None
            case ev.ToolResult():
                self._doing = "waiting for the model"
                return _finished_call(self._calls.pop((thread, event.tool_use_id)), event)
            case ev.StepFinished():
                if thread in self._plan_steps:
                    self._plan_status[self._plan_steps.pop(thread)] = event.status.lower()
                return self._verdict(self._threads.pop(thread), event)
            case ev.QuestionAsked() | ev.QuestionAnswered():
                self._doing = "waiting for you" if isinstance(event, ev.QuestionAsked) else "going on"
            case ev.RunIdle() | ev.RunRunning() if self._paused != (event.status == RunStatus.PAUSED):
                self._paused = not self._paused
                return [(f"Paused: `longshift resume {self._run_id}`" if self._paused else "Resumed", "yellow")]
        return _remark(event)

    def _verdict(self, started: ev.ThreadStarted, step: ev.StepFinished) -> Parts:
        if step.status != StepStatus.COMPLETED:
            gate = f"gate: {step.absence}. " * (step.absence != "None")
            return [(f"✗ {gate}{one_line(step.error or '', 400)}", "red")]
        if step.review_notes:
            return [(f"! {' '.join(step.review_notes)}", "yellow")]
        passed = "gate passed" if started.owed and not step.planned else "done"
        return [(f"✓ {passed}", "green"), (f"  so far {tokens(self._usage)}", "dim")]


def _finished_call(call: ev.ToolUse, result: ev.ToolResult) -> Parts | None:
    if call.name in _SHOWN_AT_ONCE and not result.is_error:
        return None
    if call.name == "reply" and not result.is_error:
        return [(one_line(str(call.input.get("message")), 200), "italic")]
    told = text_of(result.content)
    why = one_line(told.rpartition("\n")[2] if call.name == "run_command" else told, 120)
    return [label(call.name, call.input), (f"  {why}" * result.is_error, "red")]


def _remark(event: ev.Event) -> Parts | None:
    match event:
        case ev.Assessed():
            met = f" ({sum(c.met for c in event.criteria)}/{len(event.criteria)})" * bool(event.criteria)
            return [
                (f"{_REVIEWERS[event.type]}: {event.verdict}{met}", "dim" if event.verdict == "passed" else "yellow")
            ]
        case ev.DecisionMade():
            return [(f"decision: {event.chosen_value or event.outcome}, {event.action}", "dim")]
        case ev.CheckRan():
            return [(f"check {one_line(event.command)}", "dim" if event.exit_code == 0 else "red")]
        case ev.ContextCompacted():
            return [("conversation compacted", "dim")]
        case ev.ConversationCarried():
            return [(f"goes on with the conversation of {event.run}", "dim")]
        case ev.ContextLimited(overflowed=True):
            return [(f"the model's real context window is about {event.window} tokens", "yellow")]
        case ev.SandboxStarted():
            return [(f"Sandbox: {event.description}", "dim")]
        case ev.InitCommandRan():
            return [(f"Init: {one_line(event.command)}", "dim" if event.exit_code == 0 else "red")]
        case ev.CommandRan(agent=None):
            return [(f"The operator ran: {one_line(event.command)}", "magenta")]
        case ev.PortPublished():
            name = event.label or f"Port {event.container_port}"
            return [(f"{name} of {event.sandbox} is at http://127.0.0.1:{event.host_port}", "cyan")]
        case ev.DeploymentChanged(type="deployment.preview_opened"):
            return [(f"A live preview is at {event.url}", "cyan")]
        case ev.DeploymentChanged(type="deployment.published"):
            return [(f"Published at {event.url}, as version {event.version}", "cyan")]
        case ev.NetworkRefused():
            return [(str(Denied(event.host, event.port, event.reason)), "yellow")]
        case ev.LimitReached():
            return [(f"The sandbox of {event.sandbox} reached its {event.limit}", "red")]
        case ev.HookRan(decision="modify"):
            return [(f"hook {event.hook}: modified ({event.on})", "dim")]
        case ev.HookRan(decision="deny", on="after_tool" | "before_compaction"):
            return [(one_line(event.refusal, 200), "yellow")]
        case ev.ToolsListed():
            return [(f"MCP: {one_line(', '.join(event.tools), 200)}", "dim")]
        case ev.OperatorNotified():
            return [(f"! {one_line(event.text, 600)}", "yellow")]
        case ev.SteerQueued(is_a_teammates=False):
            return [(f"Steer for {event.agent_id or 'all'}: {one_line(event.text, 200)}", "magenta")]
        case ev.SteerDelivered():
            return [(f"steered: {one_line(event.text)}", "magenta")]
        case ev.Interrupted():
            return [("interrupted", "magenta")]
        case ev.SignalRejected():
            return [(f"The signal {event.signal} was rejected: {event.reason}", "red")]
        case ev.QuestionAsked():
            return [(f"? {one_line(event.text, 600)}\n", "yellow"), f"  {how_to_answer(event.question_id, event.kind)}"]
        case ev.QuestionAnswered():
            return [(f"{event.by} answered {event.question_id}: {one_line(event.text, 200)}", "magenta")]
        case ev.FollowedUp():
            return [(f"A follow-up is queued as {event.new_run_id}", "magenta")]
        case ev.Descended():
            return [(lineage_in_words(event.lineage), "dim")]
        case ev.LeaseChanged():
            return [(event.text, "yellow" if event.state == "waiting" else "dim")]
        case ev.Notice():
            return [(event.text, "yellow")]
    return None

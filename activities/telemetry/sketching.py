"""From a stretch of a run's log to spans. Each is drawn from the event that ends it, so the log yields it once."""

from collections.abc import Sequence
from datetime import timedelta

from opentelemetry.trace import SpanKind
from opentelemetry.util.types import AttributeValue

from ...ontology import events as ev
from ...ontology.content import text_of
from ...ontology.runs import RunStatus, StepStatus, Usage
from ...ontology.views import Run
from ...store.database import Store
from ...store.log import Position, first, only
from .content import Content
from .identity import ROOT, Sketch, thread_key

OPERATION = "gen_ai.operation.name"
_PROVIDER = {"gen_ai.provider.name": "openai"}  # The protocol that every slot speaks.
_REVIEWS = {
    "step.verified": "verifier",
    "step.trajectory_judged": "judge",
    "agent.reflected": "reflection",
    "span.outcome_evaluation_end": "outcome",
}

Attributes = dict[str, AttributeValue | None]


def _call_key(thread: str | None, tool_use_id: str) -> str:
    return f"call:{thread}/{tool_use_id}"


def _request_of(result: ev.ToolResult) -> int:
    """The inverse of `events.tool_use_id`."""
    return int(result.tool_use_id[1:-3])


def _spent(usage: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_input_tokens,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_creation_input_tokens,
        "longshift.cost_usd": float(usage.cost_usd),
        "longshift.lost_requests": usage.lost_requests,
    }


class Sketcher:
    """`run` must have been read after the events, so that it lists each of their steps."""

    def __init__(self, store: Store, run: Run, content: Content) -> None:
        self._store, self._run, self._content = store, run, content
        self._steps = {step.thread_id: step for step in run.steps}
        self._read: dict[str, Sequence[ev.Event]] = {}

    async def sketches(self, batch: Sequence[ev.Logged]) -> list[Sketch]:
        """Of the events that were appended together."""
        said = self._read[batch[0].position] = [item.event for item in batch]
        found = [sketch for item in batch if (sketch := await self._sketch(item, said))]
        for sketch in found:
            sketch.attributes |= {"gen_ai.conversation.id": self._run.id, "longshift.thread": batch[0].thread_id}
        return found

    async def _sketch(self, item: ev.Logged, said: Sequence[ev.Event]) -> Sketch | None:
        match event := item.event:
            case ev.RunEnded():
                return await self._workflow(item, event)
            case ev.StepFinished() if item.thread_id:
                return await self._agent(item, item.thread_id, event)
            case ev.ModelRequestEnd():
                return await self._chat(item, event, said)
            case ev.ToolResult() if item.thread_id:
                return await self._tool(item, item.thread_id, event, first(said, ev.CommandRan))
            case ev.QuestionAnswered():
                return await self._wait(item, event)
            case ev.GatesChecked():
                verdict = "failed" if event.status == StepStatus.FAILED else "passed"
                return self._gate(item, "outputs", verdict, event.error, {"longshift.absence": event.absence.value})
            case ev.CheckRan():
                verdict, ms = "passed" if event.exit_code == 0 else "failed", event.duration_ms
                return self._gate(item, "check", verdict, event.output, {"process.exit.code": event.exit_code}, ms)
            case ev.Assessed():
                gate = _REVIEWS[event.type]
                return self._gate(item, gate, event.verdict, event.objections, {"longshift.score": event.score})
            case ev.DecisionMade():
                return self._gate(item, "decision", event.action, event.chosen_value, {}, event.latency_ms)
        return None

    async def _workflow(self, item: ev.Logged, ended: ev.RunEnded) -> Sketch:
        run, content = self._run, self._content
        attributes: Attributes = {
            OPERATION: "invoke_workflow",
            "gen_ai.workflow.name": run.template,
            "longshift.status": ended.status.value,
            "longshift.source_agent": run.source_agent,
            "longshift.descends_from": run.lineage and run.lineage.run,
            # Not under gen_ai.usage, where a backend would add them to those of the requests.
            "longshift.run.input_tokens": run.usage.input_tokens,
            "longshift.run.output_tokens": run.usage.output_tokens,
            "longshift.run.cost_usd": float(run.usage.cost_usd),
            "gen_ai.input.messages": content.asked(await self._at(None, "request")) if content.is_wanted else None,
            "gen_ai.output.messages": content.answered(ended.result),
        }
        return Sketch(
            *(ROOT, None, f"invoke_workflow {run.template or ''}".strip(), run.created_at, item.processed_at),
            attributes=attributes,
            error_type="run_failed" if ended.status == RunStatus.FAILED else None,
            error=content.text(ended.error),
        )

    async def _agent(self, item: ev.Logged, thread: str, finished: ev.StepFinished) -> Sketch:
        step, began, content = self._steps[thread], await self._at(thread, "begin"), self._content
        start = only(began, ev.ThreadStarted)
        attributes: Attributes = {
            OPERATION: "invoke_agent",
            **_PROVIDER,
            "gen_ai.agent.id": start.agent.id,
            "gen_ai.agent.name": start.agent.name,
            "gen_ai.agent.version": start.agent.version,
            "longshift.agent.type": start.agent.agent_type,
            "gen_ai.request.model": start.agent.model,
            "longshift.step.kind": step.kind.value,
            "longshift.step.attempt": step.attempt,
            "longshift.status": finished.status.value,
            "gen_ai.system_instructions": content.instructions(start.agent.system_prompt),
            "gen_ai.input.messages": content.asked(began),
            "gen_ai.output.messages": content.answered(finished.result),
        }
        parent = _call_key(start.parent_thread_id, start.parent_tool_use_id) if start.parent_tool_use_id else ROOT
        return Sketch(
            *(thread_key(thread), parent, f"invoke_agent {start.agent.name}", step.started_at, item.processed_at),
            attributes=attributes,
            error_type="step_failed" if finished.status == StepStatus.FAILED else None,
            error=content.text(finished.error),
        )

    async def _chat(self, item: ev.Logged, request: ev.ModelRequestEnd, said: Sequence[ev.Event]) -> Sketch:
        agent = await self._agent_of(item.thread_id) if item.thread_id else None
        attributes: Attributes = {
            OPERATION: "chat",
            **_PROVIDER,
            "gen_ai.agent.name": agent and agent.name,
            "gen_ai.request.model": request.model,
            "gen_ai.response.finish_reasons": [request.finish_reason[:40]] if request.finish_reason else None,
            **_spent(request.model_usage),
            "longshift.slot": request.slot,
            "longshift.purpose": request.purpose,
            "gen_ai.output.messages": self._content.replied(said, request.finish_reason),
        }
        sketch = _lasting(item, f"chat {request.model}", request.duration_ms, attributes)
        sketch.kind = SpanKind.CLIENT
        return sketch

    async def _tool(self, item: ev.Logged, thread: str, result: ev.ToolResult, ran: ev.CommandRan | None) -> Sketch:
        agent, asked = await self._agent_of(thread), await self._at(thread, f"r{_request_of(result)}")
        call = next(e for e in asked if isinstance(e, ev.ToolUse) and e.tool_use_id == result.tool_use_id)
        name = call.name if agent.may_call(call.name) else "unknown"  # Any other name is a model's free text.
        attributes: Attributes = {
            OPERATION: "execute_tool",
            "gen_ai.agent.name": agent.name,
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.tool_use_id,
            "process.exit.code": ran and ran.exit_code,
            "gen_ai.tool.call.arguments": self._content.json(call.input),
            "gen_ai.tool.call.result": self._content.text(text_of(result.content)),
        }
        sketch = _lasting(item, f"execute_tool {name}", result.duration_ms, attributes)
        sketch.key, sketch.error_type = _call_key(thread, call.tool_use_id), "tool_error" if result.is_error else None
        # A call that hands work to other agents lasts from the first one's start.
        for step in self._steps.values():
            if step.parent_thread_id == thread:
                start = only(await self._at(step.thread_id, "begin"), ev.ThreadStarted)
                if start.parent_tool_use_id == call.tool_use_id:
                    sketch.start = min(sketch.start, step.started_at)
        return sketch

    async def _wait(self, item: ev.Logged, answer: ev.QuestionAnswered) -> Sketch | None:
        if not (question := await self._store.runs.question(answer.question_id)):
            return None
        attributes: Attributes = {
            "longshift.question.id": question.id,
            "longshift.question.kind": question.kind,
            "longshift.question.text": self._content.text(question.text),
            "longshift.question.answer": self._content.text(answer.text),
        }
        name = f"wait_for_answer {question.kind}"
        return Sketch(f"question:{question.id}", ROOT, name, question.asked_at, item.processed_at, attributes)

    def _gate(
        self, item: ev.Logged, gate: str, verdict: str, reason: str | None, facts: Attributes, ms: int = 0
    ) -> Sketch:
        ruling = {"longshift.gate": gate, "longshift.verdict": verdict, "longshift.reason": self._content.text(reason)}
        return _lasting(item, f"gate {gate}", ms, facts | ruling)

    async def _agent_of(self, thread: str) -> ev.Agent:
        return only(await self._at(thread, "begin"), ev.ThreadStarted).agent

    async def _at(self, thread: str | None, name: str) -> Sequence[ev.Event]:
        position = Position(self._run.id, thread, name)
        if position.key not in self._read:
            self._read[position.key] = await self._store.log.at(position)
        return self._read[position.key]


def _lasting(item: ev.Logged, name: str, ms: int, attributes: Attributes) -> Sketch:
    start = item.processed_at - timedelta(milliseconds=ms)
    return Sketch(f"event:{item.seq}", thread_key(item.thread_id), name, start, item.processed_at, attributes)

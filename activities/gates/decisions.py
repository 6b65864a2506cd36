"""The decision layer: questions with one-token answers, whose probability is read from the model's logprobs."""

import asyncio
import hashlib
import math
import string
import time
from collections.abc import Mapping, Sequence
from typing import Any

from temporalio import activity

from ...composition.reviews import Decision
from ...ontology import events as ev
from ...ontology.errors import LongshiftError
from ...ontology.messages import Attempt
from ..agents import DECIDER
from ..models.access import ModelAccess, span
from ..models.failures import Outage, Overflow
from ..models.narration import clipped, fenced
from ..models.replies import parse_object
from ..models.wire import Prompt
from ..services import PinnedRun, Services

_DEFAULT = Decision(question="Does the report say that the task was finished, rather than blocked or left undone?")
_RULES = 'You are a decider. Read the material, then answer the question with one label, as JSON: {"answer": LABEL}'
_LOGPROBS = {"logprobs": True, "top_logprobs": 20}
_LONGEST_PART = 3000
_EXCERPT = 500


def labelled(decision: Decision) -> tuple[dict[str, str], set[str]]:
    """The values by their one-token labels, and the values that pass."""
    if decision.primitive == "noul":
        return {"Y": "yes", "N": "no"}, {"yes"}
    if decision.primitive == "score":
        return {digit: digit for digit in "12345"}, set("12345"[decision.minimum - 1 :])
    return dict(zip(string.ascii_uppercase, decision.options, strict=False)), set(
        decision.accept or decision.options[:1]
    )


def probabilities(logprobs: Sequence[Mapping[str, Any]], labels: Sequence[str]) -> dict[str, float] | None:
    """Each label's share of the probability that went to any label, at the token where the answer was given."""

    def label(token: Mapping[str, Any]) -> str:
        return str(token.get("token", "")).strip(' \n":}')

    for token in reversed(logprobs):
        if label(token) in labels:
            rivals = {other["token"]: other for other in [*(token.get("top_logprobs") or ()), token]}.values()
            mass = {name: sum(math.exp(r["logprob"]) for r in rivals if label(r) == name) for name in labels}
            total = sum(mass.values())
            return {name: share / total for name, share in mass.items()} if total else None
    return None


class DecisionActivities:
    def __init__(self, services: Services, models: ModelAccess) -> None:
        self._services = services
        self._models = models

    @activity.defn(name="Decide")
    async def decide(self, attempt: Attempt) -> None:
        services, run = self._services, await self._services.run(attempt.run)
        transcript = await services.transcript(run, attempt.thread)
        task, report = (fenced(clipped(text, _LONGEST_PART)) for text in (transcript.task, transcript.answer))
        context = f"# The task\n{task}\n\n# The agent's report\n{report}"
        for index, decision in enumerate(run.team.decisions or [_DEFAULT]):
            if not await services.reply_at(run, at := run.at(f"decide{index}", attempt.thread)):
                await services.log.append(at, *await self._ask(run, attempt, decision, context))

    async def _ask(self, run: PinnedRun, attempt: Attempt, decision: Decision, context: str) -> list[ev.Event]:
        settings, agent, started = self._services.settings, run.agents[DECIDER], time.monotonic()
        values, passing = labelled(decision)
        key = (
            "1 is the worst and 5 the best."
            if decision.primitive == "score"
            else "\n".join(map(": ".join, values.items()))
        )
        schema = {
            "type": "object",
            "properties": {"answer": {"type": "string", "enum": list(values)}},
            "required": ["answer"],
        }
        prompt = Prompt(
            _RULES, f"{context}\n\n# The question\n{decision.question}\n{key}", 256, schema=schema, tuning=_LOGPROBS
        )

        spans, chosen, shares, backend = [], None, None, "unknown"
        try:
            async with asyncio.timeout(settings.decision_timeout_seconds):
                endpoint = await self._models.open(run, agent)
                agent, backend = endpoint.agent, endpoint.kind
                reply = await endpoint.ask(prompt)
            spans.append(span(agent, reply, "review", started))
            answer = str((parse_object(reply.text) or {}).get("answer"))
            chosen, shares = answer if answer in values else None, probabilities(reply.logprobs, list(values))
            outcome = "ok" if chosen else "refused"
        except TimeoutError:
            outcome = "timeout"
        except (LongshiftError, Outage, Overflow):
            outcome = "error"

        # With probabilities, all the failing answers together must be the likelier side. No answer never bounces.
        against = sum(shares[label] for label in values if values[label] not in passing) if shares else 1
        bounced = chosen and values[chosen] not in passing and against > 0.5
        made = ev.DecisionMade(
            primitive=decision.primitive,
            question=decision.question,
            question_hash=hashlib.sha256(decision.question.encode()).hexdigest()[:16],
            options_count=len(values),
            input_excerpt=context[:_EXCERPT],
            chosen_value=chosen and values[chosen],
            probability=shares[chosen] if shares and chosen else None,
            calibrated=bool(shares and chosen),
            backend=backend,
            model_id=agent.model,
            slot=agent.slot,
            latency_ms=round((time.monotonic() - started) * 1000),
            agent_name=attempt.step.agent,
            round=attempt.number,
            outcome=outcome,
            action="shadow" if settings.decision_mode != "on" else "bounced" if bounced else "passed",
        )
        return [*spans, made]

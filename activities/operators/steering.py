"""Bringing steers to a thread, and stopping before a budget is overspent."""

from ...composition.schema import Budget
from ...ontology import events as ev
from ...ontology.errors import LongshiftError
from ...ontology.operators import APPROVE
from ...ontology.runs import Usage
from ...store.log import first, only
from ...store.runs import Pulse
from ...store.transcript import Transcript
from ..services import PinnedRun, Services
from .questions import answer_position, answer_to


async def deliver_steers(services: Services, run: PinnedRun, transcript: Transcript, pulse: Pulse) -> bool:
    """Put each steer that is meant for this agent into its conversation, in order. Says whether any was new."""
    if transcript.steers_considered >= pulse.steers:
        return False
    queued = [only([item.event], ev.SteerQueued) for item in await services.log.about(run.id, "user.steer_queued")]
    addresses = None, transcript.agent.id, transcript.agent.type_address
    new = [s for s in queued[::-1] if s.agent_id in addresses and s.steer_id not in transcript.steers]
    for steer in new:
        delivered = ev.SteerDelivered(steer_id=steer.steer_id, text=steer.text)
        await services.log.append(run.at(f"steer/{steer.steer_id}", transcript.thread), delivered)
    await services.transcript(run, transcript.thread)
    transcript.steers_considered = len(queued)
    return bool(new)


async def budget_of(services: Services, run: PinnedRun) -> tuple[Budget | None, int]:
    """The team's, unless a conversation's client has replaced it, and the event that did."""
    if run.team.budget and run.options.conversation:
        for item in await services.log.about(run.id, "session.budget_set", newest=1):
            usd = only([item.event], ev.BudgetSet).usd
            return Budget(usd=usd) if usd else None, item.seq
    return run.team.budget, 0


async def keep_to_budget(services: Services, run: PinnedRun, pulse: Pulse) -> None:
    """Each approval allows the whole budget again, counted from what had been spent when it was asked for."""
    budget, set_at = await budget_of(services, run)
    if not budget:
        return

    def is_over(since: Usage) -> bool:
        tokens, cost = pulse.tokens - since.input_tokens, pulse.cost_usd - since.cost_usd
        return bool((budget.tokens and tokens >= budget.tokens) or (budget.usd and cost >= budget.usd))

    if not is_over(Usage()):
        return
    ever_asked = await services.log.about(run.id, "budget")
    asked = [only([item.event], ev.QuestionAsked) for item in ever_asked if item.seq > set_at]
    number = len(ever_asked) + 1
    if asked:
        answer = first(await services.log.at(answer_position(run.id, asked[0].question_id)), ev.QuestionAnswered)
        if not (answer and answer.text == APPROVE):
            number -= 1
        elif not is_over(asked[0].spent or Usage()):
            return
    allowance = " or ".join(
        [f"{budget.tokens or 0:,} tokens"] * bool(budget.tokens) + [f"${budget.usd}"] * bool(budget.usd)
    )
    so_far = f"{pulse.tokens:,} tokens" + f" and ${pulse.cost_usd:.4g}" * bool(pulse.cost_usd)
    text = f"The run has spent {so_far}, which uses up its budget. Allow another {allowance}?"
    spent = Usage(input_tokens=pulse.tokens, cost_usd=pulse.cost_usd)
    if (await answer_to(services, run, run.at(f"budget{number}"), "budget", text, spent=spent)).text != APPROVE:
        raise LongshiftError(f"The run stopped at {so_far}, because more than its budget was denied.")

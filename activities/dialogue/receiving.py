"""Logging what a conversation's client sends, and answering the questions that it settles."""

from ...ontology import dialogue as d
from ...ontology import events as ev
from ...ontology.messages import SignalEffect
from ...ontology.operators import APPROVE, DENY
from ...store.log import Position, only
from ..operators.questions import answer_position, call_question_id
from ..services import PinnedRun, Services

CLIENT = "client"


async def receive(services: Services, run: PinnedRun, sending: d.Sending, at: Position, number: int) -> SignalEffect:
    """The same id again finds the first one's entry, and so asks for nothing that is not done already."""
    mine = ev.ClientSent(sending=sending, number=number)
    budgets = [ev.BudgetSet(usd=one.usd) for one in sending.inputs if isinstance(one, d.Amend) and one.sets_budget]
    goals = [ev.GoalSet(goal_id=one.id, text=one.text) for one in sending.inputs if isinstance(one, d.Goal)]
    sent = only(await services.log.append(at, mine, *budgets, *goals), ev.ClientSent)
    inputs = sent.sending.inputs
    answers = [answer for one in inputs for answer in await _answers_in(services, run, one)]
    for answer in answers:
        await services.log.append(answer_position(run.id, answer.question_id), answer)
    halts = [d.order_of(sent.number, index) for index, one in enumerate(inputs) if isinstance(one, d.Halt)]
    return SignalEffect(
        answered=bool(answers),
        wakes=sent.asks_for_work and sent.number == number,
        halts_at=max(halts, default=0),
        ends=any(isinstance(one, d.Halt) and one.ends for one in inputs),
    )


async def _answers_in(services: Services, run: PinnedRun, given: d.Input) -> list[ev.QuestionAnswered]:
    """A call can be answered as soon as it is logged, which may be before its question is."""
    match given:
        case d.Confirm():
            asked, text = call_question_id(run.execution, given.call, "approval"), APPROVE if given.allowed else DENY
            return [ev.QuestionAnswered(question_id=asked, text=text, by=CLIENT, reason=given.reason)]
        case d.Return():
            asked = call_question_id(run.execution, given.call, "result")
            return [ev.QuestionAnswered(question_id=asked, text=given.text, by=CLIENT, is_error=given.is_error)]
        case d.Amend(sets_budget=True):
            newest = await services.log.latest(run.id, "budget", ev.QuestionAsked)
            return [ev.QuestionAnswered(question_id=newest.question_id, text=APPROVE, by=CLIENT)] if newest else []
    return []

"""A run that is a conversation: its lead's one thread takes a turn for each message, and waits in between."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import FailureError

from .agent_loop import AgentLoop
from .calling import call, call_quickly, cause_of, chore, stop_if_cancelled
from .oversight import Oversight
from .waiting import KEEP_SANDBOX_SECONDS

with workflow.unsafe.imports_passed_through():
    from ..activities.dialogue.goals import GoalActivities
    from ..activities.dialogue.turns import DialogueActivities
    from ..activities.operators.questions import QuestionActivities
    from ..activities.steps.attempts import AttemptActivities
    from ..ontology import messages as m
    from ..ontology.dialogue import LEAD_STEP, LEAD_THREAD, order_of
    from ..ontology.runs import StepKind
    from ..ontology.state import RunState, ThreadState


class Conversation:
    """All that it must remember is in the run's state, so the run can continue as new between any two requests."""

    def __init__(
        self, team: m.Team, state: RunState, renew: Callable[[], Awaitable[None]], oversight: Oversight
    ) -> None:
        self._team, self._rules, self._state, self._talk = team, team.rules, state, state.talk
        self._renew, self._oversight = renew, oversight

    async def hold(self) -> str:
        """Until its client ends it."""
        talk = self._talk
        thread = talk.thread or await self._begin()
        while talk.turn or await self._listen(thread):
            await self._renew()
            await self._answer(thread)
        await chore(DialogueActivities.conclude, self._rules.run, "End the conversation", self._rules)
        return LEAD_THREAD

    async def _begin(self) -> ThreadState:
        team, rules = self._team, self._rules
        member = team.member(team.supervisor or team.members[0].id)
        step = m.Assignment(key=LEAD_STEP, kind=StepKind.LEAD, agent=member.id, number=1, owes_nothing=True)
        attempt = m.Attempt(run=rules.run, step=step, number=1, is_last=True, ms_left=None)
        await chore(AttemptActivities.begin, attempt, f"{member.id}: brief the agent", rules)
        self._talk.thread = ThreadState(rules=rules, thread=LEAD_THREAD, member=member, orders=self._state.orders)
        return self._talk.thread

    async def _listen(self, thread: ThreadState) -> bool:
        """Wait for the next turn. False if there is to be none."""
        state, talk = self._state, self._talk
        while not talk.ends:
            stop_if_cancelled()
            if not talk.is_busy:
                await self._rest()
                continue
            wakes, listening = (
                talk.wakes,
                m.Listening(run=self._rules.run, after=talk.heard, now=order_of(state.signals)),
            )
            if heard := await call_quickly(DialogueActivities.listen, listening, "Take the next message", host=None):
                talk.turn, talk.heard, talk.gradings, talk.failed = heard, heard.seq, 0, False
                state.give(state.orders.model_copy(update={"halted": talk.ends or talk.halted_at > heard.order}))
                talk.turns += 1
                thread.begin_afresh()
                return True
            talk.is_busy = talk.wakes != wakes  # Or a message that came meanwhile would be left waiting.
        return False

    async def _rest(self) -> None:
        """An idle conversation holds no sandbox, and has no timer."""
        state, talk, run = self._state, self._talk, self._rules.run
        await self._renew()
        signals = state.signals
        with suppress(TimeoutError):
            await workflow.wait_condition(
                lambda: state.signals != signals or talk.is_busy or talk.ends,
                timeout=KEEP_SANDBOX_SECONDS if self._team.has_sandbox and not talk.is_asleep else None,
            )
            return
        await call(QuestionActivities.release_sandbox, run, "Release the sandbox", host=self._rules.host)
        talk.is_asleep = True

    async def _answer(self, thread: ThreadState) -> None:
        """A turn that fails leaves the conversation open for the next."""
        talk, stop, error = self._talk, None, None
        assert talk.turn
        talk.is_asleep = False
        try:
            while (stop := await self._work(thread)) == m.Stop.REPLIED and talk.turn.goal and await self._falls_short():
                thread.begin_afresh()
        except FailureError as failure:
            stop_if_cancelled()
            stop, error = None, cause_of(failure)
        self._oversight.forget_waiting()
        over = m.TurnOver(
            run=self._rules.run,
            number=talk.turns,
            heard=talk.turn,
            stop=stop,
            error=error,
            requests=thread.turns,
            gradings=talk.gradings,
        )
        talk.failed = await chore(DialogueActivities.end_turn, over, "End the turn", self._rules)
        talk.turn = None

    async def _work(self, thread: ThreadState) -> m.Stop:
        while not (end := await AgentLoop(thread, self._oversight.hear_own_thread).run()):
            await self._renew()
        return end.stop

    async def _falls_short(self) -> bool:
        """After an interrupt, the loop's next step is to stop."""
        state, talk = self._state, self._talk
        assert talk.turn
        grading = m.Grading(run=self._rules.run, heard=talk.turn, iteration=talk.gradings)
        work = asyncio.create_task(call(GoalActivities.grade, grading, "Grade the work", host=self._rules.host))
        try:
            await workflow.wait_condition(lambda: work.done() or state.orders.halted)
            if not work.done():
                return True
            talk.gradings += 1
            return work.result()
        finally:
            work.cancel()
            work.add_done_callback(lambda done: done.cancelled() or done.exception())  # Or asyncio logs it.

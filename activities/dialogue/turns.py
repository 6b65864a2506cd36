"""The two ends of a conversation's turn, and the end of the conversation."""

from temporalio import activity

from ...ontology import events as ev
from ...ontology.content import as_blocks
from ...ontology.dialogue import LEAD_THREAD, Goal, Say, order_of
from ...ontology.messages import Heard, Listening, Stop, ThreadEnd, TurnOver
from ...ontology.operators import DENY
from ...ontology.runs import StepStatus
from ...store.log import only
from ..closing import close_open_steps
from ..gates.outputs import why_it_stopped
from ..operators.questions import answer_position
from ..operators.steering import deliver_steers
from ..services import PinnedRun, Services
from ..tools.dispatch import close_calls
from .goals import abandon, task_of

_TURN_OVER = "The turn ended before this was answered."


class DialogueActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="Listen")
    async def listen(self, listening: Listening) -> Heard | None:
        """Bring the oldest message that waits, or else any steers, into the lead's thread."""
        services, run = self._services, await self._services.run(listening.run)
        if item := await services.log.next_about(run.id, "said", listening.after):
            sent, words, goal, last = only([item.event], ev.ClientSent), list[ev.Event](), None, 0
            for index, one in enumerate(sent.sending.inputs):
                if isinstance(one, Goal):
                    words.append(ev.UserMessage(content=as_blocks(task_of(one))))
                    goal, last = item.position, index
                elif isinstance(one, Say):
                    words.append((ev.SystemMessage if one.is_system else ev.UserMessage)(content=as_blocks(one.text)))
                    last = index
            await services.log.append(run.at(f"heard{item.seq}", LEAD_THREAD), *words)
            return Heard(seq=item.seq, order=order_of(sent.number, last), goal=goal)

        # Asked of the log rather than of this try, which may follow one that delivered them and died.
        transcript = await services.transcript(run, LEAD_THREAD)
        await deliver_steers(services, run, transcript, await services.store.runs.pulse(run.id))
        steered, ended = [await services.log.about(run.id, s, newest=1) for s in ("user.steer_delivered", "turn")]
        if steered and steered[0].seq > (ended[0].seq if ended else 0):
            return Heard(seq=listening.after, order=listening.now)
        return None

    @activity.defn(name="EndTurn")
    async def end_turn(self, over: TurnOver) -> bool:
        """Leave nothing open, and record the files. Says whether the turn failed."""
        services, run = self._services, self._services.here(await self._services.run(over.run))
        at = run.at(f"turn{over.number}", LEAD_THREAD)
        if not (recorded := await services.log.at(at)):
            transcript, error = await services.transcript(run, LEAD_THREAD), over.error
            if over.stop != Stop.REPLIED:
                await self._leave_nothing_open(run, error or "The turn was cut short.")
            if over.stop not in (None, Stop.INTERRUPTED):
                error = why_it_stopped(ThreadEnd(stop=over.stop, turns=over.requests, ms=0), transcript)
            error = transcript.start.refusal or error
            if over.heard.goal and over.stop != Stop.REPLIED:
                await abandon(services, run, over, error)
            async with services.recording(run) as (files, _):
                recorded = await services.log.append(at, files, ev.TurnEnded(stop=over.stop, error=error))
        return only(recorded, ev.TurnEnded).error is not None

    @activity.defn(name="Conclude")
    async def conclude(self, run_id: str) -> None:
        services, run = self._services, self._services.here(await self._services.run(run_id))
        said = (await services.transcript(run, LEAD_THREAD)).answer
        async with services.recording(run) as (files, _):
            await services.log.append(run.at("stopped", LEAD_THREAD), ev.ThreadStopped(reason=Stop.REPLIED), files)
        await services.log.append(
            run.at("finish", LEAD_THREAD), ev.StepFinished(status=StepStatus.COMPLETED, result=said)
        )
        services.store.transcripts.forget(LEAD_THREAD, run.execution)

    async def _leave_nothing_open(self, run: PinnedRun, reason: str) -> None:
        services = self._services
        await close_open_steps(services, run, reason, but=LEAD_THREAD)
        await close_calls(services, run, LEAD_THREAD)
        for question in await services.store.runs.questions(run_id=run.id):
            if question.kind != "budget":  # That one stands for the next turn too.
                text = DENY if question.kind == "approval" else _TURN_OVER
                answer = ev.QuestionAnswered(question_id=question.id, text=text, by="interrupt", is_error=True)
                await services.log.append(answer_position(run.id, question.id), answer)

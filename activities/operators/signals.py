"""Making sense of a signal. Whatever it holds, it ends up in the log: acted on, or rejected with the reason."""

import hashlib
from collections.abc import Sequence

from pydantic import ValidationError
from temporalio import activity

from ...ontology import events as ev
from ...ontology.content import title_of
from ...ontology.dialogue import Sending
from ...ontology.errors import BadInput, choices, problems_in
from ...ontology.messages import Signal, SignalEffect, Turn
from ...ontology.operators import Answer, FollowUp, Interrupt, Steer, meaning
from ...store.log import Position, RunIsOver, first, only
from ...store.tables import BuildRun
from ..dialogue.receiving import receive
from ..services import PinnedRun, Services
from .questions import answer_position
from .steering import deliver_steers

_SHAPES = {"steer": Steer, "interrupt": Interrupt, "answer": Answer, "follow_up": FollowUp, "send": Sending}
_LONGEST_PAYLOAD_KEPT = 10_000


def signal_position(run_id: str, signal_id: str) -> Position:
    return Position(run_id, None, f"signal/{signal_id}")


class SignalActivities:
    def __init__(self, services: Services) -> None:
        self._services = services

    @activity.defn(name="RecordSignal")
    async def record(self, signal: Signal) -> SignalEffect:
        services, at = self._services, signal_position(signal.run, signal.key)
        run = await services.run(signal.run)
        try:
            if signal.name not in signal.accepted:
                raise BadInput(f"This workflow takes no such signal. {choices(signal.name, signal.accepted)}")
            said = _SHAPES[signal.name].model_validate_json(signal.payload)
            at = signal_position(signal.run, said.signal_id or signal.key)
            if isinstance(said, Sending):
                if not run.options.conversation:
                    raise BadInput("This run is no conversation. Use the signal steer.")
                return await receive(services, run, said, at, signal.number)
            if isinstance(said, Answer):
                await self._answer(run, said, at)
                return SignalEffect(answered=True)
            if isinstance(said, FollowUp):
                return await self._follow_up(run, said, at)
            cut = first(await services.log.append(at, *self._steer(run, said, at)), ev.Interrupted)
            wakes = run.options.conversation and bool(said.text)
            return SignalEffect(interrupts=cut and (cut.agent_id or ""), pauses=bool(cut and cut.pauses), wakes=wakes)
        except ValidationError as error:
            reason = f'{"; ".join(problems_in(error)[:5])}. Send a JSON string, or an object such as {{"text": "..."}}.'
        except RunIsOver:
            reason = "The run had already finished."
        except BadInput as error:
            reason = str(error)
        rejected = ev.SignalRejected(signal=signal.name, payload=signal.payload[:_LONGEST_PAYLOAD_KEPT], reason=reason)
        await services.log.append(at, rejected, after_end=True)
        return SignalEffect()

    @activity.defn(name="TakeSteers")
    async def take_steers(self, turn: Turn) -> bool:
        """Whether a steer came while the agent was giving what would have been its last reply."""
        services, run = self._services, await self._services.run(turn.run)
        transcript = await services.transcript(run, turn.thread)
        if transcript.planned or transcript.start.refusal:  # Later steps will hear it.
            return False
        if run.replies is not None:  # The recorded agent went on if it was steered.
            return run.at(f"r{turn.n + 1}", turn.thread).key in run.replies
        await deliver_steers(services, run, transcript, await services.store.runs.pulse(run.id))
        return bool(transcript.exchanges[-1].follow_ups)

    def _steer(self, run: PinnedRun, said: Steer, at: Position) -> Sequence[ev.Event]:
        agent, events = said.agent_id and run.agent_meant(said.agent_id), list[ev.Event]()
        known = [*(node.id for node in run.team.nodes), "subagent"]
        if not isinstance(said, Interrupt):
            known += sorted({run.agents[node.id].type_address for node in run.team.nodes})
        if agent and agent not in known:
            raise BadInput(f"The team has no agent {agent!r}. {choices(agent, known)}")
        if said.text:
            steer_id = hashlib.sha256(f"{run.execution}/{at.key}".encode()).hexdigest()[:10]
            events.append(ev.SteerQueued(steer_id=steer_id, text=said.text, agent_id=agent))
        if isinstance(said, Interrupt):
            events.append(ev.Interrupted(agent_id=agent, pauses=not said.text))
        return events

    async def _answer(self, run: PinnedRun, said: Answer, at: Position) -> None:
        log, runs = self._services.log, self._services.store.runs
        # A bare answer is tied to its question first, or a retry could take it for the answer to the next one.
        tie = at._replace(name=f"{at.name}/tie")
        if not (wanted := said.id or ((tied := first(await log.at(tie), ev.AnswerReceived)) and tied.question_id)):
            if len(open_ids := [question.id for question in await runs.questions(run_id=run.id)]) != 1:
                many = f'Several questions are open. Send {{"id": ..., "text": ...}} for one of: {", ".join(open_ids)}.'
                raise BadInput(many if open_ids else "No question is open.")
            received = await log.append(tie, ev.AnswerReceived(question_id=open_ids[0]), after_end=True)
            wanted = only(received, ev.AnswerReceived).question_id

        question = await runs.question(wanted)
        if question is None or question.run_id != run.id:
            raise BadInput(f"This run has no question {wanted!r}.")
        if question.closed_at and question.answer is None:
            raise RunIsOver
        if not (text := meaning(question.kind, said.text)):
            raise BadInput(f"Question {wanted} takes approve or deny.")
        answer = ev.QuestionAnswered(question_id=wanted, text=text, by=said.by)
        stands = only(await log.append(answer_position(run.id, wanted), answer, after_end=True), ev.QuestionAnswered)
        if stands.text != text:
            raise BadInput(f"Question {wanted} was already answered: {stands.text[:200]}")

    async def _follow_up(self, run: PinnedRun, said: FollowUp, at: Position) -> SignalEffect:
        """The new run queues for the workspace behind this one, and uses its endpoint and key."""
        runs = self._services.store.runs
        new_id = f"{run.id[:150]}-{hashlib.sha256(f'{run.execution}/{at.key}'.encode()).hexdigest()[:6]}"
        sealed = (await runs.pulse(run.id)).sealed_slot
        await self._services.log.append(at, ev.FollowedUp(new_run_id=new_id))
        row = BuildRun(id=new_id, title=title_of(said.text), source_agent="temporal", sealed_slot=sealed)
        row.sandbox_choice = run.sandbox_choice
        await runs.add(row)
        return SignalEffect(follow_up=(new_id, {"followUp": run.id, "message": said.text}))

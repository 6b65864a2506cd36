"""The part of a run that listens to operators, and keeps its recorded status true."""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import FailureError

from .calling import call_quickly, start_apart
from .inbox import Inbox

with workflow.unsafe.imports_passed_through():
    from ..activities.preparation import PreparationActivities
    from ..ontology.dialogue import Stance
    from ..ontology.messages import SetStatus, Waiting
    from ..ontology.runs import RunStatus
    from ..ontology.state import RunState


class Oversight:
    def __init__(self, run: str, state: RunState, inbox: Inbox) -> None:
        self._run, self._state, self._inbox = run, state, inbox
        self._waiting: dict[str, str] = {}  # By thread. A run continues as new only while none waits.
        self._has_news = False  # What a conversation waits for can change while its status does not.
        self._is_recording = False
        self.is_ending = False

    def note(self, waiting: Waiting) -> None:
        self._waiting.pop(waiting.thread, None)
        self._waiting |= {waiting.thread: waiting.label} if waiting.label else {}
        self._has_news = self._converses
        questions = "".join(f"\n- {label}" for label in list(dict.fromkeys(self._waiting.values()))[:20])
        workflow.set_current_details(questions and f"Waiting for the signal `answer`:\n{questions}")

    async def hear_own_thread(self, _run: str, waiting: Waiting) -> None:
        """A workflow cannot signal itself."""
        self.note(waiting)

    def forget_waiting(self) -> None:
        """For threads that ended without saying so."""
        for thread in list(self._waiting):
            self.note(Waiting(thread=thread, label=None))

    async def caught_up(self) -> None:
        def is_behind() -> bool:
            return self._has_work() or (self._converses and self._is_recording)

        while is_behind():
            await workflow.wait_condition(lambda: not is_behind())

    async def keep(self) -> None:
        while True:
            await workflow.wait_condition(self._has_work)
            if self._inbox:
                with suppress(FailureError):  # No signal may be fatal.
                    await self._act()
                self._inbox.skip()
            else:
                state, status = self._state, self._true_status()
                state.status_changes += 1
                self._has_news, self._is_recording = False, True
                change = SetStatus(
                    run=self._run,
                    change=state.status_changes,
                    status=status,
                    stance=self._stance(),
                    waiting=list(self._waiting) if self._converses else [],
                )
                with suppress(FailureError):
                    await call_quickly(PreparationActivities.set_status, change, f"Status: {status}", host=None)
                state.status, self._is_recording = status, False

    def _has_work(self) -> bool:
        is_outdated = self._has_news or self._state.status != self._true_status()
        return bool(self._inbox) or (is_outdated and not self.is_ending)

    @property
    def _converses(self) -> bool:
        return bool(self._state.team and self._state.team.rules.converses)

    def _stance(self) -> Stance | None:
        talk = self._state.talk
        if not self._converses:
            return None
        return "new" if not talk.turns else "retries_exhausted" if talk.failed else "end_turn"

    def _true_status(self) -> RunStatus:
        if self._state.orders.paused:
            return RunStatus.PAUSED
        if self._converses and not self._waiting:
            return RunStatus.RUNNING if self._state.talk.is_busy else RunStatus.IDLE
        return RunStatus.WAITING if self._waiting else RunStatus.RUNNING if self._state.prepared else RunStatus.PENDING

    async def _act(self) -> None:
        state, name = self._state, self._inbox.next_name
        if name in ("pause", "resume"):
            state.give(state.orders.model_copy(update={"paused": name == "pause"}))
            return
        state.signals += 1
        effect = await self._inbox.record_next(self._run, state.signals)
        state.heed(effect)
        self._has_news |= self._converses and effect.answered
        if effect.follow_up:
            await start_apart("BuildRun", *effect.follow_up)

"""The part of a run that listens to operators, and keeps its recorded status true."""

from contextlib import suppress

from temporalio import workflow
from temporalio.exceptions import FailureError

from .calling import call_quickly, start_apart
from .inbox import Inbox

with workflow.unsafe.imports_passed_through():
    from ..activities.preparation import PreparationActivities
    from ..ontology.messages import SetStatus, Waiting
    from ..ontology.runs import RunStatus
    from ..ontology.state import RunState


class Oversight:
    def __init__(self, run: str, state: RunState, inbox: Inbox) -> None:
        self._run, self._state, self._inbox = run, state, inbox
        self._waiting: dict[str, str] = {}  # By thread. A run continues as new only with no thread open.
        self.is_ending = False

    def note(self, waiting: Waiting) -> None:
        self._waiting.pop(waiting.thread, None)
        self._waiting |= {waiting.thread: waiting.label} if waiting.label else {}
        questions = "".join(f"\n- {label}" for label in list(dict.fromkeys(self._waiting.values()))[:20])
        workflow.set_current_details(questions and f"Waiting for the signal `answer`:\n{questions}")

    async def caught_up(self) -> None:
        while self._has_work():
            await workflow.wait_condition(lambda: not self._has_work())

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
                change = SetStatus(run=self._run, change=state.status_changes, status=status)
                with suppress(FailureError):
                    await call_quickly(PreparationActivities.set_status, change, f"Status: {status}", host=None)
                state.status = status

    def _has_work(self) -> bool:
        return bool(self._inbox) or (not self.is_ending and self._state.status != self._true_status())

    def _true_status(self) -> RunStatus:
        if self._state.orders.paused:
            return RunStatus.PAUSED
        return RunStatus.WAITING if self._waiting else RunStatus.RUNNING if self._state.prepared else RunStatus.PENDING

    async def _act(self) -> None:
        state, name = self._state, self._inbox.next_name
        if name in ("pause", "resume"):
            state.orders = state.orders.model_copy(update={"paused": name == "pause"})
            return
        state.signals += 1
        effect = await self._inbox.record_next(self._run, state.signals)
        state.orders = state.orders.after(effect)
        if effect.follow_up:
            await start_apart("BuildRun", *effect.follow_up)

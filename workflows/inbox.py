"""Signals wait here, and are acted on one at a time in the order that they came."""

from collections.abc import Sequence

from temporalio import workflow
from temporalio.common import RawValue

from .calling import call_quickly

with workflow.unsafe.imports_passed_through():
    from ..activities.operators.signals import SignalActivities
    from ..ontology.messages import Signal, SignalEffect


class Inbox:
    def __init__(self) -> None:
        self._waiting: list[tuple[str, str]] = []

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def put(self, name: str, arguments: Sequence[RawValue]) -> None:
        """Only a dynamic handler gets the raw bytes. With any other, the SDK drops a signal that it cannot parse."""
        sent = " ".join(argument.payload.data.decode(errors="replace") for argument in arguments)
        self._waiting.append((name.strip().lower().replace("-", "_"), sent or "null"))

    @property
    def next_name(self) -> str:
        return self._waiting[0][0]

    def skip(self) -> None:
        del self._waiting[0]

    async def record_next(self, run: str, number: int) -> SignalEffect:
        """The signal stays in the inbox until the caller has acted on its effect and calls `skip`."""
        name, payload = self._waiting[0]
        key = f"{workflow.info().first_execution_run_id[-12:]}-{number}"
        signal = Signal(run=run, key=key, name=name, payload=payload)
        return await call_quickly(SignalActivities.record, signal, f"Signal: {name}", host=None)

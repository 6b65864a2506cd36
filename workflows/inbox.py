"""Signals wait here, and are acted on one at a time in the order that they came."""

import json
from collections.abc import Sequence
from functools import wraps
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue

from .calling import call_quickly

with workflow.unsafe.imports_passed_through():
    from ..activities.operators.signals import SignalActivities
    from ..ontology.messages import Signal, SignalEffect


def inbox_signal(name: str, description: str) -> Any:
    """A handler that the Temporal UI lists by name, and that puts whatever it is sent into `self.inbox`.

    The SDK drops a signal that it cannot parse, and fails the task on one with too many arguments. So the handler
    declares one raw argument, which is never parsed, and takes any number.
    """

    def declared(self, payload: RawValue) -> None: ...  # noqa: ANN001 (annotated, it would count as an argument)

    @wraps(declared)
    def handler(self: Any, *arguments: Any) -> None:
        self.inbox.put(name, arguments)

    return workflow.signal(name=name, description=description)(handler)


class Inbox:
    def __init__(self, *accepted: str) -> None:
        self._accepted = list(accepted)
        self._waiting: list[tuple[str, str]] = []

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def put(self, name: str, arguments: Sequence[Any]) -> None:
        sent = " ".join(
            a.payload.data.decode(errors="replace") if isinstance(a, RawValue) else repr(a) for a in arguments
        )
        self._waiting.append((name.strip().lower().replace("-", "_"), sent or "null"))

    def put_first(self, name: str, payload: object) -> None:
        self._waiting.insert(0, (name, json.dumps(payload)))

    @property
    def next_name(self) -> str:
        return self._waiting[0][0]

    def skip(self) -> None:
        del self._waiting[0]

    async def record_next(self, run: str, number: int) -> SignalEffect:
        """The signal stays in the inbox until the caller has acted on its effect and calls `skip`."""
        name, payload = self._waiting[0]
        key = f"{workflow.info().first_execution_run_id[-12:]}-{number}"
        signal = Signal(run=run, key=key, name=name, accepted=self._accepted, payload=payload, number=number)
        return await call_quickly(SignalActivities.record, signal, f"Signal: {name}", host=None)

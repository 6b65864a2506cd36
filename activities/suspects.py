"""Which open workflows the reconciler asks Temporal about. Asking about each of thousands would never end."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from temporalio.client import Client

_IN_TURN = 3
_LISTING_LAG = timedelta(minutes=1)  # Temporal's listings trail its histories, and clocks differ.
_CUT_OFF = "ExecutionStatus IN ('Terminated', 'TimedOut', 'Failed', 'Canceled')"


class Suspects:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._listed_at: datetime | None = None
        self._last_in_turn = ""

    async def among(self, opened: Mapping[str, datetime]) -> set[str]:
        """Those that Temporal lists as cut off, and a few more in turn, since no listing shows one that is missing."""
        if len(opened) <= _IN_TURN:
            return set(opened)
        now, since = datetime.now(UTC), (self._listed_at or min(opened.values())) - _LISTING_LAG
        listing = self._client.list_workflows(f"{_CUT_OFF} AND CloseTime > '{since.isoformat()}'")
        cut_off = {workflow.id async for workflow in listing}
        in_turn = sorted(opened, key=lambda name: (name <= self._last_in_turn, name))[:_IN_TURN]
        self._listed_at, self._last_in_turn = now, in_turn[-1]
        return {*in_turn, *cut_off & opened.keys()}

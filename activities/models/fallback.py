"""When a model counts as down, and when it is asked again. Each worker finds that out for itself."""

from dataclasses import dataclass
from time import monotonic

from cachetools import LRUCache

from ...settings import Slot

# Asking a server that hangs costs a long silence each time, so it is asked that much more rarely.
_REST_PER_SECOND_WASTED = 5
_FORGOTTEN_AFTER = 600


@dataclass
class _Trouble:
    since: float
    rests_until: float = 0
    last_seen: float = 0


class Downtime:
    def __init__(self) -> None:
        # The key is part of it, because one caller's rate limit says nothing of another's.
        self._troubles: LRUCache[tuple[str, str | None, str], _Trouble] = LRUCache(256)

    def is_down(self, slot: Slot, model: str) -> bool:
        trouble = self._troubles.get((slot.base_url, slot.api_key, model))
        return bool(trouble and monotonic() < trouble.rests_until)

    def failed(self, slot: Slot, model: str, started: float, retry_after: float | None) -> bool:
        """Note a request that met an outage, and say whether the model now counts as down."""
        now, key = monotonic(), (slot.base_url, slot.api_key, model)
        trouble = self._troubles.get(key)
        if trouble is None or started - trouble.last_seen > _FORGOTTEN_AFTER:
            trouble = self._troubles[key] = _Trouble(since=started)
        if is_down := now + (retry_after or 0) - trouble.since >= slot.fallback_after_seconds:
            rest = max(slot.fallback_for_seconds, retry_after or 0, (now - started) * _REST_PER_SECOND_WASTED)
            trouble.rests_until = now + rest
        trouble.last_seen = max(now, trouble.rests_until)
        return is_down

    def wake(self, slot: Slot, model: str) -> None:
        """Have the next request try it again."""
        if trouble := self._troubles.get((slot.base_url, slot.api_key, model)):
            trouble.rests_until = 0

    def answered(self, slot: Slot, model: str) -> None:
        self._troubles.pop((slot.base_url, slot.api_key, model), None)

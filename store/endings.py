"""Hearing that a run has ended, so that those who wait for it need not keep asking."""

import asyncio
from weakref import WeakValueDictionary

from .notices import Notices

CHANNEL = "longshift_endings"


class Endings:
    def __init__(self, notices: Notices) -> None:
        self._notices = notices
        self._awaited: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()

    async def of(self, run: str) -> asyncio.Event:
        """Set if the run ends from now on, unless the notice is lost."""
        await self._notices.listen(CHANNEL, self._hear)
        return self._awaited.setdefault(run, asyncio.Event())

    def _hear(self, run: str | None) -> None:
        if run and (ended := self._awaited.pop(run, None)):
            ended.set()

"""Following the logs of traced runs. Postgres keeps the place, so a dead worker or collector loses no span."""

import asyncio
import logging
from contextlib import suppress

from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from ...ontology import events as ev
from ...store.log import by_position
from ...store.traces import Claim
from ..services import Services
from .content import Content, known_secrets
from .identity import Sketch, Spans
from .metrics import Metrics
from .sketching import Sketcher
from .switches import captures_content, seconds_between_exports

_EVENTS_AT_ONCE = 400

logger = logging.getLogger(__name__)


class LogExporter:
    def __init__(self, services: Services, spans: Spans, exporter: SpanExporter | None, metrics: Metrics) -> None:
        self._services, self._spans, self._exporter, self._metrics = services, spans, exporter, metrics
        self._store = services.store

    async def keep_up(self, stopping: asyncio.Event) -> None:
        """Ends after one more round, so that no export is cut off between sending and noting it."""
        while not stopping.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), seconds_between_exports())
            try:
                await self._catch_up()
            except Exception as error:
                logger.warning("Could not look for spans to export: %r", error)

    async def _catch_up(self) -> None:
        runs = await self._store.traces.behind()
        while runs:  # In turns, so that one long log holds no other up.
            runs = [run for run in runs if await self._has_more_after_export(run)]

    async def _has_more_after_export(self, run: str) -> bool:
        try:
            async with self._store.traces.claimed(run) as claim:
                if not (claim and (batches := await self._next_events(claim))):
                    return False
                sketches = await self._sketches(claim, batches)
                if self._exporter and (spans := self._spans.made(claim.trace, sketches)):
                    result = await asyncio.to_thread(self._exporter.export, spans)
                    if result != SpanExportResult.SUCCESS:  # The exporter has logged why.
                        return False
                last = batches[-1][-1]
                await claim.advance(last.seq, finished=isinstance(last.event, ev.RunEnded))
        except Exception as error:
            logger.warning("Could not export the spans of %s: %r", run, error)
            return False
        for sketch in sketches:
            self._metrics.record(sketch)
        return last.seq - claim.exported_seq >= _EVENTS_AT_ONCE

    async def _next_events(self, claim: Claim) -> list[list[ev.Logged]]:
        """As they were appended, up to the run's end."""
        batches = []
        async for batch in by_position(self._store.log.read(claim.run, after=claim.exported_seq)):
            batches.append(batch)
            if isinstance(batch[-1].event, ev.RunEnded) or batch[-1].seq - claim.exported_seq >= _EVENTS_AT_ONCE:
                break
        return batches

    async def _sketches(self, claim: Claim, batches: list[list[ev.Logged]]) -> list[Sketch]:
        store, settings = self._store, self._services.settings
        secrets = await known_secrets(store, settings, claim.sealed_slots) if captures_content() else None
        sketcher = Sketcher(store, await store.runs.get(claim.run), Content(secrets))
        return [sketch for batch in batches if _is_own(batch, claim) for sketch in await sketcher.sketches(batch)]


def _is_own(batch: list[ev.Logged], claim: Claim) -> bool:
    """What a fork copied is in the trace of the run that did the work."""
    has_begun = claim.began_seq is not None and batch[0].seq > claim.began_seq
    return has_begun or isinstance(batch[-1].event, ev.RunEnded)

"""The ways in: one call each for a worker, a Temporal client and a web app. With telemetry off, they do nothing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any

from .switches import export_of, is_on

if TYPE_CHECKING:
    from temporalio import client, worker

    from ..services import Services

Asgi = Callable[[Any, Any, Any], Awaitable[None]]


@asynccontextmanager
async def observing(services: "Services") -> AsyncIterator[list["worker.Interceptor"]]:
    """Export for as long as the block lasts. Gives the interceptors that the worker needs."""
    if not is_on():
        yield []
        return
    from . import providers
    from .exporting import LogExporter
    from .identity import Spans
    from .interceptors import ActivitySpans
    from .metrics import Metrics

    origin, stopping = providers.resource(), asyncio.Event()
    live, meters, spans = providers.live_spans(origin), providers.meters(origin), Spans(origin)
    metrics = Metrics(meters.get_meter(providers.SCOPE))
    exporting = asyncio.create_task(LogExporter(services, spans, providers.span_exporter(), metrics).keep_up(stopping))
    try:
        yield [ActivitySpans(services.store.traces, spans, live.get_tracer(providers.SCOPE), metrics)]
    finally:
        stopping.set()
        await exporting
        await asyncio.gather(asyncio.to_thread(live.shutdown), asyncio.to_thread(meters.shutdown))


def client_interceptors() -> list["client.Interceptor"]:
    if not export_of("TRACES"):
        return []
    from .starting import StartSpans

    return [StartSpans()]


def continuing_traces(app: Asgi) -> Asgi:
    """ASGI middleware. A run that a request starts joins the trace of its `traceparent` header."""
    if not export_of("TRACES"):
        return app
    from opentelemetry import context
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    async def traced(scope: Any, receive: Any, send: Any) -> None:
        given = dict(scope.get("headers", ())).get(b"traceparent", b"").decode("latin-1")
        token = context.attach(TraceContextTextMapPropagator().extract({"traceparent": given}))
        try:
            await app(scope, receive, send)
        finally:
            context.detach(token)

    return traced

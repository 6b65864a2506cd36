"""The client's part: a span around the start of a run, whose context goes along in a Temporal header."""

import atexit
import json
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import SpanKind, StatusCode, Tracer
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from temporalio.api.common.v1 import Payload
from temporalio.client import Interceptor, OutboundInterceptor, StartWorkflowInput, WorkflowHandle
from temporalio.converter import PayloadConverter

from .providers import SCOPE, live_spans, resource

HEADER = "_tracer-data"  # That of Temporal's own interceptors in every SDK, so their traces go on in ours.
_LAST_EXPORT_SECONDS = 2
_LONGEST_HEADER = 10_000

_w3c = TraceContextTextMapPropagator()


def traceparent_in(headers: Mapping[str, Payload]) -> str | None:
    """Whoever can reach Temporal writes the header, so only what parses is kept."""
    carrier: dict[str, str] = {}
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        given = json.loads(headers[HEADER].data[:_LONGEST_HEADER])["traceparent"]
        _w3c.inject(carrier, _w3c.extract({"traceparent": str(given)}, context.Context()))
    return carrier.get("traceparent")


@cache
def _tracer() -> Tracer:
    provider = live_spans(resource())
    leaving = threading.Event()

    def export_the_rest() -> None:
        leaving.wait()
        provider.shutdown()

    # Started now, since none may start at exit. A dead collector then holds a command up for a moment only.
    (last := threading.Thread(target=export_the_rest, daemon=True)).start()
    atexit.register(lambda: (leaving.set(), last.join(_LAST_EXPORT_SECONDS)))
    return provider.get_tracer(SCOPE)


def _caller() -> context.Context:
    """The span that is active or, failing that, the one of the program that started this process."""
    if trace.get_current_span().get_span_context().is_valid:
        return context.get_current()
    return _w3c.extract({"traceparent": os.environ.get("TRACEPARENT", "")})


class _Outbound(OutboundInterceptor):
    async def start_workflow(self, input: StartWorkflowInput) -> WorkflowHandle[Any, Any]:
        if input.workflow != "BuildRun":
            return await super().start_workflow(input)
        attributes = {"gen_ai.conversation.id": input.id, "temporal.workflow.id": input.id}
        span, carrier = _tracer().start_span("start_workflow BuildRun", _caller(), SpanKind.CLIENT, attributes), {}
        _w3c.inject(carrier, trace.set_span_in_context(span))
        input.headers = {**input.headers, HEADER: PayloadConverter.default.to_payload(carrier)}
        try:
            return await super().start_workflow(input)
        except Exception as error:
            span.set_attribute("error.type", type(error).__name__)
            span.set_status(StatusCode.ERROR)
            raise
        finally:
            span.end()


class StartSpans(Interceptor):
    def intercept_client(self, next: OutboundInterceptor) -> OutboundInterceptor:
        return _Outbound(next)

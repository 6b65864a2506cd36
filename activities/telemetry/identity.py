"""Spans whose ids follow from what they stand for, so that any worker can name a parent that is not exported yet."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.trace import NonRecordingSpan, SpanContext, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from opentelemetry.util.types import AttributeValue

from ...store.traces import Trace
from .providers import SCOPE

ROOT = "run"


def thread_key(thread: str | None) -> str:
    return f"thread:{thread}" if thread else ROOT


@dataclass
class Sketch:
    """A span that is over. `key` and `parent` name places in the run."""

    key: str
    parent: str | None
    name: str
    start: datetime
    end: datetime
    attributes: dict[str, AttributeValue | None] = field(default_factory=dict)
    kind: SpanKind = SpanKind.INTERNAL
    error_type: str | None = None
    error: str | None = None


def _number(seed: str, key: str, size: int) -> int:
    return int.from_bytes(hashlib.blake2b(f"{seed}/{key}".encode(), digest_size=size).digest())


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000


class Spans(IdGenerator):
    """Makes spans by way of the SDK, so that its sampler and its limits apply."""

    def __init__(self, origin: Resource) -> None:
        self._tracer = TracerProvider(resource=origin, id_generator=self, shutdown_on_exit=False).get_tracer(SCOPE)
        self._next = ("", ROOT)

    def generate_trace_id(self) -> int:
        return _number(self._next[0], "trace", 16)

    def generate_span_id(self) -> int:
        return _number(*self._next, 8)

    def context_of(self, run: Trace, key: str | None) -> Context:
        """For a span whose parent is at `key` or, with none, is whoever started the run."""
        caller = TraceContextTextMapPropagator().extract({"traceparent": run.parent or ""}, Context())
        if key is None:
            return caller
        self._next = (run.seed, ROOT)
        root = self._tracer.start_span(ROOT, caller).get_span_context()  # Never ended. It gives the sampler's verdict.
        parent = SpanContext(root.trace_id, _number(run.seed, key, 8), False, root.trace_flags)
        return trace.set_span_in_context(NonRecordingSpan(parent), Context())

    def made(self, run: Trace, sketches: Sequence[Sketch]) -> list[ReadableSpan]:
        """Those that are sampled."""
        spans = []
        for sketch in sketches:
            context, given = self.context_of(run, sketch.parent), sketch.attributes | {"error.type": sketch.error_type}
            attributes = {name: value for name, value in given.items() if value is not None}
            self._next = (run.seed, sketch.key)
            started = _nanoseconds(min(sketch.start, sketch.end))  # Two hosts' clocks may disagree.
            span = self._tracer.start_span(sketch.name, context, sketch.kind, attributes, start_time=started)
            if sketch.error_type:
                span.set_status(StatusCode.ERROR, sketch.error)
            span.end(_nanoseconds(sketch.end))
            if isinstance(span, ReadableSpan) and span.get_span_context().trace_flags.sampled:  # pyright: ignore
                spans.append(span)
        return spans

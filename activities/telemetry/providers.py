"""The SDK's providers. They are Longshift's own, so a program that embeds the client keeps its global ones."""

import sys
from importlib.metadata import version

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import ConsoleMetricExporter, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter

from .switches import export_of

SCOPE = "longshift"


def resource() -> Resource:
    found = Resource.create({SERVICE_VERSION: version("longshift")})
    is_named = not str(found.attributes[SERVICE_NAME]).startswith("unknown_service")
    return found if is_named else found.merge(Resource({SERVICE_NAME: "longshift"}))


def span_exporter() -> SpanExporter | None:
    if export_of("TRACES") == "otlp":
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

        return OTLPSpanExporter()
    return ConsoleSpanExporter(out=sys.stderr) if export_of("TRACES") else None


def live_spans(origin: Resource) -> TracerProvider:
    """For what only this process sees. Its owner shuts it down, since a hook at exit could wait on a dead collector."""
    provider = TracerProvider(resource=origin, shutdown_on_exit=False)
    if exporter := span_exporter():
        provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


def meters(origin: Resource) -> MeterProvider:
    readers = []
    if export_of("METRICS") == "otlp":
        from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter

        readers.append(PeriodicExportingMetricReader(OTLPMetricExporter()))
    elif export_of("METRICS"):
        readers.append(PeriodicExportingMetricReader(ConsoleMetricExporter(out=sys.stderr)))
    return MeterProvider(readers, origin, shutdown_on_exit=False)

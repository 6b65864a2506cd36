"""An OTLP/HTTP receiver that decodes what it is sent."""

import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.homes import until


def _plain(value):
    found = getattr(value, value.WhichOneof("value"))
    return [_plain(item) for item in found.values] if value.HasField("array_value") else found


def _attributes(holder):
    return {pair.key: _plain(pair.value) for pair in holder.attributes}


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    start: int
    end: int
    error: str | None
    attributes: dict
    service: str

    def __getitem__(self, name):
        return self.attributes[name]


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.bodies, self.headers, self.metrics = [], [], [], {}
        self.is_down, self.refused = False, []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def of(self, run):
        return [span for span in self.spans if span.attributes.get("gen_ai.conversation.id") == run]

    def trace_of(self, run):
        """Once the run's own span and that of its last activity have come."""
        for name in ("invoke_workflow", "activity CloseRun"):
            until(lambda name=name: any(span.name.startswith(name) for span in self.of(run)))
        return self.of(run)

    def total(self, metric, **labels):
        """A counter's value, or a histogram's sum, over the points whose labels end in these names."""
        return sum(
            point.as_double + point.as_int if hasattr(point, "as_int") else point.sum
            for point in self.metrics.get(metric, ())
            if labels.items() <= {key.rpartition(".")[2]: v for key, v in _attributes(point).items()}.items()
        )

    def take_metrics(self, body):
        for origin in ExportMetricsServiceRequest.FromString(body).resource_metrics:
            for metric in (metric for scope in origin.scope_metrics for metric in scope.metrics):
                self.metrics[metric.name] = getattr(metric, metric.WhichOneof("data")).data_points


def _spans_in(body):
    return [
        Span(
            *(span.name, span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex()),
            *(span.start_time_unix_nano, span.end_time_unix_nano),
            error=span.status.message if span.status.code == span.status.STATUS_CODE_ERROR else None,
            attributes=_attributes(span),
            service=_attributes(origin.resource)["service.name"],
        )
        for origin in ExportTraceServiceRequest.FromString(body).resource_spans
        for scope in origin.scope_spans
        for span in scope.spans
    ]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        collector, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        is_down = collector.is_down
        collector.bodies.append(body)
        collector.headers.append(self.headers)
        if self.path == "/v1/traces":
            (collector.refused if is_down else collector.spans).extend(_spans_in(body))
        elif not is_down:
            collector.take_metrics(body)
        self.send_response(400 if is_down else 200)  # Not 503, which the exporter itself would try again.
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass

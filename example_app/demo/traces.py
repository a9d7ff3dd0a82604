"""A collector of the service's spans, which it sends over OTLP as it would to any other."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span


@contextmanager
def collecting(spans: list[Span]) -> Iterator[str]:
    """Run a collector that appends to `spans`, and yield its address."""

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            export = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            spans.extend(span for part in export.resource_spans for scope in part.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            """The demo prints its own story."""

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def outcome_of(span: Span) -> str:
    return next((pair.value.string_value for pair in span.attributes if pair.key == "zeebe.job.outcome"), "")


def tree(span: Span, spans: list[Span], branch: str = "", indent: str = "") -> Iterator[str]:
    took = (span.end_time_unix_nano - span.start_time_unix_nano) / 1e6
    yield f"{branch + span.name:<48}{took:7.1f} ms  {outcome_of(span)}".rstrip()
    children = [other for other in spans if other.parent_span_id == span.span_id]
    children.sort(key=lambda child: child.start_time_unix_nano)
    for child in children:
        last = child is children[-1]
        yield from tree(child, spans, indent + ("`- " if last else "|- "), indent + ("   " if last else "|  "))

"""Traces over OTLP, where `OTEL_EXPORTER_OTLP_ENDPOINT` is set, and metrics for Prometheus at `/metrics`."""

import os

from fastapi import FastAPI, Response
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

_UNTRACED = "/health/live$,/health/ready$,/metrics$"

_resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "orders")})
meter_provider = MeterProvider([PrometheusMetricReader()], _resource)
tracer_provider = TracerProvider(resource=_resource)
tracer = tracer_provider.get_tracer("example_app")
if os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT"):
    tracer_provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))


def instrument(app: FastAPI) -> None:
    @app.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    FastAPIInstrumentor.instrument_app(
        app,
        tracer_provider=tracer_provider,
        meter_provider=meter_provider,
        excluded_urls=_UNTRACED,
        exclude_spans=["receive", "send"],
    )

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tests.support.stage import Stage


class Telemetry:
    def __init__(self):
        self._spans, self._metrics = InMemorySpanExporter(), InMemoryMetricReader()
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(self._spans))
        self.tracer = provider.get_tracer("app")
        self.settings = {"tracer_provider": provider, "meter_provider": MeterProvider([self._metrics])}

    @property
    def spans(self):
        return self._spans.get_finished_spans()

    def span(self, name):
        [span] = [each for each in self.spans if each.name == name]
        return span

    def points(self):
        [resource] = self._metrics.get_metrics_data().resource_metrics
        return {each.name: each.data.data_points for scope in resource.scope_metrics for each in scope.metrics}


@pytest.fixture
def telemetry():
    return Telemetry()


@pytest.fixture
async def stage():
    stage = Stage()
    yield stage
    stage.gateway.close()

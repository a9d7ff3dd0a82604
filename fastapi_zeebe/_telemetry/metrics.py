"""Metrics. Their labels are job types and a few fixed words, so the number of series is bounded."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation

from fastapi_zeebe._model.events import RunRecord
from fastapi_zeebe._model.outcomes import Fail

Reading: TypeAlias = tuple[str, float, Mapping[str, str]]
"""A gauge's name, its value and its labels."""

Source: TypeAlias = Callable[[], list[Reading]]

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_COUNTERS = {
    "activated": "Jobs that polls brought",
    "completed": "Jobs completed",
    "failed": "Runs that failed, with or without retries left",
    "bpmn_errors": "BPMN errors thrown",
    "incidents": "Failures that left no retries",
    "handed_back": "Jobs that went back with their retries intact",
    "deferred": "Jobs left open for a later completion",
    "replaced": "Jobs of ad-hoc sub-processes that a newer job replaced",
    "leases_lost": "Jobs that the engine may have given to another worker, or no longer had",
}
_COUNTER_OF_STATUS = {"bpmn_error": "bpmn_errors", "incident": "incidents", "lease_lost": "leases_lost"}

# An instrument and its callback last as long as their provider, which may see many lifespans.
_gauges: WeakKeyDictionary[MeterProvider, dict[str, list[Source]]] = WeakKeyDictionary()


class Metrics:
    """The instruments of one lifespan."""

    def __init__(self, provider: MeterProvider | None, system: str) -> None:
        self._given = provider
        self._provider = provider or metrics.get_meter_provider()
        self.meter = self._provider.get_meter("fastapi_zeebe")
        self.system = system
        self.enabled = False
        self.refresh()
        self._sources: list[tuple[list[Source], Source]] = []
        self.counters = {
            name: self.meter.create_counter(f"zeebe.jobs.{name}", "{job}", text) for name, text in _COUNTERS.items()
        }
        self.duration = self._histogram("messaging.process.duration", "s", "From a run's start to its report")
        self.latency = self._histogram("zeebe.job.activation.latency", "s", "From activation to the run's start")
        self.drain_duration = self._histogram("zeebe.drain.duration", "s", "From the stop to the end of the drain")
        self.retries_left = self._histogram(
            "zeebe.job.retries_left", "{retry}", "Retries left after a failure", (0, 1, 2, 3, 5, 10)
        )
        self.drain_leftovers = self.meter.create_counter(
            "zeebe.drain.leftovers", "{job}", "Jobs that a drain cancelled, or left to their leases"
        )

    def refresh(self) -> None:
        """An app may set its provider late. Until it does, a job pays nothing for metrics."""
        if not self.enabled:
            provider = self._given or metrics.get_meter_provider()
            # The API's stand-ins, of which the proxy has no public name.
            self.enabled = not type(provider).__module__.startswith("opentelemetry.metrics")

    def observe(self, gauges: Mapping[str, tuple[str, str]], source: Source) -> None:
        """Read these gauges (by name: unit and description) from `source`, on the exporter's thread, until `close`."""
        known = _gauges.setdefault(self._provider, {})
        for name, (unit, description) in gauges.items():
            if name not in known:
                known[name] = []
                self.meter.create_observable_gauge(name, [_reader(name, known[name])], unit, description)
            known[name].append(source)
            self._sources.append((known[name], source))

    def close(self) -> None:
        while self._sources:
            sources, source = self._sources.pop()
            sources.remove(source)

    def _histogram(self, name: str, unit: str, text: str, bounds: tuple[float, ...] = _SECONDS) -> metrics.Histogram:
        return self.meter.create_histogram(name, unit, text, explicit_bucket_boundaries_advisory=bounds)


def _reader(name: str, sources: list[Source]) -> Callable[[CallbackOptions], Iterator[Observation]]:
    def read(_: CallbackOptions) -> Iterator[Observation]:
        for source in list(sources):
            yield from (Observation(value, labels) for gauge, value, labels in source() if gauge == name)

    return read


class JobMetrics:
    """The metrics of one job type, and a `RunObserver`. `counts` are kept even without an SDK, for the admin routes."""

    def __init__(self, shared: Metrics, job_type: str) -> None:
        self._shared = shared
        self.labels = {"messaging.system": shared.system, "messaging.destination.name": job_type}
        self.counts = Counter(dict.fromkeys(_COUNTERS, 0))
        for name in _COUNTERS:
            self.count(name, 0)  # Prometheus's increase() misses a series that begins at 1.

    def count(self, name: str, amount: int = 1) -> None:
        self.counts[name] += amount
        if self._shared.enabled:
            self._shared.counters[name].add(amount, self.labels)

    def started(self, run: RunRecord) -> None:
        """All is measured at the end."""

    def ended(self, run: RunRecord) -> None:
        if run.status == "unreported":
            return
        self.count(_COUNTER_OF_STATUS.get(run.status, run.status))
        if run.status == "incident":
            self.count("failed")
        if self._shared.enabled:
            labels: dict[str, Any] = self.labels | {"messaging.operation.name": "process", "outcome": run.status}
            self._shared.latency.record(run.started_at - run.activated_at, self.labels)
            self._shared.duration.record(run.ended_at - run.started_at, labels)
            if isinstance(run.outcome, Fail):
                self._shared.retries_left.record(run.outcome.retries, self.labels)

    def left_over(self, fate: str) -> None:
        self._shared.drain_leftovers.add(1, self.labels | {"fate": fate})

"""Metrics. Their labels are job types and a few fixed words, so the number of series is bounded."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TypeAlias
from weakref import WeakKeyDictionary

from opentelemetry import metrics
from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation

from fastapi_zeebe._model.events import RunRecord
from fastapi_zeebe._model.outcomes import Fail

Reading: TypeAlias = tuple[str, float, Mapping[str, str]]
"""A gauge's name, its value and its labels."""

Source: TypeAlias = Callable[[], list[Reading]]
_Totals: TypeAlias = defaultdict[tuple[str, str], dict[str, int]]
"""The value of each counter, by the engine's name and the job type."""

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
_totals: WeakKeyDictionary[MeterProvider, _Totals] = WeakKeyDictionary()
_API_STATE = getattr(metrics, "_internal", None)


class Metrics:
    """The instruments of one lifespan.

    Attributes:
        enabled: There is a real provider.
        totals: What its counters report, once `enabled`.
    """

    totals: _Totals

    def __init__(self, provider: MeterProvider | None, system: str) -> None:
        self._given = provider
        self._provider = provider or metrics.get_meter_provider()
        self.meter = self._provider.get_meter("fastapi_zeebe")
        self.system = system
        self.enabled = False
        self.refresh()
        self._sources: list[tuple[list[Source], Source]] = []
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
        # A peek comes first, because the public call reads the environment, which is too slow for each poll.
        if not self.enabled and (self._given or getattr(_API_STATE, "_METER_PROVIDER", True)):
            provider = self._given or metrics.get_meter_provider()
            # Not one of the API's stand-ins, of which the proxy has no public name.
            if not type(provider).__module__.startswith("opentelemetry.metrics"):
                self.totals, self.enabled = _totals_of(provider), True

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


def labels_of(system: str, job_type: str) -> dict[str, str]:
    return {"messaging.system": system, "messaging.destination.name": job_type}


def _totals_of(provider: MeterProvider) -> _Totals:
    """The counters are read when metrics are collected. An `add` for each job would cost a fifth of the job."""
    if provider not in _totals:
        totals = _totals[provider] = defaultdict(lambda: dict.fromkeys(_COUNTERS, 0))
        meter = provider.get_meter("fastapi_zeebe")
        for name, description in _COUNTERS.items():
            read = partial(_read_counter, totals, name)
            meter.create_observable_counter(f"zeebe.jobs.{name}", [read], "{job}", description)
    return _totals[provider]


def _read_counter(totals: _Totals, name: str, _: CallbackOptions) -> list[Observation]:
    return [Observation(counts[name], labels_of(*key)) for key, counts in totals.copy().items()]


def _reader(name: str, sources: list[Source]) -> Callable[[CallbackOptions], Iterator[Observation]]:
    def read(_: CallbackOptions) -> Iterator[Observation]:
        for source in list(sources):
            yield from (Observation(value, labels) for gauge, value, labels in source() if gauge == name)

    return read


class JobMetrics:
    """The metrics of one job type, and a `RunObserver`. `counts` are kept even without an SDK, for the admin routes."""

    def __init__(self, shared: Metrics, job_type: str) -> None:
        self._shared = shared
        self._key = shared.system, job_type
        self.labels = labels_of(*self._key)
        self._duration_labels = {**self.labels, "messaging.operation.name": "process"}
        self.counts = dict.fromkeys(_COUNTERS, 0)
        self.count("activated", 0)  # This begins each counter's series. Prometheus misses one that begins at 1.

    def count(self, name: str, amount: int = 1) -> None:
        self.counts[name] += amount
        if self._shared.enabled:
            self._shared.totals[self._key][name] += amount

    def started(self, run: RunRecord) -> None:
        """All is measured at the end."""

    def ended(self, run: RunRecord) -> None:
        if run.status == "unreported":
            return
        self.count(_COUNTER_OF_STATUS.get(run.status, run.status))
        if run.status == "incident":
            self.count("failed")
        if self._shared.enabled:
            self._shared.latency.record(run.started_at - run.activated_at, self.labels)
            self._shared.duration.record(
                run.ended_at - run.started_at, {**self._duration_labels, "outcome": run.status}
            )
            if isinstance(run.outcome, Fail):
                self._shared.retries_left.record(run.outcome.retries, self.labels)

    def left_over(self, fate: str) -> None:
        self._shared.drain_leftovers.add(1, self.labels | {"fate": fate})

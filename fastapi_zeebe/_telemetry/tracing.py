"""Spans, and the variables that carry a trace through a process."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    Span,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    TracerProvider,
)
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from fastapi_zeebe._model.events import RunRecord
from fastapi_zeebe._model.job import MESSAGE_TRACE, START_ID, TRACEPARENT, TRACESTATE, Job
from fastapi_zeebe._model.outcomes import Fail, ThrowError

# Not the app's global propagator, which would write baggage into the process.
_W3C = TraceContextTextMapPropagator()
_NO_PARENT = context.Context()
_USUAL_TRACEPARENT = re.compile(r"00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})")


class Tracing:
    """Makes the spans of jobs and of client calls. `system` names the engine."""

    def __init__(self, provider: TracerProvider | None, system: str) -> None:
        self._provider = provider
        self.system = system
        self._tracer = trace.get_tracer("fastapi_zeebe", tracer_provider=provider)
        self.enabled = False
        self.refresh()

    def refresh(self) -> None:
        """An app may set its provider late. Until it does, a job pays nothing for tracing."""
        # A peek comes first, because the public call reads the environment, which is too slow for each poll.
        if not self.enabled and (self._provider or getattr(trace, "_TRACER_PROVIDER", True)):
            provider = self._provider or trace.get_tracer_provider()
            self.enabled = not isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)

    def start_job(self, job: Job) -> Span:
        """Start the job's span and make it current, in a task that ends with the job."""
        variables = job.variables.raw
        instance, message = _extract(variables), _extract(variables.get(MESSAGE_TRACE))
        # An instance with a start id was not started by a message.
        parent = instance or (None if START_ID in variables else message)
        span = self._tracer.start_span(
            f"process {job.type}",
            parent or _NO_PARENT,
            SpanKind.CONSUMER,
            {
                "messaging.system": self.system,
                "messaging.operation.type": "process",
                "messaging.destination.name": job.type,
                "messaging.message.id": job.key,
                "zeebe.process.id": job.process_id,
                "zeebe.process.instance_key": job.process_instance_key,
                "zeebe.element.id": job.element_id,
                "zeebe.tenant.id": job.tenant_id,
                "zeebe.job.retries": job.retries,
            },
            [Link(trace.get_current_span(message).get_span_context())] if message and message is not parent else None,
        )
        context.attach(trace.set_span_in_context(span))
        return span

    def trace_to_keep(self, job: Job) -> dict[str, str] | None:
        """The variables that make a message's trace the instance's own, if the instance has none yet.

        Every message overwrites the one variable that carries its trace, and would move later jobs to it.
        """
        variables = job.variables.raw
        if MESSAGE_TRACE not in variables or TRACEPARENT in variables or START_ID in variables:
            return None
        kept: dict[str, str] = {}
        _W3C.inject(kept, _extract(variables[MESSAGE_TRACE]) or _NO_PARENT)
        return kept

    @contextmanager
    def call(self, operation: str, target: str | None, *, sends: bool = False) -> Iterator[Span]:
        """The span of a client call. `sends` marks one that work follows from: a start, a message or a signal."""
        self.refresh()
        if not self.enabled:
            yield trace.INVALID_SPAN
            return
        attributes = {"messaging.system": self.system, "messaging.operation.name": operation}
        if target:
            attributes["messaging.destination.name"] = target
        with self._tracer.start_as_current_span(
            f"{operation} {target}" if target else operation,
            kind=SpanKind.PRODUCER if sends else SpanKind.CLIENT,
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield span
            except Exception as error:
                mark_failed(span, type(error).__name__)
                raise


class RunSpans:
    """A `RunObserver` that gives each run a span, from the handler's start to the end of the report."""

    def __init__(self, tracing: Tracing) -> None:
        self._tracing = tracing
        self._open: dict[RunRecord, Span] = {}

    def started(self, run: RunRecord) -> None:
        if self._tracing.enabled:
            self._open[run] = self._tracing.start_job(run.job)

    def ended(self, run: RunRecord) -> None:
        if (span := self._open.pop(run, None)) is None:
            return
        span.set_attribute("zeebe.job.outcome", run.status)
        if isinstance(run.outcome, Fail):
            mark_failed(span, run.outcome.error_type or run.status, run.outcome.message)
        elif isinstance(run.outcome, ThrowError):
            span.set_attribute("zeebe.job.error_code", run.outcome.code)
        span.end()


def mark_failed(span: Span, error_type: str, description: str | None = None) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR, description or error_type)


def carrier() -> dict[str, str]:
    """`traceparent` and `tracestate` of the current span, or nothing without a valid one."""
    found: dict[str, str] = {}
    if trace.get_current_span().get_span_context().is_valid:
        _W3C.inject(found)
    return found


def trace_id() -> str | None:
    span = trace.get_current_span().get_span_context()
    return trace.format_trace_id(span.trace_id) if span.is_valid else None


@contextmanager
def continued(stored: Mapping[str, Any] | None) -> Iterator[None]:
    """Run the block in the trace that an earlier `carrier()` gave."""
    token = context.attach(_extract(stored) or _NO_PARENT)
    try:
        yield
    finally:
        context.detach(token)


def stay_quiet() -> None:
    """Keep instrumented HTTP and Redis clients from making spans in the current task, which only polls."""
    # The one key that every instrumentation checks; the API gives it no public name.
    context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))


def _extract(values: Any) -> context.Context | None:
    # Anyone may have written these variables, so they can be of any type.
    if not values or not isinstance(values, (dict, Mapping)) or not isinstance(parent := values.get(TRACEPARENT), str):
        return None
    if isinstance(state := values.get(TRACESTATE), str):
        return _W3C.extract({TRACEPARENT: parent, TRACESTATE: state}, _NO_PARENT) or None
    if usual := _USUAL_TRACEPARENT.fullmatch(parent):  # The propagator takes twice as long over it.
        remote = SpanContext(int(usual[1], 16), int(usual[2], 16), True, TraceFlags(int(usual[3], 16)))
        return trace.set_span_in_context(NonRecordingSpan(remote), _NO_PARENT)
    return _W3C.extract({TRACEPARENT: parent}, _NO_PARENT) or None

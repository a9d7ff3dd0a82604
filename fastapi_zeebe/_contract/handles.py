"""Findings about typed handles: names that no model has, and inputs that lack a variable."""

from collections.abc import Iterator

from pydantic import TypeAdapter

from fastapi_zeebe._contract.data_flow import DataFlow
from fastapi_zeebe._contract.deployment import decision_ids
from fastapi_zeebe._contract.expressions import pattern_of
from fastapi_zeebe._contract.findings import Finding, FindingKind
from fastapi_zeebe._contract.models import process_of
from fastapi_zeebe._contract.order import Moment
from fastapi_zeebe._contract.schemas import result_schema
from fastapi_zeebe._contract.spelling import nearest
from fastapi_zeebe._contract.uses import Use
from fastapi_zeebe._embedded.bpmn import Element, EventKind, Kind
from fastapi_zeebe._model.handles import DecisionHandle, Handle, MessageHandle


def handle_findings(flow: DataFlow, handle: Handle, *, camel: bool) -> Iterator[Finding]:
    """`camel` says whether the handle's fields are sent in camel case."""
    models = flow.models
    if isinstance(handle, DecisionHandle):
        yield from _unless_known("no-decision", handle.id, decision_ids(models))
        return
    if isinstance(handle, MessageHandle):
        catchers = list(filter(_catches_message, models.elements))
        yield from _unless_known("no-message", handle.name, [catcher.event.name for catcher in catchers])
        events = (start for process in models.processes for start in process.start_events)
        starts = [start for start in events if _catches_message(start) and start.event.name == handle.name]
    else:
        yield from _unless_known("no-process", handle.id, [process.id for process in models.processes])
        processes = (process for process in models.processes if process.id == handle.id)
        starts = [start for process in processes if (start := process.none_start_event)]
    for start in starts:
        if handle.input is not None:
            yield from _missing_inputs(flow, start, handle.input, camel)


def _missing_inputs(flow: DataFlow, start: Element, input_type: type, camel: bool) -> Iterator[Finding]:
    schema = result_schema(TypeAdapter(input_type), None, camel=camel)
    if "properties" not in schema or schema.get("additionalProperties"):
        return  # It may send variables of any name.
    given = schema["properties"]
    for read in _first_required_reads(flow, start):
        if (name := read.path[0]) not in given and not _may_be_set_before(flow, read, process_of(start)):
            message = (
                f"the handler of {read.job_type!r} requires {name!r}, but the input {input_type.__name__} has no "
                "such field, and nothing sets it before"
            )
            yield flow.models.finding_at(read.element, "missing-input", name, message, nearest(name, given))


def _first_required_reads(flow: DataFlow, start: Element) -> Iterator[Use]:
    """Handlers' reads of required variables that follow this start event with no unknown write in between."""
    process = process_of(start)
    other_starts: set[Moment] = {(other, "entered") for other in process.start_events if other is not start}
    # While the instance waits at an event, the app may set variables through the client.
    catch_events = (element for element in flow.models.elements if element.kind is Kind.INTERMEDIATE_CATCH_EVENT)
    waits: set[Moment] = {(event, "done") for event in catch_events}
    moments = flow.order.after([(process, "entered")], stop_at={*flow.unknown_writes.all, *other_starts, *waits})
    required = {(entry.type, (name,)) for entry in flow.handlers.values() for name in entry.input.get("required", ())}
    return (read for read in flow.uses.reads if read.moment in moments and (read.job_type, read.path) in required)


def _may_be_set_before(flow: DataFlow, read: Use, process: Element) -> bool:
    writes = {write.moment for write in flow.uses.writes if write.path == read.path}
    # A write that follows the read in a loop comes too late for the first pass.
    before_read = flow.order.after([(process, "entered")], stop_at={read.moment})
    return read.moment in writes or read.moment in flow.order.after(writes & before_read)


def _catches_message(element: Element) -> bool:
    return element.event.kind is EventKind.MESSAGE and not element.throws_message


def _unless_known(kind: FindingKind, name: str, known: list[str]) -> Iterator[Finding]:
    if not any(pattern_of(source).matches(name) for source in known):
        message = f"the app has a handle for the {kind.removeprefix('no-')} {name!r}, which is in no model"
        yield Finding(kind=kind, file="app", element_id=None, name=name, nearest=nearest(name, known), message=message)

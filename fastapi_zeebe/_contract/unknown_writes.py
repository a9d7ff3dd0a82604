"""The moments at which variables of unknown names may be set."""

from collections.abc import Iterator, Mapping

from fastapi_zeebe._contract.catalogue import JobEntry
from fastapi_zeebe._contract.models import Models, Site, process_of
from fastapi_zeebe._contract.order import Moment, Order
from fastapi_zeebe._contract.schemas import members
from fastapi_zeebe._embedded.bpmn import Element, EventKind, Kind

_CONCURRENT = (Kind.PARALLEL_GATEWAY, Kind.INCLUSIVE_GATEWAY)
_WORKED_TASKS = (Kind.SERVICE_TASK, Kind.SEND_TASK, Kind.SCRIPT_TASK, Kind.BUSINESS_RULE_TASK)


class UnknownWrites:
    """The moments at which something that the check cannot see may set variables.

    A call activity counts if anything in the called process does, and a parallel join if any of its branches does.

    Attributes:
        work: The work of another service, or of a handler whose result is not declared.
        all: That work, and the arrival of a message, a signal, an error or a user task's form.
        later: Every moment that can follow one of `all`.
    """

    def __init__(self, models: Models, handlers: Mapping[Site, JobEntry], order: Order) -> None:
        known = {entry.type: entry for entry in handlers.values()}
        declared = {job_type for job_type, entry in known.items() if not _may_set_anything(entry)}
        unknown = (site for site in models.sites if site not in handlers or site.type.text not in declared)
        work: set[Moment] = {moment for site in unknown for moment in _moments_set(site, site in handlers)}
        work |= {
            (element, "done")
            for element in models.elements
            if element not in order.called and _has_unknown_work(element)
        }
        arrivals: set[Moment] = {(element, "done") for element in models.elements if _receives_data(element)}
        self.work = _with_joins(_with_calls(work, order), models, order)
        self.all = self.work | _with_joins(_with_calls(arrivals, order), models, order)
        self.later = order.after(self.all)


def _moments_set(site: Site, has_handler: bool) -> Iterator[Moment]:
    if site.element.kind is Kind.USER_TASK and site.kind == "task" and not has_handler:
        return  # A person completes it, which counts as an arrival.
    yield site.element, "done"
    # A start listener sets variables before the work, and an ad-hoc sub-process's job for what it activates.
    if site.event == "start" or (site.kind == "task" and site.element.children):
        yield site.element, "working"


def _with_calls(moments: set[Moment], order: Order) -> set[Moment]:
    pending = [process_of(element) for element, _ in moments]
    seen: set[Element] = set()
    for process in pending:
        if process not in seen:
            seen.add(process)
            pending += map(process_of, order.returns_to.get(process, ()))
    return moments | {(call, "done") for process in seen for call in order.returns_to.get(process, ())}


def _with_joins(moments: set[Moment], models: Models, order: Order) -> set[Moment]:
    gateways = [element for element in models.elements if element.kind in _CONCURRENT]
    in_same_branch = order.after(
        moments, stop_at={(gateway, "done") for gateway in gateways if len(gateway.outgoing) > 1}
    )
    joins = (gateway for gateway in gateways if len(gateway.incoming) > 1 and (gateway, "entered") in in_same_branch)
    return moments | {(join, "done") for join in joins}


def _may_set_anything(entry: JobEntry) -> bool:
    records = (entry.output, *members(entry.output, entry.output.get("$defs", {})))
    return entry.defers or any(record.get("additionalProperties") for record in records)


def _has_unknown_work(element: Element) -> bool:
    if element.kind is Kind.CALL_ACTIVITY:
        return True
    is_evaluated = element.extensions.keys() & {"script", "calledDecision"}
    return element.kind in _WORKED_TASKS and not element.job_type and not is_evaluated


def _receives_data(element: Element) -> bool:
    begins_process = element.kind is Kind.START_EVENT and element.parent is not None and element.parent.parent is None
    carries_data = element.event.kind in (EventKind.MESSAGE, EventKind.SIGNAL, EventKind.ERROR)
    return element.kind is Kind.USER_TASK or (carries_data and not begins_process)

"""Each place where a variable is known to be read or set, by a model or by a handler."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from fastapi_zeebe._bpmn import Element, EventKind, Kind
from fastapi_zeebe._contract.catalogue import JobEntry
from fastapi_zeebe._contract.expressions import Path, evaluated_after, evaluated_before, paths_read
from fastapi_zeebe._contract.models import Models, Site
from fastapi_zeebe._contract.order import Moment
from fastapi_zeebe._contract.schemas import members, paths_in

_RUN_ELSEWHERE = (Kind.SERVICE_TASK, Kind.SEND_TASK, Kind.SCRIPT_TASK, Kind.BUSINESS_RULE_TASK)


@dataclass(frozen=True, eq=False)
class Use:
    """`job_type` is that of the handler, or `None` for the model itself. `within` is the scope of a local variable."""

    path: Path
    moment: Moment
    job_type: str | None = None
    within: Element | None = None

    @property
    def element(self) -> Element:
        return self.moment[0]


class Uses:
    """All reads and writes of some models.

    Attributes:
        foreign: Elements that may set anything: another service's work, or a handler's whose result is not known.
        arrivals: Elements where data comes from outside: a message, a signal, an error or a person's form.
    """

    def __init__(self, models: Models, handlers: Mapping[Site, JobEntry]) -> None:
        self.reads: list[Use] = []
        self.writes: list[Use] = []
        for element in models.elements:
            self.reads += _reads_of(element)
            self.writes += _writes_of(element)
        paths = {entry.type: (paths_in(entry.input), paths_in(entry.output)) for entry in handlers.values()}
        for site, entry in handlers.items():
            self._add_handler(site, *paths[entry.type])
        known = {site.element for site in handlers if site.kind == "task"}
        known |= {call for calls in models.callers.values() for call in calls if "camunda7" not in call.extensions}
        self.foreign = {each for each in models.elements if each not in known and _runs_elsewhere(each)}
        self.foreign |= {site.element for site in models.sites if site.kind != "task" and site not in handlers}
        self.foreign |= {site.element for site, entry in handlers.items() if _may_set_anything(entry)}
        self.arrivals = {each for each in models.elements if _receives(each)}

    def _add_handler(self, site: Site, reads: Sequence[Path], writes: Sequence[Path]) -> None:
        element, job_type = site.element, site.type.text
        if site.kind == "task":
            read_at: Moment = (element, "working")
            self.writes += (Use(path, (element, "done"), job_type, _mapped(element)) for path in writes)
        else:
            read_at = (element, "done" if site.event == "end" else "working")
            # What a start listener sets is local to its element.
            self.writes += (Use(path, read_at, job_type, None if site.event == "end" else element) for path in writes)
        self.reads += (Use(path, read_at, job_type) for path in reads)


def _reads_of(element: Element) -> Iterator[Use]:
    yield from (Use(path, (element, "entered")) for each in evaluated_before(element) for path in paths_read(each))
    yield from (Use(path, (element, "done")) for each in evaluated_after(element) for path in paths_read(each))


def _writes_of(element: Element) -> Iterator[Use]:
    loop = element.multi_instance
    local = [mapping.target for mapping in element.inputs] + ([loop.input_element, "loopCounter"] if loop else [])
    results = [element.setting(name, "resultVariable") for name in ("script", "calledDecision")]
    shared = [mapping.target for mapping in element.outputs]
    shared += [element.setting("adHoc", "outputCollection"), loop.output_collection if loop else ""]
    yield from (Use(path, (element, "entered"), within=element) for path in _targets(local))
    yield from (Use(path, (element, "done"), within=_mapped(element)) for path in _targets(results))
    yield from (Use(path, (element, "done")) for path in _targets(shared))


def _targets(targets: Sequence[str]) -> Iterator[Path]:
    for target in filter(None, targets):
        path = tuple(target.split("."))
        yield from (path[:length] for length in range(1, len(path) + 1))


def _mapped(element: Element) -> Element | None:
    """With output mappings, Zeebe keeps the result itself local."""
    return element if element.outputs and "camunda7" not in element.extensions else None


def _may_set_anything(entry: JobEntry) -> bool:
    records = members(entry.output, entry.output.get("$defs", {}))
    return entry.defers or any(each.get("additionalProperties") for each in records)


def _runs_elsewhere(element: Element) -> bool:
    if element.job_type or element.kind is Kind.CALL_ACTIVITY:
        return True
    return element.kind in _RUN_ELSEWHERE and not element.extensions.keys() & {"script", "calledDecision"}


def _receives(element: Element) -> bool:
    begins_process = element.kind is Kind.START_EVENT and element.parent is not None and element.parent.parent is None
    carries_data = element.event.kind in (EventKind.MESSAGE, EventKind.SIGNAL, EventKind.ERROR)
    return element.kind is Kind.USER_TASK or (carries_data and not begins_process)

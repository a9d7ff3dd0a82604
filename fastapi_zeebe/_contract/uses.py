"""Each place where a variable is known to be read or set, by a model or by a handler."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from fastapi_zeebe._contract.catalogue import JobEntry
from fastapi_zeebe._contract.expressions import (
    Path,
    event_expressions,
    expressions_after_outputs,
    paths_read,
    plain_variable,
    work_expressions,
)
from fastapi_zeebe._contract.models import Models, Site, scopes_of
from fastapi_zeebe._contract.order import Moment
from fastapi_zeebe._contract.schemas import paths_in
from fastapi_zeebe._embedded.bpmn import Element, Kind


@dataclass(frozen=True, eq=False)
class Use:
    """A read of a variable or of a field in one, and the base of `Write`.

    Attributes:
        step: Orders the uses within one moment.
        job_type: The type of the handler that reads or writes, or `None` if the model itself does.
    """

    path: Path
    element: Element
    moment: Moment
    step: int
    job_type: str | None


@dataclass(frozen=True, eq=False)
class Write(Use):
    """A write of a variable or of a field in one.

    Attributes:
        holder: The scope that the variable lives in.
        is_local: Whether this write creates the variable in that scope.
        is_opaque: Whether the value's fields are unknown.
    """

    holder: Element
    is_local: bool
    is_opaque: bool


class Uses:
    """All reads and writes of some models, noted for each element in the order in which the engine makes them."""

    def __init__(self, models: Models, handlers: Mapping[Site, JobEntry]) -> None:
        self.reads: list[Use] = []
        self.writes: list[Write] = []
        self._steps = count()
        self._declared: set[tuple[str, Element]] = set()
        entries = {entry.type: entry for entry in handlers.values()}
        self._inputs = {job_type: paths_in(entry.input) for job_type, entry in entries.items()}
        self._outputs = {job_type: paths_in(entry.output) for job_type, entry in entries.items()}
        sites: dict[Element, list[Site]] = {}
        for site in handlers:
            sites.setdefault(site.element, []).append(site)
        for element in models.elements:  # A scope comes before what is in it.
            self._enter(element, sites.get(element, ()))
            self._work(element, sites.get(element, ()))
            self._finish(element, sites.get(element, ()))

    def holder_of(self, name: str, start: Element) -> Element:
        """A variable goes to the nearest scope that has its name, or else to the process."""
        return next(scope for scope in scopes_of(start) if (name, scope) in self._declared or scope.parent is None)

    def _enter(self, element: Element, sites: Sequence[Site]) -> None:
        moment: Moment = (element, "entered")
        if loop := element.multi_instance:
            self._evaluate([loop.input_collection], moment)
            self._write(_paths_of(loop.input_element, "loopCounter"), moment)
        for collected in (loop.output_element if loop else "", element.setting("adHoc", "outputElement")):
            if name := plain_variable(collected):  # The engine makes it local, so that parallel runs do not share it.
                self._declared.add((name, element))
        for mapping in element.inputs:
            self._evaluate([mapping.source], moment)
            self._write(_paths_of(mapping.target), moment)
        self._run_listeners(sites, "start", moment, None)

    def _work(self, element: Element, sites: Sequence[Site]) -> None:
        moment: Moment = (element, "working")
        self._evaluate(work_expressions(element), moment)
        if not _is_subscribed_by_scope(element):
            self._evaluate(event_expressions(element), moment)
        for event in (*element.boundary_events, *element.event_sub_process_starts):
            self._evaluate(event_expressions(event), moment, event)
        for site in sites:
            if site.kind != "execution listener" or site.event not in ("start", "end"):
                # An ad-hoc sub-process's job runs before anything in it does.
                self._fetch(site, (element, "entered") if site.kind == "task" and element.children else moment)

    def _finish(self, element: Element, sites: Sequence[Site]) -> None:
        moment: Moment = (element, "done")
        loop, outer = element.multi_instance, element.parent or element
        # With output mappings, Zeebe keeps the result itself local.
        result_to = None if element.outputs and "camunda7" not in element.extensions else element
        for job_type in (site.type.text for site in sites if site.kind == "task"):
            self._write(self._outputs[job_type], moment, result_to, job_type)
        results = (element.setting(name, "resultVariable") for name in ("script", "calledDecision"))
        self._write(_paths_of(*results), moment, result_to)
        for mapping in element.outputs:
            self._evaluate([mapping.source], moment)
            self._write(_paths_of(mapping.target), moment, element if loop else outer)
        self._run_listeners(sites, "end", moment, outer)
        self._evaluate(expressions_after_outputs(element), moment)
        collections = (element.setting("adHoc", "outputCollection"), loop.output_collection if loop else "")
        self._write(_paths_of(*collections), moment, outer)

    def _run_listeners(self, sites: Sequence[Site], event: str, moment: Moment, start: Element | None) -> None:
        for site in sites:
            if site.kind == "execution listener" and site.event == event:
                self._fetch(site, moment)
                self._write(self._outputs[site.type.text], moment, start, site.type.text)

    def _fetch(self, site: Site, moment: Moment) -> None:
        step, job_type = next(self._steps), site.type.text
        self.reads += (Use(path, site.element, moment, step, job_type) for path in self._inputs[job_type])

    def _evaluate(self, expressions: Iterable[str], moment: Moment, owner: Element | None = None) -> None:
        step, element = next(self._steps), owner or moment[0]
        self.reads += (Use(path, element, moment, step, None) for source in expressions for path in paths_read(source))

    def _write(
        self, paths: Sequence[Path], moment: Moment, start: Element | None = None, job_type: str | None = None
    ) -> None:
        """The variables propagate outwards from the scope `start`. Without one, they are local to the element."""
        step, element = next(self._steps), moment[0]
        records = {path[:-1] for path in paths}
        for path in paths:
            if start is None and moment[1] == "entered":
                self._declared.add((path[0], element))
            holder = self.holder_of(path[0], start) if start else element
            self.writes.append(Write(path, element, moment, step, job_type, holder, start is None, path not in records))


def _paths_of(*targets: str) -> list[Path]:
    whole = [tuple(target.split(".")) for target in targets if target]
    return [path[:length] for path in whole for length in range(1, len(path) + 1)]


def _is_subscribed_by_scope(event: Element) -> bool:
    """Whether the event's key or timer is evaluated when its activity or scope begins, and not at the event."""
    in_event_sub_process = event.parent is not None and event.parent.kind is Kind.EVENT_SUB_PROCESS
    return event.attached_to is not None or (event.kind is Kind.START_EVENT and in_event_sub_process)

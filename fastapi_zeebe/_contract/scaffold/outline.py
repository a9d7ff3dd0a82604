"""What the models say about each handler that they need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from fastapi_zeebe._contract.camunda7 import is_for_camunda_7
from fastapi_zeebe._contract.expressions import constant_of, expressions_after_work, paths_read
from fastapi_zeebe._contract.models import Models, Site, matches_any, process_of, scopes_of
from fastapi_zeebe._contract.scaffold.samples import Samples, annotation_of, value_of
from fastapi_zeebe._contract.uses import Uses
from fastapi_zeebe._embedded.bpmn import Element, EventKind, Kind
from fastapi_zeebe._handlers.agents.definitions import TOOL_CALL, TOOL_CALL_RESULT
from fastapi_zeebe._handlers.agents.state import AGENT_VARIABLES, RESULTS


@dataclass(frozen=True)
class Value:
    """A variable or a header. It is `required` if every task of the type gives it."""

    name: str
    annotation: str
    sample: Any
    required: bool = True


@dataclass(frozen=True)
class Handler:
    """The outline of one handler: its job type, where that is used, and what it reads and sets."""

    type: str
    sites: Sequence[Site]
    inputs: Sequence[Value]
    headers: Sequence[Value]
    outputs: Sequence[Value]
    errors: Sequence[str]

    @property
    def is_task_listener(self) -> bool:
        return all(site.kind == "task listener" for site in self.sites)

    @property
    def ad_hoc_sites(self) -> list[Site]:
        """Where its job is that of an ad-hoc sub-process, which goes on until the job's result ends it."""
        return [site for site in self.sites if site.kind == "task" and site.element.kind is Kind.AD_HOC_SUB_PROCESS]

    @property
    def is_agent(self) -> bool:
        collections = [site.element.setting("adHoc", "outputCollection") for site in self.ad_hoc_sites]
        return collections.count(RESULTS) == len(self.sites)


class Outline:
    """The handlers of some models, and notes on those that are left out.

    Attributes:
        names: Every variable that the models mention.
        start_variables: By process id, a sample of each variable that it reads and nothing sets.
    """

    def __init__(self, models: Models, external: Sequence[str]) -> None:
        self.is_for_camunda_7 = all(map(is_for_camunda_7, models.models))
        self._samples = Samples(models)
        uses = Uses(models, {})
        self._set = {use.path[0] for use in uses.writes} | {TOOL_CALL, TOOL_CALL_RESULT}
        self.names = self._set | {use.path[0] for use in uses.reads}
        self.notes = [] if models.processes else ["no process is marked as executable, so there are no handlers"]
        by_type: dict[str, list[Site]] = {}
        for site in models.sites:
            if not site.type.is_exact:
                self.notes.append(f"{site.element.id!r} has no handler, as an expression gives its job type")
            elif site.type.text.strip() and not site.is_camundas_own and not matches_any(site.type.text, external):
                by_type.setdefault(site.type.text, []).append(site)
        self.handlers = [self._handler(job_type, sites) for job_type, sites in by_type.items()]
        known = self._set | {value.name for handler in self.handlers for value in handler.outputs}
        self.start_variables: dict[str, dict[str, Any]] = {process.id: {} for process in models.processes}
        for use in uses.reads:
            if (name := use.path[0]) not in known:
                self.start_variables[process_of(use.element).id][name] = self._samples.value(name)

    def _handler(self, job_type: str, sites: list[Site]) -> Handler:
        tasks = [site.element for site in sites if site.kind == "task"]
        headers = [{key: Value(key, "str", value) for key, value in site.headers.items()} for site in sites]
        is_listener = any(site.kind == "task listener" for site in sites)
        results = {} if is_listener else {name: None for task in tasks for name in self._results(task)}
        codes = [
            [boundary.event.code for boundary in task.boundary_events if boundary.event.kind is EventKind.ERROR]
            for task in tasks
        ]
        return Handler(
            type=job_type,
            sites=sites,
            inputs=_merged([_inputs(site) for site in sites]),
            headers=_merged(headers),
            outputs=[Value(name, self._samples.annotation(name), self._samples.value(name)) for name in results],
            errors=[
                code
                for code in dict.fromkeys(next(iter(codes), ()))
                if code and all(code in caught for caught in codes)
            ],
        )

    def _results(self, task: Element) -> Iterator[str]:
        """The variables that the task's output mappings or the next gateway read, and that nothing else sets."""
        if task.parent and task.parent.setting("adHoc", "outputCollection") == RESULTS and not task.outputs:
            yield TOOL_CALL_RESULT
        sources = [*expressions_after_work(task)]
        if not task.outputs:
            gateways = [flow.target for flow in task.outgoing if flow.target.kind.endswith("GATEWAY")]
            sources += (flow.condition for gateway in gateways for flow in gateway.outgoing)
        mapped = {path[0] for mapping in task.outputs for path in paths_read(mapping.source)}
        mapped -= {"loopCounter", *(name for scope in scopes_of(task) for name in _locals(scope))}
        yield from (
            path[0]
            for source in sources
            for path in paths_read(source)
            if path[0] in mapped or path[0] not in self._set
        )


def _inputs(site: Site) -> dict[str, Value]:
    if site.kind == "execution listener":
        return {}  # A loop's listeners also run on its body, which does not see the element's variables.
    items = [scope.multi_instance.input_element for scope in scopes_of(site.element) if scope.multi_instance]
    annotations = dict.fromkeys(filter(None, items), "Any") | _locals(site.element)
    return {
        name: Value(name, annotation, value_of(annotation))
        for name, annotation in annotations.items()
        if name not in AGENT_VARIABLES
    }


def _locals(element: Element) -> dict[str, str]:
    loop = element.multi_instance
    annotations = {loop.input_element: "Any"} if loop and loop.input_element else {}
    for source, target in element.inputs:
        name, dot, _ = target.partition(".")
        if name:
            annotations[name] = annotation_of({} if dot else constant_of(source) if source else None)
    return annotations


def _merged(by_site: Sequence[dict[str, Value]]) -> list[Value]:
    found: dict[str, list[Value]] = {}
    for values in by_site:
        for name, value in values.items():
            found.setdefault(name, []).append(value)
    return [
        Value(
            name,
            values[0].annotation if len({value.annotation for value in values}) == 1 else "Any",
            values[0].sample,
            required=len(values) == len(by_site),
        )
        for name, values in found.items()
    ]

"""A set of models, indexed for the check and the scaffold: where jobs are created, and what encloses each element."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from fastapi_zeebe._contract.camunda7 import as_camunda_8
from fastapi_zeebe._contract.expressions import Pattern, pattern_of
from fastapi_zeebe._contract.findings import Finding, FindingKind
from fastapi_zeebe._embedded.bpmn import BpmnModelError, Element, EventKind, Kind, Model, read_bpmn
from fastapi_zeebe._model.errors import ConfigurationError

_USER_TASK_JOB = "io.camunda.zeebe:userTask"
_CAMUNDAS_OWN = re.compile(r"io\.camunda[.:]")
_OTHER_SUFFIXES = (".dmn", ".form", ".rpa")


@dataclass(frozen=True, eq=False)
class Site:
    """A place in a model that creates jobs: a task or a listener. `event` is a listener's event type."""

    element: Element
    kind: Literal["task", "execution listener", "task listener"]
    type: Pattern
    headers: Mapping[str, str]
    event: str = ""

    @property
    def is_camundas_own(self) -> bool:
        """Whether Camunda's connectors or Tasklist work this job type."""
        return bool(_CAMUNDAS_OWN.match(self.type.text))


class Models:
    """The executable processes of some BPMN files.

    Attributes:
        files: The BPMN files, then the decisions and forms that were named with them.
        callers: By process, the call activities that may start it.
    """

    def __init__(self, models: Iterable[Model], other_files: Iterable[Path]) -> None:
        self.models = list(models)
        self.files = [*(Path(model.name) for model in self.models), *other_files]
        self._files = {process: model.name for model in self.models for process in model.executable_processes}
        self.processes = list(self._files)
        self.elements = [element for process in self.processes for element in process.walk()]
        self.sites = [site for element in self.elements for site in _sites_of(element)]
        self.callers: dict[Element, list[Element]] = {process: [] for process in self.processes}
        self._static_callers: dict[Element, list[Element]] = {process: [] for process in self.processes}
        by_id: dict[str, list[Element]] = {}
        for process in self.processes:
            by_id.setdefault(process.id, []).append(process)
        for call in self.elements:
            if call.kind is Kind.CALL_ACTIVITY and (called := call.setting("calledElement", "processId")):
                pattern = pattern_of(called)
                for process_id in [pattern.text] if pattern.is_exact else filter(pattern.matches, by_id):
                    for process in by_id.get(process_id, ()):
                        self.callers[process].append(call)
                        self._static_callers[process] += [call] * pattern.is_exact

    def finding_at(
        self, element: Element, kind: FindingKind, name: str, message: str, nearest: str | None = None
    ) -> Finding:
        file = self._files[process_of(element)]
        return Finding(kind=kind, file=file, element_id=element.id, name=name, nearest=nearest, message=message)

    def events_around(self, element: Element, kind: EventKind) -> Iterator[Element]:
        """The boundary events and event sub-process starts that can catch while the element runs, in callers too."""
        for _, events in self._scopes_outwards(element, lambda _: False, self.callers):
            yield from (event for event in events if event.event.kind is kind)

    def may_go_uncaught(self, element: Element, catches: Callable[[Element], bool]) -> bool:
        """Whether no event around the element `catches`: at all, or under one call that names its process."""
        if not any(any(map(catches, events)) for _, events in self._scopes_outwards(element, catches, self.callers)):
            return True
        paths = self._scopes_outwards(element, catches, self._static_callers)
        return any(self.callers.get(scope) == [] and not any(map(catches, events)) for scope, events in paths)

    def _scopes_outwards(
        self, element: Element, stops_at: Callable[[Element], bool], callers: Mapping[Element, list[Element]]
    ) -> Iterator[tuple[Element, tuple[Element, ...]]]:
        """Each enclosing scope or call, with its catch events, as far as the first event that `stops_at`."""
        pending, seen = [(element, False)], {(element, False)}
        while pending:
            scope, is_interrupted = pending.pop()
            # Once one event sub-process has interrupted its scope, none of them listens any more.
            events = (*scope.boundary_events, *(() if is_interrupted else scope.event_sub_process_starts))
            yield scope, events
            if not any(map(stops_at, events)):
                outer = (
                    [(scope.parent, _interrupts(scope))] if scope.parent else [(call, False) for call in callers[scope]]
                )
                pending += (step for step in outer if step not in seen)
                seen.update(outer)


def _interrupts(element: Element) -> bool:
    is_event_sub_process = element.parent is not None and element in element.parent.event_sub_processes
    return is_event_sub_process and all(start.interrupting for start in element.start_events)


def scopes_of(element: Element) -> Iterator[Element]:
    """The element, and each that contains it, out to its process."""
    scope: Element | None = element
    while scope is not None:
        yield scope
        scope = scope.parent


def process_of(element: Element) -> Element:
    *_, process = scopes_of(element)
    return process


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def read_models(paths: Iterable[str | os.PathLike[str]]) -> Models:
    """Read files, folders or patterns. Raises `ConfigurationError` if there is no model, or one is not BPMN."""
    files = files_at(paths)
    other_files = [path for path in files if path.suffix.lower() in _OTHER_SUFFIXES]
    models = [path for path in files if path.suffix.lower() not in _OTHER_SUFFIXES]
    if not models:
        raise ConfigurationError("there is no BPMN model to read: name the files, or set Zeebe(deploy=[...])")
    try:
        return Models((as_camunda_8(read_bpmn(path.read_bytes(), str(path))) for path in models), other_files)
    except BpmnModelError as error:
        raise ConfigurationError(f"cannot read the model {error}") from None


def files_at(paths: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """The models, decisions and forms at these files, folders or patterns, each once."""
    files: dict[Path, Path] = {}
    for given in paths:
        for path in _matching_files(os.fspath(given)):
            files.setdefault(path.resolve(), relative_to_cwd(path))
    return list(files.values())


def relative_to_cwd(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _matching_files(given: str) -> list[Path]:
    if os.path.isfile(given):
        return [Path(given).absolute()]
    if os.path.isdir(given):
        found, suffixes = Path(given).absolute().rglob("*"), (".bpmn", ".bpmn20.xml", *_OTHER_SUFFIXES)
    else:
        found = (Path(name).absolute() for name in glob.glob(given, recursive=True))
        suffixes = (".bpmn", ".xml", *_OTHER_SUFFIXES)
    files = sorted(path for path in found if path.is_file())
    if not files:
        raise ConfigurationError(f"there is no model at {given!r} (looked from {Path.cwd()})")
    return [path for path in files if path.name.lower().endswith(suffixes)]


def _sites_of(element: Element) -> Iterator[Site]:
    # Zeebe drops a header that has no value.
    headers = {key: value for key, value in element.headers.items() if value}
    if element.job_type:
        yield Site(element, "task", pattern_of(element.job_type), headers)
    elif element.kind is Kind.USER_TASK and "userTask" not in element.extensions:
        yield Site(element, "task", pattern_of(_USER_TASK_JOB), headers)
    for listener in (*element.execution_listeners, *element.task_listeners):
        if listener.job_type:
            on_task = listener in element.task_listeners
            own = headers | {key: value for key, value in listener.headers.items() if value}
            pattern = pattern_of(listener.job_type)
            yield Site(element, "task listener" if on_task else "execution listener", pattern, own, listener.event_type)

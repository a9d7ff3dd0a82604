"""A set of models as the check and the scaffold see it: where jobs arise, and what lies around each element."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from fastapi_zeebe._contract.camunda7 import in_zeebe_terms
from fastapi_zeebe._contract.expressions import Pattern, pattern_of
from fastapi_zeebe._embedded.bpmn import BpmnModelError, Element, EventKind, Kind, Model, read_bpmn
from fastapi_zeebe._model.errors import ConfigurationError

_USER_TASK_JOB = "io.camunda.zeebe:userTask"
_CAMUNDAS_OWN = re.compile(r"io\.camunda[.:]")
_OTHER_SUFFIXES = (".dmn", ".form", ".rpa")


@dataclass(frozen=True, eq=False)
class Site:
    """A place in a model where jobs arise. `event` is a listener's."""

    element: Element
    kind: Literal["task", "execution listener", "task listener"]
    type: Pattern
    headers: Mapping[str, str]
    event: str = ""

    @property
    def is_camundas_own(self) -> bool:
        """Connectors and Tasklist work these."""
        return bool(_CAMUNDAS_OWN.match(self.type.text))


class Models:
    """The executable processes of some files. `others` are the decisions and forms that were named with them."""

    def __init__(self, models: Iterable[Model], others: Iterable[Path]) -> None:
        self.models = list(models)
        self.files = [*(Path(model.name) for model in self.models), *others]
        self._files = {process: model.name for model in self.models for process in model.executable_processes}
        self.processes = list(self._files)
        self.elements = [element for process in self.processes for element in process.walk()]
        self.sites = [site for element in self.elements for site in _sites_of(element)]
        self.callers: dict[Element, list[Element]] = {process: [] for process in self.processes}
        self._sure_callers: dict[Element, list[Element]] = {process: [] for process in self.processes}
        by_id: dict[str, list[Element]] = {}
        for process in self.processes:
            by_id.setdefault(process.id, []).append(process)
        for call in self.elements:
            if call.kind is Kind.CALL_ACTIVITY and (called := call.setting("calledElement", "processId")):
                pattern = pattern_of(called)
                for process_id in [pattern.text] if pattern.is_exact else filter(pattern.matches, by_id):
                    for process in by_id.get(process_id, ()):
                        self.callers[process].append(call)
                        self._sure_callers[process] += [call] * pattern.is_exact

    def file_of(self, element: Element) -> str:
        return self._files[process_of(element)]

    def events_around(self, element: Element, kind: EventKind) -> Iterator[Element]:
        """The boundary events and event sub-processes' starts that listen while it runs, in its callers too."""
        for _, events in self._outwards(element, lambda _: False, self.callers):
            yield from (each for each in events if each.event.kind is kind)

    def may_go_unheard(self, element: Element, hears: Callable[[Element], bool]) -> bool:
        """Whether no such event listens around it, at all or under one of the calls that are sure to lead to it."""
        if not any(any(map(hears, events)) for _, events in self._outwards(element, hears, self.callers)):
            return True
        ways = self._outwards(element, hears, self._sure_callers)
        return any(self.callers.get(scope) == [] and not any(map(hears, events)) for scope, events in ways)

    def _outwards(
        self, element: Element, ends_way: Callable[[Element], bool], callers: Mapping[Element, list[Element]]
    ) -> Iterator[tuple[Element, tuple[Element, ...]]]:
        pending, seen = [(element, False)], {(element, False)}
        while pending:
            scope, is_interrupted = pending.pop()
            # Once one event sub-process has interrupted its scope, none of them listens any more.
            events = (*scope.boundary_events, *(() if is_interrupted else scope.event_sub_process_starts))
            yield scope, events
            if not any(map(ends_way, events)):
                outer = [(scope.parent, _interrupts(scope))] if scope.parent else [(c, False) for c in callers[scope]]
                pending += (each for each in outer if each not in seen)
                seen.update(outer)


def _interrupts(element: Element) -> bool:
    is_event_sub_process = element.parent is not None and element in element.parent.event_sub_processes
    return is_event_sub_process and all(each.interrupting for each in element.start_events)


def scopes_of(element: Element) -> Iterator[Element]:
    """The element, and each that contains it, out to its process."""
    scope: Element | None = element
    while scope is not None:
        yield scope
        scope = scope.parent


def process_of(element: Element) -> Element:
    *_, process = scopes_of(element)
    return process


def is_among(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def read_models(paths: Iterable[str | os.PathLike[str]]) -> Models:
    """Each path is a file, a folder or a pattern."""
    files: dict[Path, Path] = {}
    for given in paths:
        for path in _files_at(os.fspath(given)):
            files.setdefault(path.resolve(), shortened(path))
    others = [path for path in files.values() if path.suffix.lower() in _OTHER_SUFFIXES]
    models = [path for path in files.values() if path.suffix.lower() not in _OTHER_SUFFIXES]
    if not models:
        raise ConfigurationError("there is no BPMN model to read: name the files, or set Zeebe(deploy=[...])")
    try:
        return Models((in_zeebe_terms(read_bpmn(path.read_bytes(), str(path))) for path in models), others)
    except BpmnModelError as error:
        raise ConfigurationError(f"cannot read the model {error}") from None


def shortened(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _files_at(given: str) -> list[Path]:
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

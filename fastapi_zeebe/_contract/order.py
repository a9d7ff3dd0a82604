"""The order of execution: which moments of a process can follow which."""

from collections.abc import Container, Iterable, Iterator
from typing import Literal, NamedTuple, TypeAlias, get_args

from fastapi_zeebe._contract.expressions import pattern_of
from fastapi_zeebe._contract.models import Models
from fastapi_zeebe._embedded.bpmn import Element, EventKind, Kind

Phase: TypeAlias = Literal["entered", "working", "inside", "done"]
Moment: TypeAlias = tuple[Element, Phase]


class Position(NamedTuple):
    """A moment that a search has reached.

    `is_called` says that the search got here through a call activity. It then does not follow the process's end back
    out, because that could lead to any caller.
    """

    moment: Moment
    is_called: bool = False


class Order:
    """The control flow of some models, as a graph of moments.

    A moment is an element and a phase: `entered` (input mappings), `working`, `inside` (one of its children is done) or
    `done` (output mappings).

    Attributes:
        called: By call activity, the processes that it names without an expression.
        returns_to: By process, those of these calls that take its variables back.
    """

    def __init__(self, models: Models) -> None:
        moments = ((element, phase) for element in models.elements for phase in get_args(Phase))
        self._later = {moment: tuple(_within_process(*moment)) for moment in moments}
        self._earlier: dict[Moment, list[Moment]] = {}
        for moment, following in self._later.items():
            for later in following:
                self._earlier.setdefault(later, []).append(moment)
        self.called: dict[Element, list[Element]] = {}
        self.returns_to: dict[Element, list[Element]] = {}
        for process, calls in models.callers.items():
            for call in calls:
                if (
                    pattern_of(call.setting("calledElement", "processId")).is_exact
                    and "camunda7" not in call.extensions
                ):
                    self.called.setdefault(call, []).append(process)
                    if propagates_all(call, "Child") or call.outputs:
                        self.returns_to.setdefault(process, []).append(call)

    def after(self, moments: Iterable[Moment], *, stop_at: Container[Moment] = ()) -> set[Moment]:
        """These moments and all that can follow."""
        pending = [Position(moment) for moment in moments]
        reached = set(pending)
        for position in pending:
            for later in self.next(position, stop_at):
                if later not in reached:
                    reached.add(later)
                    pending.append(later)
        return {position.moment for position in reached}

    def paths_to(self, moments: Iterable[Moment], *, stop_at: Container[Moment]) -> set[Moment]:
        """The moments on the paths from a process's start to these moments, avoiding `stop_at`."""
        pending = [moment for moment in moments if moment not in stop_at]
        # Searching backwards first keeps the search to the part of the model that matters.
        before = set(pending)
        for moment in pending:
            for earlier in self._earlier.get(moment, ()):
                if earlier not in before and earlier not in stop_at:
                    before.add(earlier)
                    pending.append(earlier)
        pending = [moment for moment in before if moment[0].parent is None and moment[1] == "entered"]
        reached = set(pending)
        for moment in pending:
            for later in self._later[moment]:
                if later in before and later not in reached:
                    reached.add(later)
                    pending.append(later)
        return reached

    def next(self, position: Position, stop_at: Container[Moment], holder: Element | None = None) -> Iterator[Position]:
        """The next positions. A call is entered if it propagates all variables, or is the variable's `holder`."""
        (element, phase), is_called = position
        yield from (Position(later, is_called) for later in self._later[element, phase] if later not in stop_at)
        if phase == "working" and element in self.called and (holder is element or propagates_all(element, "Parent")):
            yield from (Position((process, "entered"), True) for process in self.called[element])
        if phase == "done" and not is_called:
            yield from (Position((call, "done")) for call in self.returns_to.get(element, ()))


def propagates_all(call: Element, whose: Literal["Parent", "Child"]) -> bool:
    return call.setting("calledElement", f"propagateAll{whose}Variables") not in ("false", "0")


def _within_process(element: Element, phase: Phase) -> Iterator[Moment]:
    if phase == "entered":
        yield element, "working"
        return
    if phase == "working":
        if not element.children or element.kind is Kind.AD_HOC_SUB_PROCESS:
            yield element, "done"
        first_children = [
            child for child in element.children if not child.incoming and child.kind is not Kind.BOUNDARY_EVENT
        ]
        entered = [*first_children, *element.boundary_events]
    elif phase == "inside":
        compensations = [child for child in element.children if child.for_compensation]
        entered = [*element.boundary_events, *element.event_sub_processes, *compensations]
    else:
        entered = [flow.target for flow in element.outgoing] + ([element.link_target] if element.link_target else [])
        if element.parent:
            yield element.parent, "inside"
            if not entered and (element.kind, element.event.kind) != (Kind.END_EVENT, EventKind.ERROR):
                yield element.parent, "done"
    yield from ((follower, "entered") for follower in entered)

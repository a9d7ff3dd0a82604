"""What can happen after what."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal, TypeAlias

from fastapi_zeebe._bpmn import Element, Kind
from fastapi_zeebe._contract.models import Models

Phase: TypeAlias = Literal["entered", "working", "inside", "done"]
Moment: TypeAlias = tuple[Element, Phase]


class Order:
    """An element is entered and mapped, works, and is done. `inside` is when something within it is done.

    A call is followed only in the directions in which it hands on all variables.
    """

    def __init__(self, models: Models) -> None:
        self._called: dict[Element, list[Element]] = {}
        self._returns_to: dict[Element, list[Element]] = {}
        for process, calls in models.callers.items():
            for call in calls:
                if call.setting("calledElement", "propagateAllParentVariables") != "false":
                    self._called.setdefault(call, []).append(process)
                if call.setting("calledElement", "propagateAllChildVariables") != "false" or call.outputs:
                    self._returns_to.setdefault(process, []).append(call)

    def after(self, moments: Iterable[Moment], *, stop_at: Collection[Element] = ()) -> dict[Moment, Moment]:
        """These moments and all that can follow, each with one of these that it follows."""
        reached = {moment: moment for moment in moments}
        pending = list(reached)
        for moment in pending:
            for later in self._next(*moment):
                if later not in reached and not (later[1] == "done" and later[0] in stop_at):
                    reached[later] = reached[moment]
                    pending.append(later)
        return reached

    def _next(self, element: Element, phase: Phase) -> Iterator[Moment]:
        if phase == "entered":
            yield element, "working"
            return
        if phase == "working":
            yield element, "done"
            firsts = [each for each in element.children if not each.incoming and each.kind is not Kind.BOUNDARY_EVENT]
            entered = [*firsts, *element.boundary_events, *self._called.get(element, ())]
        elif phase == "inside":
            undo = [each for each in element.children if each.for_compensation]
            entered = [*element.boundary_events, *element.event_sub_processes, *undo]
            yield element, "done"
        else:
            entered = [flow.target for flow in element.outgoing] + (
                [element.link_target] if element.link_target else []
            )
            yield from ((call, "done") for call in self._returns_to.get(element, ()))
            if element.parent:
                yield element.parent, "inside"
        yield from ((each, "entered") for each in entered)

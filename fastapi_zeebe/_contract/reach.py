"""Where a variable that has been set can be seen."""

from collections.abc import Container, Iterable, Iterator
from typing import TypeAlias

from fastapi_zeebe._bpmn import Element
from fastapi_zeebe._contract.models import scopes_of
from fastapi_zeebe._contract.order import Moment, Order, Position
from fastapi_zeebe._contract.uses import Use, Uses, Write

_Held: TypeAlias = tuple[Position, Element]


class Reach:
    """Follows some writes of one variable until the scope that holds it ends, or up to a moment in `stop_at`."""

    def __init__(self, writes: Iterable[Write], uses: Uses, order: Order, stop_at: Container[Moment]) -> None:
        self._uses, self._order, self._stop_at = uses, order, stop_at
        self._made_at: dict[Moment, list[Write]] = {}
        self._seen_at: dict[Moment, Write] = {}
        pending: list[tuple[_Held, Write]] = []
        for write in writes:
            self._made_at.setdefault(write.moment, []).append(write)
            pending.append(((Position(write.moment), write.holder), write))
        reached: set[_Held] = set()
        for held, write in pending:
            for later in self._next(*held, write.path[0]):
                if later not in reached:
                    reached.add(later)
                    self._seen_at.setdefault(later[0].moment, write)
                    pending.append((later, write))

    def seen_by(self, read: Use) -> Write | None:
        just_before = (each for each in self._made_at.get(read.moment, ()) if each.step < read.step)
        return next(just_before, None) or self._seen_at.get(read.moment)

    def _next(self, position: Position, holder: Element, name: str) -> Iterator[_Held]:
        here = position.moment[0]
        for later in self._order.next(position, self._stop_at, holder):
            there, phase = later.moment
            if there.parent is None and phase == "entered":  # A called process has its own copy.
                yield later, there
            elif here.parent is None and position.moment[1] == "done":  # It comes back to the call.
                yield later, there if there.outputs else self._uses.holder_of(name, there)
            elif holder in scopes_of(there):
                yield later, holder

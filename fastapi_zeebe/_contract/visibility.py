"""Where a variable that has been set can be seen."""

from collections.abc import Container, Iterable, Iterator
from typing import TypeAlias

from fastapi_zeebe._contract.models import scopes_of
from fastapi_zeebe._contract.order import Moment, Order, Position
from fastapi_zeebe._contract.uses import Use, Uses, Write
from fastapi_zeebe._embedded.bpmn import Element

_Held: TypeAlias = tuple[Position, Element]


class Visibility:
    """A lazy search for where some writes of one variable are visible.

    It follows each write until the scope that holds the variable ends, or up to a moment in `stop_at`.
    """

    def __init__(self, writes: Iterable[Write], uses: Uses, order: Order, stop_at: Container[Moment]) -> None:
        self._uses, self._order, self._stop_at = uses, order, stop_at
        self._made_at: dict[Moment, list[Write]] = {}
        self._seen_at: dict[Moment, Write] = {}
        for write in writes:
            self._made_at.setdefault(write.moment, []).append(write)
        self._search = self._follow()

    def write_seen_by(self, read: Use) -> Write | None:
        """A write that the read can see, if any. The search goes only as far as this answer needs."""
        for write in self._made_at.get(read.moment, ()):
            if write.step < read.step:
                return write
        while read.moment not in self._seen_at and (found := next(self._search, None)):
            self._seen_at.setdefault(*found)
        return self._seen_at.get(read.moment)

    def _follow(self) -> Iterator[tuple[Moment, Write]]:
        pending = [((Position(write.moment), write.holder), write) for made in self._made_at.values() for write in made]
        reached: set[_Held] = set()
        for held, write in pending:
            for later in self._next(*held, write.path[0]):
                if later not in reached:
                    reached.add(later)
                    pending.append((later, write))
                    yield later[0].moment, write

    def _next(self, position: Position, holder: Element, name: str) -> Iterator[_Held]:
        here = position.moment[0]
        for later in self._order.next(position, self._stop_at, holder):
            there, phase = later.moment
            if there.parent is None and phase == "entered":  # A called process has its own copy.
                yield later, there
            elif here.parent is None and position.moment[1] == "done":  # It comes back to the call.
                yield later, there if there.outputs else self._uses.holder_of(name, there)
            elif holder.parent is None or holder in scopes_of(there):
                yield later, holder

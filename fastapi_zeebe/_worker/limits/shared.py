"""Slots that several job types share, because their jobs draw on one resource such as a database's pool."""

from typing import Protocol

from fastapi_zeebe._worker.limits.gate import Credit


class Member(Protocol):
    """The slots of one job type, as the shared slots see them."""

    stopping: bool

    @property
    def active(self) -> int:
        """Runs that have a slot. An abandoned one has lost the resource, and does not count."""

    @property
    def queued(self) -> int:
        """Runs that wait for a slot."""

    def fill(self) -> None:
        """Start the queued runs that there is room for, and ask for credit again."""


class SharedSlots:
    """Keeps the runs of its members within one `size`, and gives the members credit in turn.

    A long poll cannot keep slots for itself, or idle types would starve the busy ones. So a type that has just had jobs
    keeps slots for a poll that is answered at once, and an idle type long-polls for one job and keeps none. That job
    may have to wait for a slot.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._members: list[Member] = []
        self._kept: dict[Member, int] = {}
        self._waiting: list[Member] = []  # Those that were refused credit, the first of them first.

    @property
    def has_room(self) -> bool:
        return sum(member.active for member in self._members) < self.size

    def add(self, member: Member) -> None:
        self._members = [other for other in self._members if other.active or not other.stopping] + [member]

    def grant(self, member: Member, credit: Credit, *, ahead: int, expects_jobs: bool) -> Credit:
        """Cut a member's own credit down to its share. This also ends its earlier grant.

        Args:
            ahead: How many jobs it would fetch beyond its slots. It may, unless another member waits.
        """
        has_freed = self._kept.pop(member, 0) > 0
        if credit.jobs and member not in self._waiting:
            self._waiting.append(member)
        taken = sum(other.active + other.queued for other in self._members) + sum(self._kept.values())
        free = self.size - taken + (ahead if len(self._waiting) == 1 else 0)
        if credit.jobs and (free <= 0 or self._waiting[0] is not member):
            credit = credit._replace(jobs=0)
        elif member in self._waiting:
            self._waiting.remove(member)
            has_freed = True
        if credit.jobs:
            credit = credit._replace(jobs=min(credit.jobs, free))
            if len(self._members) > 1 and expects_jobs:
                self._kept[member], credit = credit.jobs, credit._replace(at_once=True)
            elif len(self._members) > 1:
                credit = credit._replace(jobs=1)
        if has_freed and self._waiting:
            self._waiting[0].fill()
        return credit

    def slot_freed(self) -> None:
        self._members.append(self._members.pop(0))  # So that no member's queue is always last.
        for member in self._members:
            member.fill()

"""Outbox rows as operators see them, and as a relay holds them while it sends."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Any

from sqlalchemy import Row


@dataclass(frozen=True, slots=True, kw_only=True)
class ParkedRow:
    """An outbox row that needs an operator. Later rows of its aggregate wait until it is sent or discarded.

    Attributes:
        kind: `start`, `message` or `event`.
        name: The process id, the message's name or the event's type.
        error: Why it is parked.
        in_doubt: It is a start that may have been applied, so `retry` could make a second instance. The relay still
            searches for it. Any other parked row was refused.
    """

    id: int
    kind: str
    name: str
    tenant_id: str
    aggregate: str | None
    failures: int
    error: str
    created_at: datetime
    parked_at: datetime
    in_doubt: bool = False


@dataclass(frozen=True, slots=True)
class Backlog:
    """The size and age of what the outbox has yet to send.

    Attributes:
        unsent: How many rows are not sent, parked ones included.
        parked: How many of them were refused, or are in doubt.
        oldest: When the oldest of them was written.
    """

    unsent: int
    parked: int
    oldest: datetime | None


class Verdict(Enum):
    """What becomes of a row that was not sent."""

    TRY_AGAIN = auto()
    REFUSED = auto()
    """Parked until an operator retries it."""
    IN_DOUBT = auto()
    """Parked, and still searched for."""
    STILL_IN_DOUBT = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class Failure:
    """Why a row was not sent, and when it is next due."""

    verdict: Verdict
    error: str
    due_at: datetime
    in_doubt_until: datetime | None


@dataclass(slots=True)
class Chain:
    """Claimed rows of one lane, in the order in which they must be sent.

    Attributes:
        large_payloads: By row id, the payloads that are too large to come with their rows.
        sent: How many of the rows are sent.
        failure: Why the next row was not, if it was tried.
    """

    claim: str
    claimed_at: float
    rows: list[Row[Any]] = field(default_factory=list)
    large_payloads: dict[int, str] = field(default_factory=dict)
    sent: int = 0
    failure: Failure | None = None


@dataclass(frozen=True, slots=True)
class Room:
    """How many more rows of one kind a relay may hold, and how many bytes of payload."""

    rows: int
    size: int

    def after_taking(self, row: Row[Any]) -> "Room":
        return Room(self.rows - 1, self.size - row.size)

    def after_releasing(self, row: Row[Any]) -> "Room":
        return Room(self.rows + 1, self.size + row.size)

    def __bool__(self) -> bool:
        return self.rows > 0 and self.size > 0

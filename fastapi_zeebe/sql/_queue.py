"""The outbox as a queue that many relays share: every statement that changes who may send what.

Relays take turns at this bookkeeping, under one short lock, and send outside it. A relay claims a row by moving its
`due_at` to the end of a lease, so what a dead relay held comes due again by itself. A row that is found behind an
unsent one loses its `due_at` until that one is gone, so a long queue behind a parked row costs nothing.
"""

import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import (
    ARRAY,
    BigInteger,
    ColumnElement,
    CompoundSelect,
    Connection,
    Executable,
    Integer,
    Row,
    Table,
    any_,
    bindparam,
    delete,
    false,
    func,
    select,
    text,
    tuple_,
    union_all,
    update,
)

from fastapi_zeebe._model.clock import Clock
from fastapi_zeebe.sql._schema import AT_ONCE, KINDS, START, aware

BATCH = 100

# A relay that freezes with the lock is cut off. The planner is kept to the indexes, since a queue's statistics are
# always stale: a plan made for an empty table would be kept through a burst.
_POSTGRES_LOCK = """SELECT set_config('idle_in_transaction_session_timeout', '10s', true),
set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
set_config('jit', 'off', true), pg_advisory_xact_lock({key})"""


@dataclass(frozen=True, slots=True, kw_only=True)
class ParkedRow:
    """A row that was refused for good. Later rows of its aggregate wait until it is retried or discarded.

    `kind` is `start`, `message` or `event`, and `name` the process id, the message's name or the event's type.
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


@dataclass(frozen=True, slots=True)
class Backlog:
    """`unsent` rows, of which some are `parked`, and when the `oldest` of them was written."""

    unsent: int
    parked: int
    oldest: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Setback:
    """Why a row was not sent. Without a `due_at`, it is parked."""

    error: str
    due_at: datetime | None
    in_doubt_until: datetime | None


@dataclass(slots=True)
class Chain:
    """Claimed rows of one lane, in order. The first `sent` of them are sent, and `setback` is the next one's."""

    claim: str
    claimed_at: float
    rows: list[Row[Any]] = field(default_factory=list)
    sent: int = 0
    setback: Setback | None = None


class Queue:
    def __init__(self, table: Table, dialect: str) -> None:
        self._table, c = table, table.c
        self._lock: Executable
        listed: ColumnElement[bool]
        if dialect == "postgresql":
            self._lock = text(_POSTGRES_LOCK.format(key=zlib.crc32(table.fullname.encode())))
            listed = c.id == any_(bindparam("ids", type_=ARRAY(BigInteger)))  # One prepared statement for any number.
        else:
            self._lock = update(table).where(false()).values(failures=0)  # Any write takes SQLite's one lock.
            listed = c.id.in_(bindparam("ids", expanding=True))
        self._due = _due_rows(table)
        self._set = update(table).where(listed)
        self._set_ours = update(table).where(c.id == bindparam("row"), c.claim == bindparam("ours"))
        self._set_all_ours = self._set.where(c.claim == bindparam("ours"))
        later = table.alias("later")
        lane = bindparam("of_lane", type_=c.lane.type)
        following = (
            select(later.c.id)
            .where(tuple_(later.c.lane, later.c.id) > tuple_(lane, bindparam("after", type_=BigInteger)))
            .where(later.c.lane <= lane, later.c.sent_at.is_(None))
            .order_by(later.c.lane, later.c.id)
            .limit(BATCH)
        )
        waiting = func.coalesce(c.due_at, c.parked_at, c.sent_at).is_(None)  # In a form that tempts no other index.
        self._wake = update(table).where(c.id.in_(following), waiting).values(due_at=AT_ONCE)

    def any_due(self, now: datetime, room: Mapping[str, int], connection: Connection) -> bool:
        """Takes no lock, so idle relays are not in the way of each other, nor of SQLite's writers."""
        limits = {f"room_{kind}": min(count, 1) for kind, count in room.items()}
        return bool(connection.execute(self._due, {"now": now, **limits}).all())

    def lock(self, connection: Connection) -> None:
        connection.execute(self._lock)

    def record(self, connection: Connection, chains: Sequence[Chain], now: datetime) -> None:
        """Write what became of these. A row that another relay has claimed since is left to it."""
        sent: dict[str, list[int]] = {}
        unsent, lanes = [], []
        for chain in chains:
            if chain.sent:
                sent.setdefault(chain.claim, []).extend(row.id for row in chain.rows[: chain.sent])
                if (first := chain.rows[0]).aggregate is not None:
                    lanes.append({"of_lane": first.lane, "after": first.id})
            for index, row in enumerate(chain.rows[chain.sent :]):
                unsent.append(_returned(row, chain.claim, None if index else chain.setback, now))
        done = {"sent_at": now, "due_at": None, "claim": None, "in_doubt_until": None, "error": None}
        for claim, ids in sent.items():
            connection.execute(self._set_all_ours, {"ids": ids, "ours": claim, **done})
        if unsent:
            connection.execute(self._set_ours, unsent)
        if lanes:
            connection.execute(self._wake, lanes)

    def claim(
        self, connection: Connection, room: Mapping[str, int], clock: Clock, lease: float, settle: float
    ) -> tuple[list[Chain], bool]:
        """Claim up to `room` rows of each kind. Also says whether rows that had to wait may have hidden others."""
        claim, claimed_at, now = uuid.uuid4().hex, clock.now(), clock.utcnow()
        due = connection.execute(self._due, {"now": now, **{f"room_{kind}": count for kind, count in room.items()}})
        by_last_row: dict[int, Chain] = {}
        starts: list[int] = []
        others: list[int] = []
        blocked = []
        for row in sorted(due, key=lambda row: row.id):
            chain = Chain(claim, claimed_at) if row.previous is None else by_last_row.pop(row.previous, None)
            if chain is None:
                blocked.append(row.id)
                continue
            chain.rows.append(row)
            by_last_row[row.id] = chain
            (starts if row.kind == START else others).append(row.id)
        held = {"claim": claim, "due_at": now + timedelta(seconds=lease)}
        # If we die, nobody knows whether or when within the lease these starts were sent.
        doubt = {"in_doubt_until": now + timedelta(seconds=lease + settle)}
        for ids, values in (starts, held | doubt), (others, held), (blocked, {"claim": None, "due_at": None}):
            if ids:
                connection.execute(self._set, {"ids": ids, **values})
        return list(by_last_row.values()), bool(blocked)

    def parked(self, after: int, limit: int, connection: Connection) -> list[ParkedRow]:
        c = self._table.c
        wanted = select(*(c[name] for name in ParkedRow.__dataclass_fields__))
        rows = connection.execute(wanted.where(c.parked_at.is_not(None), c.id > after).order_by(c.id).limit(limit))
        found = (ParkedRow(**row._asdict()) for row in rows)
        return [replace(row, created_at=aware(row.created_at), parked_at=aware(row.parked_at)) for row in found]

    def retry(self, row_id: int | None, connection: Connection) -> int:
        c = self._table.c
        self.lock(connection)
        chosen = update(self._table).where(c.parked_at.is_not(None), *([] if row_id is None else [c.id == row_id]))
        return connection.execute(chosen.values(parked_at=None, due_at=AT_ONCE, failures=0)).rowcount

    def discard(self, row_id: int, connection: Connection) -> bool:
        c = self._table.c
        self.lock(connection)
        lane = connection.scalar(delete(self._table).where(c.id == row_id, c.parked_at.is_not(None)).returning(c.lane))
        if lane is not None:
            connection.execute(self._wake, {"of_lane": lane, "after": row_id})
        return lane is not None

    def backlog(self, connection: Connection) -> Backlog:
        c = self._table.c
        totals = select(func.count(), func.count(c.parked_at), func.min(c.created_at)).where(c.sent_at.is_(None))
        unsent, parked, oldest = connection.execute(totals).one()
        return Backlog(unsent, parked, oldest and aware(oldest))


def _due_rows(table: Table) -> CompoundSelect[Any]:
    """The due rows of each kind, so that a broker that hangs holds up no start, each with the unsent one before it."""
    c, earlier = table.c, table.alias("earlier")
    # Written as a range, so that only the lanes' index has this order. The primary key would walk the sent rows.
    previous = (
        select(earlier.c.id)
        .where(tuple_(earlier.c.lane, earlier.c.id) < tuple_(c.lane, c.id))
        .where(earlier.c.lane >= c.lane, earlier.c.sent_at.is_(None))
        .order_by(earlier.c.lane.desc(), earlier.c.id.desc())
        .limit(1)
        .scalar_subquery()
    )
    columns = [each for each in c if each.name not in ("due_at", "claim", "parked_at", "sent_at")]
    windows = (
        select(*columns, previous.label("previous"))
        .where(c.kind == kind, c.due_at <= bindparam("now"))
        .order_by(c.due_at, c.id)
        .limit(bindparam(f"room_{kind}", type_=Integer))
        for kind in KINDS
    )
    return union_all(*(select(each.subquery()) for each in windows))


def _returned(row: Row[Any], claim: str, setback: Setback | None, now: datetime) -> dict[str, Any]:
    """Without a setback the row was never tried, and is as it was before the claim."""
    return {
        "row": row.id,
        "ours": claim,
        "claim": None,
        "due_at": setback.due_at if setback else AT_ONCE,
        "in_doubt_until": setback.in_doubt_until if setback else row.in_doubt_until,
        "failures": row.failures + bool(setback),
        "error": setback.error if setback else row.error,
        "parked_at": now if setback and setback.due_at is None else None,
    }

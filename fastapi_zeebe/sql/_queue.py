"""The outbox as a queue that many relays share. Every statement that claims, records or retries a row is here.

Relays take turns at these statements, under one short lock, and send outside it. A relay claims a row by moving its
`due_at` to the end of a lease, so the rows of a dead relay come due again by themselves. A row that is behind an
unsent row of its lane has no `due_at` until that row is gone, so a long queue behind a parked row costs nothing.
"""

import uuid
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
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
    case,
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
from fastapi_zeebe.sql._rows import Backlog, Chain, Failure, ParkedRow, Room, Verdict
from fastapi_zeebe.sql._schema import AT_ONCE, CLEARED, KINDS, START, aware

BATCH = 100
# A larger payload is read only once its row is claimed.
_SMALL_PAYLOAD = 16 * 1024

# The timeout disconnects a relay that freezes while it holds the lock. The other settings make the planner use the
# indexes: a queue's statistics are always stale, and a plan made for an empty table would be kept through a burst.
_POSTGRES_LOCK = """SELECT set_config('idle_in_transaction_session_timeout', '10s', true),
set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
set_config('jit', 'off', true), pg_advisory_xact_lock({key})"""


class Queue:
    """The statements on the outbox table. Each method works inside the caller's transaction."""

    def __init__(self, table: Table, dialect: str) -> None:
        self._table, c = table, table.c
        self._lock: Executable
        listed: ColumnElement[bool]
        if dialect == "postgresql":
            self._lock = text(_POSTGRES_LOCK.format(key=lock_key(table)))
            listed = c.id == any_(bindparam("ids", type_=ARRAY(BigInteger)))  # One prepared statement for any number.
        else:
            self._lock = update(table).where(false()).values(failures=0)  # Any write takes SQLite's one lock.
            listed = c.id.in_(bindparam("ids", expanding=True))
        self._due = _due_rows(table, dialect)
        self._payloads = select(c.id, c.payload).where(listed)
        self._in_doubt = c.parked_at.is_not(None) & c.due_at.is_not(None)
        self._set = update(table).where(listed)
        self._set_ours = update(table).where(c.id == bindparam("row"), c.claim == bindparam("ours"))
        self._set_all_ours = self._set.where(c.claim == bindparam("ours"))
        # An operator may retry a start in doubt while a relay searches for it. The relay must not undo that.
        is_retried = c.parked_at.is_(None)
        self._keep_in_doubt = self._set_ours.values(
            due_at=case((is_retried, AT_ONCE), else_=bindparam("due", type_=c.due_at.type)),
            in_doubt_until=case((is_retried, CLEARED), else_=bindparam("until", type_=c.due_at.type)),
        )
        later = table.alias("later")
        lane = bindparam("of_lane", type_=c.lane.type)
        following = (
            select(later.c.id)
            .where(tuple_(later.c.lane, later.c.id) > tuple_(lane, bindparam("after", type_=BigInteger)))
            .where(later.c.lane <= lane, later.c.sent_at.is_(None))
            .order_by(later.c.lane, later.c.id)
            .limit(BATCH)
        )
        # Written with `coalesce`, so that the planner cannot choose another index for it.
        waiting = func.coalesce(c.due_at, c.parked_at, c.sent_at).is_(None)
        self._wake = update(table).where(c.id.in_(following), waiting).values(due_at=AT_ONCE)

    def any_due(self, now: datetime, rooms: Mapping[str, Room], connection: Connection) -> bool:
        """Whether there is a row to claim. It takes no lock, so idle relays block neither each other nor SQLite."""
        limits = {f"limit_{kind}": int(bool(room)) for kind, room in rooms.items()}
        return bool(connection.execute(self._due, {"now": now, **limits}).all())

    def lock(self, connection: Connection) -> None:
        connection.execute(self._lock)

    def record(self, connection: Connection, chains: Sequence[Chain], now: datetime) -> None:
        """Write which rows were sent, and free the rest. A row that another relay has since claimed is left alone."""
        sent: dict[str, list[int]] = {}
        unsent, still_in_doubt, lanes = [], [], []
        for chain in chains:
            if chain.sent:
                sent.setdefault(chain.claim, []).extend(row.id for row in chain.rows[: chain.sent])
                if (first := chain.rows[0]).aggregate is not None:
                    lanes.append({"of_lane": first.lane, "after": first.id})
            for index, row in enumerate(chain.rows[chain.sent :]):
                failure = None if index else chain.failure
                freed = {"row": row.id, "ours": chain.claim, "claim": None, "failures": row.failures + bool(failure)}
                failure = failure or _untried(row)
                freed["error"] = failure.error
                if failure.verdict is Verdict.STILL_IN_DOUBT:
                    still_in_doubt.append(freed | {"due": failure.due_at, "until": failure.in_doubt_until})
                else:
                    unsent.append(freed | _schedule(failure, now))
        done = {"sent_at": now} | dict.fromkeys(("due_at", "claim", "in_doubt_until", "error", "parked_at"))
        for claim, ids in sent.items():
            connection.execute(self._set_all_ours, {"ids": ids, "ours": claim, **done})
        for statement, values in (self._set_ours, unsent), (self._keep_in_doubt, still_in_doubt), (self._wake, lanes):
            if values:
                connection.execute(statement, values)

    def claim(
        self, connection: Connection, rooms: Mapping[str, Room], clock: Clock, lease: float, settle: float
    ) -> tuple[list[Chain], bool]:
        """Claim the due rows that there is room for. Also says whether more may be due behind rows that had to wait.

        The last row of a kind may be larger than the room that is left, so that no row is ever too large to be sent.
        """
        claim, claimed_at, now, rooms = uuid.uuid4().hex, clock.now(), clock.utcnow(), dict(rooms)
        limits = {f"limit_{kind}": room.rows if room else 0 for kind, room in rooms.items()}
        by_last_row: dict[int, Chain] = {}
        with_large_payload: dict[int, Chain] = {}
        starts: list[int] = []
        others: list[int] = []
        blocked = []
        for row in sorted(connection.execute(self._due, {"now": now, **limits}), key=lambda row: row.id):
            if not rooms[row.kind]:
                continue
            is_first = row.previous is None or row.parked_at is not None  # A start in doubt has had its turn.
            chain = Chain(claim, claimed_at) if is_first else by_last_row.pop(row.previous, None)
            if chain is None:
                blocked.append(row.id)
                continue
            chain.rows.append(row)
            by_last_row[row.id] = chain
            rooms[row.kind] = rooms[row.kind].after_taking(row)
            (starts if row.kind == START else others).append(row.id)
            if row.payload is None:
                with_large_payload[row.id] = chain
        held = {"claim": claim, "due_at": now + timedelta(seconds=lease)}
        # If this relay dies, nobody knows whether it sent these starts, or when within its lease.
        doubt = {"in_doubt_until": now + timedelta(seconds=lease + settle)}
        for ids, values in (starts, held | doubt), (others, held), (blocked, {"claim": None, "due_at": None}):
            if ids:
                connection.execute(self._set, {"ids": ids, **values})
        if with_large_payload:
            for row_id, payload in connection.execute(self._payloads, {"ids": list(with_large_payload)}):
                with_large_payload[row_id].large_payloads[row_id] = payload
        return list(by_last_row.values()), bool(blocked)

    def parked(self, after: int, limit: int, connection: Connection) -> list[ParkedRow]:
        c = self._table.c
        columns = (c[name] for name in ParkedRow.__dataclass_fields__ if name in c)
        wanted = select(*columns, self._in_doubt.label("in_doubt"))
        rows = connection.execute(wanted.where(c.parked_at.is_not(None), c.id > after).order_by(c.id).limit(limit))
        found = (ParkedRow(**row._asdict()) for row in rows)
        return [replace(row, created_at=aware(row.created_at), parked_at=aware(row.parked_at)) for row in found]

    def count_in_doubt(self, connection: Connection) -> int:
        c = self._table.c
        return connection.execute(select(func.count(c.due_at)).where(c.parked_at.is_not(None))).scalar_one()

    def retry_refused(self, connection: Connection, *conditions: ColumnElement[bool]) -> int:
        """Make the refused rows due, and give their number."""
        c = self._table.c
        self.lock(connection)
        refused = update(self._table).where(c.parked_at.is_not(None), c.due_at.is_(None), *conditions)
        return connection.execute(refused.values(parked_at=None, due_at=AT_ONCE, failures=0)).rowcount

    def retry(self, row_id: int, now: datetime, connection: Connection) -> bool:
        """Make one parked row due, even one in doubt. Says whether there was such a row."""
        c = self._table.c
        if self.retry_refused(connection, c.id == row_id):
            return True
        # A relay that holds the row may be sending it just now. It keeps its lease, and finds the row retried.
        is_held = c.claim.is_not(None) & (c.due_at > now)
        cleared = update(self._table).where(c.id == row_id, self._in_doubt)
        cleared = cleared.values(
            parked_at=None,
            failures=0,
            claim=case((is_held, c.claim)),
            due_at=case((is_held, c.due_at), else_=AT_ONCE),
            in_doubt_until=case((is_held, c.in_doubt_until), else_=CLEARED),
        )
        return bool(connection.execute(cleared).rowcount)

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


def lock_key(table: Table) -> int:
    """The key of the advisory lock for which the relays of this outbox take turns."""
    return zlib.crc32(table.fullname.encode())


def _due_rows(table: Table, dialect: str) -> CompoundSelect[Any]:
    """The due rows, each with the id of the unsent row before it in its lane.

    Each kind has a limit of its own, so that a broker that hangs holds up no start.
    """
    c, earlier = table.c, table.alias("earlier")
    # Written as a range, so that only the lanes' index fits. With the primary key, it would scan the sent rows.
    previous = (
        select(earlier.c.id)
        .where(tuple_(earlier.c.lane, earlier.c.id) < tuple_(c.lane, c.id))
        .where(earlier.c.lane >= c.lane, earlier.c.sent_at.is_(None))
        .order_by(earlier.c.lane.desc(), earlier.c.id.desc())
        .limit(1)
        .scalar_subquery()
    )
    # Payloads are ASCII. PostgreSQL knows the number of bytes without reading them, but not that of characters.
    size = (func.octet_length if dialect == "postgresql" else func.length)(c.payload)
    small_payload = case((size <= _SMALL_PAYLOAD, c.payload))
    columns = [column for column in c if column.name not in ("payload", "due_at", "claim", "sent_at")]
    windows = (
        select(*columns, size.label("size"), small_payload.label("payload"), previous.label("previous"))
        .where(c.kind == kind, c.due_at <= bindparam("now"))
        .order_by(c.due_at, c.id)
        .limit(bindparam(f"limit_{kind}", type_=Integer))
        for kind in KINDS
    )
    return union_all(*(select(window.subquery()) for window in windows))


def _untried(row: Row[Any]) -> Failure:
    """What leaves a row as it was before the claim."""
    verdict = Verdict.TRY_AGAIN if row.parked_at is None else Verdict.STILL_IN_DOUBT
    return Failure(verdict=verdict, error=row.error, due_at=AT_ONCE, in_doubt_until=row.in_doubt_until)


def _schedule(failure: Failure, now: datetime) -> dict[str, datetime | None]:
    return {
        "due_at": None if failure.verdict is Verdict.REFUSED else failure.due_at,
        "parked_at": None if failure.verdict is Verdict.TRY_AGAIN else now,
        "in_doubt_until": failure.in_doubt_until,
    }

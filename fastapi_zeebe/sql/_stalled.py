"""Ends the transactions of a node that died halfway through sending a statement.

PostgreSQL's idle timeout runs only between statements. asyncpg sends a new statement in two steps, and a server process
that never gets the second one waits for ever, with its locks. No live client pauses there for a whole lease.
"""

from sqlalchemy import Connection, text

from fastapi_zeebe.sql._queue import lock_key
from fastapi_zeebe.sql._schema import Tables

# Only the store's own transactions: those that have written a marker, or that hold the relays' lock.
_STALLED = text("""
SELECT pid FROM pg_stat_activity
WHERE state = 'active' AND wait_event = 'ClientRead' AND query !~* '^\\s*copy'
AND state_change < clock_timestamp() - make_interval(secs => :seconds)
AND usename = session_user AND datname = current_database() AND pid IN (
    SELECT pid FROM pg_locks WHERE granted AND (
        (relation = to_regclass(:inbox) AND mode = 'RowExclusiveLock')
        OR (locktype = 'advisory' AND classid = 0 AND CAST(objid AS bigint) = :relay_lock)
    )
)""")
_TERMINATE = text("SELECT pg_terminate_backend(:pid)")


def end_stalled_transactions(tables: Tables, seconds: float, connection: Connection) -> int:
    """End those that have waited this long for the rest of a statement, and give their number."""
    if connection.dialect.name != "postgresql":
        return 0
    quote, schema = connection.dialect.identifier_preparer.quote, connection.schema_for_object(tables.inbox)
    inbox = ".".join(quote(name) for name in (schema, tables.inbox.name) if name)
    stalled = connection.scalars(_STALLED, {"seconds": seconds, "inbox": inbox, "relay_lock": lock_key(tables.outbox)})
    return sum(bool(connection.scalar(_TERMINATE, {"pid": pid})) for pid in stalled.all())

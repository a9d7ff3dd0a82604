"""The tables, and the check that a database has them in a format that this release reads."""

from datetime import UTC, datetime

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Connection,
    DateTime,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    func,
    inspect,
    select,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite

from fastapi_zeebe._model.errors import ConfigurationError

FORMAT = 1

START, MESSAGE, EVENT = KINDS = ("start", "message", "event")

AT_ONCE = datetime(1970, 1, 1, tzinfo=UTC)
"""The `due_at` of a row that waits for nothing, whatever the clocks of the replicas say."""

CLEARED = AT_ONCE
"""The `in_doubt_until` of a start that was in doubt, and that the search or an operator has cleared to be sent."""

_HOW_TO_CREATE = "add store.metadata to Alembic's target_metadata and migrate, or call store.metadata.create_all"


class Tables:
    """The store's three tables. They use only SQLAlchemy's types, so a generated migration imports nothing of ours."""

    def __init__(self, metadata: MetaData, prefix: str) -> None:
        self.format = Table(
            f"{prefix}format", metadata, Column("version", Integer, primary_key=True, autoincrement=False)
        )
        self.inbox = Table(
            f"{prefix}inbox",
            metadata,
            Column("id", String(64), primary_key=True),
            Column("keyed", Boolean, nullable=False),
            Column("job_type", Text, nullable=False),
            Column("job_key", Text, nullable=False),
            Column("inputs", Text, nullable=False),
            Column("result", Text),
            Column("created_at", DateTime(timezone=True), nullable=False),
            Index(f"{prefix}inbox_age", "keyed", "created_at"),
        )
        self.outbox = Table(
            f"{prefix}outbox",
            metadata,
            Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
            Column("uuid", String(36), nullable=False),
            Column("kind", String(16), nullable=False),
            Column("name", Text, nullable=False),
            Column("tenant_id", Text, nullable=False),
            Column("aggregate", Text),
            # A digest of the tenant and the aggregate. Rows of one lane are sent in the order of their ids.
            Column("lane", String(32), nullable=False),
            Column("payload", Text, nullable=False),
            Column("created_at", DateTime(timezone=True), nullable=False),
            # When a relay may next claim the row. Null once it is sent or refused, and while it waits for an earlier
            # row. A parked row that has one is a start in doubt, which the relay still searches for.
            Column("due_at", DateTime(timezone=True)),
            Column("claim", String(32)),
            # Set if a start may have been applied: the last moment at which it can have reached the engine.
            Column("in_doubt_until", DateTime(timezone=True)),
            Column("failures", Integer, nullable=False),
            Column("error", Text),
            Column("parked_at", DateTime(timezone=True)),
            Column("sent_at", DateTime(timezone=True)),
            # Sent rows are in none of the indexes that the relay reads, so their number does not matter to it.
            _partial(f"{prefix}outbox_due", "due_at IS NOT NULL", "kind", "due_at", "id"),
            _partial(f"{prefix}outbox_lane", "sent_at IS NULL", "lane", "id"),
            _partial(f"{prefix}outbox_parked", "parked_at IS NOT NULL", "id"),
            _partial(f"{prefix}outbox_sent", "sent_at IS NOT NULL", "sent_at"),
            sqlite_autoincrement=True,
        )

    def check(self, connection: Connection) -> None:
        """Raise `ConfigurationError`, with the step to take, unless the tables are usable. Stamps new ones."""
        inspector, tables = inspect(connection), (self.format, self.inbox, self.outbox)
        schema_of = connection.schema_for_object
        missing = [table.name for table in tables if not inspector.has_table(table.name, schema_of(table))]
        version = None if self.format.name in missing else connection.scalar(select(func.max(self.format.c.version)))
        if version is not None and version > FORMAT:
            raise ConfigurationError(
                f"the inbox and outbox have format {version}, and this release reads up to {FORMAT}: "
                "upgrade fastapi-zeebe"
            )
        for table in tables:
            if table.name not in missing:
                found = {column["name"] for column in inspector.get_columns(table.name, schema_of(table))}
                missing += [f"{table.name}.{column.name}" for column in table.columns if column.name not in found]
        if missing:
            raise ConfigurationError(f"the database has no {', '.join(missing)}: {_HOW_TO_CREATE}")
        if version is None:  # A generated migration makes tables, but no rows.
            connection.execute(insert_if_absent(self.format, connection.dialect.name), {"version": FORMAT})


def insert_if_absent(table: Table, dialect: str) -> postgresql.Insert | sqlite.Insert:
    return (postgresql.insert if dialect == "postgresql" else sqlite.insert)(table).on_conflict_do_nothing()


def aware(moment: datetime) -> datetime:
    """The moment in UTC. SQLite stores no time zone, so its rows come back naive."""
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _partial(name: str, condition: str, *columns: str) -> Index:
    return Index(name, *columns, postgresql_where=text(condition), sqlite_where=text(condition))

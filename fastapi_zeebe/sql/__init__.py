"""An inbox and an outbox in the app's own database, which close the gaps between a commit and the engine."""

from fastapi_zeebe._model.errors import needs_extra

with needs_extra("sql", "fastapi_zeebe.sql"):
    import greenlet as _greenlet  # type: ignore[import-untyped, unused-ignore]  # noqa: F401
    import sqlalchemy as _sqlalchemy  # noqa: F401

from fastapi_zeebe.sql._errors import StoreError
from fastapi_zeebe.sql._events import CloudEvent, Publisher, Undeliverable
from fastapi_zeebe.sql._outbox import Outbox
from fastapi_zeebe.sql._rows import Backlog, ParkedRow
from fastapi_zeebe.sql._store import SqlStore

__all__ = ["Backlog", "CloudEvent", "Outbox", "ParkedRow", "Publisher", "SqlStore", "StoreError", "Undeliverable"]

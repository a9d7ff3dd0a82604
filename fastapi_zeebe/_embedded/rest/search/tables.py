"""Where a search finds its rows: in the engine's own records, or in copies that lag behind them."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple, Protocol

from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.engine.records import Instance
from fastapi_zeebe._embedded.rest.search.columns import Column, View
from fastapi_zeebe._embedded.rest.search.views import VIEWS

# Like Zeebe's exporter, changes are copied in batches. A batch spans this share of the lag.
_BATCH_SHARE = 0.05


class Table(Protocol):
    """The rows of one view."""

    view: View
    """The view whose columns read these rows."""

    def rows(self, instance_key: int | None) -> Iterable[Any]:
        """The rows of one process instance, or all rows."""

    def get(self, key: int) -> Any:
        """The row with that key, or None."""


class Storage(Protocol):
    """A table for each view."""

    tables: dict[View, Table]

    def refresh(self) -> int:
        """Bring the tables up to date. Returns a number that differs whenever their rows do."""


class _LiveTable:
    def __init__(self, view: View, engine: Engine) -> None:
        self.view = view
        self._engine = engine

    def rows(self, instance_key: int | None) -> Iterable[Any]:
        view, engine = self.view, self._engine
        if instance_key is not None:
            instance = engine.instances.get(instance_key)
            return view.of_instance(engine, instance) if instance else ()
        if view.by_key:
            return view.by_key(engine).values()
        of_instances = (view.of_instance(engine, instance) for instance in engine.instances.values())
        return chain(view.deployed(engine), chain.from_iterable(of_instances))

    def get(self, key: int) -> Any:
        if self.view.by_key:
            return self.view.by_key(self._engine).get(key)
        if self.view.find:
            return self.view.find(self._engine, key)
        return next((record for record in self.rows(None) if record.key == key), None)


class LiveStorage:
    """Storage that is the engine's own state, so a search sees each command at once."""

    def __init__(self, engine: Engine) -> None:
        self.tables: dict[View, Table] = {view: _LiveTable(view, engine) for view in VIEWS}
        self._engine = engine

    def refresh(self) -> int:
        self._engine.tick()
        return self._engine.runtime.revision


class _Copy(NamedTuple):
    """A record's columns, as they were at one moment."""

    key: int
    values: dict[str, Any]


def _reading_copies(columns: dict[str, Column]) -> dict[str, Column]:
    def reading(name: str) -> Column:
        return columns[name]._replace(read=lambda copy: copy.values[name])

    return {name: reading(name) for name in columns}


class _CopiedTable:
    def __init__(self, view: View) -> None:
        self.view = replace(
            view,
            shown=_reading_copies(view.shown),
            filter_only=_reading_copies(view.filter_only),
            internal=_reading_copies(view.internal),
        )
        self._by_key: dict[int, _Copy] = {}
        self._by_instance: dict[int | None, list[_Copy]] = {}

    def rows(self, instance_key: int | None) -> Iterable[_Copy]:
        return self._by_key.values() if instance_key is None else self._by_instance.get(instance_key, ())

    def get(self, key: int) -> _Copy | None:
        return self._by_key.get(key)

    def replace_rows(self, instance_key: int | None, copies: list[_Copy]) -> None:
        """Replace the rows of an instance. None stands for the rows of deployed resources."""
        for old in self._by_instance.pop(instance_key, ()):
            del self._by_key[old.key]
        if copies:
            self._by_instance[instance_key] = copies
            self._by_key.update((copy.key, copy) for copy in copies)


class _Batch(NamedTuple):
    visible_at: int
    rows: list[tuple[_CopiedTable, int | None, list[_Copy]]]


class LaggingStorage:
    """Storage that shows each change only after `lag` milliseconds on the engine's clock.

    Changes that closely follow another share its batch, so they can appear up to a twentieth of the lag sooner.
    """

    def __init__(self, engine: Engine, lag: int) -> None:
        self._copied = {view: _CopiedTable(view) for view in VIEWS}
        self.tables: dict[View, Table] = dict(self._copied)
        self._engine = engine
        self._lag = lag
        self._changed: dict[Instance | None, None] = dict.fromkeys([None, *engine.instances.values()])
        self._batches: deque[_Batch] = deque()
        self._revision = 0
        self._copy_changes(visible_at=engine.now())
        engine.runtime.on_change = self._note_change

    def refresh(self) -> int:
        self._engine.tick()
        self._show_batches()
        return self._revision

    def _note_change(self, instance: Instance | None) -> None:
        if not self._changed:
            now = self._engine.now()
            # The engine rings its alarms before each command, so no later change gets into this batch.
            copy_at = now + max(1, int(self._lag * _BATCH_SHARE))
            self._engine.runtime.clock.at(copy_at, lambda: self._copy_changes(visible_at=now + self._lag))
        # An incident shows on the instances above it too.
        while instance not in self._changed:
            self._changed[instance] = None
            instance = instance.caller.instance if instance and instance.caller else None

    def _copy_changes(self, visible_at: int) -> None:
        rows = [
            (
                table,
                instance.key if instance else None,
                [_copy(view, record) for record in self._records(view, instance)],
            )
            for instance in self._changed
            for view, table in self._copied.items()
        ]
        self._changed.clear()
        self._batches.append(_Batch(visible_at, rows))
        self._show_batches()

    def _records(self, view: View, instance: Instance | None) -> Iterable[Any]:
        if instance is None:
            return view.deployed(self._engine)
        return view.of_instance(self._engine, instance) if instance.key in self._engine.instances else ()

    def _show_batches(self) -> None:
        while self._batches and self._batches[0].visible_at <= self._engine.now():
            for table, instance_key, copies in self._batches.popleft().rows:
                table.replace_rows(instance_key, copies)
            self._revision += 1


def _copy(view: View, record: Any) -> _Copy:
    return _Copy(record.key, {name: column.read(record) for name, column in view.columns.items()})

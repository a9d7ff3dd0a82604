"""How a kind of record is described: its columns, and where its records are."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from pydantic_core import to_json

from fastapi_zeebe._embedded.engine.clock import to_datetime
from fastapi_zeebe._embedded.engine.engine import Engine
from fastapi_zeebe._embedded.engine.records import Instance

FieldType = Literal["key", "text", "int", "bool", "date", "json", "variables"]
Reader = Callable[[Any], Any]


class Column(NamedTuple):
    """One field of a row."""

    type: FieldType
    read: Reader
    """Keys are read as integers and dates as epoch milliseconds. A list matches a filter if one of its items does."""
    allowed: frozenset[str] = frozenset()
    """For an enum, the values that a filter may name."""

    def on_the_wire(self, row: Any) -> Any:
        value = self.read(row)
        if value is None:
            return None
        if self.type == "date":
            return to_datetime(value).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        return str(value) if self.type == "key" else value


@dataclass(frozen=True, eq=False)
class View:
    """A kind of record, as the REST API shows it. Each record has a `key`."""

    name: str
    shown: dict[str, Column]
    filter_only: dict[str, Column] = field(default_factory=dict)
    internal: dict[str, Column] = field(default_factory=dict)
    """Columns that routes read, and that a request cannot name."""
    sortable: str = ""
    """The names of the columns that Camunda can sort by, separated by white space."""
    of_instance: Callable[[Engine, Instance], Iterable[Any]] = lambda engine, instance: ()
    """The records that belong to a process instance."""
    deployed: Callable[[Engine], Iterable[Any]] = lambda engine: ()
    """The records that belong to deployed resources."""
    by_key: Callable[[Engine], Mapping[int, Any]] | None = None
    """All the records, if the engine keeps them in one mapping."""
    find: Callable[[Engine, int], Any] | None = None
    """Finds a record by its key, for a view without `by_key`."""

    @cached_property
    def columns(self) -> dict[str, Column]:
        return self.shown | self.filter_only | self.internal


def json_text(value: Any) -> str:
    return to_json(value).decode()


def optional(path: str) -> Reader:
    """Reads a dotted path. A missing step or an empty string gives None."""
    names = path.split(".")

    def read(record: Any) -> Any:
        for name in names:
            record = None if record is None else getattr(record, name)
        return None if record == "" else record

    return read


def _column_of(kind: FieldType) -> Callable[[str | Reader], Column]:
    """A maker of columns of one type, from a dotted path or a function."""
    return lambda read: Column(kind, attrgetter(read) if isinstance(read, str) else read)


key, text, integer = _column_of("key"), _column_of("text"), _column_of("int")
boolean, date, json_value = _column_of("bool"), _column_of("date"), _column_of("json")


def enum(read: str | Reader, values: str) -> Column:
    return text(read)._replace(allowed=frozenset(values.split()))

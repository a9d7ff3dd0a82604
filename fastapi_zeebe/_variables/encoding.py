"""From Python's values to the engine's variables, refusing by name whatever would not arrive intact.

An encoded variable is plain JSON data. Only a variable that is itself a `Decimal`, a `date`, a `datetime` or `bytes`
keeps that type, so that each backend can write it in its own way.
"""

import dataclasses
import re
from collections.abc import Iterable, Mapping
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from itertools import chain, islice
from math import isfinite
from operator import itemgetter
from types import GenericAlias
from typing import Any
from uuid import UUID

from pydantic_core import PydanticSerializationError, to_jsonable_python

from fastapi_zeebe._model.errors import InvalidVariables
from fastapi_zeebe._model.names import to_camel
from fastapi_zeebe._variables.dumping import Dumper, dumper_of
from fastapi_zeebe._variables.kinds import (
    JSON_FORMS,
    MAX_INT,
    MIN_INT,
    enum_value,
    is_record,
    is_safe_to_iterate,
    scalar,
    scalar_as_json,
    unknown_kind,
)
from fastapi_zeebe._variables.markers import FieldName, JsonText, Refusal, Sealed, declared_names, tagged_names
from fastapi_zeebe._variables.writing import EncodedVariables

__all__ = ["MAX_DEPTH", "Encoder", "enum_value"]

MAX_DEPTH = 100
_LONG_LIST = 16
_PLAIN = frozenset({str, int, float, dict, list})
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
# More items than fit in the engine's 4 MB. An iterator may have no end.
_MOST_ITEMS = 2**21
# Words with a digit or two are a name. An id, an IBAN or a token that is used as a variable's name is data.
_LOOKS_LIKE_A_NAME = re.compile(r"(?=.{1,60}$)(?:[^\W\d]|-)+\d{0,3}(?:[^\W\d]|-)*")


class Encoder:
    """Encodes variables for one engine.

    Args:
        camel: The names of fields go in camel case.
        binary: The engine has a type for a variable of bytes.
    """

    def __init__(self, *, camel: bool, binary: bool = False) -> None:
        self.camel = camel
        self._binary = binary

    def variables(self, value: Any, declared: Dumper | None = None, name: str | None = None) -> dict[str, Any]:
        """One variable for each key or field of `value`, or the whole of it as one variable called `name`.

        With `declared`, the value is dumped as that type, so that the further fields of a subclass are not sent.

        Raises:
            InvalidVariables: A value would not arrive intact.
        """
        if value is None and name is None:
            return {}
        depth = 0 if name is None else 1
        try:
            encoded = self._encode(value, depth) if declared is None else self._finish(declared.dump(value), depth)
        except Refusal as refusal:
            raise _named(refusal, name) from None
        except RecursionError:  # Such as a serialiser that returns its own model.
            raise _named(Refusal(_TOO_DEEP), name) from None
        if name is not None:
            encoded = {name: encoded}
        if type(encoded) is not dict:
            raise InvalidVariables(
                f"variables must be a mapping, a model or a dataclass, not {type(value).__name__}; "
                "a handler can send any other value under a name with result='name'"
            )
        return EncodedVariables(encoded)

    def _encode(self, value: Any, depth: int) -> Any:
        """Encode a value by its class. The variables are at depth 1."""
        kind = type(value)
        while kind is Sealed or kind is JsonText:
            kind = type(value := value.value)
        if kind is dict:
            return self._encode_items(self._with_text_keys(value), depth, False)
        if kind is list:
            return self._list(value.copy(), depth)
        if kind is str and value.isascii():
            return value
        if isinstance(value, Enum):
            return self._encode(value._value_, depth)
        if kind is Refusal:
            raise value
        if is_record(value):
            return self._record(value, depth)
        if (single := scalar(value)) is not NotImplemented:
            keeps_type = depth <= 1 and (self._binary or type(single) is not bytes)
            return single if keeps_type else scalar_as_json(single)
        if isinstance(value, Mapping):
            return self._encode_items(self._with_text_keys(value), depth, False)
        if is_safe_to_iterate(value):
            return self._list(_items_of(value), depth)
        if hasattr(kind, "__get_pydantic_core_schema__") and (dumper := dumper_of(kind, self.camel)):
            dump = dumper.dump_carefully(value)
            while type(dump) is Sealed:
                dump = dump.value
            if dump is not value:
                return self._encode(dump, depth)
        raise unknown_kind(value)

    def _finish(self, dump: Any, depth: int) -> Any:
        return self._encode_items(dump, depth, True) if type(dump) in (dict, list) else self._encode(dump, depth)

    def _encode_items(self, container: Any, depth: int, is_dump: bool) -> Any:
        """Encode the items of a new dict or list in place. In a dump, the dicts and lists inside it are new too.

        This loop sees every value of a large result, so it deals with the common types itself.
        """
        if depth > MAX_DEPTH:
            raise Refusal(_TOO_DEEP)
        if type(container) is list and len(container) >= _LONG_LIST and self._all_at_once(container, depth, is_dump):
            return container
        items: Iterable[tuple[Any, Any]] = container.items() if type(container) is dict else enumerate(container)
        try:
            for key, item in items:
                kind = type(item)
                if kind is str:
                    if item.isascii() or item.isprintable():  # Half of a surrogate pair is neither.
                        continue
                elif kind is int:
                    if MIN_INT <= item <= MAX_INT:
                        continue
                elif kind is dict or kind is list:
                    if is_dump:
                        self._encode_items(item, depth + 1, True)
                        continue
                elif (kind is float and isfinite(item)) or item is None or kind is bool:
                    continue
                elif depth and (convert := JSON_FORMS.get(kind)):
                    container[key] = convert(item)
                    continue
                container[key] = self._encode(item, depth + 1)
        except Refusal as refusal:
            refusal.path.append(key)
            raise
        return container

    def _all_at_once(self, items: list[Any], depth: int, is_dump: bool) -> bool:
        """Encode a list of like items with few Python calls, which is faster. Returns false for any other list."""
        kinds = set(map(type, items))
        if kinds == {Sealed}:
            items[:] = self._list([item.value for item in items], depth)
        elif kinds in ({UUID}, {date}) and depth:
            items[:] = to_jsonable_python(items)
        elif kinds == {datetime} and depth:  # Pydantic would write an offset of zero as Z.
            items[:] = map(JSON_FORMS[datetime], items)
        elif kinds == {dict}:
            return self._as_table(items, depth, is_dump)
        else:
            return _is_fit_to_send(items, kinds)
        return True

    def _as_table(self, rows: list[Any], depth: int, is_dump: bool) -> bool:
        """Encode a list of dicts column by column. Returns false if they do not all have the same plain keys."""
        if len(set(map(len, rows))) > 1 or depth >= MAX_DEPTH:
            return False
        if not is_dump:
            keys = list(chain.from_iterable(rows))
            if set(map(type, keys)) != {str} or not "".join(keys).isascii():
                return False
            rows[:] = map(dict.copy, rows)
        try:
            columns = {key: list(map(itemgetter(key), rows)) for key in rows[0]}
        except KeyError:
            return False
        for key, column in columns.items():
            if _is_fit_to_send(column, set(map(type, column))):
                continue
            try:
                self._encode_items(column, depth + 1, is_dump)
            except Refusal as refusal:
                refusal.path[-1:] = key, 0
                raise
            for row, encoded in zip(rows, column, strict=True):
                row[key] = encoded
        return True

    def _list(self, items: list[Any], depth: int) -> Any:
        if len(items) > 1 and type(items[0]) not in _PLAIN and is_record(items[0]) and len(set(map(type, items))) == 1:
            # One dump of the whole list is much faster than one for each item.
            dumper = dumper_of(GenericAlias(list, type(items[0])), self.camel)
            if dumper is not None:
                return self._finish(dumper.dump(items), depth)
        return self._encode_items(items, depth, False)

    def _record(self, record: Any, depth: int) -> Any:
        if dumper := dumper_of(type(record), self.camel):
            return self._finish(dumper.dump(record), depth)
        if not dataclasses.is_dataclass(record):
            raise Refusal(f"pydantic cannot serialise {type(record).__name__}, which is not fully defined")
        # Pydantic cannot read its annotations, but its values may well be known.
        names = {to_camel(field.name) if self.camel else field.name: field.name for field in dataclasses.fields(record)}
        declared_names.update(names)
        return self._encode_items({name: getattr(record, field) for name, field in names.items()}, depth, False)

    def _with_text_keys(self, mapping: Mapping[Any, Any]) -> dict[str, Any]:
        """A shallow copy of a mapping, under the keys that JSON is to have."""
        copy = {}
        # The `items` of Starlette's query parameters and forms have only the last value of a repeated key.
        for key, item in mapping.items() if type(mapping) is dict else getattr(mapping, "multi_items", mapping.items)():
            if type(key) is FieldName:
                key = key.engine_name
            elif type(key) is not str or not key.isascii():
                key = field.engine_name if (field := tagged_names.get(key)) else self._key(key)
            if key in copy:
                item = Refusal("two keys or fields have this name")
            copy[key] = item
        return copy

    def _key(self, key: Any) -> str:
        while type(key) is Sealed:
            key = key.value
        if type(key) is FieldName:
            return key.engine_name
        encoded = self._encode(key, 1)
        if encoded is None or isinstance(encoded, list | dict):
            raise Refusal(f"a mapping has a key of type {type(key).__name__}")
        if type(encoded) is bool:
            return str(encoded).lower()
        return str(encoded if type(encoded) is Decimal else scalar_as_json(encoded))


def _is_fit_to_send(column: list[Any], kinds: set[type]) -> bool:
    """Whether the values are all of one of JSON's simple types, and none of them would be refused."""
    if kinds == {str}:
        text = "".join(column)
        return text.isascii() or text.isprintable()
    if kinds == {int}:
        return bool(min(column) >= MIN_INT and max(column) <= MAX_INT)
    return isfinite(sum(column)) if kinds == {float} else kinds <= {bool, type(None)}


def _items_of(iterable: Any) -> list[Any]:
    try:
        items = list(islice(iterable, _MOST_ITEMS + 1))
    except (PydanticSerializationError, TypeError, ValueError) as error:  # Its text may quote an item.
        raise Refusal(f"reading its items raised {type(error).__name__}") from None
    if len(items) > _MOST_ITEMS:
        raise Refusal(f"it has more than {_MOST_ITEMS:,} items")
    return items


def _named(refusal: Refusal, name: str | None) -> InvalidVariables:
    """The error for a refusal. It shows the names of variables and fields, and `*` for a key that may be data."""
    path = name or ""
    for key in reversed(refusal.path):
        if isinstance(key, int):
            path += "[]"
        else:
            is_name = key in declared_names or (not path and _LOOKS_LIKE_A_NAME.fullmatch(key))
            path += f".{key if is_name else '*'}"
    subject = f"variable {path.lstrip('.')[:200]!r}" if path else "the variables"
    return InvalidVariables(f"{subject} cannot be sent: {refusal.reason}")

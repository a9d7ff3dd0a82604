"""A quick look at the engine's data, to see whether it can go to pydantic without being respelt first.

Respelling makes a Python call for each object in the data. Screening takes all the objects at one place in the type
together, such as every line of an order, and leaves the loops to Python's built-in functions.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any, TypeAlias

from fastapi_zeebe._variables.schemas import RECORDS, Schema, Shape, members_of

# Given all the values at one place in the type, says whether any of them needs the respeller.
Screen: TypeAlias = Callable[[list[Any]], bool]


def screen_for(shape: Shape) -> Screen:
    """A screen that finds Python's spelling of a field, and the name of a zone after a date and time."""
    references: dict[str, Screen] = {}

    def compile_screen(schema: Schema | None) -> Screen | None:
        if schema is None:
            return None
        if ref := schema.get("schema_ref"):
            if ref not in references:
                references[ref] = _nothing  # A recursive type meets itself here.
                references[ref] = compile_screen(shape.definitions[ref]) or _nothing
            return lambda values: bool(values) and references[ref](values)
        if schema["type"] in RECORDS:
            return for_record(schema)
        if schema["type"] == "datetime":
            return _names_a_zone
        if schema["type"] == "union":
            members = list(filter(None, map(compile_screen, members_of(schema))))
            return (lambda values: any(screen(values) for screen in members)) if members else None
        if (items := schema.get("values_schema") or schema.get("items_schema")) is None:
            return compile_screen(shape.inner(schema))
        screens = list(filter(None, map(compile_screen, items if isinstance(items, list) else [items])))
        return _for_items(screens) if screens else None

    def for_record(record: Schema) -> Screen:
        places = list(shape.fields(record))
        misspelt = {place.python_name for place in places} - {place.engine_name for place in places}
        fields = [(place.engine_name, screen) for place in places if (screen := compile_screen(place.schema))]

        def screen_records(values: list[Any]) -> bool:
            records = [value for value in values if type(value) is dict]
            if not misspelt.isdisjoint(chain.from_iterable(records)):
                return True
            return any(screen([record.get(name) for record in records]) for name, screen in fields)

        return screen_records

    return compile_screen(shape.root) or _nothing


def _for_items(screens: list[Screen]) -> Screen:
    def screen_items(values: list[Any]) -> bool:
        containers = (
            value.values() if type(value) is dict else value for value in values if type(value) in (dict, list)
        )
        items = list(chain.from_iterable(containers))
        return any(screen(items) for screen in screens)

    return screen_items


def _names_a_zone(values: list[Any]) -> bool:
    return "[" in "".join([value for value in values if type(value) is str])


def _nothing(values: list[Any]) -> bool:
    return False

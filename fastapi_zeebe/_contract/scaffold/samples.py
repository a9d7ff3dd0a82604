"""Guesses variables' types from how the models use them, and gives a sample value of each."""

import re
from decimal import Decimal
from typing import Any

from fastapi_zeebe._contract.expressions import (
    Path,
    constant_of,
    expressions_after_work,
    expressions_before_work,
    paths_read,
)
from fastapi_zeebe._contract.models import Models

_TEXT = "example"
_LARGEST = 1e308
_NAME = r"(?<![\w.])([A-Za-z_][\w.]*)"
_PLAIN_VARIABLE = re.compile(rf"=\s*(?:not\s*\(\s*)?{_NAME}\s*\)?\s*")
_COMPARED = re.compile(rf'{_NAME}\s*(?:[<>!]?=|[<>])\s*(true\b|false\b|"[^"\\]*"|-?\d+(?:\.\d+)?)')
_ANNOTATIONS = {bool: "bool", str: "str", float: "float", list: "list[Any]"}


class Samples:
    """A sample value for each variable that the models' expressions read."""

    def __init__(self, models: Models) -> None:
        self._values: dict[Path, Any] = {}
        self._fields: dict[Path, dict[str, None]] = {}
        for element in models.elements:
            for source in (*expressions_before_work(element), *expressions_after_work(element)):
                for path in paths_read(source):
                    self._fields.setdefault(path[:-1], {})[path[-1]] = None
                for name, constant in _COMPARED.findall(source[1:]) if source.startswith("=") else ():
                    value = constant_of(f"={constant}")
                    if isinstance(value, Decimal):
                        value = max(-_LARGEST, min(float(value), _LARGEST))
                    self._note(name, value)
            for flow in element.outgoing:
                self._note_if_plain(flow.condition, True)
            self._note_if_plain(element.event.correlation_key, _TEXT)
            self._note_if_plain(element.event.timer, "PT1H" if element.event.timer_kind == "timeDuration" else None)
            if loop := element.multi_instance:
                self._note_if_plain(loop.input_collection, [_TEXT])

    def value(self, *path: str) -> Any:
        if path in self._values:
            return self._values[path]
        return {name: self.value(*path, name) for name in self._fields[path]} if path in self._fields else _TEXT

    def annotation(self, name: str) -> str:
        return annotation_of(self.value(name)) if (name,) in self._values or (name,) in self._fields else "Any"

    def _note_if_plain(self, source: str, value: Any) -> None:
        if plain := _PLAIN_VARIABLE.fullmatch(source):
            self._note(plain[1], value)

    def _note(self, name: str, value: Any) -> None:
        if value is not None:
            self._values.setdefault(tuple(name.split(".")), value)


def annotation_of(value: Any) -> str:
    if isinstance(value, Decimal):
        return "int" if str(value).lstrip("-").isdecimal() else "float"
    return "dict[str, Any]" if isinstance(value, dict) else _ANNOTATIONS.get(type(value), "Any")


def value_of(annotation: str) -> Any:
    return {"bool": True, "int": 1, "float": 1.5, "list[Any]": [], "dict[str, Any]": {}}.get(annotation, _TEXT)

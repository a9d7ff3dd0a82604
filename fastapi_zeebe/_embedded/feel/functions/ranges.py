"""Functions that relate points and ranges.

An open end lies just inside its value, and a point is a closed range of no length. Every relation is then a plain
comparison of four ends.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastapi_zeebe._embedded.feel.errors import Failure
from fastapi_zeebe._embedded.feel.functions.registry import built_in
from fastapi_zeebe._embedded.feel.values import POINT_KINDS, Range, kind, order_keys

_POINTS = "point1: point, point2: point"
_POINT_RANGE = "point: point, range: range"
_RANGE_POINT = "range: range, point: point"
_RANGES = "range1: range, range2: range"
_ANY = _POINTS, _POINT_RANGE, _RANGE_POINT, _RANGES


class _Span(NamedTuple):
    """A range or a point, in a form that can be compared."""

    start: tuple[Any, int]
    end: tuple[Any, int]


def _spans(*values: Any) -> list[_Span]:
    ranges = [value if type(value) is Range else Range(value, value, True, True) for value in values]
    if kind(ranges[0].start) not in POINT_KINDS:
        raise Failure("Invalid range definition")
    keys = iter(order_keys([end for bounds in ranges for end in (bounds.start, bounds.end)]))
    return [_Span((next(keys), 1 - r.includes_start), (next(keys), r.includes_end - 1)) for r in ranges]


def _relation(name: str, shapes: tuple[str, ...], holds: Callable[[_Span, _Span], bool]) -> None:
    built_in(*(f"{name}({shape})" for shape in shapes))(lambda first, second: holds(*_spans(first, second)))


_relation("before", _ANY, lambda a, b: a.end < b.start)
_relation("after", _ANY, lambda a, b: a.start > b.end)
_relation("meets", (_RANGES,), lambda a, b: a.end == b.start)
_relation("met by", (_RANGES,), lambda a, b: a.start == b.end)
_relation("overlaps", (_RANGES,), lambda a, b: a.end >= b.start and a.start <= b.end)
_relation("overlaps before", (_RANGES,), lambda a, b: a.start < b.start <= a.end <= b.end)
_relation("overlaps after", (_RANGES,), lambda a, b: b.start < a.start <= b.end <= a.end)
_relation("finishes", (_POINT_RANGE, _RANGES), lambda a, b: a.end == b.end and a.start >= b.start)
_relation("finished by", (_RANGE_POINT, _RANGES), lambda a, b: a.end == b.end and a.start <= b.start)
_relation("includes", (_RANGE_POINT, _RANGES), lambda a, b: a.start <= b.start and a.end >= b.end)
_relation("during", (_POINT_RANGE, _RANGES), lambda a, b: a.start >= b.start and a.end <= b.end)
_relation("starts", (_POINT_RANGE, _RANGES), lambda a, b: a.start == b.start and a.end <= b.end)
_relation("started by", (_RANGE_POINT, _RANGES), lambda a, b: a.start == b.start and a.end >= b.end)
_relation("coincides", (_POINTS, _RANGES), lambda a, b: a == b)

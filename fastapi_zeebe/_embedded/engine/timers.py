"""Turns timer definitions into due dates. Text is read as strictly as Zeebe reads it with `java.time`."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from fastapi_zeebe._embedded.engine.clock import MILLISECOND, to_datetime, to_milliseconds
from fastapi_zeebe._embedded.engine.cron import Cron
from fastapi_zeebe._embedded.engine.limits import LAST_MILLISECOND
from fastapi_zeebe._embedded.feel import Period, temporal

EXPECTED = {
    "timeDate": "an ISO 8601 date and time with an offset, such as 2030-01-01T12:00:00+01:00",
    "timeDuration": "an ISO 8601 duration, such as PT15M",
    "timeCycle": "a repeating interval longer than zero, such as R3/PT1H, or a cron expression of six fields",
}
_MAX_YEARS = 292_000_000
"""About how far Zeebe's due dates reach, which are milliseconds in 64 bits."""
_FLAGS = re.ASCII | re.IGNORECASE
_MOMENT = re.compile(
    r"(?P<moment>\d{4}-\d\d-\d\dT(?!24)\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[+-]\d\d(?::[0-5]\d){0,2}))"
    r"(?:\[(?P<zone>.+)\])?",
    _FLAGS,
)
_NUMBER = r"([+-]?\d+)"
_DURATION = re.compile(
    rf"([+-]?)P(?=.)(?:{_NUMBER}Y)?(?:{_NUMBER}M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
    rf"(?:(?-i:T)(?=.)(?:{_NUMBER}H)?(?:{_NUMBER}M)?(?:([+-]?\d+(?:[.,]\d{{0,9}})?)S)?)?",
    _FLAGS,
)
_CYCLE = re.compile(r"R(?P<count>[+-]?\d{1,9})?/(?P<interval>.+)", re.ASCII)


@dataclass(frozen=True, slots=True)
class _Interval:
    """A duration, and perhaps a start. Months and days follow the zone's wall clock; the rest is elapsed time."""

    months: int = 0
    days: int = 0
    elapsed: timedelta = timedelta()
    start: datetime | None = None

    def after(self, moment: datetime) -> datetime:
        if self.months or self.days:
            local = temporal.add_months(moment.replace(tzinfo=None), self.months) + timedelta(days=self.days)
            moment = temporal.in_zone(local, moment.tzinfo)
        return temporal.add_elapsed(moment, self.elapsed)

    def due_dates(self, now: datetime) -> Iterator[int]:
        """They end with the year 9999. A start in the past counts as now."""
        try:
            moment = max(self.start, now.astimezone(self.start.tzinfo)) if self.start else self.after(now)
            while True:
                yield to_milliseconds(moment)
                moment = self.after(moment)
        except (OverflowError, ValueError):
            return


def due_dates(kind: str, definition: Any, now: int) -> Iterator[int]:
    """When a timer that is set at `now` fires, in epoch milliseconds.

    The definition is text or a FEEL value. Raises `ValueError` if it is not what that kind of timer takes.
    """
    try:
        if kind == "timeDate":
            return iter((to_milliseconds(to_moment(definition)),))
        if kind == "timeDuration":
            return _once(_to_interval(definition), now)
        return _cycle(definition, to_datetime(now))
    except (ValueError, OverflowError):
        raise ValueError(f"expected {EXPECTED[kind]}") from None


def to_moment(value: Any) -> datetime:
    """A FEEL date and time, or text with an offset, as an aware `datetime`. Raises `ValueError` for anything else."""
    if isinstance(value, datetime):
        return value if value.tzinfo else value.replace(tzinfo=UTC)  # Zeebe takes the broker's zone.
    match = _MOMENT.fullmatch(value) if isinstance(value, str) else None
    if not match:
        raise ValueError("not a date and time with an offset")
    moment = datetime.fromisoformat(match["moment"].upper())
    zone = temporal.parse_zone(match["zone"]) if match["zone"] else temporal.fixed_zone(temporal.offset_of(moment))
    return moment.astimezone(zone)


def _once(interval: _Interval, now: int) -> Iterator[int]:
    if interval.months or interval.days or interval.start:
        return itertools.islice(interval.due_dates(to_datetime(now)), 1)
    due = now + interval.elapsed // MILLISECOND
    return iter((due,) if due <= LAST_MILLISECOND else ())


def _to_interval(value: Any) -> _Interval:
    if isinstance(value, timedelta):
        return _Interval(elapsed=value)
    if isinstance(value, Period):
        return _Interval(months=value.months)
    if isinstance(value, str):
        return _parse_interval(value)
    raise ValueError("not a duration")


@lru_cache(maxsize=256)
def _parse_interval(text: str) -> _Interval:
    start, _, duration = text.rpartition("/")
    match = _DURATION.fullmatch(duration)
    if not match:
        raise ValueError("not a duration")
    sign = -1 if match[1] == "-" else 1
    years, months, weeks, days, hours, minutes = (sign * int(part) for part in match.groups("0")[1:7])
    if abs(years) > _MAX_YEARS or max(map(abs, (months, weeks * 7, days))) >= 2**31:
        raise OverflowError
    seconds = sign * float((match[8] or "0").replace(",", "."))
    interval = _Interval(
        years * 12 + months, weeks * 7 + days, timedelta(hours=hours, minutes=minutes, seconds=seconds)
    )
    return replace(interval, start=to_moment(start)) if start else interval


def _cycle(text: Any, now: datetime) -> Iterator[int]:
    if not isinstance(text, str):
        raise ValueError("not text")
    match = _CYCLE.fullmatch(text)
    if not match:
        return map(to_milliseconds, Cron(text).times_after(now))
    interval, count = _parse_interval(match["interval"]), int(match["count"] or -1)
    if count in (0, 1) or count < -1:  # Zeebe looks at the count only after the first time.
        return itertools.islice(interval.due_dates(now), 1)
    first = next(replace(interval, start=None).due_dates(now), None)
    if first is not None and first <= to_milliseconds(now):
        raise ValueError("it would fire without end")
    return itertools.islice(interval.due_dates(now), None if count == -1 else count)

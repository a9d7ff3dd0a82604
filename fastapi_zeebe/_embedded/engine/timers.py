"""Timer definitions, as the due dates that they stand for."""

import itertools
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import isodate
from cronsim import CronSim, CronSimError

from fastapi_zeebe._embedded.engine.clock import to_datetime, to_milliseconds

_ZONED = re.compile(r"(?P<moment>[^\[@]+T[^\[@]+)(?:\[(?P<bracketed>.+)\]|@(?P<suffixed>.+))?")
_CYCLE = re.compile(r"R(?P<count>-1|\d*)/(?:(?P<start>.+)/)?(?P<interval>P[^/]+)")
_CRON_MACROS = {
    "@yearly": "0 0 0 1 1 *",
    "@annually": "0 0 0 1 1 *",
    "@monthly": "0 0 0 1 * *",
    "@weekly": "0 0 0 * * 0",
    "@daily": "0 0 0 * * *",
    "@midnight": "0 0 0 * * *",
    "@hourly": "0 0 * * * *",
}
EXPECTED = {
    "timeDate": "an ISO 8601 date and time with a zone, such as 2030-01-01T12:00:00Z",
    "timeDuration": "an ISO 8601 duration, such as PT15M",
    "timeCycle": "a repeating interval longer than zero, such as R3/PT1H, or a cron expression of six fields",
}


def due_dates(kind: str, text: str, now: int) -> Iterator[int]:
    """When a timer that is set at `now` fires, in epoch milliseconds. Raises `ValueError` for a bad definition."""
    try:
        return _due_dates(kind, text.strip(), now)
    except (ValueError, OverflowError, LookupError, OSError, CronSimError):
        raise ValueError(f"expected {EXPECTED[kind]}") from None


def parse_moment(text: str) -> datetime:
    """A date and time with an offset, a zone id or both. Raises `ValueError` otherwise."""
    match = _ZONED.fullmatch(text)
    if not match:
        raise ValueError("not a date and time")
    moment = datetime.fromisoformat(match["moment"])
    if name := match["bracketed"] or match["suffixed"]:
        try:
            zone = ZoneInfo(name)
        except (LookupError, OSError):
            raise ValueError("unknown time zone") from None
        return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)
    if moment.tzinfo is None:
        raise ValueError("no time zone")
    return moment


def _due_dates(kind: str, text: str, now: int) -> Iterator[int]:
    if kind == "timeDate":
        return iter((to_milliseconds(parse_moment(text)),))
    if kind == "timeDuration":
        return iter((to_milliseconds(to_datetime(now) + _duration(text)),))
    cycle = _CYCLE.fullmatch(text)
    if not cycle:
        return _cron(text, now)
    interval, begin = _duration(cycle["interval"]), to_datetime(now)
    if to_milliseconds(begin + interval) <= now:
        raise ValueError("the interval is empty")
    first = begin + interval
    if cycle["start"]:
        start = parse_moment(cycle["start"])
        first = max(start, begin.astimezone(start.tzinfo))
    return itertools.islice(_every(first, interval), int(cycle["count"]) if cycle["count"].isdigit() else None)


@lru_cache(maxsize=256)
def _duration(text: str) -> Any:
    if not text.lstrip("+-").startswith("P") or text.endswith(("P", "T")):
        raise ValueError("not a duration")
    if "-" not in text[1:]:
        return isodate.parse_duration(text)
    # In Java each part has its own sign, as in PT1H-30M.
    sign, parts = (-1 if text[0] == "-" else 1), text.lstrip("+-")
    added = isodate.parse_duration(re.sub(r"-[\d.,]+", "0", parts))
    return sign * (2 * added - isodate.parse_duration(parts.replace("-", "")))


def _every(moment: datetime, interval: Any) -> Iterator[int]:
    # Days and months follow the zone's wall clock across a change to summer time; hours do not.
    if isinstance(interval, timedelta) and interval % timedelta(days=1):
        moment = moment.astimezone(UTC)
    while True:
        yield to_milliseconds(moment)
        try:
            moment += interval
        except (OverflowError, ValueError):
            return


def _cron(text: str, now: int) -> Iterator[int]:
    expression = _CRON_MACROS.get(text, text).replace("?", "*")
    if len(expression.split()) != 6:
        raise ValueError("not six fields")
    return map(to_milliseconds, CronSim(expression, to_datetime(now)))
